package rollout

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// A run that can only wait for another's record keeps the Lease for longestIdle. The rollout that can repair the record may be
// waiting for the Lease in the same apply, and polls it more often than firstPause.
const (
	longestIdle  = 5 * time.Second
	firstPause   = 4 * time.Second
	longestPause = 30 * time.Second
)

// idle ends such a run, with what it waits for.
type idle struct{ wait.Problems }

// AnyNode is for a run whose plan named no nodes.
func AnyNode(string) bool { return true }

// Apply is Run under the Lease, which it takes only when there is something to do. It takes only nodes that are pending as it
// begins, however long it then waits for the Lease. It returns what is left pending.
func (r *Rollout) Apply(ctx context.Context, client *kube.Client, withLease kube.Locker, allowed func(node string) bool) (*Status, error) {
	r.openJournal()
	left, hasWork, err := r.hasWork(ctx, client)
	if hasWork && !r.Paused || wait.IsDenial(err) {
		network := cmp.Or(left, &Status{}).network
		err = cmp.Or(r.RequirePermissions(ctx, client, network.applyRules()...), err)
	}
	if err != nil || !hasWork {
		return left, err
	}
	pending := left.Pending()
	limits := limits{allowed: func(node string) bool { return allowed(node) && MayRenew(pending[node]) }, mayIdle: true}
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := withLease(ctx, "roll by "+r.By.Procedure().Name, func(ctx context.Context, lease *kube.Lease) error {
			if err := r.run(ctx, step.Holding(ctx, lease), limits); err != nil {
				return r.closeJournal(ctx, client, err, false)
			}
			left, err = r.Status(ctx, client) // before another run can open records
			return r.closeJournal(ctx, client, err, err == nil && len(left.Pending()) == 0)
		})
		awaited, wasIdle := errors.AsType[idle](err)
		if !wasIdle {
			return left, err
		}
		r.Progress(Event{Doing: "Waiting for what an earlier run left", Waiting: awaited.Problems})
		if wait.Sleep(ctx, pause) != nil {
			return left, append(awaited.Problems, wait.Explain(context.Cause(ctx))...)
		}
		limits.waited += r.longestIdle() + pause
		limits.waitedFor = awaited.Problems[0].Object
	}
}

func (r *Rollout) longestIdle() time.Duration { return min(longestIdle, r.GateTimeout/4) }

// hasWork tells, without the Lease, whether a run has anything to do. If not, it still returns what would refuse one.
func (r *Rollout) hasWork(ctx context.Context, client *kube.Client) (*Status, bool, error) {
	if method, follows := r.By.(Following); follows && !r.Paused {
		if err := method.AwaitTarget(ctx, client); err != nil {
			return nil, false, err
		}
	}
	roll := r.on(step.Reading(client))
	s, err := r.status(ctx, roll)
	switch opening := r.Windows.NextOpening(time.Now()); {
	case err != nil:
		return nil, false, err
	case r.Paused:
		return s, len(s.Cordoned) > 0, nil
	case !opening.IsZero() && len(s.stored) == 0 && len(s.Cordoned) == 0 && s.Rollback == nil:
		if len(s.Outdated) > 0 {
			r.Tally.NextOpening = opening
		}
		return s, false, nil
	case len(s.Pending()) > len(s.skipped) || len(s.Cordoned) > 0 || len(s.stored) > 0 && len(s.Records) == 0:
		return s, true, nil
	}
	if _, err := r.checkDrains(ctx, roll, &Plan{Status: s}); err != nil {
		return nil, false, err
	}
	return s, false, s.Findings.Refusals().Err()
}

// onlyWaits is true for a run that has done nothing, and has only waited for a while, with time left to wait.
func (r *run) onlyWaits() bool {
	needsLease := func(n *step.Renewal) bool {
		waiting := r.of(n).waiting.Problems
		return n.InFlight() || r.of(n).busy || n.Seen.State == step.Terminating || waiting.Has(gate.Soaking) || waiting.Has(check.Running)
	}
	return r.mayIdle && r.done == 0 && r.failure == nil && r.renewals.Any(isRechecking) && !r.renewals.Any(needsLease) &&
		r.elapsed() >= r.longestIdle() && r.waited+r.elapsed()+firstPause < r.GateTimeout
}
