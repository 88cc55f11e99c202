package nodes

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
)

// ModifyPlan derives pending_nodes from state and configuration alone, since it runs again
// at apply and must then agree. What it reads from the cluster goes into warnings.
func (r *roll[M]) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}
	var m, before M
	resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...)
	if !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(req.State.Get(ctx, &before)...)
	}
	if resp.Diagnostics.HasError() {
		return
	}
	plan, pending := m.state(), before.state().PendingNodes
	named := !req.State.Raw.IsNull() && sameSelection(m, before)
	refreshed, _ := r.Clients.Refreshed.LoadAndDelete(r.refreshKey(before))
	limit := int(plan.MaxNodesPerApply.ValueInt32())

	planned := types.MapUnknown(types.StringType)
	switch {
	case !named:
	case len(pending.Elements()) == 0, plan.Paused.ValueBool():
		planned = pending
	case tf.Known(ctx, plan.Paused, plan.MaxNodesPerApply) && (limit == 0 || limit >= len(pending.Elements())):
		planned = tf.StringMap(nil)
	}
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, pendingNodesPath, planned)...)

	cluster := r.ForPlan(ctx, before.state().Cluster, resp)
	if cluster == nil || (named && len(pending.Elements()) == 0) {
		return
	}
	warnings := rollWarnings{
		arguments: plan.rollArguments, criteria: m, paused: plan.Paused.ValueBool(), named: named, shown: !planned.IsUnknown(),
	}
	if named {
		warnings.preview, _ = refreshed.(*rollout.Survey)
	}
	warnings.warn(ctx, r.Clients, cluster, &resp.Diagnostics)
}

// refreshKey is the key in Clients.Refreshed.
func (r *roll[M]) refreshKey(m M) string { return fmt.Sprint(r.name, m.state().selection(m)) }
