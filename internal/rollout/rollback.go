package rollout

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// rollingBack is the part of a run that only a rollback has.
type rollingBack struct {
	// bad holds the nodes that it has yet to renew. Steps read it, so it is never changed in place.
	bad sets.Set[types.UID]
	// steeredWith is how many of them there were when pods were last steered away.
	steeredWith int
}

// noteUnquiet finds the signals that do not hold a rollback.
func (s *Status) noteUnquiet(ctx context.Context, roll *step.Roll) (err error) {
	if !roll.RollsBack {
		return nil
	}
	definitions := slices.Clone(roll.Gates)
	for _, n := range s.renewals {
		definitions = append(definitions, n.Gates...)
	}
	roll.Unquiet, err = gate.Unquiet(ctx, roll.View(), definitions)
	return err
}

// beginRollback leaves the good nodes to the run that follows it.
func (r *run) beginRollback(ctx context.Context) error {
	rollback := r.status.Rollback
	if rollback == nil {
		return nil
	}
	r.roll.RollsBack, r.bad, r.atFault = true, rollback.Bad, sets.New[string]()
	r.journal.RollbackOf = rollback.Of
	for _, node := range r.nodes {
		if r.bad.Has(node.UID) && drain.IsHeld(node) {
			r.atFault.Insert(node.Name)
		}
	}
	for _, n := range r.renewals.Where(func(n *step.Renewal) bool { return !r.bad.Has(n.UID) }) {
		n.Scope = min(n.Scope, step.Selected)
		if r.standsForBadNode(n) {
			n.Phase = step.Parked
		}
	}
	r.say(ctx, Event{Doing: "Rolling back run " + rollback.Of, EventReason: "RollingBack"})
	return r.status.noteUnquiet(ctx, r.roll)
}

// standsForBadNode reports a record of which only a bad replacement is left. That takes its turn like any other, and so may have a surge.
func (r *run) standsForBadNode(n *step.Renewal) bool {
	return n.RolledBack && n.Seen.State == step.Terminated && r.bad.Has(n.Replacement.UID) && r.allowed(n.Replacement.Name)
}

// takeBadNode is for a record that is being opened. It takes the place of the one that stood for its node.
func (r *run) takeBadNode(n *step.Renewal) {
	if !r.bad.Has(n.UID) {
		return
	}
	n.RolledBack = true
	for _, other := range r.renewals {
		if other.Phase == step.Parked && other.Replacement.UID == n.UID && r.standsForBadNode(other) {
			r.renewals = r.renewals.Where(func(kept *step.Renewal) bool { return kept != other })
		}
	}
}

// forgetRenewedBadNode is for a record that is closed.
func (r *run) forgetRenewedBadNode(n *step.Renewal) {
	if r.bad.Has(n.UID) && (n.Renewed || n.TerminationBegan() || n.Procedure.OnlyEmpties() && n.Launched) {
		r.bad = r.bad.Clone().Delete(n.UID)
		r.atFault.Delete(n.Name)
	}
}

// forgetGoneBadNodes has the record that stood for one checked like any other.
func (r *run) forgetGoneBadNodes() {
	if r.bad.Len() == 0 {
		return
	}
	left := r.renewals.Where((*step.Renewal).InFlight).Nodes()
	for _, node := range r.nodes {
		left.Insert(node.UID)
	}
	for _, n := range r.renewals {
		if n.Phase == step.Parked && r.standsForBadNode(n) && !left.Has(n.Replacement.UID) {
			n.Phase = step.Rechecking
		}
	}
	r.bad = r.bad.Intersection(left)
}

// awaitFreed ends a rollback. A pool that launches nodes only on demand has yet to launch one for the pods that the failed roll left Pending.
func (r *run) awaitFreed(ctx context.Context) error {
	if !r.roll.RollsBack || r.bad.Len() > 0 {
		return nil
	}
	freed := gate.Subject{Workloads: r.status.Rollback.freed, Ignore: r.Health.Ignore, Limit: r.TimeoutArgument}
	return wait.Fail("The bad nodes are gone, but pods have no node",
		r.awaitAfterBadNodes(ctx, "Waiting for pods that have no node", func(ctx context.Context) (wait.Problems, error) {
			return gate.WithoutNode(ctx, r.roll.View(), freed)
		}))
}

// awaitQuiet gives the signals that a rollback has passed over the time to notice it, before a good node is taken.
func (r *run) awaitQuiet(ctx context.Context) error {
	if r.rollback == nil || len(r.queue)+len(r.renewals) == 0 {
		return nil
	}
	asked := slices.DeleteFunc(slices.Clone(r.rollback.roll.Unquiet), func(unquiet gate.Definition) bool { return !slices.Contains(r.Gates, unquiet) })
	return wait.Fail("The bad nodes are gone, but the others cannot follow",
		r.awaitAfterBadNodes(ctx, "Waiting to go on with the others", func(ctx context.Context) (wait.Problems, error) {
			return gate.Firing(ctx, r.roll.View(), asked).Problems, nil
		}))
}

// awaitAfterBadNodes gives way to a request to stop.
func (r *run) awaitAfterBadNodes(ctx context.Context, doing string, check wait.Check) error {
	return wait.Until(ctx, r.GateTimeout, func(ctx context.Context) (wait.Problems, error) {
		problems, err := check(ctx)
		if err != nil || len(problems) == 0 || r.cluster.Lease.StopRequest().Requested() {
			return nil, err
		}
		r.say(ctx, Event{Doing: "The bad nodes are gone. " + doing, Waiting: problems})
		return problems, nil
	})
}
