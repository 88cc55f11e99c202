package rollout

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// placed reads a name such as a1-east-canary as a pool, a zone and a tier.
func placed(o Options, name string) Node {
	n := node(name)
	for i, value := range strings.Split(name, "-")[1:] {
		n.Labels = labels.Merge(n.Labels, labels.Set{[]string{"zone", "tier"}[i]: value})
	}
	n.stage = o.stageOf(n)
	return n
}

func TestTheOrderOfNodes(t *testing.T) {
	r := &Rollout{Method: surging{}, Options: Options{TopologyKey: "zone", Order: []labels.Selector{labels.Set{"tier": "canary"}.AsSelector()}}}
	want := strings.Fields("m1-west b1-east-canary a2-west-canary a3-east b2-east a1-west a0")
	p := &Preview{}
	for i := range want {
		p.Outdated = append(p.Outdated, placed(r.Options, want[len(want)-1-i]))
	}
	r.order(p, nil)
	require.Equal(t, want, Names(p.Outdated))
}

func admitted(s *state) string {
	var names []string
	for _, n := range where(s.renewals, func(n *renewal) bool { return n.phase == admitting }) {
		names = append(names, n.Name)
	}
	return strings.Join(names, " ")
}

func TestWhichGroupsGoSideBySide(t *testing.T) {
	for name, test := range map[string]struct {
		groups, lost        int
		proven, queue, want string
	}{
		"the first canary goes alone":     {3, 0, "", "a1 a2 b1 c1", "a1"},
		"each group has a canary":         {3, 0, "a", "a1 a2 a3 b1 b2 c1 c2", "a1 a2 b1 c1"},
		"no more groups than allowed":     {2, 0, "abc", "a1 b1 b2 b3 c1", "a1 b1 b2"},
		"a zone is finished first":        {3, 0, "ab", "a1-east b1-east a2-west b2-west", "a1-east b1-east"},
		"the control plane goes alone":    {3, 0, "am", "m1 m2 a1", "m1"},
		"a lost node takes a slot of all": {2, 1, "ab", "a1 a2 b1 b2", "a1 b1"},
		"two take both":                   {2, 2, "ab", "a1 a2 b1 b2", ""},
	} {
		s := stateWith(2, 0)
		s.TopologyKey, s.MaxParallelGroups, s.lost = "zone", test.groups, make([]lostNode, test.lost)
		for _, pool := range test.proven {
			s.proven[string(pool)] = true
		}
		for name := range strings.FieldsSeq(test.queue) {
			s.queue = append(s.queue, placed(s.Options, name))
		}
		s.fillWindow(time.Now())
		require.Equal(t, test.want, admitted(s), name)
	}
}

func TestThePlanForeseesTheGroupsThatGoSideBySide(t *testing.T) {
	r := stateWith(1, 0).Rollout
	r.TopologyKey, r.MaxParallelGroups = "zone", 2
	var nodes []Node
	for name := range strings.FieldsSeq("a1-east a2-east b1-east c1-east a3-west") {
		nodes = append(nodes, placed(r.Options, name))
	}
	var turns []string
	request := r.requestForAll(&Preview{}, nodes, nil)
	for _, turn := range request.Turns {
		turns = append(turns, "")
		for _, node := range turn {
			turns[len(turns)-1] += node.Name[:2]
		}
	}
	require.Equal(t, []string{"a1b1", "a2", "c1", "a3"}, turns)
	require.Equal(t, 2, request.Window)
}

func TestAClosedWindowFinishesTheNodesInFlightAndBeginsNone(t *testing.T) {
	s, now := stateWith(2, 0, "a2", "a3"), time.Now()
	s.Criteria, s.Drain.Timeout, s.proven["a"] = []Criterion{EveryNode{}}, time.Minute, true
	draining := s.add("a1", working, stepDrain)
	s.decide(now)
	waiting := s.renewals[1]
	waiting.seen.old, waiting.seen.before = new(node("a2")), gate.Verdict{Problems: wait.Problems{{Code: "alarm_without_data"}}}
	s.decide(now)
	require.Equal(t, "a2", admitted(s))

	s.nextOpening, waiting.seen.before = now.Add(time.Hour), gate.Verdict{}
	s.decide(now)
	require.Equal(t, []phase{working, closed}, []phase{draining.phase, waiting.phase})
	require.Equal(t, []string{"a2", "a3"}, Names(s.queue))
	require.Nil(t, s.failure)
}

func TestOnlyANodeThatStaysLostStopsARoll(t *testing.T) {
	with := func(name string, ready corev1.ConditionStatus) *corev1.Node {
		n := node(name).Node
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}
		return n
	}
	for name, test := range map[string]struct {
		// down names the node that is not Ready at each look. They are 40 s apart, and gate_timeout is a minute.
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
		s, now := stateWith(1, 0, "a1"), time.Now()
		s.Health.Require = test.require
		s.wasReady.Insert("x", "y")
		for down := range strings.FieldsSeq(test.down) {
			s.nodes, now = []*corev1.Node{with(down, corev1.ConditionUnknown)}, now.Add(40*time.Second)
			s.decide(now)
		}
		require.Equal(t, test.fails, s.failure != nil, name)
		require.Equal(t, test.started, admitted(s), name)
	}
}

func TestAReplacementThatGoesSilentInItsSoakFailsUnlessItIsReclaimed(t *testing.T) {
	for then, fails := range map[string]bool{"comes back": true, "is replaced": false, "is the third to go": true} {
		s, now := stateWith(1, 0), time.Now()
		n := s.add("a1", working, stepVerify)
		n.seen.State = Terminated
		silence := func(name string) {
			replacement := node(name)
			replacement.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
			n.take(replacement)
			n.soaking, n.seen.serving = true, gate.Verdict{Gate: "node_ready", Problems: wait.Problems{{Code: "node_not_ready"}}}
			s.decide(now)
		}
		silence("a2")
		require.Nil(t, s.failure, then)
		switch then {
		case "is replaced":
			n.take(node("a3"))
		case "is the third to go":
			silence("a3")
			silence("a4")
		}
		n.seen.serving = gate.Verdict{}
		s.decide(now)
		require.Equal(t, fails, s.failure != nil, then)
	}
}

func TestWhichKubeletVersionsAnAPIServerAllows(t *testing.T) {
	for _, test := range []struct {
		wanted, server string
		allowed        bool
	}{
		{">= 1.34", "v1.34.3-eks-abc", true}, {">= 1.35", "v1.34.3", false}, {">= 1.34.9", "v1.34.3", true}, {"1.31", "v1.34.3", true},
		{"< 1.31", "v1.34.3", false}, {"1.24", "v1.27.0", false}, {"1.25", "v1.28.0", true},
	} {
		wanted, err := cri.ParseConstraint(test.wanted)
		require.NoError(t, err)
		require.Equal(t, test.allowed, len(versionSkew(wanted, version.MustParseGeneric(test.server))) == 0, test)
	}
}
