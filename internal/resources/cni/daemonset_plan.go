package cni

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// ModifyPlan derives planned values from state and configuration alone, since it runs
// again at apply and must then agree. What it reads from the cluster goes into warnings.
func (r *cniDaemonSet) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	defer tf.AsOfThePlan(&resp.Diagnostics)
	if req.Plan.Raw.IsNull() {
		return
	}
	var plan, state cniModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	if !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	}
	if resp.Diagnostics.HasError() {
		return
	}
	adopted := !req.State.Raw.IsNull() && plan.ObjectIdentity == state.ObjectIdentity
	if adopted && req.Plan.Raw.Equal(req.State.Raw) && len(state.PendingChanges.Elements()) == 0 {
		warnOfUnhealthyNodes(ctx, r.ForPlan(ctx, state.Cluster, resp), plan, &resp.Diagnostics)
		return
	}

	plan.PendingChanges = tf.StringMap(nil)
	plan.Variants, plan.StaleNodes = types.MapUnknown(variantType), types.ListUnknown(types.StringType)
	if tf.Known(ctx, plan.Name, plan.Namespace) {
		plan.ID, plan.NodeLabel = types.StringValue(plan.Key().String()), types.StringValue(daemonset.NodeLabel(plan.Key()))
	}
	if adopted {
		plan.planTemplate(ctx, state)
	}
	resp.Diagnostics.Append(resp.Plan.Set(ctx, plan)...)
	if cluster := r.ForPlan(ctx, state.Cluster, resp); cluster != nil && tf.Known(ctx, plan.Name, plan.Namespace) {
		previewDaemonSet(ctx, cluster, plan, state, &resp.Diagnostics)
		warnOfUnhealthyNodes(ctx, cluster, plan, &resp.Diagnostics)
	}
}

// planTemplate plans the socket, and keeps ref unless the pods' content may change.
func (m *cniModel) planTemplate(ctx context.Context, state cniModel) {
	spec, was := m.spec(), state.spec()
	m.SocketPath, m.Ref = types.StringUnknown(), types.StringUnknown()
	if tf.Known(ctx, m.ContainerRuntime, m.Sockets) {
		m.SocketPath = tf.StringOrNull(spec.Resolve(spec.Runtime, state.SocketPath.ValueString(), socketsOf(state.DefaultSockets)))
	}
	if m.specKnown(ctx) && m.SocketPath.Equal(state.SocketPath) &&
		reflect.DeepEqual(spec.Images, was.Images) && reflect.DeepEqual(spec.Env, was.Env) {
		m.Ref = state.Ref
	}
}

func previewDaemonSet(ctx context.Context, cluster *clients.Cluster, m, state cniModel, diags *diag.Diagnostics) {
	title := "DaemonSet " + m.Key().String()
	family, err := daemonset.Load(ctx, cluster.Client, m.Key())
	if errors.Is(err, daemonset.ErrNotFound) {
		tf.Warned(diags, title+" must exist by the time of apply", err)
		return
	}
	if tf.Warned(diags, "Cannot preview "+title, err) {
		return
	}
	spec := m.spec()
	spec.Strategy = cmp.Or(spec.Strategy, family.Original.Spec.UpdateStrategy.Type) // while it is unknown
	plan, err := family.Plan(ctx, spec)
	if tf.Warned(diags, "Cannot preview "+title, err) {
		return
	}
	// Before adoption there is nothing to destroy, so this may be an error.
	if missing := plan.MissingContainers(spec); state.ID.IsNull() && tf.Failed(diags, "No such container", missing.Err()) {
		return
	}
	if tf.Warned(diags, "The plan found reasons to refuse a change to "+title, plan.Blockers().Err()) {
		return
	}
	lines, err := plan.Summary()
	if tf.Warned(diags, "Cannot preview "+title, err) {
		return
	}
	if !m.specKnown(ctx) {
		bound := "every pod may become stale, and none that is healthy restarts."
		if spec.Rolls() || m.UpdateStrategy.IsUnknown() {
			lines, bound = slices.DeleteFunc(lines, func(line string) bool { return line == daemonset.NoRestart }), "every pod may restart."
		}
		lines = append(lines, "Some arguments are known only at apply, so more may change: "+bound)
	}
	if len(lines) > 0 {
		diags.AddWarning("Planned changes to "+title, wait.Lines(lines))
	}
	tf.Warned(diags, "Check "+title+" before applying", plan.Notes().Err())
}

// warnOfUnhealthyNodes matters after a revert that also pauses or removes the rollout: a revert restarts no pod.
func warnOfUnhealthyNodes(ctx context.Context, cluster *clients.Cluster, m cniModel, diags *diag.Diagnostics) {
	if cluster == nil {
		return
	}
	unhealthy, err := rollout.LeftUnhealthy(ctx, rollout.Reading(cluster.Client), m.Key())
	if !tf.Warned(diags, "Cannot read the records of rolls", err) {
		tf.Warned(diags, "A roll left DaemonSet "+m.Key().String()+" not Ready on a node", unhealthy.Err())
	}
}
