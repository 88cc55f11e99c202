package rollout

import (
	"context"
	"slices"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

const (
	// patience is how long a pass waits for a node's steps. The passes after it go on without that node until they have answered.
	patience = 3 * time.Second
	// mostCalls bounds how many nodes make requests at once.
	mostCalls = 25
)

// calls runs the steps of each node in a goroutine of its own, on a copy of its renewal.
type calls struct {
	running int
	permits chan struct{}
	answers chan answer
}

type answer struct {
	*step.Renewal
	step.Outcome
	// worked is the copy, as the steps have left it.
	worked *step.Renewal
}

func newCalls() calls {
	return calls{permits: make(chan struct{}, mostCalls), answers: make(chan answer)}
}

func (r *run) newPass(ctx context.Context) *step.Pass {
	pass := r.roll.NewPass(ctx, r.nodes, r.renewals)
	pass.Progress = step.Progress{Queue: r.queue, Passed: r.passed, UpToDate: r.upToDate, Proven: r.proven, Bad: r.bad, Arrived: r.arrived, Stop: r.stop}
	pass.Crashing = r.baseline.Crashing
	pass.Now = r.began.Add(r.elapsed())
	return pass
}

// call returns the answers that have come in time, in the order of the records, with any to earlier passes.
func (r *run) call(ctx context.Context, ready step.Renewals) (answered []answer) {
	pass := r.newPass(ctx)
	for _, n := range ready {
		worked := new(*n)
		worked.Seen.PassingSpare = nil
		r.of(n).busy = true
		r.calls.running++
		go func() {
			r.calls.permits <- struct{}{}
			outcome := pass.Run(ctx, worked)
			<-r.calls.permits
			r.calls.answers <- answer{n, outcome, worked}
		}()
	}
	isBusy := func(n *step.Renewal) bool { return r.of(n).busy }
	if len(ready) == 0 { // there is nothing better to do
		ready = r.renewals.Where(isBusy)
	}
	late := time.After(patience)
	for waiting := true; waiting && ready.Any(isBusy); {
		select {
		case got := <-r.calls.answers:
			answered = append(answered, r.accept(got))
		case <-late:
			waiting = false
		}
	}
	slices.SortFunc(answered, func(a, b answer) int {
		return slices.Index(r.renewals, a.Renewal) - slices.Index(r.renewals, b.Renewal)
	})
	return answered
}

// accept puts the copy in the renewal's place. The run changes nothing of a busy one but its watermark.
func (r *run) accept(got answer) answer {
	got.worked.Since = got.worked.Since.Merge(got.Since)
	// Its runtime may have changed under its pods.
	r.settle = r.settle || got.Command.Unconfirmed && !got.worked.Command.Unconfirmed
	*got.Renewal = *got.worked
	r.of(got.Renewal).busy = false
	r.calls.running--
	return got
}

// awaitCalls is for a run that ends.
func (r *run) awaitCalls() {
	r.roll.Halt()
	for r.calls.running > 0 {
		r.accept(<-r.calls.answers)
	}
}
