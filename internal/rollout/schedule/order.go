// Package schedule decides in which order nodes go, and how many at once. It makes no call and reads no clock.
package schedule

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
)

// Ranking is the order that the user has asked for.
type Ranking struct {
	Order       []labels.Selector
	TopologyKey string
	// MaxParallelGroups is how many pools of one rank are rolled at once.
	MaxParallelGroups int
}

// RankOf puts a node that no selector of Order matches after those that one does.
func (r Ranking) RankOf(node *corev1.Node) selection.Rank {
	own := labels.Set(kube.WithHostname(node).Labels)
	order := slices.IndexFunc(r.Order, func(selector labels.Selector) bool { return selector.Matches(own) })
	if order < 0 {
		order = len(r.Order)
	}
	return selection.Rank{ControlPlane: kube.IsControlPlane(node), Order: order, Topology: own[r.TopologyKey]}
}

func compareRanks(a, b selection.Rank) int {
	return cmp.Or(
		trueFirst(a.ControlPlane, b.ControlPlane),
		cmp.Compare(a.Order, b.Order),
		trueFirst(a.Topology != "", b.Topology != ""),
		cmp.Compare(a.Topology, b.Topology))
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

// Hints decide the order within a rank.
type Hints struct {
	Criteria selection.Criteria
	// Begun and BegunPools are the nodes that an earlier run began, and their pools.
	Begun      sets.Set[types.UID]
	BegunPools sets.Set[string]
	// Delayed names the nodes whose drain will be held up, and RunnerNode the one that this process runs on.
	Delayed    sets.Set[string]
	RunnerNode string
	// Occupied names those that have a workload to move.
	Occupied sets.Set[string]
	// Bad holds those that a rollback takes. Unready gives, for those with a pod that is not Ready, how early they should go, from 1.
	Bad     sets.Set[types.UID]
	Unready map[string]int
}

// Sort goes rank by rank, with bad nodes first and the runner's own last of all. Within a rank, a pool that was begun goes first.
// Within a pool, a node whose drain will be held up goes last, so that it is not the canary. One that was begun, or that
// serves badly already, goes first. Then come those with a workload, since only that can prove a canary.
func Sort(nodes []selection.Node, hints Hints) {
	slices.SortFunc(nodes, func(a, b selection.Node) int {
		first := func(is func(selection.Node) bool) int { return trueFirst(is(a), is(b)) }
		return cmp.Or(
			first(func(n selection.Node) bool { return n.Name != hints.RunnerNode }),
			first(func(n selection.Node) bool { return hints.Bad.Has(n.UID) }),
			compareRanks(a.Rank, b.Rank),
			first(func(n selection.Node) bool { return hints.BegunPools.Has(n.Pool) }),
			cmp.Compare(a.Pool, b.Pool),
			first(func(n selection.Node) bool { return !hints.Delayed.Has(n.Name) }),
			first(func(n selection.Node) bool { return hints.Begun.Has(n.UID) || n.Machine.Detached }),
			cmp.Compare(cmp.Or(hints.Unready[a.Name], math.MaxInt), cmp.Or(hints.Unready[b.Name], math.MaxInt)),
			cmp.Compare(hints.joinedOutOfDate(b), hints.joinedOutOfDate(a)),
			first(func(n selection.Node) bool { return !kube.NodeReady(n.Node) || n.Spec.Unschedulable }),
			first(func(n selection.Node) bool { return hints.Occupied.Has(n.Name) }),
			cmp.Compare(a.Name, b.Name))
	})
}

// joinedOutOfDate is when a node joined that fails a demand although its group would launch the same again, or else zero.
// The newest such node is most likely an earlier run's replacement, so taking it first keeps that failure to one place,
// also when a rollout that demands less has closed its record.
func (h Hints) joinedOutOfDate(node selection.Node) int64 {
	if node.Machine.Group == "" || node.Machine.AnyDrift() != "" {
		return 0
	}
	for _, criterion := range h.Criteria {
		if _, isDemand := criterion.(selection.Demand); isDemand && criterion.Reason(node) != "" {
			return node.CreationTimestamp.Unix()
		}
	}
	return 0
}

// SideBySide sorts nodes into pools, and the pools into the sets that are rolled at the same time.
func (r Ranking) SideBySide(nodes []selection.Node) (together [][][]selection.Node) {
	nodes = slices.Clone(nodes)
	slices.SortStableFunc(nodes, func(a, b selection.Node) int { return compareRanks(a.Rank, b.Rank) })
	for len(nodes) > 0 {
		var pools [][]selection.Node
		rank, place := nodes[0].Rank, map[string]int{}
		for ; len(nodes) > 0 && nodes[0].Rank == rank; nodes = nodes[1:] {
			pool := nodes[0].Pool
			if _, seen := place[pool]; !seen {
				place[pool] = len(pools)
				pools = append(pools, nil)
			}
			pools[place[pool]] = append(pools[place[pool]], nodes[0])
		}
		atOnce := r.MaxParallelGroups
		if rank.ControlPlane {
			atOnce = 1
		}
		together = slices.AppendSeq(together, slices.Chunk(pools, atOnce))
	}
	return together
}
