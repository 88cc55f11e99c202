package schedule

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
)

// MostInFlight keeps the open records within the 1 MiB of a ConfigMap.
const MostInFlight = 200

// Pace is how many nodes of a pool may be surged, and how many may be out of service, at once.
type Pace struct{ Surge, Unavailable int }

// Slots is how many nodes may be in flight.
func (p Pace) Slots() int { return p.Surge + p.Unavailable }

// Bounded has at least one slot, and at most MostInFlight.
func (p Pace) Bounded() Pace {
	if p.Slots() == 0 {
		return Pace{Unavailable: 1}
	}
	surge := min(p.Surge, MostInFlight)
	return Pace{Surge: surge, Unavailable: min(p.Unavailable, MostInFlight-surge)}
}

// Paces gives each pool's.
type Paces map[string]Pace

// Of lets control plane nodes go one at a time, with no surge.
func (p Paces) Of(node selection.Node) Pace {
	if node.Rank.ControlPlane {
		return Pace{Unavailable: 1}
	}
	return p[node.Pool]
}

// Begun is a node that has a record, or is being admitted.
type Begun struct {
	UID         types.UID
	Pool        string
	Rank        selection.Rank
	Replacement record.Ref
	SurgeSlot   bool
}

// State is all that decides which node may start.
type State struct {
	Queue []selection.Node
	// InFlight hold a slot each. So does each of the Parked that is in the queue, while it waits for its turn.
	InFlight, Parked []Begun
	// Lost counts the nodes that have gone down during the roll. Each takes a slot of every pool.
	Lost    int
	Paces   Paces
	Budgets Budgets
	// Proven holds the pools whose canary has passed.
	Proven                  sets.Set[string]
	MostInFlight, MostPools int
	RunnerNode              string
}

// Next returns the place in the queue of the node that may start now, or -1, and which kind of slot it takes.
// The run's first canary goes alone; so does every control plane node, and the runner's.
func (s State) Next() (index int, surgeSlot bool) {
	rank := s.Queue[0].Rank
	alone := rank.ControlPlane || s.Proven.Len() == 0
	if len(s.InFlight) >= s.MostInFlight || slices.ContainsFunc(s.InFlight, func(n Begun) bool { return alone || n.Rank != rank }) {
		return -1, false
	}
	pools, tried := sets.New[string](), sets.New[string]()
	for _, n := range s.InFlight {
		pools.Insert(n.Pool)
	}
	for i := 0; i < len(s.Queue) && s.Queue[i].Rank == rank; i++ {
		pool := s.Queue[i].Pool
		if tried.Has(pool) || s.Budgets[pool].Closed() || !pools.Has(pool) && pools.Len() >= s.MostPools {
			continue
		}
		pools.Insert(pool)
		tried.Insert(pool)
		if index, surgeSlot := s.nextOfPool(i); index >= 0 {
			return index, surgeSlot
		}
	}
	return -1, false
}

// nextOfPool is Next for the pool whose first node is at head. Each pool has a canary and slots of its own.
func (s State) nextOfPool(head int) (index int, surgeSlot bool) {
	first := s.Queue[head]
	likeFirst := func(node selection.Node) bool { return node.Rank == first.Rank && node.Pool == first.Pool }
	inFlight := where(s.InFlight, func(n Begun) bool { return n.Pool == first.Pool })
	pace := s.Paces.Of(first)
	free := pace.Slots() - len(inFlight) - s.Lost
	if free <= 0 || len(inFlight) > 0 && (!s.Proven.Has(first.Pool) || len(inFlight) >= s.Budgets[first.Pool].Remaining()) {
		return -1, false
	}
	surged := len(where(inFlight, func(n Begun) bool { return n.SurgeSlot }))
	parked := where(s.Parked, func(n Begun) bool {
		return slices.ContainsFunc(s.Queue, func(node selection.Node) bool { return node.UID == n.UID && likeFirst(node) })
	})
	for i := head; i < len(s.Queue); i++ {
		node := s.Queue[i]
		isParked := slices.ContainsFunc(parked, func(n Begun) bool { return n.UID == node.UID })
		isReplacement := slices.ContainsFunc(slices.Concat(inFlight, parked), func(n Begun) bool { return n.Replacement.Is(node.Ref()) })
		switch {
		case !likeFirst(node), node.Name == s.RunnerNode && (i > 0 || len(s.InFlight) > 0):
			return -1, false
		case !isReplacement && (isParked || len(parked) < free):
			return i, surged < pace.Surge || len(inFlight)-surged >= pace.Unavailable
		}
	}
	return -1, false
}

func where(all []Begun, keep func(Begun) bool) []Begun {
	return slices.DeleteFunc(slices.Clone(all), func(n Begun) bool { return !keep(n) })
}
