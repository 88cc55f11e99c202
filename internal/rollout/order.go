package rollout

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// stage holds the nodes that may be in flight together. One is finished before the next begins.
type stage struct {
	controlPlane bool
	// rank is the first of Order that matches, and topology the value of TopologyKey.
	rank     int
	topology string
}

func (o Options) stageOf(node Node) stage {
	nodeLabels := labels.Set(kube.WithHostname(node.Node).Labels)
	rank := slices.IndexFunc(o.Order, func(selector labels.Selector) bool { return selector.Matches(nodeLabels) })
	if rank < 0 {
		rank = len(o.Order)
	}
	return stage{controlPlane: kube.IsControlPlane(node), rank: rank, topology: nodeLabels[o.TopologyKey]}
}

func (s stage) compare(other stage) int {
	return cmp.Or(trueFirst(s.controlPlane, other.controlPlane), cmp.Compare(s.rank, other.rank),
		trueFirst(s.topology != "", other.topology != ""), cmp.Compare(s.topology, other.topology))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// order goes stage by stage, with the runner's own node last of all. Within a stage, a pool that was begun goes first.
// Within a pool, a node whose drain will be held up goes last, so that it is not the canary. One that was begun, or that
// serves badly already, goes first.
func (r *Rollout) order(p *Preview, delayed sets.Set[string]) {
	begun, begunPools := sets.New[types.UID](), sets.New[string]()
	for _, n := range where(p.renewals, func(n *renewal) bool { return n.wanted }) {
		begun.Insert(n.UID)
		begunPools.Insert(n.Pool)
	}
	slices.SortFunc(p.Outdated, func(a, b Node) int {
		first := func(is func(Node) bool) int { return trueFirst(is(a), is(b)) }
		return cmp.Or(
			first(func(n Node) bool { return n.Name != p.runnerNode }),
			a.stage.compare(b.stage),
			first(func(n Node) bool { return begunPools.Has(r.Method.Pool(n)) }),
			cmp.Compare(r.Method.Pool(a), r.Method.Pool(b)),
			first(func(n Node) bool { return !delayed.Has(n.Name) }),
			first(func(n Node) bool { return begun.Has(n.UID) || n.Machine.Detached }),
			cmp.Compare(r.launchedInVain(b), r.launchedInVain(a)),
			first(func(n Node) bool { return !kube.NodeReady(n.Node) || n.Spec.Unschedulable }),
			cmp.Compare(a.Name, b.Name))
	})
}

// launchedInVain is when a node joined that fails a demand although its group would launch the same again, or else zero.
// The newest such node is most likely an earlier run's replacement, so taking it first keeps that failure to one place,
// also when a rollout that demands less has closed its record.
func (r *Rollout) launchedInVain(node Node) int64 {
	if node.Machine.Group == "" || node.Machine.drift() != "" {
		return 0
	}
	for _, criterion := range r.Criteria {
		if _, isDemand := criterion.(demand); isDemand && criterion.Reason(node) != "" {
			return node.CreationTimestamp.Unix()
		}
	}
	return 0
}
