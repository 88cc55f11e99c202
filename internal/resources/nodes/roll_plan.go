package nodes

import (
	"context"
	"fmt"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
)

// ModifyPlan derives pending_nodes from state and configuration alone, since it runs again
// at apply and must then agree. What it reads from the cluster goes into warnings.
func (r *roll[M]) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	defer tf.AsOfThePlan(&resp.Diagnostics)
	var m, before M
	if !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(req.State.Get(ctx, &before)...)
	}
	stored, _ := r.Clients.Refreshed.LoadAndDelete(r.refreshKey(before))
	refreshed, _ := stored.(*rollout.Status)
	if req.Plan.Raw.IsNull() {
		r.warnOfWhatStays(ctx, before, &resp.Diagnostics)
		return
	}
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	plan, pending := m.state(), before.state().PendingNodes
	named := !pending.IsNull() && sameSelection(m, before) // it is null before the first apply, and after a refresh that was denied
	cordoned := before.state().CordonedNodes
	limit := int(plan.MaxNodesPerApply.ValueInt32())
	left := tf.StringsOf(pending)
	maps.DeleteFunc(left, func(_, reason string) bool { return !rollout.StaysPending(reason) })

	planned := types.MapUnknown(types.StringType)
	switch {
	case !named, len(cordoned.Elements()) > 0 && !plan.Paused.Equal(types.BoolValue(false)) && !plan.Paused.IsNull():
	case len(left) == len(pending.Elements()), plan.Paused.ValueBool():
		planned = pending
	case plan.mayLeaveNodes():
	case tf.Known(ctx, plan.Paused, plan.MaxNodesPerApply) && (limit == 0 || limit >= len(pending.Elements())-len(left)):
		planned = tf.StringMap(left)
	}
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, pendingNodesPath, planned)...)
	if req.State.Raw.IsNull() || len(cordoned.Elements()) > 0 { // otherwise it stays as it is, which is null in older state
		cordoned = tf.StringList(nil)
	}
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, cordonedNodesPath, cordoned)...)

	cluster := r.ForPlan(ctx, before.state().Cluster, resp)
	planOutcome(ctx, req, before.state(), resp)
	nothingToSay := refreshed == nil || len(refreshed.Findings) == len(refreshed.Findings.Of(rollout.LeftOut))
	asRefreshed := named && r.refreshKey(m) == r.refreshKey(before)
	if cluster == nil || asRefreshed && len(pending.Elements()) == 0 && nothingToSay {
		return
	}
	warnings := rollWarnings{
		arguments: plan.rollArguments, criteria: m, spec: specOf(ctx, m), named: named && !namesNoNodes(m, planned), shown: !planned.IsUnknown(),
	}
	if asRefreshed {
		warnings.status = refreshed
	}
	warnings.warn(ctx, r.Clients, cluster, &resp.Diagnostics)
}

// planOutcome makes complete and last_run unknown exactly when the rest of the plan is an update.
func planOutcome(ctx context.Context, req resource.ModifyPlanRequest, before rollState, resp *resource.ModifyPlanResponse) {
	if req.State.Raw.IsNull() {
		return
	}
	set := func(complete types.Bool, lastRun types.Object) {
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, completePath, complete)...)
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, lastRunPath, lastRun)...)
	}
	if set(before.Complete, before.LastRun); !resp.Plan.Raw.Equal(req.State.Raw) {
		set(types.BoolUnknown(), types.ObjectUnknown(lastRunTypes))
	}
}

// refreshKey is the key in Clients.Refreshed.
func (r *roll[M]) refreshKey(m M) string {
	return fmt.Sprint(r.name, m.state().selectors(m), m.state().Order, m.state().TopologyKey)
}
