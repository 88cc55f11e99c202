package step

import (
	"context"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
)

const terminate Name = "terminate"

const cannotFinish = "Cannot finish with node %s"

// Terminate has end terminate the machine of a node whose replacement has passed, until it is gone. It cannot be undone.
func Terminate(doing string, end Action) Step {
	run := func(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
		if n.Seen.State == Terminated {
			return Result{}, nil
		}
		problems, err := p.act(ctx, n, end, true)
		if err == nil && n.Seen.Old != nil && n.TerminationBegan() && n.evacuation != nil { // a group deregisters its instance first
			if leaving, err := n.evacuation.Deregistered(ctx); err != nil || leaving.Has(balancer.Deregistering) {
				return Result{Verdict: gate.Verdict{Problems: leaving}, Untimed: true}, err
			}
		}
		return n.waitingForMachine(problems, "is still running"), err
	}
	return Step{
		Name: terminate, Stage: record.Terminate, Doing: doing, Title: cannotFinish, Run: run,
		Rules: []kube.Rule{kube.Allow("", "nodes", "delete")},
	}
}

// TerminateFirst is Terminate for a node with no surge, whose replacement comes only once it is gone.
func TerminateFirst(doing string, end Action) Step {
	s := Terminate("drained, and "+doing, end)
	s.Stage, s.EventReason, s.Begin = record.Renew, DrainedReason, beginRenewal
	return s
}
