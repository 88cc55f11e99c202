package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/recovery"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// decide moves a record on by what its steps have answered. It makes no call.
func (r *run) decide(n *step.Renewal, outcome step.Outcome) {
	phase, stage := n.Phase, n.Stage
	switch spare := n.Seen.PassingSpare; {
	case errors.Is(outcome.Err, step.ErrHalted):
	case errors.Is(outcome.Err, step.ErrSkipped):
		r.skip(n, selection.Skipped(n.Seen.Old.Node))
	case spare != nil && !r.renewals.Claims(*spare):
		r.dropped = append(r.dropped, n.Replacement.NodeRef)
		n.Claim(*spare)
		r.changed = true
	case outcome.Err != nil:
		failure := wait.AsFailure(titleOf(n, outcome), outcome.Err)
		outcome.Problems = wait.Explain(failure.Err)
		r.skipOrFail(n, failure.Summary, outcome)
	case n.Phase == step.Rechecking && !outcome.Unsure:
		r.recover(n, outcome)
	case n.Phase == step.Admitting:
		r.afterAdmission(n, outcome)
	case r.stop.Requested() && n.Phase == step.Working && outcome.MayStop():
		r.end(n, step.Stopped)
	case outcome.Done():
		r.advance(n)
	default:
		r.await(n, outcome)
	}
	r.changed = r.changed || outcome.Store || n.Phase != phase || n.Stage != stage
	r.settle = r.settle || stage == record.Renew && n.Stage != stage
}

func titleOf(n *step.Renewal, outcome step.Outcome) string {
	return fmt.Sprintf(cmp.Or(outcome.Title, outcome.Step.Title), n.String())
}

func isRechecking(n *step.Renewal) bool { return n.Phase == step.Rechecking }

// recover is for a record that an earlier run left.
func (r *run) recover(n *step.Renewal, outcome step.Outcome) {
	switch recovery.Decide(recovery.Situation{
		Roll: r.roll, Renewal: n, Outcome: outcome, MayReplace: r.allowed(n.Replacement.String()),
		StopRequested: r.stop.Requested(), RepairUnderWay: r.repairUnderWay(), RunHasFailed: r.failure != nil,
	}) {
	case recovery.Wait:
		r.await(n, outcome)
	case recovery.Hold:
		r.of(n).restartWait()
	case recovery.Stop:
		r.end(n, step.Stopped)
	case recovery.RenewAgain:
		recovery.DropSignals(r.roll, n)
		r.restart(n, step.Repair)
	case recovery.RepairByRecord:
		r.repair(n, methodIn(n))
	case recovery.RepairByRun:
		r.repair(n, r.By)
	case recovery.Park:
		r.park(n)
	case recovery.Close:
		r.close(n)
	}
}

// repairUnderWay lasts in a rollback until the repair has passed, since that is its canary.
func (r *run) repairUnderWay() bool {
	return r.renewals.RepairUnderWay() || r.roll.RollsBack && r.renewals.Any(func(n *step.Renewal) bool { return n.Origin == step.Repair && n.InFlight() })
}

func (r *run) park(n *step.Renewal) {
	n.Park()
	if r.lendsSurge(n) && n.Replacement.Name != "" {
		r.lent = append(r.lent, n.Replacement.NodeRef)
	}
	if isDue(n) && n.Seen.Old == nil { // it is in no queue
		r.restart(n, step.Resumed)
	}
}

// afterAdmission opens the record of a node whose first steps are done, unless the run may no longer take it.
func (r *run) afterAdmission(n *step.Renewal, outcome step.Outcome) {
	budget, fromQueue := r.budgets[n.Pool], n.Origin == step.FromQueue
	switch {
	case n.NotDue && n.Stored():
		n.Phase = step.Rechecking
		n.Scope = min(n.Scope, step.Own)
	case n.NotDue:
		r.end(n, step.Closed)
		if n.Scope >= step.Own {
			r.total--
		}
	case fromQueue && (r.windingDown() || budget.Closed()):
		r.requeue(n)
	case fromQueue && budget.Remaining() <= 0:
		outcome.Result = step.Waiting(budgetSpent(n.Pool, budget))
		r.await(n, outcome)
	case !outcome.Done():
		r.await(n, outcome)
	default:
		r.start(n)
	}
}

func (r *run) start(n *step.Renewal) {
	if n.Scope >= step.Own && r.of(n).number == 0 {
		r.started++
		r.of(n).number = r.started
	}
	r.of(n).worked = true
	r.takeBadNode(n)
	r.journal.due = r.journal.due || r.Tally.RunID == ""
	r.baseline.update(r.nodes)
	r.settle = true
	r.mayIdle, r.waited = false, 0
	r.tell(n, Event{Doing: "renewing by " + n.Method, EventReason: Renewing})
	r.advance(n)
}

// advance takes a node to its next stage, or closes its record after the last.
func (r *run) advance(n *step.Renewal) {
	next, more := r.roll.Advance(n)
	if !more {
		r.close(n)
		return
	}
	r.of(n).restartWait()
	r.tell(n, Event{Step: next.Name, Doing: next.Doing, EventReason: next.EventReason})
}

func (t *track) restartWait() { t.furthest, t.waiting = 0, gate.Verdict{} }

// await fails a node whose step has failed, or has waited for its timeout. Each step has its own, from when it is first reached.
func (r *run) await(n *step.Renewal, outcome step.Outcome) {
	t, now := r.of(n), r.elapsed()
	if outcome.Index > t.furthest {
		t.furthest, t.waiting = outcome.Index, gate.Verdict{}
		r.tell(n, Event{Step: outcome.Step.Name, Doing: outcome.Step.Doing})
	}
	if outcome.Passed() {
		t.waiting = gate.Verdict{}
		return
	}
	if t.waiting.Passed() || outcome.Untimed {
		t.since = now
		if isRechecking(n) && !outcome.Untimed && outcome.Problems[0].Object == r.waitedFor {
			t.since -= r.waited
		}
	}
	if outcome.Unsure { // the gate that was last seen to fail still counts
		outcome.Gate = t.waiting.Gate
	}
	t.waiting = outcome.Verdict
	switch waited := now - t.since; {
	case outcome.Final:
		r.skipOrFail(n, titleOf(n, outcome), outcome)
	case waited >= r.roll.Timeout(outcome.Step):
		outcome.Problems = append(slices.Clone(outcome.Problems), gaveUp(waited))
		r.skipOrFail(n, titleOf(n, outcome), outcome)
	default:
		r.tellIfChanged(n, outcome)
	}
}

func gaveUp(after time.Duration) wait.Problem {
	return wait.Problem{Code: wait.TimedOut, Object: "Gave up", Cause: "after " + after.Round(time.Second).String()}
}

// fail stops the whole run: no further node starts, and no further pod is evicted.
func (r *run) fail(n *step.Renewal, title string, failed gate.Verdict) {
	r.roll.Halt()
	r.blame(failed)
	if n.Phase == step.Admitting { // nothing has been done to the node, so there is nothing to check again
		failed.Gate = ""
	}
	n.Fail(failed)
	r.end(n, step.Stopped)
	r.noteNode(n, history.Failed)
	r.noteFailure(title, failed)
}

func (r *run) noteFailure(title string, failed gate.Verdict) {
	if r.failure == nil {
		r.failure = &wait.Failure{Summary: title, Err: failed.Problems}
		r.journal.fail(r.failure)
		return
	}
	earlier := wait.Explain(r.failure.Err)
	repeated := func(p wait.Problem) bool { return p.Code == wait.TimedOut || slices.Contains(earlier, p) }
	r.failure.Err = slices.Concat(earlier, slices.DeleteFunc(slices.Clone(failed.Problems), repeated))
}

// haltAfterFailure stops what can still be undone. A busy node's turn comes once its steps have answered.
func (r *run) haltAfterFailure() {
	if r.failure == nil {
		return
	}
	for _, n := range r.renewals.Where(func(n *step.Renewal) bool { return n.Watched() && !n.Committed() && !r.of(n).busy }) {
		r.end(n, step.Stopped)
	}
}

// close is for a record that is done. What it has brought about stays watched.
func (r *run) close(n *step.Renewal) {
	r.end(n, step.Closed)
	r.forgetRenewedBadNode(n)
	if n.Scope >= step.Own || n.Repairs != "" {
		r.noteNode(n, history.Complete)
	}
	if n.Scope >= step.Own {
		r.done++
		r.timeouts = 0
		r.Tally.Durations[n.String()] = r.elapsed() - r.of(n).began
		r.tell(n, Event{Doing: "done", EventReason: Renewed})
	}
	if n.IsCanary() && n.IsReplaced() && n.Replacement.UID != "" {
		r.canaries[n.Pool] = n.Replacement.UID
	}
	if n.Repairs == "" && (n.NewNode() != nil || n.Launched) {
		passed := new(*n)
		passed.Shrink()
		r.passed = append(slices.Clip(r.passed), passed)
	}
	spendReplacement(n, r.renewals)
	for _, other := range r.renewals {
		if other.Phase == step.Parked && other.Is(n.Ref) && n.TerminationBegan() { // a surge whose node another method has removed
			other.Phase = step.Rechecking
		}
	}
}

// end is for a record that the run is done with. One that was never stored leaves nothing behind.
func (r *run) end(n *step.Renewal, phase step.Phase) {
	if phase == step.Stopped {
		r.noteNode(n, history.Stopped)
	}
	n.Phase = phase
	r.roll.Forget(n)
	if n.Stored() {
		r.ended = append(r.ended, n)
	}
	if phase == step.Closed || !n.Stored() {
		r.renewals = r.renewals.Where(func(other *step.Renewal) bool { return other != n })
	}
}
