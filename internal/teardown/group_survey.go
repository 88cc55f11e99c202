package teardown

import (
	"context"
	"fmt"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func (g *Group) scopeOf(found members) sweep.Scope {
	scope := g.scope(nodeParts, found.nodes)
	scope.Only = found.instances
	return scope
}

// Survey only reads.
func (g *Group) Survey(ctx context.Context, names ...GroupName) (Survey, error) {
	found, err := g.members(ctx, names...)
	if err != nil {
		return Survey{}, err
	}
	return g.survey(ctx, found)
}

func (g *Group) survey(ctx context.Context, found members) (survey Survey, err error) {
	if survey.findings, err = sweep.Find(ctx, g.Cloud, g.scopeOf(found)); err != nil {
		return survey, err
	}
	if g.Kube == nil && !g.WholeCluster {
		return survey, g.Unreachable
	}
	if g.Kube == nil {
		survey.Work, survey.Cautions = survey.findings.Lines(), wait.Problems{g.skipping("the drain")}
		return survey, nil
	}
	if len(found.nodes) > 0 {
		pace := fmt.Sprintf("%d at a time, within budgets", g.MaxUnavailable)
		if g.WholeCluster {
			pace = "all at once and without waiting for budgets, as allow_teardown names the whole cluster"
		}
		survey.Work = []string{
			"cordon and drain " + wait.Count(len(found.nodes), "node") + ", " + pace + ": " + wait.Names(namesOf(found.nodes)),
			"stop their DaemonSet pods with the taint " + leavingTaint.ToString(),
		}
	}
	survey.Work = append(survey.Work, survey.findings.Lines()...)
	forecast, err := drain.Inspect(ctx, g.Kube, namesOf(found.nodes), g.drainOptions())
	survey.Blockers, survey.Cautions = forecast.Refusals, forecast.Delays
	return survey, err
}

// Homeless names the groups' pods that no other node could take now.
func (g *Group) Homeless(ctx context.Context, names ...GroupName) (wait.Problems, error) {
	found, err := g.members(ctx, names...)
	if err != nil {
		return nil, err
	}
	return g.homeless(ctx, found.nodes)
}
