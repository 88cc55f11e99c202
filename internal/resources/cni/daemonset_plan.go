package cni

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// ModifyPlan runs again at apply and must then agree, so what it reads from the cluster goes into
// warnings. The one exception is in promisedRef.
func (r *cniDaemonSet) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	defer tf.AsOfThePlan(&resp.Diagnostics)
	var plan, state cniModel
	if !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	}
	if req.Plan.Raw.IsNull() {
		r.warnOfWhatStays(ctx, state, &resp.Diagnostics)
		return
	}
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...); resp.Diagnostics.HasError() {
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
	cluster := r.ForPlan(ctx, state.Cluster, resp)
	if cluster == nil || !tf.Known(ctx, plan.Name, plan.Namespace) {
		return
	}
	if found := previewDaemonSet(ctx, cluster, plan, state, &resp.Diagnostics); found != nil && req.State.Raw.IsNull() && plan.specKnown(ctx) {
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("ref"), promisedRef(found, plan.spec()))...)
	}
	warnOfUnhealthyNodes(ctx, cluster, plan, &resp.Diagnostics)
}

// promisedRef is for an adoption that turns OnDelete into RollingUpdate. It has no state to compare with, so the plan holds the
// template that it counted restarts by, and Terraform refuses to apply a saved plan once that has changed.
func promisedRef(found *daemonset.Plan, spec daemonset.Spec) types.String {
	if !spec.Rolls() || found.Original.Spec.UpdateStrategy.Type == spec.Strategy {
		return types.StringUnknown()
	}
	return types.StringValue(found.WantedRef())
}

// countedBy returns the ref by which the plan of an update counted restarts. It is empty if the plan said that every pod restarts.
func (m cniModel) countedBy(state cniModel) string {
	if !m.sameContainers(state) && len(state.StaleNodes.Elements()) == 0 {
		return ""
	}
	return state.Ref.ValueString()
}

func (m cniModel) sameContainers(state cniModel) bool {
	spec, was := m.spec(), state.spec()
	return reflect.DeepEqual(spec.Images, was.Images) && reflect.DeepEqual(spec.Env, was.Env)
}

// planTemplate plans the socket, and keeps ref unless the pods' content may change.
func (m *cniModel) planTemplate(ctx context.Context, state cniModel) {
	spec := m.spec()
	m.SocketPath, m.Ref = types.StringUnknown(), types.StringUnknown()
	if tf.Known(ctx, m.ContainerRuntime, m.Sockets) {
		m.SocketPath = tf.StringOrNull(spec.Resolve(spec.Runtime, state.SocketPath.ValueString(), socketsOf(state.DefaultSockets)))
	}
	if m.specKnown(ctx) && m.SocketPath.Equal(state.SocketPath) && m.sameContainers(state) {
		m.Ref = state.Ref
	}
}

// previewDaemonSet returns nil unless the plan can say what happens.
func previewDaemonSet(ctx context.Context, cluster *clients.Cluster, m, state cniModel, diags *diag.Diagnostics) *daemonset.Plan {
	title := "DaemonSet " + m.Key().String()
	family, err := daemonset.Load(ctx, cluster.Client, m.Key())
	if errors.Is(err, daemonset.ErrNotFound) {
		tf.Warned(diags, title+" must exist by the time of apply", err)
		return nil
	}
	if tf.Warned(diags, "Cannot preview "+title, err) {
		return nil
	}
	spec := m.spec()
	spec.Strategy = cmp.Or(spec.Strategy, family.Original.Spec.UpdateStrategy.Type) // while it is unknown
	plan, err := family.Plan(ctx, spec)
	if tf.Warned(diags, "Cannot preview "+title, err) {
		return nil
	}
	// Before adoption there is nothing to destroy, so this may be an error.
	if missing := plan.MissingContainers(spec); state.ID.IsNull() && tf.Failed(diags, "No such container", missing.Err()) {
		return nil
	}
	if tf.Warned(diags, "The plan found reasons to refuse a change to "+title, plan.Blockers().Err()) {
		return nil
	}
	lines, err := plan.Summary()
	if tf.Warned(diags, "Cannot preview "+title, err) {
		return nil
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
		tf.WarnOfPermissions(ctx, cluster.Client, "the change to "+title, daemonset.Rules(m.Key().Namespace), diags)
	}
	tf.Warned(diags, "Check "+title+" before applying", plan.Notes().Err())
	return plan
}

// warnOfUnhealthyNodes matters after a revert that also pauses or removes the rollout: a revert restarts no pod.
func warnOfUnhealthyNodes(ctx context.Context, cluster *clients.Cluster, m cniModel, diags *diag.Diagnostics) {
	if cluster == nil {
		return
	}
	unhealthy, err := rollout.LeftUnhealthy(ctx, cluster.Client, m.Key())
	if !tf.Warned(diags, "Cannot read the records of rolls", err) {
		tf.Warned(diags, "A roll left DaemonSet "+m.Key().String()+" not Ready on a node", unhealthy.Err())
	}
}

func (r *cniDaemonSet) warnOfWhatStays(ctx context.Context, state cniModel, diags *diag.Diagnostics) {
	cluster := r.ForDestroyPlan(ctx, state.Cluster)
	if cluster == nil {
		return
	}
	if plan, err := daemonset.NewPlan(ctx, cluster.Client, state.Key(), state.spec()); err == nil {
		tf.Warned(diags, "DaemonSet "+state.Key().String()+" stays OnDelete", plan.LeftOnDelete().Err())
	}
}
