package step

import (
	"context"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
)

const deregister Name = "deregister"

// Deregister waits for what is left of the deregistration that began with the cordon, before the node is changed or terminated.
// Its stage is that of the step before it, which so stays checked meanwhile.
func Deregister(stage record.Stage) Step {
	return Step{Name: deregister, Stage: stage, Doing: "leaving its load balancers", Title: "Cannot take node %s out of its load balancers", Run: runDeregister}
}

func runDeregister(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
	if n.Phase != Working || n.Seen.Old == nil || n.TerminationBegan() {
		return Result{}, nil
	}
	if result, err := p.checkMovedTargets(ctx, n); err != nil || !result.Passed() {
		return result, err
	}
	problems, err := p.evacuationOf(n).Deregistered(ctx)
	result := Waiting(problems)
	result.Untimed = problems.Has(balancer.Deregistering)
	if err != nil || !result.Passed() {
		return result, err
	}
	return p.stopDaemonTargets(ctx, n)
}
