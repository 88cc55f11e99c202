package rollout

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/recovery"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Intent is what a run will do about an open record.
type Intent string

// The intents.
const (
	// Finish means that the node counts as one of the run's own.
	Finish Intent = "finish"
	// Await means that the run only waits for the record's gates.
	Await Intent = "await"
	// Accept means that accept_failure closes it.
	Accept Intent = "accept"
	// Leave is for a surplus instance whose gates pass, and that is not out of date by the run's criteria.
	Leave Intent = "leave"
)

// RecordStatus is a record as a plan shows it. Node and Replacement fall back on a machine's id.
type RecordStatus struct {
	ID, Node, Replacement string
	Intent                Intent
	// Repair means that the replacement is itself renewed first, unless it passes after all.
	Repair bool
	// RolledBack means that a rollback takes it over, and so does not wait for the gates that it has failed.
	RolledBack bool
	// Failure is why a run stopped there, and Problems what is wrong with the node that serves now.
	Failure  record.Failure
	Problems wait.Problems
}

func (o RecordStatus) fails() bool { return len(o.Problems) > 0 || o.Failure.Gate != "" }

// kind is FailedRecord for one that is not known to pass its gates, and that the run has no repair for.
func (o RecordStatus) kind() Kind {
	if (o.Intent == Await || o.Intent == Finish) && !o.Repair && !o.RolledBack && o.fails() {
		return FailedRecord
	}
	return OpenRecord
}

// Problem says in words what is to become of the record.
func (o RecordStatus) Problem() wait.Problem {
	problem := wait.Problem{Code: "record_open", Object: "Record " + o.ID + " of node " + o.Node}
	switch {
	case len(o.Problems) > 0:
		problem.Cause = "does not pass its gates: " + o.Problems[0].Headline()
	case o.Failure != record.Failure{}:
		problem.Cause = "stopped: " + o.Failure.Cause
	default:
		problem.Cause = "did not finish"
	}
	problem.Remedy = "Revert or correct the cause, and apply. No other node is taken until its gates pass. " + record.AcceptRemedy(o.ID)
	switch {
	case o.Intent == Accept:
		problem.Code, problem.Remedy = "record_accepted", "accept_failure closes it, whatever its gates say."
	case o.Intent == Leave:
		problem.Code = "record_abandoned"
		problem.Cause = "holds an instance that was given a surge and still runs, but is not out of date here"
		problem.Remedy = "Apply the rollout that began with it. If there is none any more, a rollout by auto_scaling can drain and terminate it. " +
			record.AcceptRemedy(o.ID)
	case o.RolledBack:
		problem.Remedy = "The rollback takes it over."
	case o.Repair:
		problem.Cause += ". Its replacement " + o.Replacement + " is out of date now, and is renewed first"
	}
	return problem
}

// readRecords looks at the records that earlier runs left, and decides what each is to this run.
func (r *Rollout) readRecords(ctx context.Context, roll *step.Roll, s *Status, records []record.Record, all []selection.Node) error {
	byUID := map[types.UID]selection.Node{}
	for _, node := range all {
		byUID[node.UID] = node
	}
	for _, open := range records {
		n := &step.Renewal{Record: open}
		n.Use(r.methodOf(ctx, open))
		if slices.Contains(r.AcceptFailures, n.ID) && !r.Paused {
			if !r.hasGrownPool(ctx, roll, s, n) {
				s.accepted = append(s.accepted, n)
				s.addRecord(RecordStatus{ID: n.ID, Node: n.String(), Intent: Accept, Failure: n.Failure})
				continue
			}
			n.Record = n.OnlyItsSurge()
			n.Accepted = true
		}
		if recovery.Selects(roll, n, byUID) {
			n.Scope = step.Selected
			recovery.Specify(roll, n)
			s.Rollback.takeOver(roll, n)
		}
		s.renewals = append(s.renewals, n)
	}
	if err := r.observe(ctx, roll.Cluster, s.renewals, s.renewals, s.nodes); err != nil {
		return err
	}
	if err := wait.Each(ctx, s.renewals, roll.NewPass(ctx, s.nodes, s.renewals).Inspect); err != nil {
		return err
	}
	for _, n := range s.renewals {
		n.EarlierFailedLaunch = n.Seen.FailedLaunch
		if n.Scope == step.Selected {
			n.SurgeIsNeedless = recovery.SurgeIsNeedless(roll, n, byUID[n.UID])
			n.Scope = recovery.ScopeOf(roll, n, byUID[n.UID], s.renewals)
		}
		if s.Rollback != nil && n.RolledBack && isDue(n) && roll.Resumes(n) { // it may look up to date before its command has ended
			s.Rollback.Bad.Insert(n.UID)
		}
		status := statusOf(roll, n)
		status.RolledBack = s.Rollback != nil && n.RolledBack && (n.IsInPlace() || !s.Rollback.Bad.Has(n.UID))
		s.addRecord(status)
		if n.HasGrownPool() {
			s.Findings.add(OpenRecord, methodIn(n).Leftovers(n.Record)...)
		}
	}
	return nil
}

// hasGrownPool reports a record without which its pool would stay one larger for good. One that cannot be looked at must still be acceptable.
func (r *Rollout) hasGrownPool(ctx context.Context, roll *step.Roll, s *Status, n *step.Renewal) bool {
	alone := step.Renewals{n}
	return n.Surge && r.observe(ctx, roll.Cluster, alone, alone, s.nodes) == nil && n.HasGrownPool()
}

func (s *Status) addRecord(open RecordStatus) {
	s.Records = append(s.Records, open)
	s.Findings.add(open.kind(), open.Problem())
}

func statusOf(roll *step.Roll, n *step.Renewal) RecordStatus {
	status := RecordStatus{
		ID: n.ID, Node: n.String(), Replacement: n.Replacement.String(), Intent: Await, Failure: n.Failure, Problems: n.NodeVerdict.Problems,
	}
	parkedAndWell := n.Stage == record.Parked && n.Failure == record.Failure{} && n.NodeVerdict.Passed()
	switch {
	case n.Scope >= step.Own:
		status.Intent = Finish
	case parkedAndWell && n.Seen.State == step.Surplus && n.Seen.Old != nil:
		status.Intent = Leave
	}
	status.Repair = status.Intent != Leave && recovery.RepairOfReplacement(roll, n) != recovery.Wait
	return status
}
