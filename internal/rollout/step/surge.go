package step

import (
	"context"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Surge has launch ask for a replacement while the node still serves, until that shows, and again if it is lost. Unless the
// procedure can remove it again, it cannot be undone: if the roll stops, the record stays open for a later run to finish.
func Surge(launch Action) Step {
	run := func(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
		if !n.SurgePending() && !n.surgeLost() {
			return Result{}, nil
		}
		if n.awaitsResize(p.Now) {
			return Result{Verdict: n.giveUpOnLaunch(n.noSurge(), p.Now)}, nil
		}
		n.Launched = true
		problems, err := launch(ctx, p.Cluster, n.Record, n.Seen.State)
		if len(problems) == 0 {
			n.askedAt = p.Now
			return Waiting(n.noSurge().Problems), err
		}
		result := Waiting(problems)
		result.Untimed = p.othersThan(n).Any(func(other *Renewal) bool { // which gives the room back
			return other.Pool == n.Pool && other.Phase == Working && other.HasGrownPool()
		})
		return result, err
	}
	return Step{
		Name: "surge", Stage: record.Surge, Doing: "waiting for its replacement", EventReason: "AwaitingReplacement",
		Title: "Cannot launch a replacement for %s", Run: run,
	}
}

// surgeLost reports a surge that was asked for, and is no longer coming. Cluster Autoscaler lowers a group's size when a launch fails.
func (n *Renewal) surgeLost() bool {
	return n.Seen.State == Surplus && n.Seen.Replacement == nil && len(n.Seen.Awaited) == 0 && len(n.Seen.Unreplaced) > 0
}

// awaitsResize reports a pool that must not be asked again: its new size may not show yet, or the launch has failed.
func (n *Renewal) awaitsResize(now time.Time) bool {
	resizes := n.Seen.Grows || n.surgeLost()
	return resizes && !n.askedAt.IsZero() && (now.Sub(n.askedAt) < launchPatience || n.launchFailed())
}

func (n *Renewal) noSurge() gate.Verdict {
	if n.surgeLost() || n.launchFailed() && len(n.Seen.Unreplaced) > 0 {
		return gate.Verdict{Gate: replacementJoined, Problems: n.Seen.Unreplaced}
	}
	return gate.Verdict{Gate: replacementJoined, Problems: n.waitingForMachine(nil, "has no replacement on its way").Problems}
}

// waitingForMachine gives what an action waits for, or else that its effect has yet to show.
func (n *Renewal) waitingForMachine(problems wait.Problems, cause string) Result {
	if len(problems) > 0 {
		return Waiting(problems)
	}
	return Waiting(wait.Problems{{Code: "machine_pending", Object: "The machine of " + n.String(), Cause: cause, Remedy: "Apply again to continue."}})
}

// removeExcess does so once, since whatever else the pool launches may be an autoscaler's.
func (n *Renewal) removeExcess(ctx context.Context) (wait.Problems, error) {
	if n.Seen.RemoveExcess == nil || n.excessRemoved {
		return nil, nil
	}
	problems, err := n.Seen.RemoveExcess(ctx)
	n.excessRemoved = err == nil && len(problems) == 0
	return problems, err
}
