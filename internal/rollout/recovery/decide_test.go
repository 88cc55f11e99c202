package recovery

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func node(name, kubelet string) *selection.Node {
	return &selection.Node{Node: &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}, Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: kubelet}},
	}}
}

var (
	replacing = step.NewProcedure("replacing", step.Admit(), step.Drain(), step.TerminateFirst("", nil), step.VerifyNode())
	waiting   = step.Outcome{Result: step.Waiting(wait.Problems{{Code: "node_not_ready"}})}
)

func wanting(t *testing.T, kubelet string) *step.Roll {
	want, err := cri.ParseConstraint(kubelet)
	require.NoError(t, err)
	roll := &step.Roll{Procedure: replacing}
	roll.Criteria, roll.IsDone = selection.Criteria{selection.KubeletVersion{Want: want}}, func(*corev1.Node) bool { return false }
	return roll
}

func TestWhatARunDoesAboutAnOpenRecord(t *testing.T) {
	fails := func(s *Situation) { s.Outcome = waiting }
	drifted := func(s *Situation) { s.Seen.Replacement.Machine.Drift = "version 1, want 2" }
	state := func(state step.MachineState) func(*Situation) { return func(s *Situation) { s.Seen.State = state } }
	due := func(s *Situation) { s.Scope = step.Due }
	inPlace := func(s *Situation) { s.InPlace, s.Seen.State = true, step.Serving }
	newDemand := func(s *Situation) { s.Roll = wanting(t, ">= 1.34") }
	type given []func(*Situation)
	for name, test := range map[string]struct {
		given given
		want  Action
	}{
		"it passes, and its node is gone":       {nil, Close},
		"it does not pass yet":                  {given{fails}, Wait},
		"its machine is terminating":            {given{state(step.Terminating), drifted, fails}, Wait},
		"only the termination was left":         {given{fails, func(s *Situation) { s.Stage = record.Terminate }}, Close},
		"a stop is requested":                   {given{func(s *Situation) { s.StopRequested = true }}, Stop},
		"another is being repaired":             {given{fails, drifted, func(s *Situation) { s.RepairUnderWay = true }}, Hold},
		"its pool would now launch differently": {given{fails, drifted}, RepairByRecord},
		"but it passes":                         {given{drifted}, Close},
		"but it is only soaking":                {given{drifted, fails, func(s *Situation) { s.Outcome.Untimed = true }}, Wait},
		"but the plan has not named it":         {given{fails, drifted, func(s *Situation) { s.MayReplace = false }}, Wait},
		"but it was repaired in this run":       {given{fails, drifted, func(s *Situation) { s.Repaired = true }}, Wait},
		"but the run has failed":                {given{fails, drifted, func(s *Situation) { s.RunHasFailed = true }}, Wait},
		"it fails a new demand":                 {given{fails, newDemand}, RepairByRun},
		"it fails the demand of its launch":     {given{fails, newDemand, func(s *Situation) { s.Demands = s.Roll.Criteria.Demands() }}, Wait},
		"it failed in place, and is due":        {given{fails, inPlace, due}, RenewAgain},
		"it failed in place, and is not":        {given{fails, inPlace}, Wait},
		"it passes, and its node is due":        {given{state(step.Serving), due}, Park},
		"it passes, and its node is detached":   {given{state(step.Surplus)}, Park},
		"it passes, and its node is not due":    {given{state(step.Serving)}, Close},
	} {
		n := &step.Renewal{Record: record.Record{Stage: record.Verify}, Procedure: replacing, Scope: step.Selected}
		n.Seen.State, n.Seen.Old, n.Seen.Replacement = step.Terminated, node("old", "v1.32.0"), node("new", "v1.33.0")
		s := Situation{Roll: wanting(t, ">= 1.33"), Renewal: n, MayReplace: true}
		for _, change := range test.given {
			change(&s)
		}
		require.Equal(t, test.want, Decide(s), name)
	}
}

func TestARecordWithNoNodeIsSelectedOnlyByARollOfItsPool(t *testing.T) {
	selected, excluded := *node("a1", ""), *node("b1", "")
	selected.Pool, excluded.Pool, excluded.Machine.Excluded = "a", "b", true
	nodes := map[types.UID]selection.Node{"a1": selected, "b1": excluded}
	for pool, want := range map[string]bool{"a": true, "b": false, "empty": true} {
		require.Equal(t, want, Selects(&step.Roll{}, &step.Renewal{Record: record.Record{Pool: pool}}, nodes), pool)
	}
}
