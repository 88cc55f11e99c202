package teardown

import (
	"context"
	"fmt"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/nodegroup"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func (g *Group) scopeOf(found members) sweep.Scope {
	scope := g.scope(nodeParts, found.nodes)
	scope.Only = found.instances
	return scope
}

// Preview only reads.
func (g *Group) Preview(ctx context.Context, names ...GroupName) (Preview, error) {
	found, err := g.members(ctx, names...)
	if err != nil {
		return Preview{}, err
	}
	preview, err := g.preview(ctx, found)
	if err != nil || g.Kube == nil || g.WholeCluster {
		return preview, err
	}
	roll, err := g.roll(found).Preview(ctx, rollout.Reading(g.Kube))
	if err != nil {
		return preview, err
	}
	preview.Blockers = append(preview.Blockers, roll.Blockers...)
	for _, record := range roll.Records {
		preview.Cautions = append(preview.Cautions, record.Problem())
	}
	return preview, nil
}

func (g *Group) preview(ctx context.Context, found members) (preview Preview, err error) {
	if preview.findings, err = sweep.Find(ctx, g.Cloud, g.scopeOf(found)); err != nil {
		return preview, err
	}
	if g.Kube == nil && !g.WholeCluster {
		return preview, g.Unreachable
	}
	if g.Kube == nil {
		preview.Work, preview.Cautions = preview.findings.Lines(), wait.Problems{g.skipping("the drain")}
		return preview, nil
	}
	if len(found.nodes) > 0 {
		pace := fmt.Sprintf("one first and then %d at a time, within budgets", g.MaxUnavailable)
		if g.WholeCluster {
			pace = "all at once and without waiting for budgets, as allow_teardown names the whole cluster"
		}
		preview.Work = []string{
			"cordon and drain " + wait.Count(len(found.nodes), "node") + ", " + pace + ": " + wait.Names(namesOf(found.nodes)),
			"stop their DaemonSet pods with the taint " + new(nodegroup.Taint()).ToString(),
		}
	}
	preview.Work = append(preview.Work, preview.findings.Lines()...)
	forecast, err := drain.Inspect(ctx, g.Kube, found.nodes, g.drainOptions())
	preview.Blockers, preview.Cautions = forecast.Refusals, forecast.Delays
	return preview, err
}

// Unschedulable names the groups' pods that no other node could take now.
func (g *Group) Unschedulable(ctx context.Context, names ...GroupName) (wait.Problems, error) {
	found, err := g.members(ctx, names...)
	if err != nil {
		return nil, err
	}
	return g.unschedulable(ctx, found.nodes)
}
