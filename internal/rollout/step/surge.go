package step

import (
	"context"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Surge has launch ask for a replacement while the node still serves, until that shows. It cannot be undone: if the roll stops,
// the record stays open for a later run to finish.
func Surge(launch Action) Step {
	run := func(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
		if !n.SurgePending() {
			return Result{}, nil
		}
		n.Launched = true
		problems, err := launch(ctx, p.Cluster, n.Record, n.Seen.State)
		return n.waitingForMachine(problems, "has not left its group yet"), err
	}
	return Step{
		Name: "surge", Stage: record.Surge, Doing: "waiting for its replacement", EventReason: "AwaitingReplacement",
		Title: "Cannot launch a replacement for %s", Run: run,
	}
}

// waitingForMachine gives what an action waits for, or else that its effect has yet to show.
func (n *Renewal) waitingForMachine(problems wait.Problems, cause string) Result {
	if len(problems) > 0 {
		return Waiting(problems)
	}
	return Waiting(wait.Problems{{Code: "machine_pending", Object: "The machine of " + n.String(), Cause: cause, Remedy: "Apply again to continue."}})
}
