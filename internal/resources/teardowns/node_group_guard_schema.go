package teardowns

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/int32validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

type nodeGroupGuardModel struct {
	guardModel
	tf.Gates
	NodeGroup        types.String `tfsdk:"node_group"`
	AutoScalingGroup types.String `tfsdk:"auto_scaling_group"`
	MaxUnavailable   types.Int32  `tfsdk:"max_unavailable"`
	RequireCapacity  types.Bool   `tfsdk:"require_capacity"`
	Versions         types.Map    `tfsdk:"versions"`
	AllowEKSUpdate   types.Bool   `tfsdk:"allow_eks_update"`
	GrowNewGroup     types.Bool   `tfsdk:"grow_new_group"`
	FinalSoak        types.String `tfsdk:"final_soak"`
	Drain            types.Object `tfsdk:"drain"`
	AcceptFailure    types.Set    `tfsdk:"accept_failure"`
	PendingGroups    types.List   `tfsdk:"pending_groups"`
	CordonedNodes    types.List   `tfsdk:"cordoned_nodes"`
}

// managedGroup is a node group, and its cluster if that was given with it.
type managedGroup struct{ cluster, name string }

var nodeGroupName = regexp.MustCompile(`^[0-9A-Za-z][\w-]{0,99}$`)

// parseNodeGroup reads a name, the AWS provider's id (cluster:name), or an ARN.
func parseNodeGroup(text string) (managedGroup, error) {
	group := managedGroup{name: strings.TrimSpace(text)}
	if full, err := arn.Parse(group.name); err == nil {
		if parts := strings.Split(full.Resource, "/"); len(parts) >= 3 && parts[0] == "nodegroup" {
			group = managedGroup{cluster: parts[1], name: parts[2]}
		}
	} else if cluster, name, isID := strings.Cut(group.name, ":"); isID {
		group = managedGroup{cluster: cluster, name: name}
	}
	if !nodeGroupName.MatchString(group.name) {
		return managedGroup{}, fmt.Errorf("%q is not the name, id (cluster:name) or ARN of an EKS node group", text)
	}
	return group, nil
}

func parseScalingGroup(text string) (string, error) {
	name := strings.TrimSpace(text)
	if _, last, isARN := strings.Cut(name, ":autoScalingGroupName/"); isARN {
		name = last
	}
	if name == "" || len(name) > 255 || strings.Contains(name, ":") {
		return "", fmt.Errorf("%q is not the name or ARN of an Auto Scaling group", text)
	}
	return name, nil
}

// group has no name while that is unknown.
func (m nodeGroupGuardModel) group() teardown.GroupName {
	if name := tf.Parsed(parseScalingGroup, m.AutoScalingGroup.ValueString()); name != "" {
		return teardown.GroupName{Name: name}
	}
	return teardown.GroupName{Name: tf.Parsed(parseNodeGroup, m.NodeGroup.ValueString()).name, Managed: true}
}

func (m nodeGroupGuardModel) engine(ctx context.Context, target teardown.Target) *teardown.Group {
	target.AcceptFailures = tf.AcceptedFailures(m.AcceptFailure, target.AcceptFailures)
	options := tf.DrainOptions(m.Drain).WithDefaults()
	if options.CapacityCheck == "" && m.RequireCapacity.Equal(types.BoolValue(false)) {
		options.CapacityCheck = drain.Off
	}
	return &teardown.Group{
		Target: m.own(target), MaxUnavailable: int(cmp.Or(m.MaxUnavailable.ValueInt32(), 1)),
		RequireCapacity: options.CapacityCheck == "", LoadBalancerDelay: tf.LoadBalancerDelay(m.Drain), Drain: options,
		Health: m.HealthOptions(), Gates: m.Definitions(ctx), Soak: m.SoakPeriod(),
		FinalSoak: m.finalSoak(), Versions: m.knownVersions(),
	}
}

func (m nodeGroupGuardModel) finalSoak() time.Duration {
	return tf.Parsed(tf.ParseDuration, m.FinalSoak.ValueString())
}

// validateFinalSoak can only rule out a soak that leaves no time for the drains.
func (m nodeGroupGuardModel) validateFinalSoak(ctx context.Context, diags *diag.Diagnostics) {
	update, _ := m.Timeouts.Update(ctx, groupDrainTimeout) // the attribute's own validator reports one that cannot be read
	destroy, _ := m.Timeouts.Delete(ctx, groupDrainTimeout)
	if limit := min(update, destroy); tf.Known(ctx, m.Timeouts) && limit > 0 && m.finalSoak() >= limit {
		diags.AddAttributeError(path.Root("final_soak"), "Invalid final_soak",
			"The drains and the soak must both fit in "+wait.Brief(limit)+". Raise timeouts.update and timeouts.delete, or shorten the soak.")
	}
}

func (*nodeGroupGuard) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	var config nodeGroupGuardModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &config)...)
	if of := tf.Parsed(parseNodeGroup, config.NodeGroup.ValueString()).cluster; of != "" && config.name() != "" && of != config.name() {
		resp.Diagnostics.AddAttributeError(path.Root("node_group"), "Invalid node_group",
			"It is a node group of cluster "+of+", and cluster_name is "+config.name()+".")
	}
	config.validateFinalSoak(ctx, &resp.Diagnostics)
	tf.ValidateDrain(ctx, config.Drain, &resp.Diagnostics)
	limit := tf.DrainOptions(config.Drain).WithDefaults().Timeout
	if !tf.Known(ctx, config.Drain) {
		limit = 0
	}
	config.Validate("drain.timeout", limit, &resp.Diagnostics)
	check, required := tf.DrainOptions(config.Drain).CapacityCheck, config.RequireCapacity
	if check != "" && required.Equal(types.BoolValue(check != drain.Strict)) {
		resp.Diagnostics.AddAttributeError(path.Root("require_capacity"), "Invalid require_capacity",
			fmt.Sprintf("It contradicts drain.capacity_check = %q. Remove one of the two.", check))
	}
}

func (*nodeGroupGuard) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Empties one node group before Terraform deletes it: " +
			"when the guard's group changes, and when the guard is destroyed. " +
			"With `create_before_destroy` on both, the drain runs after the new group exists and before the old one is deleted, " +
			"and a drain that is blocked keeps both. " +
			"It waits for the open records of any roll, honours PodDisruptionBudgets and `karpenter.sh/do-not-disrupt`, " +
			"stops the DaemonSet pods that a `NoExecute` taint can, " +
			"and makes sure that no network interface outlives its instance. " +
			"A destroy needs `allow_teardown` to name the group, as `cluster/group`. " +
			"When it names the whole cluster, budgets, capacity and gates are ignored, " +
			"and pods with `emptyDir` data or no controller are evicted too.",
		Attributes: withGuardAttributes(tf.WithGateAttributes(map[string]schema.Attribute{
			"node_group": schema.StringAttribute{
				MarkdownDescription: "A managed node group: its name, id or ARN. Set this or `auto_scaling_group`.",
				Optional:            true,
				Validators: []validator.String{
					tf.Parses(parseNodeGroup), stringvalidator.ExactlyOneOf(path.MatchRoot("auto_scaling_group")),
				},
			},
			"auto_scaling_group": tf.OptionalText("A self-managed Auto Scaling group: its name or ARN.", parseScalingGroup),
			"max_unavailable": schema.Int32Attribute{
				MarkdownDescription: "How many nodes are drained at a time, once a first one has passed alone. " +
					"The next starts when a node's evicted workloads have recovered. Defaults to 1.",
				Optional: true, Validators: []validator.Int32{int32validator.AtLeast(1)},
			},
			"require_capacity": tf.OptionalFlag("Refuse unless Ready nodes outside the group match its pods and have room for them. " +
				"They get five minutes to join, or `drain.timeout` if that is shorter. " +
				"Set it to `false` when an autoscaler adds nodes on demand. Defaults to `true`, unless `drain.capacity_check` is set."),
			"versions": schema.MapAttribute{
				MarkdownDescription: "Whatever makes EKS roll the group when it changes, under any keys: its release, its Kubernetes version and " +
					"its launch template's version. A plan that changes one and keeps the group fails, since EKS would roll with no gate.",
				ElementType: types.StringType, Optional: true,
			},
			"allow_eks_update": tf.OptionalFlag("Let a plan pass that changes `versions` and keeps the group. Defaults to `false`."),
			"grow_new_group": tf.OptionalFlag("Once the canary has passed, or lacks room, raise the new group to the old one's live size, up to its maximum. " +
				"It is for groups whose desired size Terraform ignores. Defaults to `false`."),
			"final_soak": tf.OptionalText("How long all old nodes stay whole, and are kept from the autoscaler, after the last drain, such as `15m`. "+
				"If a gate fails meanwhile, the pods move back. It must fit in `timeouts`. Defaults to none.", tf.ParseDuration),
			"drain": tf.DrainAttribute("For the gates before a node, for its drain, and again for its workloads to recover.",
				"When it is unset, `require_capacity` decides."),
			"accept_failure": tf.AcceptFailureAttribute(),
			"pending_groups": schema.ListAttribute{
				MarkdownDescription: "Groups that the guard moved to in an apply that then failed. " +
					"The next apply empties those that the guard no longer names first, as a rollback.",
				ElementType: types.StringType, Computed: true,
			},
			"cordoned_nodes": schema.ListAttribute{
				MarkdownDescription: "Nodes of the group that a killed run left cordoned. " +
					"An apply puts them back in service, unless it goes on to empty the group.",
				ElementType: types.StringType, Computed: true,
			},
			"timeouts": timeouts.Attributes(ctx, timeouts.Opts{
				Create: true, Update: true, Delete: true,
				CreateDescription: "Defaults to `20m`.", UpdateDescription: "For emptying the old group. Defaults to `3h`.",
				DeleteDescription: "For emptying the group. Defaults to `3h`.",
			}),
		}, "a node that is to take the pods",
			"How long the workloads that were evicted from a node must run with no restart before the next is drained.")),
	}
}
