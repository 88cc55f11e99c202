package teardowns

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
)

type eksTeardownGuardModel struct {
	guardModel
	Steps             types.Set    `tfsdk:"steps"`
	StopDaemonSets    types.Set    `tfsdk:"stop_daemonsets"`
	SecurityGroupIDs  types.Set    `tfsdk:"security_group_ids"`
	SharedBalancers   types.Set    `tfsdk:"delete_shared_load_balancers"`
	DeleteVolumes     types.Bool   `tfsdk:"delete_volumes"`
	ControllerTimeout types.String `tfsdk:"controller_timeout"`
	Drain             types.Object `tfsdk:"drain"`
	RemoveFinalizers  types.Bool   `tfsdk:"remove_finalizers"`
	AbandonedSteps    types.Map    `tfsdk:"abandoned_steps"`
}

var parseTeardownStep = tf.OneOf(teardown.Steps...)

func (m eksTeardownGuardModel) engine(target teardown.Target) *teardown.Cluster {
	target.ControllerTimeout = tf.TimeoutOr(m.ControllerTimeout, teardown.DefaultControllerTimeout)
	return &teardown.Cluster{
		Target: m.own(target), Steps: m.steps(), StopDaemonSets: parsedSet(tf.ParseDaemonSetRef, m.StopDaemonSets),
		SecurityGroups: parsedSet(parseSecurityGroupID, m.SecurityGroupIDs), SharedBalancers: parsedSet(parseBalancer, m.SharedBalancers),
		DrainTimeout:  tf.DrainOptions(m.Drain).WithDefaults().Timeout,
		DeleteVolumes: m.DeleteVolumes.ValueBool(), RemoveFinalizers: m.RemoveFinalizers.ValueBool(),
	}
}

func (m eksTeardownGuardModel) steps() []teardown.Step {
	if m.Steps.IsNull() {
		return teardown.Steps
	}
	return parsedSet(parseTeardownStep, m.Steps)
}

func (*eksTeardownGuard) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	var config eksTeardownGuardModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &config)...); !tf.Known(ctx, config.Steps) {
		return
	}
	needs := func(attribute string, set bool, step teardown.Step) {
		if set && !slices.Contains(config.steps(), step) {
			resp.Diagnostics.AddAttributeError(path.Root(attribute), "Invalid "+attribute,
				"It belongs to the step "+string(step)+", which is not in this guard's steps. Set it on the guard that has that step.")
		}
	}
	needs("delete_volumes", config.DeleteVolumes.ValueBool(), teardown.Nodes)
	needs("delete_shared_load_balancers", len(config.SharedBalancers.Elements()) > 0, teardown.LoadBalancers)
}

func (*eksTeardownGuard) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Empties an EKS cluster when it is destroyed, so that Terraform can then delete the nodes, " +
			"the cluster and the VPC. " +
			"It acts only on a destroy that `allow_teardown` permits: otherwise the plan fails, and `-replace` or a taint does nothing. " +
			"It refuses a cluster with deletion protection, and a living one whose API server is out of reach, " +
			"unless `allow_aws_only_teardown` names that. " +
			"A destroy uses the arguments that were last applied.",
		Attributes: withGuardAttributes(map[string]schema.Attribute{
			"steps": schema.SetAttribute{
				MarkdownDescription: "Which steps this guard takes; all by default, and always in this order. " +
					"`load_balancers` deletes every Gateway, Ingress, LoadBalancer Service and TargetGroupBinding, " +
					"and waits until their load balancers, target groups and security groups are gone from AWS. " +
					"`karpenter` deletes NodePools, drains their nodes, waits until the instances are gone, " +
					"and deletes EC2NodeClasses with their instance profiles and launch templates. " +
					"`nodes` cordons and drains every EC2 node without waiting for PodDisruptionBudgets, pods with volumes first. " +
					"It then stops the DaemonSets and then the VPC CNI, and makes sure that no network interface outlives its instance.",
				ElementType: types.StringType, Optional: true,
				Validators: append(tf.EachParses(parseTeardownStep), setvalidator.SizeAtLeast(1)),
			},
			"stop_daemonsets": schema.SetAttribute{
				MarkdownDescription: "DaemonSets to stop before the CNI, as `namespace/name`, " +
					"so that they shut down while the network still works. Unset means all, and `[]` none.",
				ElementType: types.StringType, Optional: true, Validators: tf.EachParses(tf.ParseDaemonSetRef),
			},
			"security_group_ids":           setOf(ownGroupsDescription, parseSecurityGroupID),
			"delete_shared_load_balancers": setOf(sharedBalancersDescription, parseBalancer),
			"delete_volumes": tf.OptionalFlag("Delete the claims whose EBS volumes have the reclaim policy `Delete`, and so their data, " +
				"once their pods have stopped. A volume with the policy `Retain` is never deleted. " +
				"By default every volume is left, and the plan names it with its size."),
			"controller_timeout": tf.OptionalText("How long the load balancer controllers, Karpenter and the CSI controller each get "+
				"to clean up before the guard deletes their resources in AWS itself. Defaults to `5m`.", tf.ParseTimeout),
			"drain": schema.SingleNestedAttribute{
				MarkdownDescription: "How each node is drained. Pods with no controller or with `emptyDir` data go too.", Optional: true,
				Attributes: map[string]schema.Attribute{
					"timeout": tf.OptionalText("How long one node's pods get to stop. Defaults to `15m`.", tf.ParseTimeout),
				},
			},
			"remove_finalizers": tf.OptionalFlag("Once AWS is clean, " +
				"remove the finalizers of the load balancer controllers and Karpenter from objects that they never released. " +
				"No other finalizer is touched. By default such objects are only named."),
			"abandoned_steps": schema.MapAttribute{
				MarkdownDescription: "Steps that an unfinished destroy has `started` or `finished`. " +
					"An apply empties it: nodes are uncordoned, and the DaemonSets and the `vpc-cni` add-on come back. " +
					"Deleted objects do not.",
				ElementType: types.StringType, Computed: true,
			},
			"timeouts": timeouts.Attributes(ctx, timeouts.Opts{
				Create: true, Update: true, Delete: true,
				CreateDescription: "Defaults to `20m`.", UpdateDescription: "Defaults to `20m`.",
				DeleteDescription: "For the whole teardown. Defaults to `1h`.",
			}),
		}),
	}
}
