package rollout

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// surging takes a node's pool from the first letter of its name.
type surging struct{ Basic }

func (surging) Procedure() step.Procedure {
	procedure := step.NewProcedure("surging",
		step.Admit(), step.Cordon(), step.Drain(), step.TerminateFirst("", nil), step.VerifyNode(), step.VerifyWorkloads())
	procedure.SurgeSteps = step.List{
		step.Admit(), step.Surge(nil), step.VerifySurge(), step.Cordon(), step.Drain(), step.VerifyNode(), step.VerifyWorkloads(), step.Terminate("", nil),
	}
	return procedure
}

func (surging) Pool(node selection.Node) string { return node.Name[:1] }

func node(name string) selection.Node {
	return selection.Node{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}, Pool: name[:1]}
}

// testRun has a clock that the test sets.
type testRun struct {
	*run
	now time.Duration
}

func runWith(surge, unavailable int, queue ...string) *testRun {
	spec := Spec{MaxSurge: new(intstr.FromInt(surge)), MaxUnavailable: new(intstr.FromInt(unavailable)), GateTimeout: time.Minute}
	roll := &Rollout{By: surging{}, Spec: spec.WithDefaults()}
	status, r := &Status{}, &testRun{}
	for _, name := range queue {
		status.Selected = append(status.Selected, node(name))
	}
	roll.openJournal()
	r.run = roll.newRun(roll.on(&step.Cluster{}), status, limits{allowed: AnyNode}, func() time.Duration { return r.now })
	r.queue = status.Selected
	return r
}

func (r *testRun) add(name string, phase step.Phase, stage record.Stage) *step.Renewal {
	n := &step.Renewal{Record: record.Record{ID: name, Ref: node(name).Ref(), Pool: name[:1], Stage: stage, Method: "surging"}, Phase: phase}
	n.Use(surging{})
	n.Seen.Old = new(node(name))
	r.renewals = append(r.renewals, n)
	return n
}

func (r *testRun) admitted() string {
	var names []string
	for _, n := range r.renewals.Where(func(n *step.Renewal) bool { return n.Phase == step.Admitting }) {
		names = append(names, n.Name)
	}
	return strings.Join(names, " ")
}

func waitingAt(index int, code wait.Code) step.Outcome {
	return step.Outcome{Step: step.VerifyNode(), Index: index, Result: step.Waiting(wait.Problems{{Code: code}})}
}

func TestWhatKeepsAnyNodeFromStarting(t *testing.T) {
	for name, given := range map[string]func(*testRun){
		"":                func(*testRun) {},
		"an open record":  func(r *testRun) { r.add("b1", step.Rechecking, record.Verify) },
		"a resumed one":   func(r *testRun) { r.add("a1", step.Working, record.Drain).Origin = step.Resumed },
		"a failure":       func(r *testRun) { r.failure = &wait.Failure{} },
		"a stop":          func(r *testRun) { r.stop.Annotation = kube.StopAnnotation },
		"a closed window": func(r *testRun) { r.nextOpening = time.Unix(1, 0) },
	} {
		r := runWith(1, 1, "a2")
		r.proven.Insert("a")
		given(r)
		r.fillSlots()
		require.Equal(t, name == "", r.admitted() == "a2", name)
	}
}

func TestEachReplacementIsClaimedOnceAndInItsOwnZoneFirst(t *testing.T) {
	r := runWith(3, 0)
	offered := []selection.Node{{Machine: selection.Machine{ID: "i-b", Zone: "b"}}, {Machine: selection.Machine{ID: "i-c", Zone: "c"}}}
	for _, zone := range []string{"a", "b", "d"} {
		n := r.add("a"+zone, step.Working, record.Surge)
		n.Zone, n.Seen.State, n.Seen.Candidates = zone, step.Surplus, offered
	}
	claim(r.renewals, r.renewals, nil)
	require.Equal(t, []string{"i-c", "i-b", ""},
		[]string{r.renewals[0].Replacement.Machine, r.renewals[1].Replacement.Machine, r.renewals[2].Replacement.Machine})
}

func TestANodeThatStillServesGivesUpItsClaim(t *testing.T) {
	r := runWith(0, 2)
	serving, gone := r.add("a1", step.Working, record.Drain), r.add("a2", step.Working, record.Drain)
	serving.Seen.Candidates, gone.Seen.Candidates = []selection.Node{node("a3")}, []selection.Node{node("a3")}
	claim(r.renewals, r.renewals, nil)
	require.Equal(t, []string{"a3", ""}, []string{serving.Replacement.Name, gone.Replacement.Name})
	gone.Seen.State = step.Terminated
	claim(r.renewals, r.renewals, nil)
	require.Equal(t, []string{"", "a3"}, []string{serving.Replacement.Name, gone.Replacement.Name})
}

func TestAnUnreachableMethodsMachineCountsAsTerminatingOnceThatWasRecorded(t *testing.T) {
	for _, test := range []struct {
		open record.Record
		want step.MachineState
	}{
		{record.Record{Stage: record.Drain}, step.Serving},
		{record.Record{Stage: record.Renew}, step.Terminating},
		{record.Record{Stage: record.Renew, InPlace: true}, step.Serving},
		{record.Record{Stage: record.Verify, Surge: true}, step.Surplus},
		{record.Record{Stage: record.Terminate, Surge: true}, step.Terminating},
	} {
		seen, err := unreachable{cause: errors.ErrUnsupported}.Observe(t.Context(), []step.Open{{Record: test.open, Live: node("a1").Node}}, nil)
		require.NoError(t, err)
		require.Equal(t, test.want, seen[0].State, test.open)
	}
}

func TestAClosedRecordsReplacementCannotBeClaimedAgain(t *testing.T) {
	for _, slow := range []bool{false, true} {
		r := runWith(2, 0)
		done, other, joined, spare := r.add("a1", step.Working, record.Verify), r.add("a2", step.Working, record.Surge), node("a3"), node("a4")
		joined.CreationTimestamp, spare.CreationTimestamp = metav1.Unix(2, 0), metav1.Unix(1, 0)
		done.Seen.State = step.Terminated
		done.Claim(joined)
		if !slow {
			other.Seen.Nodes = []*corev1.Node{joined.Node, spare.Node}
		}
		before := *other

		r.close(done)
		r.accept(answer{Renewal: other, worked: &before})

		require.False(t, other.MayClaim(joined.Node))
		require.Equal(t, slow, other.MayClaim(spare.Node), "a slow record has yet to see its own")
	}
}

func TestOnlyAReplacementThatPassedIsACanary(t *testing.T) {
	for name, test := range map[string]struct{ launched, joined, wasReady, canary bool }{
		"it passed":                  {true, true, true, true},
		"none came":                  {true, false, true, false},
		"an earlier run launched it": {false, true, true, false},
		"its node was down":          {true, true, false, false},
	} {
		r := runWith(0, 3)
		n := r.add("a1", step.Working, record.Verify)
		n.Scope, n.Launched, n.Queued = step.Due, test.launched, node("a1")
		n.Queued.Status.Conditions = nil
		if test.wasReady {
			n.Queued.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		}
		n.Seen.Old, n.Seen.State = nil, step.Terminated
		if test.joined {
			n.Claim(node("a2"))
		}
		r.decide(n, step.Outcome{})
		require.Equal(t, step.Closed, n.Phase, name)
		require.Equal(t, test.canary, r.passed.Any((*step.Renewal).IsCanary), name)
	}
}

func TestAFailureStopsEveryEvictionAndWaitsForWhatIsTerminating(t *testing.T) {
	r := runWith(0, 4, "a5")
	r.proven.Insert("a")
	failing, draining, terminating := r.add("a1", step.Working, record.Verify), r.add("a2", step.Working, record.Drain), r.add("a3", step.Working, record.Renew)
	terminating.Seen.State = step.Terminating
	crashed := waitingAt(1, "container_crashed")
	crashed.Gate, crashed.Final = "soak", true

	r.decide(failing, crashed)
	r.haltAfterFailure()
	r.fillSlots()

	require.Equal(t, record.Failure{Gate: "soak", Code: "container_crashed"}, failing.Failure)
	require.Equal(t, []step.Phase{step.Stopped, step.Stopped, step.Working}, []step.Phase{failing.Phase, draining.Phase, terminating.Phase})
	require.Zero(t, draining.Failure)
	require.Len(t, r.queue, 1)
}

func TestEachStepHasATimeoutOfItsOwn(t *testing.T) {
	soaking := waitingAt(1, gate.Soaking)
	soaking.Untimed = true
	first, second := waitingAt(0, "node_not_ready"), waitingAt(1, "workload_not_recovered")
	for name, test := range map[string]struct {
		// passes are 40 s apart, and gate_timeout is a minute.
		passes []step.Outcome
		fails  bool
	}{
		"the same step":          {[]step.Outcome{first, first, first}, true},
		"the next step":          {[]step.Outcome{first, first, second, second}, false},
		"back to an earlier one": {[]step.Outcome{second, first, second}, true},
		"a soak":                 {[]step.Outcome{soaking, soaking, soaking, second}, false},
	} {
		r := runWith(1, 0)
		n := r.add("a1", step.Working, record.Verify)
		for _, outcome := range test.passes {
			r.now += 40 * time.Second
			r.decide(n, outcome)
		}
		require.Equal(t, test.fails, r.failure != nil, name)
	}
}

func TestAWaitThatEndsOnAnErrorStoresTheGateThatFailedLast(t *testing.T) {
	r := runWith(1, 0)
	n := r.add("a1", step.Working, record.Verify)
	failing, throttled := waitingAt(0, "node_not_ready"), waitingAt(0, "call_failed")
	failing.Gate, throttled.Unsure = "node_ready", true
	r.decide(n, failing)
	r.now += time.Minute
	r.decide(n, throttled)
	require.Equal(t, "node_ready", n.Failure.Gate)
}

func TestAnEventIsSentOnlyWhenAStepOrItsWaitChanges(t *testing.T) {
	r := runWith(1, 0)
	n := r.add("a1", step.Working, record.Verify)
	for _, outcome := range []step.Outcome{waitingAt(0, "a"), waitingAt(0, "a"), waitingAt(0, "b"), waitingAt(1, "c"), waitingAt(1, "c")} {
		r.decide(n, outcome)
	}
	var told []wait.Code
	for _, event := range r.events {
		told = append(told, append(event.Waiting, wait.Problem{Code: "next step"})[0].Code)
	}
	require.Equal(t, []wait.Code{"a", "b", "next step", "c"}, told)
}

func TestAClosedWindowGivesUpTheSlotOfANodeThatHasOnlyWaited(t *testing.T) {
	r := runWith(2, 0, "a2", "a3")
	r.proven.Insert("a")
	draining := r.add("a1", step.Working, record.Drain)
	r.fillSlots()
	require.Equal(t, "a2", r.admitted())

	r.nextOpening = time.Unix(1, 0)
	r.decide(r.renewals[1], step.Outcome{})

	require.Equal(t, step.Renewals{draining}, r.renewals)
	require.Equal(t, []string{"a2", "a3"}, selection.Names(r.queue))
	require.Nil(t, r.failure)
}

func TestOnlyANodeThatStaysLostStopsARoll(t *testing.T) {
	for name, test := range map[string]struct {
		// down names the node that is not Ready at each pass. They are 40 s apart, and gate_timeout is a minute.
		down    string
		require health.Requirement
		fails   bool
		started string
	}{
		"the same one":       {down: "x x x", fails: true},
		"one after another":  {down: "x y x y"},
		"it recovers":        {down: "x x -", started: "a1"},
		"it was never Ready": {down: "z", started: "a1"},
		"health is off":      {down: "x", require: health.Off, started: "a1"},
	} {
		r := runWith(1, 0, "a1")
		r.Health.Require = test.require
		r.baseline.wasReady.Insert("x", "y")
		for down := range strings.FieldsSeq(test.down) {
			r.now += 40 * time.Second
			r.nodes = []*corev1.Node{node(down).Node}
			r.nodes[0].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
			r.noteLostNodes()
			r.fillSlots()
		}
		require.Equal(t, test.fails, r.failure != nil, name)
		require.Equal(t, test.started, r.admitted(), name)
	}
}

func TestWhichRecordsMayHoldTheBaseline(t *testing.T) {
	for name, test := range map[string]struct {
		stage    record.Stage
		wasReady []types.UID
		want     bool
	}{
		"one in flight": {record.Verify, nil, true},
		"a parked one, beside a node that was never Ready": {record.Parked, nil, false},
		"a parked one, beside a node that has gone down":   {record.Parked, []types.UID{"down"}, true},
		"a parked one, once that node has been removed":    {record.Parked, []types.UID{"removed"}, false},
	} {
		b := baseline{wasReady: sets.New(test.wasReady...)}
		require.Equal(t, test.want, b.mayBeHeldBy(record.Record{Stage: test.stage}, []*corev1.Node{node("down").Node}), name)
	}
}
