package rollout

import (
	"context"
	"slices"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// loop makes passes until the run has finished. A pass that has moved something on is followed by the next at once.
func (r *run) loop(ctx context.Context) error {
	for {
		var failing func() time.Duration
		finished := false
		err := wait.UntilWoken(ctx, 0, r.cluster.NodesChanged(), func(ctx context.Context) (wait.Problems, error) {
			err := r.pass(ctx)
			finished = err == nil && r.finished()
			switch {
			case err == nil && (r.changed || finished):
				return nil, nil
			case err == nil && r.onlyWaits():
				return nil, idle{r.awaited()}
			case err == nil:
				failing = nil
				return r.awaited(), nil
			case failing == nil:
				failing = wait.Stopwatch(ctx)
			case failing() > max(r.GateTimeout, time.Minute):
				return nil, wait.Explain(err) // no longer worth another try
			}
			return nil, err
		})
		if err == nil && !finished {
			err = ctx.Err()
		}
		if err != nil || finished {
			return r.verdict(err)
		}
	}
}

// pass looks at the cluster once, fills the free slots, and runs the steps of every node that is not busy.
// A record is stored before the steps that it names run.
func (r *run) pass(ctx context.Context) error {
	followsUp := r.changed && r.elapsed()-r.sawAllAt < longestFollowUp
	r.changed = false
	if err := r.settleIfNeeded(ctx); err != nil {
		return err
	}
	if err := r.poll(ctx); err != nil {
		return err
	}
	if err := r.steer(ctx); err != nil {
		return err
	}
	if err := r.countCanaries(ctx); err != nil {
		return err
	}
	r.fillSlots()
	ready, isAll := r.readyForSteps(followsUp)
	if err := r.observe(ctx, r.cluster, ready, r.renewals, r.nodes); err != nil {
		return err
	}
	if err := r.store(ctx); err != nil {
		return err
	}
	if err := r.markNext(ctx); err != nil {
		return err
	}
	if err := r.keepNewGroup(ctx); err != nil {
		return err
	}
	answered := r.call(ctx, ready)
	if err := ctx.Err(); err != nil { // an interrupt is no failure
		return err
	}
	for _, answer := range answered {
		if answer.Phase == answer.worked.Phase { // or another record's repair has just taken it over
			r.decide(answer.Renewal, answer.Outcome)
		}
	}
	r.haltAfterFailure()
	if err := r.store(ctx); err != nil {
		return err
	}
	// The Jobs of a node whose steps have not got as far as to ask for them only seem to be unwanted.
	if !isAll || r.calls.running > 0 || slices.ContainsFunc(answered, func(a answer) bool { return a.Unsure }) {
		return nil
	}
	return r.cluster.Probes.Sweep(ctx)
}

// longestFollowUp is how long the nodes that are waiting may be passed over.
const longestFollowUp = time.Second

// readyForSteps lets a node that has just moved on take its next step without the requests of all those that wait.
func (r *run) readyForSteps(followsUp bool) (ready step.Renewals, isAll bool) {
	ready = r.renewals.Where(func(n *step.Renewal) bool { return n.Watched() && !r.of(n).busy })
	moving := ready.Where(func(n *step.Renewal) bool { return r.of(n).waiting.Passed() })
	if followsUp && len(moving) > 0 && len(moving) < len(ready) {
		return moving, false
	}
	r.sawAllAt = r.elapsed()
	return ready, true
}

func (r *run) poll(ctx context.Context) error {
	r.cluster.Forget()
	nodes, err := r.cluster.FollowNodes(ctx)
	if err != nil {
		return err
	}
	r.nodes = nodes
	r.forgetGoneBadNodes()
	r.noteLostNodes()
	return r.readLimits(ctx)
}

func (r *run) finished() bool { return !r.renewals.Any((*step.Renewal).Watched) && !r.mayStart() }

// awaited is never empty, so that the wait goes on.
func (r *run) awaited() wait.Problems {
	var problems wait.Problems
	for _, n := range r.renewals.Where((*step.Renewal).Watched) {
		problems = append(problems, r.of(n).waiting.Problems...)
	}
	problems = append(problems, problemsOf(r.baseline.lost)...)
	if len(problems) == 0 {
		return wait.Problems{{Code: "roll_under_way", Object: "The roll", Cause: "was still under way"}}
	}
	return problems
}

func (r *run) settleIfNeeded(ctx context.Context) error {
	if !r.settle {
		return nil
	}
	return r.settleDaemonSets(ctx)
}

// settleDaemonSets keeps the variants of split DaemonSets in step with the nodes.
func (r *run) settleDaemonSets(ctx context.Context) error {
	for _, key := range r.DaemonSets() {
		if err := r.cluster.Settler.Settle(ctx, key); err != nil {
			return wait.Fail("Cannot update the placement of DaemonSet "+key.String(), err)
		}
	}
	r.settle = false
	return nil
}
