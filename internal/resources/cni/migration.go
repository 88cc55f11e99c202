package cni

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cni"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cnimigration"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	cannotReadMigration  = "Cannot tell which nodes run which CNI"
	cannotApplyMigration = "Cannot confine the CNIs"
	cannotCompare        = "Cannot tell what the switch of the CNI would lose"
)

type cniMigration struct{ tf.Connected }

// NewMigration is kubecycle_cni_migration.
func NewMigration() resource.Resource { return &cniMigration{} }

func (*cniMigration) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_cni_migration"
}

// ModifyPlan derives planned values from state and configuration alone. What it reads from the cluster goes into warnings.
func (r *cniMigration) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	defer tf.AsOfThePlan(&resp.Diagnostics)
	var plan, state migrationModel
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
	known := tf.Known(ctx, plan.From, plan.To)
	if known && plan.confinement() == state.confinement() {
		plan.NodeAffinity = state.NodeAffinity
	}
	if known {
		plan.derive()
	}
	changes := !req.Plan.Raw.Equal(req.State.Raw) || len(state.PendingChanges.Elements()) > 0
	if changes {
		plan.Nodes, plan.PendingChanges = types.MapUnknown(types.StringType), tf.StringMap(nil)
	}
	resp.Diagnostics.Append(resp.Plan.Set(ctx, plan)...)
	if cluster := r.ForPlan(ctx, state.Cluster, resp); cluster != nil && known {
		previewMigration(ctx, cluster, plan.after(state), changes, &resp.Diagnostics)
	}
}

func previewMigration(ctx context.Context, cluster *clients.Cluster, m cnimigration.Migration, changes bool, diags *diag.Diagnostics) {
	title := "CNI migration from " + m.From.String() + " to " + m.To.String()
	plan, err := cnimigration.NewPlan(ctx, cluster.Client, m)
	if tf.Warned(diags, cannotReadMigration, err) {
		return
	}
	losses, err := plan.Losses(ctx)
	tf.Warned(diags, cannotCompare, err)
	tf.Warned(diags, "Check what the "+title+" would lose", losses.Others.Err())
	switch {
	case !changes && len(plan.Stage()) > 0:
		diags.AddWarning("The "+title+" is under way", wait.Lines(plan.Stage()))
	case !changes, tf.Warned(diags, "The plan found reasons to refuse the "+title, append(plan.Blockers(), losses.Refused...).Err()):
	default:
		diags.AddWarning("Planned "+title, wait.Lines(plan.Summary()))
		tf.WarnOfPermissions(ctx, cluster.Client, "the "+title, plan.Rules(), diags)
		tf.Warned(diags, "Check the CNIs' other owners before applying", plan.Notes().Err())
	}
}

func (r *cniMigration) warnOfWhatStays(ctx context.Context, state migrationModel, diags *diag.Diagnostics) {
	cluster := r.ForDestroyPlan(ctx, state.Cluster)
	if cluster == nil {
		return
	}
	switch plan, err := cnimigration.NewPlan(ctx, cluster.Client, state.after(state)); {
	case err != nil:
	case plan.StrandsJoiners():
		diags.AddWarning("Removing the resource ends the CNI migration",
			plan.To.String()+" does not exist, so "+plan.From.String()+" gets the nodes that join again. No pod restarts.")
	case len(plan.Stage()) > 0:
		diags.AddWarning("Removing the resource leaves the CNI migration unfinished",
			wait.Lines(plan.Stage())+"\n\nTo undo the migration, first swap from and to, and apply.")
	}
}

// Create saves nothing when it fails: the next apply simply goes on.
func (r *cniMigration) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var plan migrationModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	ctx, cancel := tf.LimitedBy(ctx, plan.Timeouts.Create, cniTimeout, &resp.Diagnostics)
	defer cancel()
	r.Clients.Created.Store(claimKeyOf(plan.after(plan)), true)
	if !resp.Diagnostics.HasError() && r.apply(ctx, &plan, migrationModel{Cluster: plan.Cluster}, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

func (r *cniMigration) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, state migrationModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	ctx, cancel := tf.LimitedBy(ctx, plan.Timeouts.Update, cniTimeout, &resp.Diagnostics)
	defer cancel()
	if !resp.Diagnostics.HasError() && r.apply(ctx, &plan, state, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

func (r *cniMigration) apply(ctx context.Context, m *migrationModel, state migrationModel, diags *diag.Diagnostics) bool {
	cluster := r.ForApply(ctx, state.Cluster, diags)
	if cluster == nil {
		return false
	}
	plan, err := reconcileMigration(ctx, cluster, m.after(state))
	if tf.Failed(diags, cannotApplyMigration, err) {
		return false
	}
	m.derive()
	m.Nodes, m.Cluster = tf.OrElse(m.Nodes, tf.StringMap(plan.Nodes())), tf.OrElse(m.Cluster, tf.IdentityValue(cluster.Identity))
	return true
}

func reconcileMigration(ctx context.Context, cluster *clients.Cluster, m cnimigration.Migration) (*cnimigration.Plan, error) {
	plan, err := cnimigration.NewPlan(ctx, cluster.Client, m)
	if err != nil {
		return nil, err
	}
	var losses cnimigration.Losses
	if plan.Begins() {
		if losses, err = plan.Losses(ctx); err != nil {
			return nil, wait.Fail(cannotCompare, cluster.AllMissing(ctx, err, cni.Rules()))
		}
	}
	if blockers := append(plan.Blockers(), losses.Refused...); len(blockers) > 0 {
		return nil, &wait.Failure{Summary: cannotApplyMigration, Err: blockers, Outcome: "Nothing was changed."}
	}
	if len(plan.Pending()) == 0 {
		return plan, nil
	}
	if err := cluster.Require(ctx, plan.Rules()); err != nil {
		return nil, err
	}
	err = cluster.Locker(tf.LogProgress(ctx))(ctx, "CNI migration to "+m.To.String(), func(ctx context.Context, lease *kube.Lease) error {
		plan, err = cnimigration.Apply(ctx, lease, m)
		return err
	})
	return plan, err
}

func (r *cniMigration) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m migrationModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	cluster := r.ForRefresh(ctx, m.Cluster, resp)
	if cluster == nil {
		return
	}
	plan, err := cnimigration.NewPlan(ctx, cluster.Client, m.after(m))
	if err == nil {
		err = plan.Missing().Err() // only an import can miss it
	}
	if tf.Failed(&resp.Diagnostics, cannotReadMigration, err) {
		return
	}
	m.derive()
	m.Nodes, m.PendingChanges, m.Cluster = tf.StringMap(plan.Nodes()), tf.StringMap(plan.Pending()), tf.IdentityValue(cluster.Identity)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

// Delete acts only on a migration whose new CNI never came.
func (r *cniMigration) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var state migrationModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &state)...); resp.Diagnostics.HasError() {
		return
	}
	cluster, m := r.ForDestroyPlan(ctx, state.Cluster), state.after(state)
	if cluster == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, cniTimeout)
	defer cancel()
	plan, err := cnimigration.NewPlan(ctx, cluster.Client, m)
	if err == nil && plan.StrandsJoiners() {
		err = cluster.Locker(tf.LogProgress(ctx))(ctx, "end of the CNI migration to "+m.To.String(), func(ctx context.Context, lease *kube.Lease) error {
			if _, replaced := r.Clients.Created.Load(claimKeyOf(m)); replaced {
				return nil
			}
			return cnimigration.Abandon(ctx, lease, m)
		})
	}
	tf.Failed(&resp.Diagnostics, "Cannot give the nodes that join back to "+m.From.String(), err)
}

// claimKeyOf is what a migration and its replacement have in common.
func claimKeyOf(m cnimigration.Migration) string { return "migration from " + m.From.String() }

func (*cniMigration) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	first, second, _ := strings.Cut(req.ID, ",")
	from, badFrom := tf.ParseDaemonSetRef(first)
	to, badTo := tf.ParseDaemonSetRef(second)
	if badFrom != nil || badTo != nil || from == to {
		resp.Diagnostics.AddError("Invalid import id", "Give two DaemonSets as from,to, as in kube-system/aws-node,kube-system/cilium.")
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("from"), from.String())...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("to"), to.String())...)
}
