package rollout

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// surging takes a node's pool from the first letter of its name.
type surging struct{ Method }

func (surging) Traits() Traits {
	traits := BasicTraits("surging", Terminates)
	traits.Surges = true
	return traits
}

func (surging) Pool(node Node) string { return node.Name[:1] }

func node(name string) Node {
	plain := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
	if name[0] == 'm' {
		plain.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
	}
	return Node{Node: plain, stage: Options{}.stageOf(Node{Node: plain})}
}

func stateWith(surge, unavailable int, queue ...string) *state {
	r := &Rollout{Method: surging{}, Options: Options{
		MaxSurge: new(intstr.FromInt(surge)), MaxUnavailable: new(intstr.FromInt(unavailable)), GateTimeout: time.Minute,
	}}
	s := newState(r, &Preview{}, turns{allowed: AnyNode})
	for _, name := range queue {
		s.queue = append(s.queue, node(name))
	}
	return s
}

func (s *state) add(name string, in phase, step Step) *renewal {
	n := &renewal{Record: Record{Ref: node(name).ref(), Pool: name[:1], Step: step, Method: "surging"}, phase: in, stored: true}
	n.use(surging{})
	n.seen.old = new(node(name))
	s.renewals = append(s.renewals, n)
	return n
}

func TestWhichNodesStart(t *testing.T) {
	proven := func(s *state) { s.proven["a"] = true }
	for name, test := range map[string]struct {
		surge, unavailable int
		queue              string
		given              func(*state)
		// want marks a surge with +.
		want string
	}{
		"the canary runs alone":             {2, 2, "a1 a2 a3", func(*state) {}, "a1+"},
		"surges come before outages":        {2, 1, "a1 a2 a3 a4", proven, "a1+ a2+ a3"},
		"one pool at a time":                {2, 1, "a1 b1", proven, "a1+"},
		"the next pool has its own canary":  {2, 1, "b1 b2", proven, "b1+"},
		"the control plane does not surge":  {2, 1, "m1 m2", func(s *state) { s.proven["m"] = true }, "m1"},
		"a slow node holds one slot":        {0, 2, "a2 a3", func(s *state) { proven(s); s.add("a1", working, stepDrain) }, "a2"},
		"nothing before an open record":     {1, 1, "a2", func(s *state) { proven(s); s.add("b1", checking, stepVerify) }, ""},
		"nor before a resumed one":          {1, 1, "a2", func(s *state) { proven(s); s.add("a1", working, stepDrain).inherited = true }, ""},
		"another run's parked node is free": {1, 0, "a2", func(s *state) { s.add("a1", resting, stepParked) }, "a2+"},
		"a begun node holds the only slot":  {1, 0, "a2 a1", func(s *state) { s.add("a1", resting, stepParked) }, "a1+"},
		"nothing after a failure":           {1, 1, "a1", func(s *state) { s.failure = &wait.Failure{} }, ""},
		"nothing after a stop":              {1, 1, "a1", func(s *state) { s.stopRequested = true }, ""},
		"not a replacement that is in use": {0, 2, "a2", func(s *state) {
			proven(s)
			s.add("a1", working, stepVerify).Replacement = node("a2").ref()
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := stateWith(test.surge, test.unavailable, strings.Fields(test.queue)...)
			test.given(s)
			s.fillWindow(time.Now())
			var started []string
			for _, n := range where(s.renewals, func(n *renewal) bool { return n.phase == admitting }) {
				started = append(started, n.Name+map[bool]string{true: "+"}[n.surges])
			}
			require.Equal(t, test.want, strings.Join(started, " "))
		})
	}
}

func TestEachReplacementIsClaimedOnceAndInItsOwnZoneFirst(t *testing.T) {
	s := stateWith(3, 0)
	offered := []Node{{Machine: Machine{ID: "i-b", Zone: "b"}}, {Machine: Machine{ID: "i-c", Zone: "c"}}}
	for _, zone := range []string{"a", "b", "d"} {
		n := s.add("a"+zone, working, stepSurge)
		n.Zone, n.seen.State, n.seen.Candidates = zone, Detached, offered
	}
	s.claim(s.renewals)
	require.Equal(t, []string{"i-c", "i-b", ""},
		[]string{s.renewals[0].Replacement.Machine, s.renewals[1].Replacement.Machine, s.renewals[2].Replacement.Machine})
}

func TestANodeThatStillServesGivesUpItsClaim(t *testing.T) {
	s := stateWith(0, 2)
	serving, gone := s.add("a1", working, stepDrain), s.add("a2", working, stepDrain)
	serving.seen.Candidates, gone.seen.Candidates = []Node{node("a3")}, []Node{node("a3")}
	s.claim(s.renewals)
	require.Equal(t, []string{"a3", ""}, []string{serving.Replacement.Name, gone.Replacement.Name})
	gone.seen.State = Terminated
	s.claim(s.renewals)
	require.Equal(t, []string{"", "a3"}, []string{serving.Replacement.Name, gone.Replacement.Name})
}

func TestARecordWithNoNodeIsCoveredOnlyByARollOfItsPool(t *testing.T) {
	r := &Rollout{Method: surging{}}
	excluded := node("b1")
	excluded.Machine.Excluded = true
	for pool, covered := range map[string]bool{"a": true, "b": false} {
		require.Equal(t, covered, r.coversPool(&renewal{Record: Record{Pool: pool}}, []Node{node("a1"), excluded}), pool)
	}
}

func TestAnUnreachableMethodsMachineCountsAsTerminatingOnceThatWasRecorded(t *testing.T) {
	for _, test := range []struct {
		record Record
		want   MachineState
	}{
		{Record{Step: stepDrain}, Serving}, {Record{Step: stepRenew}, Terminating}, {Record{Step: stepRenew, InPlace: true}, Serving},
		{Record{Step: stepVerify, Surge: true}, Detached}, {Record{Step: stepTerminate, Surge: true}, Terminating},
	} {
		seen, err := unreachable{cause: errYield}.Observe(t.Context(), []Open{{Record: test.record, Live: node("a1").Node}}, nil)
		require.NoError(t, err)
		require.Equal(t, test.want, seen[0].State, test.record)
	}
}

func TestAClosedRecordsReplacementCannotBeClaimedAgain(t *testing.T) {
	s := stateWith(2, 0)
	done, waiting, joined := s.add("a1", working, stepVerify), s.add("a2", working, stepSurge), node("a3")
	joined.CreationTimestamp = metav1.Now()
	done.Replacement, done.seen.State, s.nodes = joined.ref(), Terminated, []*corev1.Node{joined.Node}
	require.True(t, waiting.MayClaim(joined.Node))
	s.close(done, time.Now())
	require.False(t, waiting.MayClaim(joined.Node))
}

func TestOnlyAReplacementThatPassedProvesAPool(t *testing.T) {
	for name, test := range map[string]struct{ launched, joined, proves bool }{
		"it passed": {true, true, true}, "none came": {true, false, false}, "an earlier run launched it": {false, true, false},
	} {
		s := stateWith(0, 3)
		n := s.add("a1", working, stepVerify)
		if n.own, n.launched, n.seen.old, n.seen.State = true, test.launched, nil, Terminated; test.joined {
			n.take(node("a2"))
		}
		s.decide(time.Now())
		require.Equal(t, closed, n.phase, name)
		require.Equal(t, test.proves, s.proven["a"], name)
	}
}

func TestAFailureStopsEveryEvictionAndWaitsForWhatIsTerminating(t *testing.T) {
	s := stateWith(0, 4, "a5")
	s.proven["a"] = true
	failing, draining, terminating := s.add("a1", working, stepVerify), s.add("a2", working, stepDrain), s.add("a3", working, stepRenew)
	failing.seen.after = gate.Verdict{Gate: "soak", Final: true, Problems: wait.Problems{{Code: "container_crashed"}}}
	draining.prepared, terminating.seen.State, s.Drain.Timeout = true, Terminating, time.Minute
	s.decide(time.Now())

	require.Equal(t, Failure{Gate: "soak", Code: "container_crashed"}, failing.Failure)
	require.Equal(t, []phase{stopped, stopped, working}, []phase{failing.phase, draining.phase, terminating.phase})
	require.Equal(t, nothing, draining.next)
	require.Zero(t, draining.Failure)
	require.Len(t, s.queue, 1)
}

func TestAWorkloadMustRecoverToTheMostThatAnOpenRecordSaw(t *testing.T) {
	s := stateWith(0, 2)
	first, second := s.add("a1", working, stepVerify), s.add("a2", working, stepDrain)
	first.Workloads = []drain.Workload{{Name: "web", Ready: 6}}
	s.noteWorkloads(second, []drain.Workload{{Name: "web", Ready: 4}, {Name: "db", Ready: 1}})
	require.Equal(t, []drain.Workload{{Name: "web", Ready: 6}, {Name: "db", Ready: 1}}, second.Workloads)
}

func TestWhatAReplacementIsJudgedBy(t *testing.T) {
	replacement := node("a2")
	replacement.Status.NodeInfo.ContainerRuntimeVersion = "docker://20.10.24"
	const stored = "runtime docker://20.10.24, want containerd >= 2.0"
	for name, test := range map[string]struct {
		own     Criterion
		covered bool
		want    string
	}{
		"another kind of criterion":      {TemplateDrift{}, true, stored},
		"a revert":                       {Runtime{Want: cri.Docker}, true, ""},
		"a roll of other nodes":          {Runtime{Want: cri.Docker}, false, stored},
		"a demand that it never had met": {CreatedBefore{Cutoff: time.Now()}, true, stored},
	} {
		n := &renewal{Record: Record{Demands: map[string]string{"runtime": "containerd >= 2.0"}}, covered: test.covered}
		r := &Rollout{Options: Options{Criteria: []Criterion{test.own}}}
		require.Equal(t, test.want, reasons(r.criteriaFor(n), replacement), name)
	}
}

func TestRecordsThatCannotBeReadAreNamed(t *testing.T) {
	stored := map[string]json.RawMessage{
		"node.a-000001": []byte(`{"format":2,"node":{"name":"a"},"step":"drain","unknownField":1}`),
		"node.b-000002": []byte(`{"format":3,"node":"in another shape"}`),
		"node.c-000003": []byte(`{"format":2,"st`),
		"batch-0000aa":  []byte(`{}`),
	}
	records, problems := decode(stored, nil)
	require.Equal(t, "a-000001", records[0].ID)
	require.Len(t, records, 1)
	require.Equal(t, []wait.Code{"record_unreadable", "record_too_new", "record_unreadable"},
		[]wait.Code{problems[0].Code, problems[1].Code, problems[2].Code})
	_, problems = decode(stored, []string{"b-000002", "c-000003", "batch-0000aa"})
	require.Empty(t, problems)
}

func TestTheWidestWindowAndItsWorkloadsFitTheirConfigMap(t *testing.T) {
	baseline := &Baseline{
		NeverReady: slices.Repeat([]string{"0123abcd"}, 5000), Crashing: slices.Repeat([]string{strings.Repeat("c", 90)}, mostCrashing),
	}
	daemons := health.ReadyDaemons{}
	for i := range 25 {
		daemons[fmt.Sprint("kube-system/a-daemonset-name-", i)] = 10
	}
	for _, checks := range []int{0, 1, 20} {
		r := &Rollout{Options: Options{WaitFor: []types.NamespacedName{{Namespace: "kube-system", Name: "aws-node"}}}}
		for i := range checks {
			job := &check.Job{Command: []string{strings.Repeat(`"`, check.LongestText)}}
			r.Gates = append(r.Gates, gate.UserCheck(check.Check{Name: fmt.Sprint(i), Job: job}))
		}
		size, widest := 0, r.widestWindow()
		require.Equal(t, checks == 0, widest == widestWindow)
		for i := range widest {
			name := fmt.Sprintf("ip-10-100-100-%d.eu-west-1.compute.internal", i)
			ref := Ref{NodeRef: kube.NodeRef{Name: name, UID: uuid.NewUUID()}, Machine: "i-0123456789abcdef0"}
			record := Record{
				Format: format, ID: newID(ref, ""), Ref: ref, Replacement: ref, Method: "auto_scaling", Pool: strings.Repeat("p", 64), Step: stepVerify,
				Since: Watermark{UIDs: make([]types.UID, 10)}, Data: fmt.Appendf(nil, "%q", strings.Repeat("d", 300)),
				Gates: r.definitions(), Daemons: daemons,
			}
			if i == 0 {
				record.Baseline = baseline
			}
			for j := range record.Since.UIDs {
				record.Since.UIDs[j] = uuid.NewUUID()
			}
			for range mostWorkloads / widest {
				record.Workloads = append(record.Workloads,
					drain.Workload{Kind: "StatefulSet", Namespace: strings.Repeat("n", 25), Name: strings.Repeat("w", 40), Ready: 100})
			}
			text, err := json.Marshal(record)
			require.NoError(t, err)
			size += len(record.key()) + len(text)
		}
		require.Less(t, size, corev1.MaxSecretSize, checks)
	}
}
