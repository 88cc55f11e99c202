// Package hooks holds the types that run a container against a host: on running nodes, or at boot.
package hooks

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/hook"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	defaultHookTimeout = time.Hour
	runsEverywhere     = "The hook runs on every selected node, also where it has run before."
)

type nodeHook struct{ tf.Connected }

// NewNodeHook is kubecycle_node_hook.
func NewNodeHook() resource.Resource { return &nodeHook{} }

func (*nodeHook) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_node_hook"
}

func (r *nodeHook) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	defer tf.AsOfThePlan(&resp.Diagnostics)
	if req.Plan.Raw.IsNull() {
		return
	}
	var plan nodeHookModel
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...); resp.Diagnostics.HasError() {
		return
	}
	h := plan.hook()
	plan.FailedNodes, plan.PendingNodes, plan.Ref = tf.StringMap(nil), tf.StringMap(nil), types.StringUnknown()
	if tf.Known(ctx, plan.Namespace, plan.Name, plan.Image, plan.Command, plan.Environment, plan.EnvironmentSecrets, plan.Triggers) {
		plan.Ref = types.StringValue(h.Ref())
	}
	if plan.Notice = types.StringValue(runsEverywhere); !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(req.State.GetAttribute(ctx, path.Root("notice"), &plan.Notice)...)
	}
	resp.Diagnostics.Append(resp.Plan.Set(ctx, plan)...)

	cluster := r.ForPlan(ctx, plan.Cluster, resp)
	if cluster == nil || resp.Plan.Raw.Equal(req.State.Raw) || !tf.Known(ctx, plan.Namespace, plan.Name) {
		return
	}
	if plan.Ref.IsUnknown() {
		h.Triggers = map[string]string{"unknown": rand.Text()} // a version that has run nowhere
	}
	nodes, blockers, err := hook.Forecast(ctx, cluster.Client, h)
	switch {
	case tf.Warned(&resp.Diagnostics, "Cannot tell where hook "+h.Name+" will run", err):
	case tf.Warned(&resp.Diagnostics, "Hook "+h.Name+" is blocked", blockers.Err()):
	case len(nodes) > 0:
		count := wait.Count(len(nodes), "node")
		if !req.Config.Raw.IsFullyKnown() {
			count = "up to " + count
		}
		resp.Diagnostics.AddWarning(fmt.Sprintf("Hook %s is planned to run on %s", h.Name, count),
			"It runs as a privileged container on "+wait.Names(nodes)+".")
	case req.State.Raw.IsNull() && len(h.NodeSelector) > 0:
		resp.Diagnostics.AddWarning("Hook "+h.Name+" selects no node", "It runs only on nodes that match node_selector later on.\n\n"+
			"Compare that with kubectl get nodes --show-labels.")
	}
}

func (r *nodeHook) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var plan nodeHookModel
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...); resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := tf.LimitedBy(ctx, plan.Timeouts.Create, defaultHookTimeout, &resp.Diagnostics)
	defer cancel()
	plan.ID = types.StringValue(rand.Text())
	resp.Diagnostics.Append(resp.Identity.Set(ctx, plan.ObjectIdentity)...)
	r.apply(ctx, plan, &resp.State, &resp.Diagnostics)
}

func (r *nodeHook) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, state nodeHookModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	if resp.Diagnostics.Append(req.State.Get(ctx, &state)...); resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := tf.LimitedBy(ctx, plan.Timeouts.Update, defaultHookTimeout, &resp.Diagnostics)
	defer cancel()
	plan.Cluster = state.Cluster
	resp.Diagnostics.Append(resp.Identity.Set(ctx, plan.ObjectIdentity)...)
	r.apply(ctx, plan, &resp.State, &resp.Diagnostics)
}

// apply saves nothing on a failure: the DaemonSet and its pods say how far it came.
func (r *nodeHook) apply(ctx context.Context, plan nodeHookModel, state *tfsdk.State, diags *diag.Diagnostics) {
	cluster := r.ForApply(ctx, plan.Cluster, diags)
	if diags.HasError() {
		return
	}
	h := plan.hook()
	silent, err := hook.Run(ctx, cluster.Client, h, hook.Options{
		Holder: plan.ID.ValueString(), MaxParallel: *tf.Parsed(parseMaxParallel, plan.MaxParallel.ValueString()),
		Progress: tf.LogProgress(ctx),
	})
	if tf.Failed(diags, "Hook "+h.Name+" failed", err) {
		return
	}
	if len(silent) > 0 {
		diags.AddWarning(fmt.Sprintf("Hook %s has not run on %s", h.Name, wait.Count(len(silent), "node")),
			"The kubelet has stopped reporting on "+wait.Names(silent)+". A node that comes back runs the hook then.")
	}
	plan.Ref, plan.Cluster = types.StringValue(h.Ref()), tf.OrElse(plan.Cluster, tf.IdentityValue(cluster.Identity))
	diags.Append(state.Set(ctx, plan)...)
}

func (r *nodeHook) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var state nodeHookModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &state)...); resp.Diagnostics.HasError() {
		return
	}
	resp.Diagnostics.Append(resp.Identity.Set(ctx, state.ObjectIdentity)...)
	cluster := r.ForRefresh(ctx, state.Cluster, resp)
	if cluster == nil {
		return
	}
	h := state.hook()
	status, err := hook.Inspect(ctx, cluster.Client, h)
	if tf.Failed(&resp.Diagnostics, "Cannot read hook "+h.Name, err) {
		return
	}
	if status == nil {
		resp.State.RemoveResource(ctx)
		return
	}
	if state.ID.IsNull() { // an import becomes the holder by taking its id
		state.ID, state.MaxParallel = types.StringValue(status.Holder), types.StringValue(defaultMaxParallel)
		state.Cluster = tf.IdentityValue(cluster.Identity)
	}
	state.show(status.Installed)
	state.Ref, state.Notice = types.StringValue(status.Ref), types.StringNull()
	state.FailedNodes, state.PendingNodes = tf.StringMap(status.Failed), tf.StringMap(status.Pending)
	if status.Holder != state.ID.ValueString() {
		state.Ref = types.StringNull()
		resp.Diagnostics.AddWarning("Another resource has written hook "+h.Name,
			"Apply takes the hook back. If two resources have this name and namespace, rename one of them.")
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
}

func (*nodeHook) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	tf.ImportObject(ctx, req, resp, parseHookID)
}

func (r *nodeHook) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var state nodeHookModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &state)...); resp.Diagnostics.HasError() {
		return
	}
	h := state.hook()
	cluster, err := r.Clients.Reconnect(ctx, tf.IdentityOf(state.Cluster))
	if err == nil {
		err = hook.Remove(ctx, cluster.Client, h, state.ID.ValueString())
	}
	switch {
	case errors.Is(err, clients.ErrGone):
	case errors.Is(err, clients.ErrOtherCluster), r.Clients.TearsDownCluster() && cluster != nil, r.Clients.DoesWithout(ctx, err):
		// An error would block -replace, or a teardown's AWS-only cleanup.
		tf.Warned(&resp.Diagnostics, "Hook "+h.Name+" was left in its cluster", err)
	default:
		tf.Failed(&resp.Diagnostics, "Cannot remove hook "+h.Name, r.WithWayOut(err))
	}
}
