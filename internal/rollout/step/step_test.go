package step

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func node(name string) selection.Node {
	return selection.Node{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}}
}

var replacing = NewProcedure("replacing", Admit(), Cordon(), Drain(), TerminateFirst("", nil), VerifyNode(), VerifyWorkloads())

func TestANodeGoesThroughTheStagesOfItsList(t *testing.T) {
	n := &Renewal{Procedure: replacing, Phase: Admitting}
	var stages []record.Stage
	for _, more := new(Roll).Advance(n); more; _, more = new(Roll).Advance(n) {
		stages = append(stages, n.Stage)
	}
	require.Equal(t, []record.Stage{record.Drain, record.Renew, record.Verify}, stages)
}

func TestAStageRunsFromItsFirstStepInEveryPass(t *testing.T) {
	var ran []Name
	answering := func(name Name, result Result, err error) Step {
		return Step{Name: name, Stage: record.Verify, Run: func(context.Context, *Pass, *Renewal) (Result, error) {
			ran = append(ran, name)
			return result, err
		}}
	}
	n := &Renewal{Phase: Working, Record: record.Record{Stage: record.Verify}, Procedure: NewProcedure("",
		Drain(), answering("done", Result{}, nil), answering("unsure", Result{}, apierrors.NewServiceUnavailable("away")), answering("later", Result{}, nil))}

	(&Roll{Cluster: &Cluster{}}).NewPass(t.Context(), nil, nil).Run(t.Context(), n)
	outcome := (&Roll{Cluster: &Cluster{}}).NewPass(t.Context(), nil, nil).Run(t.Context(), n)

	require.Equal(t, []Name{"done", "unsure", "done", "unsure"}, ran)
	require.NoError(t, outcome.Err)
	require.True(t, outcome.Unsure && !outcome.Done())
}

func recorded(id string, workloads ...drain.Workload) *Renewal {
	return &Renewal{Record: record.Record{ID: id, Workloads: workloads}}
}

func TestAWorkloadMustRecoverToTheMostThatAnOpenRecordSaw(t *testing.T) {
	p := &Pass{Roll: &Roll{}, Renewals: Renewals{recorded("earlier", drain.Workload{Name: "web", Ready: 6})}}
	p.reserve(recorded("in the same pass"), []drain.Workload{{Name: "db", Ready: 3}})
	stored, _ := p.reserve(recorded("a"), []drain.Workload{{Name: "web", Ready: 4}, {Name: "db", Ready: 2}, {Name: "cache", Ready: 1}})
	require.Equal(t, []drain.Workload{{Name: "web", Ready: 6}, {Name: "db", Ready: 3}, {Name: "cache", Ready: 1}}, stored)
}

func TestAfterAHaltOnlyANodeThatCannotBePutBackGoesOn(t *testing.T) {
	p := &Pass{Roll: &Roll{}}
	p.Halt()
	for state, goesOn := range map[MachineState]bool{Serving: false, Terminating: true} {
		called := false
		terminating := TerminateFirst("", func(context.Context, *Cluster, record.Record, MachineState) (wait.Problems, error) {
			called = true
			return nil, nil
		})
		n := &Renewal{Phase: Working, Record: record.Record{Stage: record.Renew}, Procedure: NewProcedure("", terminating)}
		n.Seen.State = state
		require.Equal(t, !goesOn, errors.Is(p.Run(t.Context(), n).Err, ErrHalted))
		require.Equal(t, goesOn, called)
	}
}

func TestTheWorkloadsOfOneRecordAlwaysFit(t *testing.T) {
	p := &Pass{Roll: &Roll{}}
	fits := func(n *Renewal) bool {
		_, fit := p.reserve(n, nil)
		return fit
	}
	large, small := recorded("a", make([]drain.Workload, MostWorkloads+1)...), recorded("b", drain.Workload{})
	require.True(t, fits(large))
	require.False(t, fits(small))
	p.Forget(large)
	require.True(t, fits(small))
}

func TestWhatAReplacementIsJudgedBy(t *testing.T) {
	replacement := node("a2")
	replacement.Status.NodeInfo.ContainerRuntimeVersion = "docker://20.10.24"
	const stored = "runtime docker://20.10.24, want containerd >= 2.0"
	for name, test := range map[string]struct {
		own   selection.Criterion
		scope Scope
		want  string
	}{
		"another kind of criterion":      {selection.TemplateDrift{}, Selected, stored},
		"a revert":                       {selection.Runtime{Want: cri.Docker}, Selected, ""},
		"a roll of other nodes":          {selection.Runtime{Want: cri.Docker}, Unselected, stored},
		"a demand that it never had met": {selection.CreatedBefore{Cutoff: time.Now()}, Selected, stored},
	} {
		n := &Renewal{Record: record.Record{Demands: map[string]string{"runtime": "containerd >= 2.0"}}, Scope: test.scope}
		roll := &Roll{}
		roll.Criteria = selection.Criteria{test.own}
		require.Equal(t, test.want, roll.criteriaFor(n).Reason(replacement), name)
	}
}

func TestAReplacementThatGoesSilentInItsSoakFailsUnlessItIsReclaimed(t *testing.T) {
	n := &Renewal{Procedure: replacing, Phase: Working}
	n.Seen.State = Terminated
	silence := func(name string) gate.Verdict {
		replacement := node(name)
		replacement.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		n.Claim(replacement)
		require.True(t, n.silence.Passed(), "the one before was reclaimed")
		n.soaking = true
		return n.judgeDuringSoak(gate.Verdict{Gate: "node_ready", Problems: wait.Problems{{Code: "node_not_ready"}}})
	}
	require.False(t, silence("a2").Final)
	require.True(t, n.silence.Final, "it fails if it comes back")
	require.False(t, silence("a3").Final)
	require.True(t, silence("a4").Final, "the third is no coincidence")
}

func TestOnlyALaunchThatKeepsFailingInThisRunEndsTheWait(t *testing.T) {
	missing, now := gate.Verdict{Gate: replacementJoined, Problems: wait.Problems{{Code: "launch_failed"}}}, time.Unix(1, 0)
	for earlier, final := range map[string]bool{"this one": false, "another": true} {
		n := &Renewal{watch: watch{EarlierFailedLaunch: earlier}}
		n.Seen.FailedLaunch = "this one"
		require.False(t, n.giveUpOnLaunch(missing, now).Final)
		require.Equal(t, final, n.giveUpOnLaunch(missing, now.Add(launchPatience)).Final)
	}
}

func TestAListThatIsNotSafeIsRefused(t *testing.T) {
	update, untitled, invented := Update("updating", nil), Drain(), Drain()
	untitled.Title, invented.Stage = "", "toy"
	for want, steps := range map[string]List{
		"would drain nodes and renew none":          {Admit(), Cordon(), Drain(), VerifyNode(), Uncordon(), VerifyWorkloads()},
		"and has [admit cordon drain uncordon":      {Admit(), Cordon(), Drain(), update, Uncordon(), VerifyWorkloads()},
		"and has [admit drain cordon":               {Admit(), Drain(), Cordon(), update, VerifyNode(), Uncordon(), VerifyWorkloads()},
		`step cordon, of the stage "drain", cannot`: {Admit(), update, Cordon()},
		"a Title with one %s":                       {untitled},
		`has the stage "toy"`:                       {invented},
	} {
		require.ErrorContains(t, NewProcedure("toy", steps...).Validate(), want)
	}
}
