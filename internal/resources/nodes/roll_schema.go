package nodes

import (
	"maps"

	"github.com/hashicorp/terraform-plugin-framework-validators/int32validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func daemonSetRefs(description string) schema.Attribute {
	return schema.ListAttribute{
		MarkdownDescription: description + " Each is `namespace/name`, or the `ref` of a resource.",
		ElementType:         types.StringType, Optional: true,
		Validators: []validator.List{listvalidator.ValueStringsAre(tf.Parses(tf.ParseDaemonSetRef))},
	}
}

// rollAttributes is the schema of rollArguments.
func rollAttributes() map[string]schema.Attribute {
	attributes := map[string]schema.Attribute{
		"method": schema.StringAttribute{
			MarkdownDescription: "How a node is renewed. " +
				"`auto_scaling`: through its Auto Scaling group, self-managed or behind a managed node group; " +
				"only a group with load balancers of its own is resized for that. " +
				"`karpenter`: launch a node first for the canary and wherever pods would have to wait, drain, then delete through Karpenter. " +
				"`in_place`: drain, run the command of `in_place` on the host, reboot if asked, uncordon. " +
				"`external`: drain, annotate the node `kubecycle.io/drained`, then wait for someone else to replace the node or bring it up to date. " +
				"`restart_pods`: drain, replace the stale DaemonSet pods, uncordon; only with `daemonsets` as the one criterion. " +
				"`annotate`: only mark the node for `kops rolling-update`; a marked node is done.",
			Required: true, Validators: []validator.String{tf.Parses(parseMethod)},
		},
		"node_selector": schema.MapAttribute{
			MarkdownDescription: "Labels that a node must have. Defaults to all nodes. " +
				"Fargate and Auto Mode nodes are never selected, and hybrid nodes only by `in_place` and `restart_pods`.",
			ElementType: types.StringType, Optional: true, Validators: tf.LabelValidators(),
		},
		"label_selector": tf.OptionalText("A label selector that a node must also match, such as `tier in (web, api), !gpu`.", tf.ParseSelector),
		"auto_scaling_groups": schema.MapAttribute{
			MarkdownDescription: "Launch template versions by the name of an Auto Scaling group or managed node group. " +
				"Only nodes in these groups are rolled. " +
				"Pass each group's launch template version, so that a template change and its roll happen in one apply. " +
				"Defaults to all groups; an empty map selects none.",
			ElementType: types.StringType, Optional: true,
		},
		"allow_missing_groups": tf.OptionalFlag("Accepts that a group in `auto_scaling_groups` does not exist, or that the selectors match no node, " +
			"as in a cluster that is still to be built. Otherwise neither counts as `ready` or `complete`. Defaults to `false`."),
		"include_control_plane": tf.OptionalFlag("Also renews control plane nodes: first, one at a time, with no surge. " +
			"Defaults to `false`."),
		"wait_for_daemonsets": daemonSetRefs("DaemonSets that must be Ready on each replacement. " +
			"If one is split by runtime, its variants follow the nodes, and are deleted once unused."),
		"max_surge": tf.OptionalText("How many replacements may be launched ahead of a drain: "+
			"a count, or a percentage of the group's selected nodes, rounded up. "+
			"Defaults to `1` for `auto_scaling`. Unless it is set, `karpenter` launches one for each node in flight whose pods need it. "+
			"Other methods cannot surge.", tf.ParseAmount),
		"max_unavailable": tf.OptionalText("How many nodes may be out of service with no replacement yet: "+
			"a count, or a percentage rounded down. Defaults to `0` with a surge; without one it is at least `1`.", tf.ParseAmount),
		"max_nodes_per_apply": schema.Int32Attribute{
			MarkdownDescription: "The most nodes that one run renews; the rest stay pending. Defaults to no limit.",
			Optional:            true, Validators: []validator.Int32{int32validator.AtLeast(1)},
		},
		"max_duration": tf.OptionalText("How long a run starts nodes for, such as `50m`. It always starts its first. "+
			"Those in flight then finish, the rest stay pending, and apply succeeds with `complete = false`. Defaults to no limit.", tf.ParseTimeout),
		"skip_blocked_nodes": tf.OptionalFlag("Goes on past a node that is refused, or whose drain times out. That node is put back in service and " +
			"stays pending. A failed gate, or three timeouts in a row, still stops the roll. Defaults to `false`."),
		"rollback": tf.OptionalText("The id of a run to [go back on](../guides/on-call.md#go-back), "+
			"if that has not failed, or if you go to another image than the previous one. "+
			"A revert after a failed roll needs none. One that is left in place does nothing.", history.ParseID),
		"gate_timeout": tf.OptionalText("How long to wait for the gates before a node, again for its replacement or its command, "+
			"and again for the workloads to recover. "+
			"Defaults to `"+wait.Brief(rollout.DefaultGateTimeout)+"`.", tf.ParseTimeout),
		"expect_replacement": tf.OptionalFlag("For `external`: whether a new node must join for each one that is deleted. " +
			"Set it to `false` when the new nodes were added beforehand. Defaults to `true`."),
		"ignore_safeguards": schema.SetAttribute{
			MarkdownDescription: "Safeguards to override, each of which would otherwise stop the roll. " +
				"`termination_hooks`: surge although the group's termination hooks then do not run. " +
				"`stop_protection`: with `max_surge = 0`, terminate an instance that has it. " +
				"`suspended_add_to_load_balancer`: replace instances although the group registers none with its load balancers. " +
				"`node_pool_budgets`: ignore the NodePools' disruption budgets. " +
				"`local_volumes`: with `external`, go on although a node holds data, because its machine will be kept; nothing is deleted. " +
				"`pod_network`: renew a CNI, or switch to another, without that check. " + tf.CNILosses(),
			ElementType: types.StringType, Optional: true, Validators: []validator.Set{setvalidator.ValueStringsAre(tf.Parses(parseSafeguard))},
		},
		"in_place":       inPlaceAttribute(),
		"accept_failure": tf.AcceptFailureAttribute(),
		"drain":          tf.DrainAttribute("How long one node's drain may take.", "Defaults to `eventual`."),
	}
	maps.Copy(attributes, orderAttributes())
	return tf.WithGateAttributes(attributes, "each replacement", "How long a replacement must stay healthy once the workloads have recovered. "+
		"A container that restarts or runs out of memory on it fails the soak, unless it was crashing before the roll.")
}

func triggersAttribute(description string) schema.Attribute {
	return schema.MapAttribute{MarkdownDescription: description, ElementType: types.StringType, Optional: true}
}

// anyRollAttributes is the schema of rollNodesModel.
func anyRollAttributes() map[string]schema.Attribute {
	attributes := rollAttributes()
	maps.Copy(attributes, rolloutAttributes())
	attributes["runtime"] = tf.OptionalText("Marks a node out of date if it does not run this runtime: "+
		"`docker`, `containerd` or `cri-o`.", cri.ParseRuntime)
	attributes["runtime_version"] = schema.StringAttribute{
		MarkdownDescription: runtimeVersionDescription, Optional: true,
		Validators: []validator.String{tf.Parses(cri.ParseConstraint), stringvalidator.AlsoRequires(path.MatchRoot("runtime"))},
	}
	return attributes
}

// restated gives a resource's attributes to an action or a data source, whose Attribute is the same interface by another name.
func restated[A schema.Attribute](attributes map[string]schema.Attribute) map[string]A {
	converted := map[string]A{}
	for name, attribute := range attributes {
		converted[name], _ = attribute.(A)
	}
	return converted
}
