package teardowns

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
)

// sweepScopeModel is what the sweep and its data source share.
type sweepScopeModel struct {
	ClusterName       types.String `tfsdk:"cluster_name"`
	VPCID             types.String `tfsdk:"vpc_id"`
	SecurityGroupIDs  types.Set    `tfsdk:"security_group_ids"`
	ExtraClusterNames types.Set    `tfsdk:"extra_cluster_names"`
}

func (m sweepScopeModel) scope() sweep.Scope {
	return sweep.Scope{
		Cluster:        tf.Parsed(tf.ParseClusterName, m.ClusterName.ValueString()),
		ExtraNames:     parsedSet(tf.ParseClusterName, m.ExtraClusterNames),
		VPC:            tf.Parsed(parseVPCID, m.VPCID.ValueString()),
		SecurityGroups: parsedSet(parseSecurityGroupID, m.SecurityGroupIDs),
		Parts:          sweep.Everything,
	}
}

type networkSweepModel struct {
	sweepScopeModel
	SharedBalancers types.Set      `tfsdk:"delete_shared_load_balancers"`
	ID              types.String   `tfsdk:"id"`
	AccountID       types.String   `tfsdk:"account_id"`
	Region          types.String   `tfsdk:"region"`
	Timeouts        timeouts.Value `tfsdk:"timeouts"`
}

func (m networkSweepModel) scope() sweep.Scope {
	scope := m.sweepScopeModel.scope()
	scope.SharedBalancers = parsedSet(parseBalancer, m.SharedBalancers)
	return scope
}

func (m networkSweepModel) claimKey() string {
	return "sweep of " + m.scope().VPC + " for " + m.scope().Cluster
}

const (
	ownGroupsDescription = "Security groups that only this cluster's nodes or pods use. " +
		"A CNI's network interface with no cluster tag counts as the cluster's when it is in one of them, " +
		"or in a group tagged `kubernetes.io/cluster/<name> = owned`. The groups themselves are never deleted."
	sharedBalancersDescription = "Names or ARNs of the cluster's load balancers that may be deleted although they also have targets " +
		"in another cluster. Any other such load balancer stops the teardown."
	extraNamesDescription = "Other names under which this cluster's controllers tagged what they made, " +
		"such as a wrong `--cluster-name` or Cilium's `cluster.name`. The name of an EKS cluster that exists is refused."
)

func (*networkSweep) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Deletes, when it is destroyed, what an EKS cluster left in its VPC: " +
			"network interfaces of the VPC CNI, the VPC resource controller and Cilium; " +
			"controllers' load balancers, target groups and security groups, and the rules that refer to those; " +
			"Karpenter's instances, instance profiles and launch templates; orphaned surge instances; and the security group that EKS made. " +
			"It names the cluster's EBS volumes, and deletes none. " +
			"Detached interfaces whose instance is gone always go. " +
			"The rest needs `allow_teardown` and a cluster that is deleting or gone, and is otherwise named in a warning. " +
			"It needs no Kubernetes API, and repeats until a pass finds nothing. Changing or replacing it deletes nothing.",
		Attributes: map[string]schema.Attribute{
			"cluster_name": schema.StringAttribute{
				MarkdownDescription: "The EKS cluster, which need not exist yet. " +
					"Give a plain name: the cluster's resources must depend on the sweep, not the reverse.",
				Required: true, Validators: []validator.String{tf.Parses(tf.ParseClusterName)},
			},
			"vpc_id": schema.StringAttribute{
				MarkdownDescription: "The cluster's VPC. Pass this attribute to whatever must be destroyed before the sweep runs.",
				Required:            true, Validators: []validator.String{tf.Parses(parseVPCID)},
			},
			"security_group_ids":           setOf(ownGroupsDescription, parseSecurityGroupID),
			"extra_cluster_names":          setOf(extraNamesDescription, tf.ParseClusterName),
			"delete_shared_load_balancers": setOf(sharedBalancersDescription, parseBalancer),
			"id":                           randomID("It distinguishes the sweep from its replacement."),
			"account_id":                   tf.ComputedText("The account that the sweep belongs to. It runs in no other."),
			"region":                       tf.ComputedText("The region that the sweep belongs to."),
			"timeouts":                     timeouts.Attributes(ctx, timeouts.Opts{Delete: true, DeleteDescription: "Defaults to `30m`."}),
		},
	}
}
