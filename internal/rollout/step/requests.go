package step

import (
	"errors"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Aborted is the gate that a node fails when the Lease has the annotation for an abort.
const Aborted = "aborted"

// ErrSkipped is the answer for a node that has been given the annotation for a skip, and can still be left.
var ErrSkipped = errors.New("the node is to be skipped")

// obeyRequests is done unless whoever is on call has asked that this step does not run. A termination cannot be called off.
func (p *Pass) obeyRequests(s Step, n *Renewal) (Result, error) {
	ending := (s.Name == terminate || s.Name == finish) && (n.acted || n.TerminationBegan())
	switch {
	case p.Stop.Aborts() && n.Phase == Working && !ending:
		verdict := gate.Verdict{Gate: Aborted, Problems: wait.Problems{p.Stop.Problem()}, Final: true}
		return Result{Verdict: verdict, Title: "The renewal of %s was aborted"}, nil
	case !n.CanBeLeft() || !selection.IsSkipped(n.Seen.Old.Node):
		return Result{}, nil
	case n.Procedure.OnlyEmpties(): // it would end with its group all the same
		return Result{}, selection.Skipped(n.Seen.Old.Node)
	}
	return Result{}, ErrSkipped
}

// CanBeLeft reports a node in flight that could be put back in service as it was.
func (n *Renewal) CanBeLeft() bool {
	switch {
	case n.Origin == Repair || n.Seen.Old == nil:
		return false
	case n.Phase == Admitting:
		return true
	}
	return n.Phase == Working && !n.Committed() && n.oldNodeStays()
}

// MayStop reports a node that is about to begin its drain, or whose drain is blocked.
func (o Outcome) MayStop() bool {
	return o.Blocked || o.Step.Name == rehearse || o.Step.Name == cordon || o.Step.Stage == record.Surge && o.Done()
}

// IsDrain reports a step that drain.timeout limits.
func (s Step) IsDrain() bool { return s.Name == cordon || s.Name == drainNode || s.Name == deregister }
