package kubectl

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
)

func rolling(waitingFor string) status {
	return status{State: running, Run: &history.Progress{
		ID: "20261201-2200-k3xq", Who: "ci@runner-7", Method: "auto_scaling", Scope: "workers", Done: 2, Total: 6, Seconds: 550, SecondsLeft: 840,
		Nodes: []history.InFlight{{Name: "ip-10-0-1-13.eu-west-1.compute.internal", Step: "drain", Seconds: 92, WaitingFor: waitingFor}},
	}}
}

func TestAPipeGetsWholeLinesWithNoColor(t *testing.T) {
	s := &screen{}
	rolling("Pod ci/build-1 is still running").draw(s)
	require.Equal(t, `Status:    Rolling
Run:       20261201-2200-k3xq, auto_scaling workers, by ci@runner-7
Progress:  [##########--------------------] 2 of 6 nodes
Time:      9m10s so far, about 14m left

NODE                                     STEP   TIME  WAITING FOR
ip-10-0-1-13.eu-west-1.compute.internal  drain  92s   Pod ci/build-1 is still running
`, s.String())
}

func TestATerminalGetsEveryWordWithinItsWidth(t *testing.T) {
	waiting := strings.Repeat("Pod ci/build-1 is still running. ", 8)
	for _, width := range []int{60, 80, 200} {
		s := &screen{width: width}
		rolling(waiting).draw(s)
		for _, line := range s.lines {
			require.LessOrEqual(t, utf8.RuneCountInString(line), width, line)
		}
		require.Contains(t, strings.Join(strings.Fields(s.String()), " "), strings.TrimSpace(waiting))
	}
}

func TestTextFromTheClusterCannotControlTheTerminal(t *testing.T) {
	const hostile = "a\x1b[2J\r\n\u009b31m\u202e\x7f\ab"
	now := rolling(hostile)
	now.Run.Who, now.Run.Nodes[0].Name, now.Stop = hostile, hostile, &stopRequest{Note: hostile}
	now.Records = []openRecord{{ID: hostile, Failure: hostile}}
	s := &screen{width: 80}
	now.draw(s)
	drawHistory(s, []pastRun{{Cause: hostile, Nodes: []history.Node{{Name: hostile}}}})
	report{Subjects: []subject{{Name: hostile, Findings: []finding{{Cause: hostile, Remedy: hostile}}}}}.draw(s)
	var encoded bytes.Buffer
	require.NoError(t, writeJSON(&encoded, now))

	require.False(t, strings.ContainsAny(s.String()+encoded.String(), "\x1b\r\u009b\u202e\x7f\a"))
	var decoded status
	require.NoError(t, json.Unmarshal(encoded.Bytes(), &decoded))
	require.Equal(t, hostile, decoded.Run.Who)
}

func TestThePluginLinksNeitherTerraformNorAnAWSClient(t *testing.T) {
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../cmd/kubectl-kubecycle").Output()
	require.NoError(t, err)
	require.NotRegexp(t, `hashicorp/terraform|aws-sdk-go-v2/service`, string(linked))
}
