// Package recovery decides what a run does about a record that an earlier one left. It makes no call and reads no clock.
package recovery

import (
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

// Action is what to do next about such a record.
type Action int

// The actions.
const (
	// Wait goes on until the record's steps are done, or their timeout passes. Hold is a wait with no timeout.
	Wait Action = iota
	Hold
	// Stop leaves the record as it is.
	Stop
	// RenewAgain takes a node that was changed in place back to its first step.
	RenewAgain
	// RepairByRecord renews the replacement by the record's method, and RepairByRun by the run's. Neither closes the record, whose gates
	// then judge whichever node serves in the end.
	RepairByRecord
	RepairByRun
	// Park keeps the record of a node that is still to be finished.
	Park
	Close
)

// Situation is all that the decision depends on.
type Situation struct {
	Roll *step.Roll
	// Renewal is the record as it is seen now, and Outcome what its steps have just answered.
	*step.Renewal
	Outcome step.Outcome
	// MayReplace means that the plan has named the record's replacement.
	MayReplace bool
	// These are about the whole run.
	StopRequested, RepairUnderWay, RunHasFailed bool
}

// Decide takes the first row that fits.
func Decide(s Situation) Action {
	repair := s.repair()
	switch {
	case s.Seen.State == step.Terminating:
		return Wait
	case s.Seen.State == step.Terminated && s.Stage == record.Terminate && s.NodeVerdict.Passed():
		return Close
	case s.StopRequested:
		return Stop
	case s.RepairUnderWay: // what the record waits for may be the very thing that is being repaired
		return Hold
	case repair != Wait:
		return repair
	case s.Scope == step.Due && s.Roll.GivesUpSurge(s.Renewal):
		return Park
	case !s.Outcome.Done():
		return Wait
	case s.TerminationBegan(), s.Scope != step.Due && s.Seen.State != step.Surplus:
		return Close
	}
	return Park
}

// repair is Wait unless the node that keeps the record from passing is out of date now.
func (s Situation) repair() Action {
	goesBack := s.Roll.RollsBack && s.RolledBack && s.IsReplaced() // its replacement may be bad however well it looks
	failing := s.Failure.Gate != "" || !s.Outcome.Passed() && !s.Outcome.Untimed || goesBack || s.SurgeIsNeedless
	switch due := s.Scope == step.Due; {
	case s.RunHasFailed, !failing && (!due || !failsNewDemand(s.Roll, s.Renewal)):
		return Wait
	case due && s.IsInPlace() && (s.Renewed || !s.Healthy):
		return RenewAgain
	case s.MayReplace:
		return RepairOfReplacement(s.Roll, s.Renewal)
	}
	return Wait
}

// RepairOfReplacement is Wait unless the replacement is out of date by now, for its pool or for the run.
func RepairOfReplacement(r *step.Roll, n *step.Renewal) Action {
	replacement := n.Seen.Replacement
	switch {
	case !n.IsReplaced() || replacement == nil || n.Repaired, replacement.Node != nil && selection.IsSkipped(replacement.Node):
		return Wait
	case replacement.Machine.AnyDrift() != "" && n.Procedure.Terminates():
		return RepairByRecord
	case replacement.Node != nil && wouldRenewReplacement(r, n):
		return RepairByRun
	}
	return Wait
}

// Resumable returns the drains of a killed run that go on where they were. There are none if anything else is open or has
// failed. Their nodes then go back in service first, like any other record's.
func Resumable(r *step.Roll, all step.Renewals) step.Renewals {
	if all.Any(func(n *step.Renewal) bool { return n.Failure != record.Failure{} || n.Scope < step.Own }) {
		return nil
	}
	return all.Where(func(n *step.Renewal) bool {
		if n.Scope != step.Due || n.Method != r.Procedure.Name || n.Seen.Old == nil || n.Renewed || n.Repairs != "" {
			return false
		}
		return n.Stage != record.Parked && n.Stage != record.Surge && slices.Contains(n.Procedure.Marks.On(n.Seen.Old), drain.Cordon)
	})
}
