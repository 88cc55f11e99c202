package history

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// runsOf takes the newest first, each as its id and outcome, and then the run that it goes back on. A plus says that the bad nodes are gone.
func runsOf(text string) (runs Runs) {
	for entry := range strings.SplitSeq(text, ",") {
		words := append(strings.Fields(entry), "")
		of, gone := strings.CutSuffix(words[2], "+")
		runs = append(runs, Run{ID: words[0], Outcome: Outcome(words[1]), RollbackOf: of, BadNodesGone: gone})
	}
	return runs
}

func idsOf(runs Runs) (ids string) {
	for _, run := range runs {
		ids += run.ID
	}
	return ids
}

func TestWhichRollARevertGoesBackOn(t *testing.T) {
	for history, want := range map[string]string{
		"a failed":                            "a true",
		"c failed, b incomplete, a complete":  "cb true",
		"c failed, b failed, a incomplete":    "cba true",
		"b running, a failed":                 "a true",
		"b interrupted, a failed":             "a true",
		"b failed a, a failed":                "a true",
		"b incomplete a, a incomplete":        "a true",
		"c failed, b incomplete a+, a failed": "c true",
		"a interrupted":                       "a false",
		"b stopped, a complete":               "b false",
		"b incomplete, a failed":              "ba false",
		"b complete, a failed":                " false",
		"b failed a+, a failed":               " false",
		"b failed a, a complete":              " true",
	} {
		roll, failed := runsOf(history).UnfinishedRoll()
		require.Equal(t, want, fmt.Sprint(idsOf(roll), " ", failed), history)
	}
}

func TestANamedRunIsRolledBackOnce(t *testing.T) {
	roll, spent := runsOf("d failed c, c complete, b incomplete, a complete").RollOf("c")
	require.Equal(t, "cb", idsOf(roll))
	require.False(t, spent)
	_, spent = runsOf("e complete, d incomplete c+, c complete").RollOf("c")
	require.True(t, spent)
	_, spent = runsOf("e complete, d running c, c complete").RollOf("c")
	require.True(t, spent, "a usual run has finished what was left")
	_, spent = runsOf("b complete, a failed").RollOf("a")
	require.False(t, spent)
	roll, _ = runsOf("a complete").RollOf("z")
	require.Empty(t, roll)
}

func TestTheHistoryIsBounded(t *testing.T) {
	stored := func(runs int, edit func(*Run)) map[string]json.RawMessage {
		texts := map[string]json.RawMessage{"edited": json.RawMessage("{")}
		for i := 1; i <= runs; i++ {
			run := Run{ID: fmt.Sprint(i), Number: i}
			edit(&run)
			texts[run.ID], _ = json.Marshal(run)
		}
		return texts
	}
	kept := keep(stored(30, func(run *Run) {
		if run.Number <= 2 {
			run.Add(Node{Name: "a"})
		}
	}))
	require.Len(t, kept, MostRuns)
	require.Subset(t, kept, []string{"30", "12", "2"}, "retries do not push out the last run that took a node")

	require.Equal(t, []string{"9", "8", "7", "6"}, keep(stored(9, func(run *Run) { run.Cause = strings.Repeat("x", 200<<10) })))

	run := Run{}
	run.Add(Node{Name: "first", Outcome: Failed})
	for i := range 2 * MostNodes {
		run.Add(Node{Name: fmt.Sprint(i), Outcome: Complete})
	}
	require.Len(t, run.Nodes, MostNodes)
	require.Equal(t, "first", run.Nodes[0].Name)
}

func TestAnIDIsReadAsItIsTyped(t *testing.T) {
	id, err := ParseID(" 20261201-2200-K3XQ\r\n")
	require.NoError(t, err)
	require.Equal(t, "20261201-2200-k3xq", id)
	_, err = ParseID("ip-10-0-1-13-81c6ab")
	require.ErrorContains(t, err, "is not the id of a run")
}
