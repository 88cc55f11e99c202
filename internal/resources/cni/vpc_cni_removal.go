package cni

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/vpccni"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	cniRemovalTimeout = 30 * time.Minute
	cannotReadVPCCNI  = "Cannot look for the VPC CNI"
)

type vpcCNIRemoval struct{ tf.Connected }

// NewVPCCNIRemoval is kubecycle_vpc_cni_removal.
func NewVPCCNIRemoval() resource.Resource { return &vpcCNIRemoval{} }

func (*vpcCNIRemoval) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_vpc_cni_removal"
}

func (r *vpcCNIRemoval) engine(ctx context.Context, m vpcCNIRemovalModel, cluster *clients.Cluster) (vpccni.Removal, error) {
	removal := vpccni.Removal{
		Kube: cluster.Client, Mode: m.mode(), KeepLabels: tf.StringsOf(m.KeepLabels),
		DeleteAddon: m.DeleteAddon.ValueBool(), DeleteConfigMap: m.DeleteConfigMap.ValueBool(), DeleteCRDs: m.DeleteCRDs.ValueBool(),
		Replacement:          tf.Parsed(parseReplacementCNI, m.ReplacementDaemonSet.ValueString()),
		ReplacementTimeout:   tf.TimeoutOr(m.ReplacementTimeout, vpccni.DefaultReplacementTimeout),
		AllowNodesWithoutCNI: m.AllowNodesWithoutCNI.ValueBool(),
	}
	name := cmp.Or(tf.Parsed(tf.ParseClusterName, m.ClusterName.ValueString()), r.Clients.EKSCluster)
	if name == "" {
		return removal, nil
	}
	target, _, err := tf.ReachEKS(ctx, r.Clients, name, clients.Identity{}, 0)
	removal.Addon = &vpccni.Addon{Cloud: target.Cloud, Cluster: name}
	return removal, cmp.Or(err, target.Unreachable)
}

func (r *vpcCNIRemoval) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	defer tf.AsOfThePlan(&resp.Diagnostics)
	if req.Plan.Raw.IsNull() {
		return
	}
	var plan, prior vpcCNIRemovalModel
	diags := &resp.Diagnostics
	if diags.Append(req.Plan.Get(ctx, &plan)...); !req.State.Raw.IsNull() {
		diags.Append(req.State.Get(ctx, &prior)...)
	}
	removedAt := types.StringUnknown()
	if plan.settled(prior) {
		removedAt = prior.RemovedAt
	}
	diags.Append(resp.Plan.SetAttribute(ctx, path.Root("remaining"), tf.StringMap(nil))...)
	diags.Append(resp.Plan.SetAttribute(ctx, path.Root("removed_at"), removedAt)...)
	cluster := r.ForPlan(ctx, prior.Cluster, resp)
	switch {
	case plan.settled(prior), diags.HasError(), cluster == nil && plan.mode() == vpccni.Restore:
	case cluster == nil,
		!tf.Known(ctx, plan.Mode, plan.ClusterName, plan.KeepLabels, plan.DeleteAddon, plan.DeleteConfigMap, plan.DeleteCRDs):
		diags.AddWarning("This apply may remove the VPC CNI", "Its objects cannot be listed yet. "+
			"At most they are DaemonSet kube-system/aws-node and its variants, "+
			"the ServiceAccount, ClusterRole and ClusterRoleBinding aws-node, and what the delete_ arguments ask for.")
	default:
		tf.Warned(diags, cannotReadVPCCNI, r.explain(ctx, plan, cluster, diags))
	}
}

func (r *vpcCNIRemoval) explain(ctx context.Context, plan vpcCNIRemovalModel, cluster *clients.Cluster, diags *diag.Diagnostics) error {
	removal, err := r.engine(ctx, plan, cluster)
	if err != nil {
		return err
	}
	preview, err := removal.Preview(ctx)
	if err != nil {
		return err
	}
	if len(preview.Remaining) > 0 {
		diags.AddWarning("The plan is to "+string(plan.mode())+" the VPC CNI", wait.Lines(tf.Describe(preview.Remaining)))
		tf.WarnOfPermissions(ctx, cluster.Client, "the change to the VPC CNI", preview.Rules(), diags)
	}
	if len(preview.Kept) > 0 {
		diags.AddWarning("These parts of the VPC CNI stay as they are", wait.Lines(tf.Describe(preview.Kept)))
	}
	unready, _, err := removal.ReplacementProblems(ctx, preview)
	tf.Warned(diags, "The plan found reasons to refuse, unless the same apply fixes them first", append(preview.Refusals, unready...).Err())
	return err
}

func (r *vpcCNIRemoval) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var plan vpcCNIRemovalModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	ctx, cancel := tf.LimitedBy(ctx, plan.Timeouts.Create, cniRemovalTimeout, &resp.Diagnostics)
	defer cancel()
	if !resp.Diagnostics.HasError() && r.apply(ctx, &plan, plan.Cluster, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

func (r *vpcCNIRemoval) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, prior vpcCNIRemovalModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	ctx, cancel := tf.LimitedBy(ctx, plan.Timeouts.Update, cniRemovalTimeout, &resp.Diagnostics)
	defer cancel()
	if !resp.Diagnostics.HasError() && r.apply(ctx, &plan, prior.Cluster, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

func (r *vpcCNIRemoval) apply(ctx context.Context, plan *vpcCNIRemovalModel, recorded types.Object, diags *diag.Diagnostics) bool {
	cluster := r.ForApply(ctx, recorded, diags)
	if cluster == nil {
		return false
	}
	plan.Cluster = tf.OrElse(plan.Cluster, tf.IdentityValue(cluster.Identity))
	if !plan.RemovedAt.IsUnknown() { // the plan showed no removal
		return true
	}
	removal, err := r.engine(ctx, *plan, cluster)
	if tf.Failed(diags, tf.ConnectionSummary(err), err) {
		return false
	}
	var removedAt string
	err = cluster.Locker(tf.LogProgress(ctx))(ctx, "VPC CNI "+string(plan.mode()), func(ctx context.Context, lease *kube.Lease) error {
		removedAt, err = removal.Run(ctx, lease)
		return err
	})
	plan.RemovedAt = tf.StringOrNull(removedAt)
	return !tf.Failed(diags, "Cannot "+string(plan.mode())+" the VPC CNI", err)
}

func (r *vpcCNIRemoval) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var state vpcCNIRemovalModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &state)...); resp.Diagnostics.HasError() {
		return
	}
	cluster := r.ForRefresh(ctx, state.Cluster, resp)
	if cluster == nil {
		return
	}
	removal, err := r.engine(ctx, state, cluster)
	var preview vpccni.Preview
	if err == nil {
		preview, err = removal.Preview(ctx)
	}
	if errors.Is(err, clients.ErrUnknown) || tf.Failed(&resp.Diagnostics, cannotReadVPCCNI, err) {
		return
	}
	if state.Remaining = tf.StringMap(preview.Remaining); preview.RemovedAt != "" && state.mode() != vpccni.Restore {
		state.RemovedAt = types.StringValue(preview.RemovedAt)
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
}

// Delete restores nothing: aws-node coming back would break the CNI that replaced it.
func (*vpcCNIRemoval) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}
