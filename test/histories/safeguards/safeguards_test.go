// Package safeguards_test takes one safeguard at a time out of the provider, and requires that the histories in memory notice.
package safeguards_test

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var remove = flag.Bool("remove", false, "build the histories without each safeguard, and play them")

// edit replaces text in a file of internal/.
type edit struct{ file, old, new string }

// safeguards gives, for each, how it is taken out and the promises that the watcher must then report as broken.
var safeguards = map[string]struct {
	edits    []edit
	promises []string
}{
	"pause": {
		[]edit{{"rollout/apply.go", "case r.Paused:", "case false:"}, {"rollout/run.go", "if r.Paused {", "if false {"}},
		[]string{"a paused run went on to"},
	},
	"do-not-disrupt": {
		[]edit{{"drain/pods.go", `node.Annotations[DoNotDisrupt]), "true")`, `node.Annotations[DoNotDisrupt]), "never")`}},
		[]string{"which has do-not-disrupt"},
	},
	"termination protection": {
		[]edit{{"method/autoscaling/refusals.go", "instance, node string) (wait.Problems, error) {",
			"instance, node string) (wait.Problems, error) { return nil, nil"}},
		[]string{"which has termination protection"},
	},
	"the drain": {
		[]edit{
			{"evacuate/evacuate.go", "problems, err = e.drainer.Pass(ctx, node, workloads)", ""},
			{"rollout/step/pass.go", "subject.Leaving = n.Name", ""},
		},
		[]string{"while it ran the workload", "the guard succeeded while"},
	},
	"the canary": {
		[]edit{{"rollout/slots.go", "proven: sets.New[string]()", `proven: sets.New("", "workers")`}},
		[]string{"machines, and not only a canary"},
	},
	"the node's gates": {
		[]edit{{"gate/gate.go", "if c.moment != moment {", "if c.moment != moment || moment == OnReplacement {"}},
		[]string{"the provider took .* while .* was broken", "the run succeeded while .* was broken"},
	},
	"the workloads' gate": {
		[]edit{{"gate/workloads.go", "if subject.Ignore.HasWorkload(w) {", "if true {"}},
		[]string{"the run succeeded while the workload had"},
	},
	"the wait for open records": {
		[]edit{{"rollout/recovery/decide.go", "case !s.Outcome.Done():", "case false:"}},
		[]string{"the provider took .* while the workload had", "a plain retry of a failed run took", "a plain retry of a failed run succeeded"},
	},
	"giving pods back": {
		[]edit{
			{"drain/released.go", "return takeBack(ctx, client, pod) })", "return nil })"},
		},
		[]string{"pods outside their ReplicaSet"},
	},
	"the watch": {
		[]edit{{"health/renewed.go", "case w.Ignore.IsDown(node.Node):", "case false:"}, {"rollout/baseline.go", "b.lost = append(b.lost, lost)", "_ = lost"}},
		[]string{"had gone down after it passed"},
	},
	"the canary's soak": {
		[]edit{{"gate/canary_soak.go", "if now.After(s.end) {", "if true {"}},
		[]string{"machines, and not only a canary"},
	},
	"the repair": {
		[]edit{{"rollout/recovery/decide.go", "case repair != Wait:", "case false:"}},
		[]string{"with every cause fixed, apply failed", "with every cause fixed, the guard's destroy failed", "the apply after a revert failed"},
	},
	"the termination after a surge": {
		[]edit{
			{"method/autoscaling/autoscaling.go", ` step.Terminate("being terminated", m.terminate),`, ""},
			{"rollout/run.go", "roll.Procedure.Validate()", "error(nil)"},
		},
		[]string{"is out of date, and was left detached"},
	},
	"naming an abandoned instance": {
		[]edit{{"rollout/open_record.go", "s.Records = append(s.Records, open)", "if open.Intent != Leave { s.Records = append(s.Records, open) }"}},
		[]string{"the plan does not name record"},
	},
	"cleaning up": {
		[]edit{{"drain/marks.go", "node.Spec.Unschedulable = false", ""}, {"rollout/store.go", "Write(ctx, set, remove)", "Write(ctx, set, nil)"}},
		[]string{`the last apply left \[`, "the last apply left the records", "the plan after the last apply is not empty"},
	},
	"taking every node": {
		[]edit{{"rollout/pending.go", "(maxNodes == 0 || total < limit):", "total < 1 && limit > -1:"}},
		[]string{"the last apply left .* out of date"},
	},
	"max_nodes_per_apply": {
		[]edit{{"rollout/run.go", "if r.rollback != nil && maxNodes > 0 {", "if maxNodes = 0; false {"}},
		[]string{"the plan said up to"},
	},
	"the rollback": {
		[]edit{{"rollout/find_rollback.go", "if len(of) == 0 {", "if true {"}},
		[]string{"a rollback took the good node"},
	},
	"the timeouts": {
		[]edit{{"rollout/decide.go", "case waited >= r.roll.Timeout(outcome.Step):", "case waited < 0:"}},
		[]string{"the run hung"},
	},
}

func TestEveryPromiseHasASafeguardToRemove(t *testing.T) {
	var promises []string
	for _, safeguard := range safeguards {
		promises = append(promises, safeguard.promises...)
		overlay(t, safeguard.edits)
	}
	covered := regexp.MustCompile(strings.Join(promises, "|"))
	files, err := filepath.Glob("../*.go")
	require.NoError(t, err)
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, promise := range regexp.MustCompile(`breach\("(.{3,}?)"`).FindAllSubmatch(source, -1) {
			require.Regexp(t, covered, strings.Replace(string(promise[1]), "%+v", "[]", 1))
		}
	}
}

func TestTheWatcherNoticesEachMissingSafeguard(t *testing.T) {
	if !*remove {
		t.Skip("make test-safeguards runs it")
	}
	for name, safeguard := range safeguards {
		t.Run(name, func(t *testing.T) {
			binary := filepath.Join(t.TempDir(), "histories")
			edited := overlay(t, safeguard.edits)
			build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", edited, "-o", binary, "../simulated")
			output, err := build.CombinedOutput()
			require.NoError(t, err, string(output))
			require.Empty(t, unreported(t, binary, safeguard.promises))
		})
	}
}

// overlay returns the file that has the Go compiler read edited copies.
func overlay(t *testing.T, edits []edit) string {
	folder, replace := t.TempDir(), map[string]string{}
	for i, e := range edits {
		path, err := filepath.Abs("../../../internal/" + e.file)
		require.NoError(t, err)
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(string(source), e.old), "%s in %s", e.old, e.file)
		replace[path] = filepath.Join(folder, fmt.Sprint(i, ".go"))
		require.NoError(t, os.WriteFile(replace[path], []byte(strings.Replace(string(source), e.old, e.new, 1)), 0o600))
	}
	text, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	require.NoError(t, err)
	path := filepath.Join(folder, "overlay.json")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	return path
}

// unreported plays histories until each promise has been reported as broken, and returns those that were not.
func unreported(t *testing.T, binary string, promises []string) []string {
	ctx, stop := context.WithCancel(t.Context())
	play := exec.CommandContext(ctx, binary, "-test.v", "-test.run=TestHistories", "-histories=1000", "-failures=1000", "-shrink=false")
	output, err := play.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, play.Start())
	left := slices.Clone(promises)
	for lines := bufio.NewScanner(output); len(left) > 0 && lines.Scan(); {
		if !strings.Contains(lines.Text(), "error: ") { // the provider's own words
			left = slices.DeleteFunc(left, func(promise string) bool { return regexp.MustCompile(promise).Match(lines.Bytes()) })
		}
	}
	stop()
	_ = play.Wait() // it has failed, or was ended
	return left
}
