package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// A run that can only wait holds the Lease for longestHold at a time. The pause between is longer than a waiting run's poll.
const (
	longestHold  = 5 * time.Second
	firstYield   = 4 * time.Second
	longestYield = 30 * time.Second
)

var errYield = errors.New("the run can only wait for an earlier one's record")

// Hold runs work under the Lease.
type Hold func(ctx context.Context, work func(ctx context.Context, cluster Locked) error) error

// RunInTurns is Run for a resource that may have others beside it. For as long as it can only wait for a record, it
// gives up the Lease now and then: the rollout that can repair the record may be waiting for it in the same apply.
// It takes only nodes that were pending in first, however long it then waits for the Lease.
func (r *Rollout) RunInTurns(ctx context.Context, hold Hold, first *Preview, allowed func(node string) bool) error {
	pending := first.Pending()
	t := &turns{allowed: func(node string) bool { return allowed(node) && MayRenew(pending[node]) }}
	for pause := firstYield; ; pause = min(2*pause, longestYield) {
		err := hold(ctx, func(ctx context.Context, cluster Locked) error { return r.run(ctx, cluster, t) })
		if !errors.Is(err, errYield) {
			return err
		}
		r.Progress("Waiting for what an earlier run left: " + sentence(t.awaited[0]))
		if wait.Sleep(ctx, pause) != nil {
			return append(t.awaited, wait.Explain(context.Cause(ctx))...)
		}
		t.waited += pause
	}
}

// turns is what one turn hands to the next.
type turns struct {
	allowed func(node string) bool
	// never means that the Lease is not the run's to give up.
	never   bool
	waited  time.Duration
	awaited wait.Problems
}

// shouldYield is true for a run that has done nothing, and has only waited for a while, with time left to wait.
func (s *state) shouldYield(held time.Duration) bool {
	busy := func(n *renewal) bool {
		return n.active() || n.seen.State == Terminating || n.waiting.Has(gate.Soaking) || n.waiting.Has(check.Running)
	}
	return held >= min(longestHold, s.GateTimeout/4) && s.waited+held+firstYield < s.GateTimeout &&
		!s.worked && s.done == 0 && s.failure == nil && !s.wellSinceEarlierRuns() && !slices.ContainsFunc(s.renewals, busy)
}

// sameProblem tells a wait that goes on from one that another run's repair has begun anew.
func sameProblem(earlier, now wait.Problems) bool {
	return len(now) > 0 && slices.ContainsFunc(earlier, func(p wait.Problem) bool { return p.Code == now[0].Code && p.Object == now[0].Object })
}

// Apply is Run under the Lease, which it takes only when there is something to do. It returns what is left pending.
func (r *Rollout) Apply(ctx context.Context, client *kube.Client, withLease kube.Locker, allowed func(node string) bool) (*Preview, error) {
	left, hasWork, err := r.HasWork(ctx, Reading(client))
	if hasWork && !r.Paused || wait.IsDenial(err) {
		err = cmp.Or(r.RequirePermissions(ctx, client), err)
	}
	if err != nil || !hasWork {
		return left, err
	}
	hold := func(ctx context.Context, work func(context.Context, Locked) error) error {
		return withLease(ctx, "roll by "+r.Method.Traits().Name, func(ctx context.Context, lease *kube.Lease) error {
			if err := work(ctx, Holding(ctx, lease)); err != nil {
				return err
			}
			left, err = r.Preview(ctx, Reading(client)) // before another run can open records
			return err
		})
	}
	err = r.RunInTurns(ctx, hold, left, allowed)
	return left, err
}
