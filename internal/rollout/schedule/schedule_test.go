package schedule

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
)

// placed reads a name such as a1-east-canary as a pool, a zone and a tier. The pool m is the control plane.
func placed(ranking Ranking, name string) selection.Node {
	own := labels.Set{}
	for i, value := range strings.Split(name, "-")[1:] {
		own[[]string{"zone", "tier"}[i]] = value
	}
	if name[0] == 'm' {
		own["node-role.kubernetes.io/control-plane"] = ""
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: own}}
	return selection.Node{Node: node, Pool: name[:1], Rank: ranking.RankOf(node)}
}

func nodes(ranking Ranking, names string) (all []selection.Node) {
	for name := range strings.FieldsSeq(names) {
		all = append(all, placed(ranking, name))
	}
	return all
}

var byZone = Ranking{TopologyKey: "zone"}

func begun(node selection.Node) Begun { return Begun{UID: node.UID, Pool: node.Pool, Rank: node.Rank} }

// start fills the slots, and marks a surge slot with +.
func start(s State) string {
	var started []string
	for len(s.Queue) > 0 {
		i, surgeSlot := s.Next()
		if i < 0 {
			break
		}
		next := begun(s.Queue[i])
		next.SurgeSlot = surgeSlot
		started = append(started, s.Queue[i].Name+map[bool]string{true: "+"}[surgeSlot])
		s.Parked = slices.DeleteFunc(s.Parked, func(n Begun) bool { return n.UID == next.UID })
		s.InFlight, s.Queue = append(s.InFlight, next), slices.Delete(s.Queue, i, i+1)
	}
	return strings.Join(started, " ")
}

func TestWhichNodesStart(t *testing.T) {
	a1 := []Begun{begun(placed(byZone, "a1"))}
	replacedByA2 := []Begun{{Pool: "a", Replacement: placed(byZone, "a2").Ref()}}
	for name, test := range map[string]struct {
		pace          Pace
		proven, queue string
		given         State
		want          string
	}{
		"the canary runs alone":             {Pace{2, 2}, "", "a1 a2 a3", State{}, "a1+"},
		"surges come before outages":        {Pace{2, 1}, "a", "a1 a2 a3 a4", State{}, "a1+ a2+ a3"},
		"one pool at a time":                {Pace{2, 1}, "a", "a1 b1", State{}, "a1+"},
		"the next pool has its own canary":  {Pace{2, 1}, "a", "b1 b2", State{}, "b1+"},
		"the control plane does not surge":  {Pace{2, 1}, "am", "m1 m2 a1", State{MostPools: 3}, "m1"},
		"a slow node holds one slot":        {Pace{0, 2}, "a", "a2 a3", State{InFlight: a1}, "a2"},
		"another run's parked node is free": {Pace{1, 0}, "", "a2", State{Parked: a1}, "a2+"},
		"a parked node holds the only slot": {Pace{1, 0}, "", "a2 a1", State{Parked: a1}, "a1+"},
		"not a replacement that is in use":  {Pace{0, 2}, "a", "a2", State{InFlight: replacedByA2}, ""},
		"the first canary goes alone":       {Pace{2, 0}, "", "a1 a2 b1 c1", State{MostPools: 3}, "a1+"},
		"each group has a canary":           {Pace{2, 0}, "a", "a1 a2 a3 b1 b2 c1 c2", State{MostPools: 3}, "a1+ a2+ b1+ c1+"},
		"no more groups than allowed":       {Pace{2, 0}, "abc", "a1 b1 b2 b3 c1", State{MostPools: 2}, "a1+ b1+ b2+"},
		"a zone is finished first":          {Pace{2, 0}, "ab", "a1-east b1-east a2-west", State{MostPools: 3}, "a1-east+ b1-east+"},
		"a lost node takes a slot of all":   {Pace{2, 0}, "ab", "a1 a2 b1 b2", State{MostPools: 2, Lost: 1}, "a1+ b1+"},
		"two take both":                     {Pace{2, 0}, "ab", "a1 a2 b1 b2", State{MostPools: 2, Lost: 2}, ""},
		"the runner's node goes alone":      {Pace{2, 0}, "a", "a1 a2", State{RunnerNode: "a2"}, "a1+"},
		"a budget counts others' removals":  {Pace{3, 0}, "a", "a1 a2 a3", State{Budgets: Budgets{"a": {Nodes: 3, RemovedByOthers: []string{"x"}}}}, "a1+ a2+"},
		"a closed budget is passed over":    {Pace{1, 0}, "", "a1 b1", State{Budgets: Budgets{"a": {ClosedUntil: time.Unix(1, 0)}}}, "b1+"},
	} {
		s := test.given
		s.Parked, s.InFlight = slices.Clone(s.Parked), slices.Clone(s.InFlight)
		s.Queue, s.Proven = nodes(byZone, test.queue), sets.New(strings.Split(test.proven, "")...)
		s.Paces = Paces{"a": test.pace, "b": test.pace, "c": test.pace}
		s.MostInFlight, s.MostPools = MostInFlight, max(1, s.MostPools)
		require.Equal(t, test.want, start(s), name)
	}
}

func TestTheOrderOfNodes(t *testing.T) {
	const want = "m1-west b1-east-canary a2-west-canary a3-east b2-east a1-west a0"
	all := nodes(Ranking{TopologyKey: "zone", Order: []labels.Selector{labels.Set{"tier": "canary"}.AsSelector()}}, want)
	slices.Reverse(all)
	Sort(all, Hints{})
	require.Equal(t, strings.Fields(want), selection.Names(all))
}

func TestWhichPoolsGoSideBySide(t *testing.T) {
	ranking := Ranking{TopologyKey: "zone", MaxParallelGroups: 2}
	var together []string
	for _, pools := range ranking.SideBySide(nodes(ranking, "a1-east a2-east b1-east c1-east a3-west")) {
		together = append(together, strings.Join(selection.Names(slices.Concat(pools...)), " "))
	}
	require.Equal(t, []string{"a1-east a2-east b1-east", "c1-east", "a3-west"}, together)
}
