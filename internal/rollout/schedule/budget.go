package schedule

import (
	"math"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
)

// Budget is a pool's own limit on how many of its nodes are disrupted at once, by anyone. The zero Budget is no limit.
type Budget struct {
	Nodes int
	// ClosedUntil is set while it allows none.
	ClosedUntil time.Time
	// RemovedByOthers names the pool's nodes that are on their way out, and in no record. The engine fills it in.
	RemovedByOthers []string
}

// Closed reports a budget that allows none.
func (b Budget) Closed() bool { return !b.ClosedUntil.IsZero() }

// Remaining is how many of the pool's nodes a run may have in flight.
func (b Budget) Remaining() int {
	if b.Nodes == 0 {
		return math.MaxInt
	}
	return b.Nodes - len(b.RemovedByOthers)
}

// Budgets gives each pool's.
type Budgets map[string]Budget

// FirstToOpen returns the pool that opens first, when closed budgets hold back every node of the rank that is next.
func (b Budgets) FirstToOpen(queue []selection.Node) (pool string, opening time.Time) {
	for _, node := range queue {
		switch until := b[node.Pool].ClosedUntil; {
		case node.Rank != queue[0].Rank:
			return pool, opening
		case until.IsZero():
			return "", time.Time{}
		case opening.IsZero() || until.Before(opening):
			pool, opening = node.Pool, until
		}
	}
	return pool, opening
}
