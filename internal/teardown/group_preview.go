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
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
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
	return preview, nil
}

// PreviewLeave is Preview for Leave. A next group that does not exist yet is taken to be like those that it follows.
func (g *Group) PreviewLeave(ctx context.Context, next GroupName, names ...GroupName) (_ Preview, err error) {
	if next.Name != "" {
		if g.staying, err = g.scalingGroups(ctx, []GroupName{next}); err != nil {
			return Preview{}, err
		}
	}
	found, err := g.members(ctx, names...)
	if err == nil {
		err = g.findNeighbours(ctx, found)
	}
	if err != nil {
		return Preview{}, err
	}
	if g.newGroup == nil {
		g.newGroup = &newGroup{want: len(found.nodes)}
		g.newGroup.seen.Store(&seenGroup{})
	}
	return g.Preview(ctx, names...)
}

func (g *Group) preview(ctx context.Context, found members, applying bool) (preview Preview, err error) {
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
		preview.Work = g.work(found)
	}
	preview.Work = append(preview.Work, preview.findings.Lines()...)
	if g.WholeCluster {
		err = g.previewTeardown(ctx, found, applying, &preview)
		return preview, err
	}
	plan, err := g.plan(ctx, found, applying)
	findings := plan.Findings
	// A group goes as a whole, so there is no use in draining the nodes before the runner's.
	preview.Blockers = append(preview.Blockers, findings.Of(rollout.Refusal, rollout.LastNodeRefused)...)
	preview.Cautions = slices.Concat(g.Expiring, findings.Of(rollout.UnmetGate, rollout.Delay, rollout.FailedRecord, rollout.Expected, rollout.OpenRecord))
	preview.Unplaced = findings.Of(rollout.NoRoom, rollout.NoRoomYet)
	preview.Downtime = findings.Of(rollout.Downtime)
	preview.DataLoss = findings.Of(rollout.DataLoss)
	preview.Unwell = findings.Of(rollout.AlreadyBroken)
	preview.Notices = findings.Of(rollout.Notice)
	return preview, cmp.Or(err, findings.Of(rollout.MissingPermission).Err())
}

func (g *Group) work(found members) (lines []string) {
	pace := "one at a time, within budgets"
	if g.MaxUnavailable > 1 {
		pace = fmt.Sprintf("a canary and then %d at a time, within budgets", g.MaxUnavailable)
	}
	if g.WholeCluster {
		pace = "all at once and without waiting for budgets, as allow_teardown names the whole cluster"
	}
	if len(g.Abandoned) > 0 && !g.WholeCluster {
		lines = append(lines, "empty "+Describe(g.Abandoned)+" first, as a rollback: no soak, and no alarm or query that is firing, holds that up")
	}
	lines = append(lines, "cordon and drain "+wait.Count(len(found.nodes), "node")+", "+pace+": "+wait.Names(namesOf(found.nodes)))
	if g.GrowNewGroup {
		lines = append(lines, fmt.Sprintf(
			"raise the new group's size to %d, or to its maximum if that is less, once the canary has passed or needs the room", found.size))
	}
	if g.FinalSoak > 0 && !g.WholeCluster {
		lines = append(lines, "keep the old nodes whole for "+wait.Brief(g.FinalSoak)+" after the last drain, and move the pods back if a gate fails")
	}
	if len(g.toTaint(found)) > 0 {
		lines = append(lines, "stop their DaemonSet pods with the taint "+new(nodegroup.Taint()).ToString())
	}
	return lines
}

// plan leaves the gates and the permissions to a run that is applying. That waits a little for a refusal that often passes by itself.
func (g *Group) plan(ctx context.Context, found members, applying bool) (*rollout.Plan, error) {
	roll, cluster, depth := g.roll(found.toDrain()), step.Reading(g.Kube), rollout.AlwaysPermissions
	if applying {
		cluster.Patient, depth = true, rollout.OnlyDrains
	}
	if g.RequireCapacity {
		roll.Drain.CapacityCheck = drain.Required
	}
	return roll.Plan(ctx, cluster, rollout.PlanOptions{Depth: depth})
}

func (g *Group) previewTeardown(ctx context.Context, found members, applying bool, preview *Preview) error {
	forecaster := &forecast.Forecaster{Client: g.Kube, Patient: applying}
	ahead, err := forecaster.Forecast(ctx, allAtOnce(found.nodes, evacuate.ForTeardown(g.Drain.Timeout)))
	if err != nil {
		return err
	}
	preview.Blockers = slices.Concat(preview.Blockers, ahead.Refusals, ahead.RunnerRefusal)
	preview.Cautions = slices.Concat(g.Expiring, ahead.Delays)
	preview.DataLoss = ahead.DataLoss
	preview.Notices = ahead.Notices
	return g.previewWebhooks(ctx, preview)
}

func (g *Group) readRules() []kube.Rule {
	if g.WholeCluster {
		return slices.Concat(findingData, findingWebhooks)
	}
	return g.roll(&nodegroup.Members{}).ReadRules()
}

func (g *Group) protections(ctx context.Context, found members) (wait.Problems, error) {
	if g.WholeCluster {
		return g.clusterProtections(ctx, found.instances)
	}
	return found.protections, nil
}
