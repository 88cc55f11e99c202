package teardown

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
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
	preview, err := g.preview(ctx, found, false)
	switch {
	case g.Kube == nil && err == nil:
		return preview, g.requireAWSOnly(ctx)
	case g.Kube == nil:
		return preview, err
	case err != nil:
		return preview, g.Kube.AllMissing(ctx, err, g.readRules())
	case g.WholeCluster:
		missing, err := g.Kube.LacksAtPlan(ctx, nil, emptying)
		preview.Blockers = append(preview.Blockers, missing...)
		return preview, err
	}
	engine, reading := g.roll(found), rollout.Reading(g.Kube)
	missing, err := engine.LacksAtPlan(ctx, g.Kube)
	if err != nil || len(missing) > 0 {
		return preview, cmp.Or(err, missing.Err())
	}
	roll, err := engine.Preview(ctx, reading)
	if err == nil {
		err = engine.InspectGates(ctx, reading, roll, roll.Outdated)
	}
	if err != nil {
		return preview, err
	}
	preview.Blockers, preview.Cautions = append(preview.Blockers, roll.Blockers...), append(preview.Cautions, roll.Unmet...)
	preview.Unwell = roll.Unwell
	for _, record := range roll.Records {
		preview.Cautions = append(preview.Cautions, record.Problem())
	}
	return preview, nil
}

func (g *Group) preview(ctx context.Context, found members, patient bool) (preview Preview, err error) {
	preview.Protections, err = g.protections(ctx, found)
	if err != nil {
		return preview, err
	}
	preview.findings, err = sweep.Find(ctx, g.Cloud, g.scopeOf(found))
	if err != nil {
		return preview, err
	}
	preview.Blockers, err = g.protectedInstances(ctx, preview.findings)
	if err != nil {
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
		pace := "one at a time, within budgets"
		if g.MaxUnavailable > 1 {
			pace = fmt.Sprintf("a canary and then %d at a time, within budgets", g.MaxUnavailable)
		}
		if g.WholeCluster {
			pace = "all at once and without waiting for budgets, as allow_teardown names the whole cluster"
		}
		preview.Work = []string{
			"cordon and drain " + wait.Count(len(found.nodes), "node") + ", " + pace + ": " + wait.Names(namesOf(found.nodes)),
			"stop their DaemonSet pods with the taint " + new(nodegroup.Taint()).ToString(),
		}
	}
	preview.Work = append(preview.Work, preview.findings.Lines()...)
	ahead, err := g.forecast(ctx, found, patient)
	// A group goes as a whole, so there is no use in draining the nodes before the runner's.
	preview.Blockers, preview.Cautions = slices.Concat(preview.Blockers, ahead.Refusals, ahead.RunnerRefusal), slices.Concat(g.Expiring, ahead.Delays)
	preview.Unplaced, preview.Downtime, preview.DataLoss = ahead.Unplaced, ahead.Downtime, ahead.DataLoss
	preview.Notices = ahead.Notices
	if err == nil && g.WholeCluster {
		err = g.previewWebhooks(ctx, &preview)
	}
	return preview, err
}

func (g *Group) forecast(ctx context.Context, found members, patient bool) (forecast.Forecast, error) {
	options := g.Drain
	switch {
	case g.WholeCluster:
		options = evacuate.ForTeardown(g.Drain.Timeout)
	case g.RequireCapacity:
		options.CapacityCheck = drain.Required
	}
	request := allAtOnce(found.nodes, options)
	request.Marker, request.Window = nodegroup.Marker, g.MaxUnavailable
	return (&forecast.Forecaster{Client: g.Kube, Patient: patient}).Forecast(ctx, request)
}

func (g *Group) readRules() []kube.Rule {
	if g.WholeCluster {
		return slices.Concat(findingData, findingWebhooks)
	}
	return g.roll(members{}).ReadRules()
}

func (g *Group) protections(ctx context.Context, found members) (wait.Problems, error) {
	if g.WholeCluster {
		return g.clusterProtections(ctx, found.instances)
	}
	return found.protections, nil
}
