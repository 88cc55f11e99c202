// Package cni holds the types that adopt a CNI's DaemonSet, migrate between two CNIs, remove the VPC CNI,
// and find mounts of a runtime's socket.
package cni

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cni"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const cniTimeout = time.Hour

type cniDaemonSet struct{ tf.Connected }

// NewDaemonSet returns kubecycle_cni_daemonset.
func NewDaemonSet() resource.Resource { return &cniDaemonSet{} }

func (*cniDaemonSet) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_cni_daemonset"
}

func (r *cniDaemonSet) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m cniModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	resp.Diagnostics.Append(resp.Identity.Set(ctx, m.ObjectIdentity)...)
	cluster := r.ForRefresh(ctx, m.Cluster, resp)
	if cluster == nil {
		return
	}
	summary := "Cannot read DaemonSet " + m.Key().String()
	family, err := daemonset.Load(ctx, cluster.Client, m.Key())
	if errors.Is(err, daemonset.ErrNotFound) {
		forgetUnlessReplaced(ctx, cluster.Client, m, resp)
		return
	}
	if tf.Failed(&resp.Diagnostics, summary, err) {
		return
	}
	if applied := family.Applied(); m.ID.IsNull() && applied.Runtime != "" { // an import of one that was adopted before
		m.ContainerRuntime = types.StringValue(string(applied.Runtime))
		if len(applied.Sockets) > 0 {
			m.Sockets = socketsValue(applied.Sockets)
		}
	}
	m.readArguments(family.Original.DaemonSet)
	plan, err := family.Plan(ctx, m.spec())
	if tf.Failed(&resp.Diagnostics, summary, err) {
		return
	}
	pending, err := plan.Pending()
	if tf.Failed(&resp.Diagnostics, summary, err) {
		return
	}
	m.Cluster = tf.IdentityValue(cluster.Identity)
	resp.Diagnostics.Append(resp.State.Set(ctx, m.observed(plan, pending))...)
}

// forgetUnlessReplaced keeps a CNI that was deleted at the end of a migration, or each later apply would fail to adopt it again.
func forgetUnlessReplaced(ctx context.Context, client *kube.Client, m cniModel, resp *resource.ReadResponse) {
	replaced, err := cni.HasSuccessor(ctx, client, m.Key())
	switch {
	case tf.Failed(&resp.Diagnostics, "Cannot read DaemonSet "+m.Key().String(), err):
	case replaced:
		m.PendingChanges = tf.StringMap(nil)
		m.StaleNodes = types.ListValueMust(types.StringType, nil)
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	default:
		resp.State.RemoveResource(ctx)
	}
}

// Create saves nothing when it fails: the next apply simply goes on.
func (r *cniDaemonSet) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m cniModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...)
	ctx, cancel := tf.LimitedBy(ctx, m.Timeouts.Create, cniTimeout, &resp.Diagnostics)
	defer cancel()
	if r.apply(ctx, &m, m.Ref.ValueString(), m.Cluster, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
		resp.Diagnostics.Append(resp.Identity.Set(ctx, m.ObjectIdentity)...)
	}
}

func (r *cniDaemonSet) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var m, state cniModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...)
	resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	resp.Diagnostics.Append(resp.Identity.Set(ctx, m.ObjectIdentity)...)
	ctx, cancel := tf.LimitedBy(ctx, m.Timeouts.Update, cniTimeout, &resp.Diagnostics)
	defer cancel()
	if r.apply(ctx, &m, m.countedBy(state), state.Cluster, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

// Delete changes nothing. Undoing a split would take the CNI from the old nodes.
func (*cniDaemonSet) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

// apply carries out the planned m, and fills in what the plan left unknown.
func (r *cniDaemonSet) apply(ctx context.Context, m *cniModel, plannedRef string, recorded types.Object, diags *diag.Diagnostics) bool {
	if diags.HasError() {
		return false
	}
	cluster := r.ForApply(ctx, recorded, diags)
	if cluster == nil {
		return false
	}
	result, err := reconcileDaemonSet(ctx, cluster, *m, plannedRef)
	if tf.Failed(diags, "Cannot change DaemonSet "+m.Key().String(), err) {
		return false
	}
	actual := m.observed(result, nil)
	actual.SocketPath, actual.Ref = tf.OrElse(m.SocketPath, actual.SocketPath), tf.OrElse(m.Ref, actual.Ref)
	actual.DefaultSockets = tf.OrElse(m.DefaultSockets, actual.DefaultSockets)
	actual.Cluster = tf.OrElse(m.Cluster, tf.IdentityValue(cluster.Identity))
	actual.Variants, actual.StaleNodes = tf.OrElse(m.Variants, actual.Variants), tf.OrElse(m.StaleNodes, actual.StaleNodes)
	*m = actual
	return true
}

func reconcileDaemonSet(ctx context.Context, cluster *clients.Cluster, m cniModel, plannedRef string) (*daemonset.Plan, error) {
	spec := m.spec()
	spec.PlannedRef = plannedRef
	plan, err := daemonset.NewPlan(ctx, cluster.Client, m.Key(), spec)
	if err != nil {
		return nil, err
	}
	if socket := plan.WantedSocket(); socket != plan.Socket() && !m.SocketPath.IsUnknown() && socket != m.SocketPath.ValueString() {
		return nil, wait.Problem{
			Code: "unplanned_socket", Object: "Its socket", Cause: "would become " + socket + ", which the plan did not show",
			Remedy: "Plan again. Nothing was changed.",
		}
	}
	if blockers := plan.Blockers(); blockers != nil {
		return nil, &wait.Failure{Summary: "Cannot change DaemonSet " + m.Key().String(), Err: blockers, Outcome: "Nothing was changed."}
	}
	if pending, err := plan.Pending(); err != nil || len(pending) == 0 {
		return plan, err
	}
	if err := cluster.Require(ctx, daemonset.Rules(m.Key().Namespace)); err != nil {
		return nil, err
	}
	err = cluster.Locker(tf.LogProgress(ctx))(ctx, "DaemonSet "+m.Key().String(), func(ctx context.Context, lease *kube.Lease) error {
		plan, err = daemonset.Apply(ctx, lease, m.Key(), spec)
		return err
	})
	return plan, err
}

func (*cniDaemonSet) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	tf.ImportObject(ctx, req, resp, tf.ParseDaemonSetRef)
}
