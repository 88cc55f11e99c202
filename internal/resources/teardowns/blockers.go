package teardowns

import (
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

type teardownBlockers struct{ tf.Reading }

// NewBlockers is the data source kubecycle_teardown_blockers.
func NewBlockers() datasource.DataSource { return &teardownBlockers{} }

type teardownBlockersModel struct {
	sweepScopeModel
	Owned        types.Map  `tfsdk:"owned"`
	Foreign      types.Map  `tfsdk:"foreign"`
	Volumes      types.Map  `tfsdk:"volumes"`
	VolumeSizes  types.Map  `tfsdk:"volume_sizes"`
	Blockers     types.List `tfsdk:"blockers"`
	GuardChanges types.List `tfsdk:"guard_changes"`
}

func (*teardownBlockers) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_teardown_blockers"
}

func (*teardownBlockers) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "What a teardown of an EKS cluster would delete, with the evidence for each, " +
			"and what it would leave in the way. It only reads. With `vpc_id` it also works after the cluster is gone.",
		Attributes: map[string]schema.Attribute{
			"cluster_name": schema.StringAttribute{
				MarkdownDescription: "The EKS cluster.", Required: true,
				Validators: []validator.String{tf.Parses(tf.ParseClusterName)},
			},
			"vpc_id": schema.StringAttribute{
				MarkdownDescription: "Where to look. Defaults to the cluster's VPC.", Optional: true, Computed: true,
				Validators: []validator.String{tf.Parses(parseVPCID)},
			},
			"security_group_ids": schema.SetAttribute{
				MarkdownDescription: ownGroupsDescription, ElementType: types.StringType, Optional: true,
				Validators: tf.EachParses(parseSecurityGroupID),
			},
			"extra_cluster_names": schema.SetAttribute{
				MarkdownDescription: extraNamesDescription, ElementType: types.StringType, Optional: true,
				Validators: tf.EachParses(tf.ParseClusterName),
			},
			"owned": schema.MapAttribute{
				MarkdownDescription: "What is provably the cluster's and would not go by itself, by id or ARN: " +
					"what it is, and the evidence.",
				ElementType: types.StringType, Computed: true,
			},
			"foreign": schema.MapAttribute{
				MarkdownDescription: "What keeps the VPC or one of the cluster's security groups from being deleted and would be left, " +
					"by id or ARN: what it is, why, and who owns it. It includes what Terraform itself manages there.",
				ElementType: types.StringType, Computed: true,
			},
			"volumes": schema.MapAttribute{
				MarkdownDescription: "The cluster's EBS volumes, which a teardown leaves unless `delete_volumes` is set, by id: " +
					"the size, the claim and why it stays.",
				ElementType: types.StringType, Computed: true,
			},
			"volume_sizes": schema.MapAttribute{
				MarkdownDescription: "The size of each of those in GiB, by id.", ElementType: types.Int64Type, Computed: true,
			},
			"blockers": schema.ListAttribute{
				MarkdownDescription: "What would stop a teardown: " +
					"load balancers that are protected or also serve another cluster, " +
					"foreign resources that hold one of the cluster's security groups or load balancers, " +
					"and pods marked do-not-disrupt.",
				ElementType: types.StringType, Computed: true,
			},
			"guard_changes": schema.ListAttribute{
				MarkdownDescription: "What a `kubecycle_eks_teardown_guard` with default arguments would do, in order. " +
					"Null when the cluster is gone, or the provider has no working connection to it.",
				ElementType: types.StringType, Computed: true,
			},
		},
	}
}

func (d *teardownBlockers) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var model teardownBlockersModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &model)...); resp.Diagnostics.HasError() {
		return
	}
	if !tf.Failed(&resp.Diagnostics, "Cannot list what a teardown would delete", d.fill(ctx, &model, &resp.Diagnostics)) {
		resp.Diagnostics.Append(resp.State.Set(ctx, model)...)
	}
}

func (d *teardownBlockers) fill(ctx context.Context, model *teardownBlockersModel, diags *diag.Diagnostics) error {
	scope := model.scope()
	target, _, err := tf.ReachEKS(ctx, d.Clients, scope.Cluster, clients.Identity{}, 0)
	switch {
	case errors.Is(err, clients.ErrNoCluster) && scope.VPC != "",
		errors.Is(err, clients.ErrNotConfigured),
		errors.Is(err, clients.ErrUnknown) && target.Cloud != nil:
	case err != nil && target.Unreachable == nil:
		return err
	default:
		tf.Warned(diags, "Listed without the cluster's own objects", target.Unreachable)
	}
	if scope.VPC == "" {
		scope.VPC, model.VPCID = target.VPC, types.StringValue(target.VPC)
	} else if err := checkVPC(ctx, target.Cloud, scope.VPC); err != nil {
		return err
	}

	var preview teardown.Preview
	if target.Kube != nil {
		target.ExtraNames = scope.ExtraNames
		guard := teardown.Cluster{Target: target, Steps: teardown.Steps, SecurityGroups: scope.SecurityGroups}
		if preview, err = guard.Preview(ctx); err != nil {
			return err
		}
		model.GuardChanges = tf.StringList(preview.Work)
		scope.Nodes, scope.Hybrid, scope.Volumes = preview.Scope.Nodes, preview.Scope.Hybrid, preview.Scope.Volumes
	}
	found, err := sweep.Find(ctx, target.Cloud, scope)
	model.setFindings(found)
	model.Blockers = distinctCauses(found.Refusals(), preview.Protections, preview.Blockers, found.Obstacles())
	return err
}

func (m *teardownBlockersModel) setFindings(findings sweep.Findings) {
	owned, foreign, volumes, sizes := map[string]string{}, map[string]string{}, map[string]string{}, map[string]attr.Value{}
	for _, finding := range findings {
		switch text := finding.String() + ": " + finding.Why(); {
		case finding.Kind == sweep.Volume:
			volumes[finding.ID], sizes[finding.ID] = text, types.Int64Value(int64(finding.SizeGiB))
		case finding.Part == 0:
			foreign[finding.ID] = text
		default:
			owned[finding.ID] = text
		}
	}
	m.Owned, m.Foreign, m.Volumes = tf.StringMap(owned), tf.StringMap(foreign), tf.StringMap(volumes)
	m.VolumeSizes = types.MapValueMust(types.Int64Type, sizes)
}

func distinctCauses(groups ...wait.Problems) types.List {
	var causes []string
	for _, problem := range slices.Concat(groups...) {
		causes = append(causes, problem.Object+" "+problem.Cause)
	}
	slices.Sort(causes)
	return tf.StringList(slices.Compact(causes))
}
