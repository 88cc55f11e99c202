package step

import (
	"context"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
)

const rehearse Name = "rehearse"

// Rehearse has try show, while the node still serves, that a later step's action could start. The method's CleanUp undoes it.
func Rehearse(doing string, try Action) Step {
	run := func(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
		if n.Seen.Old == nil || n.counted {
			return Result{}, nil
		}
		problems, err := try(ctx, p.Cluster, n.Record, n.Seen.State)
		return Waiting(problems), err
	}
	return Step{Name: rehearse, Stage: record.Drain, Doing: doing, EventReason: "Draining", Title: "Cannot renew node %s", Run: run}
}
