package step

import (
	"context"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
)

const finish Name = "finish"

// Finish calls last on a node whose workloads have recovered, and leaves it cordoned for someone else to delete.
func Finish(doing string, last Action) Step {
	run := func(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
		n.Launched = true
		if n.Seen.State == Terminated {
			return Result{}, nil
		}
		problems, err := p.act(ctx, n, last, !n.acted)
		return Waiting(problems), err
	}
	return Step{Name: finish, Stage: record.Terminate, Doing: doing, Title: cannotFinish, Run: run}
}
