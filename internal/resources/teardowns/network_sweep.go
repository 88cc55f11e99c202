package teardowns

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const sweepTimeout = 30 * time.Minute

type networkSweep struct{ tf.Connected }

// NewNetworkSweep is kubecycle_network_sweep.
func NewNetworkSweep() resource.Resource { return &networkSweep{} }

func (*networkSweep) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_network_sweep"
}

// checkVPC keeps a mistyped id or region from being read as a VPC with nothing in it.
func checkVPC(ctx context.Context, client *cloud.Client, id string) error {
	_, err := client.EC2.DescribeVpcs(ctx, &ec2.DescribeVpcsInput{VpcIds: []string{id}})
	if wait.HasAWSCode(err, "InvalidVpcID.NotFound") {
		return wait.Problem{
			Code: "vpc_not_found", Object: "VPC " + id, Cause: "does not exist in " + client.Region,
			Remedy: "Check vpc_id, the region and the account.",
		}
	}
	if err != nil {
		return fmt.Errorf("describe VPC %s: %w", id, err)
	}
	return nil
}

func (r *networkSweep) record(ctx context.Context, plan *networkSweepModel) error {
	client, err := r.Clients.Cloud(ctx)
	if err != nil {
		return err
	}
	account, err := client.Account(ctx)
	if err != nil {
		return err
	}
	plan.ID = tf.OrElse(plan.ID, newID())
	plan.AccountID, plan.Region = types.StringValue(account), types.StringValue(client.Region)
	return checkVPC(ctx, client, plan.scope().VPC)
}

func (r *networkSweep) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var plan networkSweepModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	if !resp.Diagnostics.HasError() && !tf.Failed(&resp.Diagnostics, "Cannot set up the sweep", r.record(ctx, &plan)) {
		noteCreated(r.Clients, plan.claimKey(), plan.ID)
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

func (r *networkSweep) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan networkSweepModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	if !resp.Diagnostics.HasError() && !tf.Failed(&resp.Diagnostics, "Cannot set up the sweep", r.record(ctx, &plan)) {
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

// Read keeps the sweep when the cluster is gone: that is when its work begins.
func (*networkSweep) Read(ctx context.Context, _ resource.ReadRequest, resp *resource.ReadResponse) {
	takePlanned(ctx, resp.Private, &resp.Diagnostics)
}

// recordedCloud refuses another account or region, where the cluster would look gone and the VPC empty.
func (r *networkSweep) recordedCloud(ctx context.Context, state networkSweepModel) (*cloud.Client, error) {
	client, err := r.Clients.Cloud(ctx)
	if err != nil {
		return nil, err
	}
	account, err := client.Account(ctx)
	if err == nil && (account != state.AccountID.ValueString() || client.Region != state.Region.ValueString()) {
		err = wait.Problem{
			Code: "wrong_account_or_region", Object: "This sweep", Remedy: "Point the provider's aws settings there again.",
			Cause: fmt.Sprintf("belongs to %s of account %s, but the provider points at %s of account %s",
				state.Region.ValueString(), state.AccountID.ValueString(), client.Region, account),
		}
	}
	return client, err
}

func (r *networkSweep) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	defer tf.AsOfThePlan(&resp.Diagnostics)
	var state networkSweepModel
	diags := &resp.Diagnostics
	if takePlanned(ctx, resp.Private, diags); req.State.Raw.IsNull() {
		return
	}
	diags.Append(req.State.Get(ctx, &state)...)
	scope, allowedAs := state.scope(), ""
	if !req.Plan.Raw.IsNull() {
		warnIfAllowed(r.Clients, diags, scope.Cluster)
		return
	}
	if replacedInThisRun(r.Clients, state.claimKey(), state.ID) {
		return
	}
	if r.Clients.TeardownAllowed(scope.Cluster) {
		allowedAs = scope.Cluster
	}
	markPlanned(ctx, resp.Private, allowedAs, diags)
	summary := "This destroy sweeps " + scope.VPC + " for " + scope.Cluster
	client, err := r.recordedCloud(ctx, state)
	if errors.Is(err, clients.ErrUnknown) {
		diags.AddWarning(summary, "What will go cannot be listed, since the provider block is not known yet.")
		return
	}
	var findings sweep.Findings
	if err == nil {
		findings, err = sweep.Find(ctx, client, scope)
	}
	if !unlisted(diags, "Cannot list what the sweep of "+scope.VPC+" deletes", err) {
		showSweep(diags, summary, scope.Cluster, findings, allowedAs != "")
	}
}

func showSweep(diags *diag.Diagnostics, summary, cluster string, findings sweep.Findings, allowed bool) {
	rest := findings.Where(func(f sweep.Finding) bool { return !f.Orphan }).Lines()
	orphans := findings.Where(func(f sweep.Finding) bool { return f.Orphan }).Lines()
	detail := changeList("It plans to:", orphans, "No interface has outlived its instance so far.") +
		"\n\nThe same goes for the cluster's interfaces whose instance is terminated by then.\n\n"
	if allowed {
		detail += changeList("If "+cluster+" is deleting or gone by then, it will also:", rest,
			"Nothing else of the cluster's is there now.")
		tf.Warned(diags, summary+", but these will stop it", findings.Refusals().Err())
	} else {
		detail += changeList("Since allow_teardown does not name "+cluster+", it will not:", rest, "")
	}
	diags.AddWarning(summary, strings.TrimSpace(detail))
	tf.Warned(diags, summary+", and these may hold up the rest", findings.Obstacles().Err())
	showWhatStays(diags, summary, findings.Kept(), findings.Occupants())
}

func (r *networkSweep) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var state networkSweepModel
	diags := &resp.Diagnostics
	diags.Append(req.State.Get(ctx, &state)...)
	ctx, cancel := tf.LimitedBy(ctx, state.Timeouts.Delete, sweepTimeout, diags)
	defer cancel()
	allowedAs, planned := takePlanned(ctx, resp.Private, diags)
	if planned && !diags.HasError() && !replacedInThisRun(r.Clients, state.claimKey(), state.ID) {
		tf.Failed(diags, "Cannot sweep "+state.scope().VPC, r.sweep(ctx, state, r.Clients.TeardownAllowed(allowedAs), diags))
	}
}

func (r *networkSweep) sweep(ctx context.Context, state networkSweepModel, allowed bool, diags *diag.Diagnostics) error {
	client, err := r.recordedCloud(ctx, state)
	if err != nil {
		return err
	}
	scope := state.scope()
	cluster, err := client.Cluster(ctx, scope.Cluster)
	if err != nil {
		return err
	}
	var reason string
	switch {
	case !allowed:
		reason = "allow_teardown does not name " + scope.Cluster
	case cluster != nil && cluster.Status != ekstypes.ClusterStatusDeleting:
		reason = "EKS cluster " + scope.Cluster + " is still " + string(cluster.Status)
	}
	narrowed := scope
	narrowed.OrphansOnly = reason != ""
	done, err := sweep.Run(ctx, client, narrowed)
	for _, line := range done.Lines() {
		tf.LogProgress(ctx)("Done: " + line)
	}
	if err != nil {
		return err
	}
	left, err := sweep.Find(ctx, client, scope)
	// EKS deletes its own group with the cluster.
	ours := func(f sweep.Finding) bool { return f.Part != sweep.ClusterGroup || cluster == nil }
	if lines := left.Of(sweep.Everything).Where(ours).Lines(); len(lines) > 0 && reason != "" {
		diags.AddWarning("The sweep left resources of "+scope.Cluster, changeList("Since "+reason+", it did not:", lines, ""))
	}
	if kept := left.Kept(); len(kept) > 0 && reason == "" {
		diags.AddWarning("These outlive "+scope.Cluster, changeList("Delete them yourself when they are no longer needed:", kept, ""))
	}
	tf.Warned(diags, "Foreign resources hold security groups of "+scope.Cluster, left.Obstacles().Err())
	return err
}
