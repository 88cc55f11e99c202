package step

import (
	"context"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Update calls change on a drained node until that is up to date, or gone. It cannot be undone: if the roll stops, the node
// is uncordoned only if it passes its gates.
func Update(doing string, change Action) Step {
	run := func(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
		return p.update(ctx, n, change, "Replace or upgrade the node while apply waits for it, for up to gate_timeout.")
	}
	return Step{
		Name: "update", Stage: record.Renew, Doing: "drained, and " + doing, EventReason: DrainedReason, Title: cannotFinish,
		Begin: beginRenewal, Run: run,
	}
}

// update gives the remedy for a node that is still out of date once change has succeeded.
func (p *Pass) update(ctx context.Context, n *Renewal, change Action, remedy string) (Result, error) {
	if n.Seen.State == Terminated {
		return Result{}, nil
	}
	if problems, err := p.act(ctx, n, change, !n.acted); err != nil || len(problems) > 0 {
		return Waiting(problems), err
	}
	if err := p.rereadOld(ctx, n); err != nil {
		return Result{}, err
	}
	switch {
	case n.Seen.Old == nil:
		return n.waitingForMachine(nil, "is still running"), nil
	case n.Seen.Old.Terminating():
		return Waiting(n.stillInCluster()), nil
	}
	reason := p.Reason(*n.Seen.Old)
	n.Renewed = n.Renewed || reason == "" || n.Command.Unconfirmed
	n.Command.Unconfirmed = false
	if reason == "" {
		return Result{}, nil
	}
	return Waiting(wait.Problems{{Code: "node_still_out_of_date", Object: "Node " + n.Name, Cause: "is still out of date: " + reason, Remedy: remedy}}), nil
}

func (n *Renewal) stillInCluster() wait.Problems {
	return wait.Problems{{
		Code: "node_terminating", Object: "Node " + n.Name, Cause: "is being terminated, but is still in the cluster",
		Remedy: "Delete the Node once its machine is gone, then apply again to continue.",
	}}
}
