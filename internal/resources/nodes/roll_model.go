package nodes

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"
	k8stypes "k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
)

// criteria is the part of a model that says what makes a node out of date.
type criteria interface {
	// values are the arguments, to tell when they are unknown or have changed.
	values() []attr.Value
	list() []rollout.Criterion
}

// rollArguments are the arguments of both resources and the action.
type rollArguments struct {
	Method              types.String `tfsdk:"method"`
	NodeSelector        types.Map    `tfsdk:"node_selector"`
	AutoScalingGroups   types.Map    `tfsdk:"auto_scaling_groups"`
	IncludeControlPlane types.Bool   `tfsdk:"include_control_plane"`
	WaitForDaemonSets   types.List   `tfsdk:"wait_for_daemonsets"`
	MaxSurge            types.String `tfsdk:"max_surge"`
	MaxUnavailable      types.String `tfsdk:"max_unavailable"`
	MaxNodesPerApply    types.Int32  `tfsdk:"max_nodes_per_apply"`
	Soak                types.String `tfsdk:"soak"`
	GateTimeout         types.String `tfsdk:"gate_timeout"`
	ExpectReplacement   types.Bool   `tfsdk:"expect_replacement"`
	Drain               types.Object `tfsdk:"drain"`
}

func parseMethod(text string) (rollout.Method, error) {
	methods := []rollout.Method{rollout.AutoScaling, rollout.Karpenter, rollout.External, rollout.RestartPods, rollout.Annotate}
	var names []string
	for _, method := range methods {
		names = append(names, method.String())
	}
	name, err := tf.OneOf(names...)(text)
	if err != nil {
		return nil, err
	}
	return methods[slices.Index(names, name)], nil
}

// selection holds the arguments that, with the criteria, decide which nodes are pending.
func (a rollArguments) selection(c criteria) []attr.Value {
	return append(c.values(), a.Method, a.NodeSelector, a.AutoScalingGroups, a.IncludeControlPlane)
}

// options leaves out whatever is unknown.
func (a rollArguments) options(c criteria) rollout.Options {
	text := func(name string) string {
		value, _ := a.Drain.Attributes()[name].(types.String)
		return value.ValueString()
	}
	flag := func(name string) bool {
		value, _ := a.Drain.Attributes()[name].(types.Bool)
		return value.ValueBool()
	}
	options := rollout.Options{
		Criteria:            c.list(),
		Method:              tf.Parsed(parseMethod, a.Method.ValueString()),
		Selector:            tf.StringsOf(a.NodeSelector),
		IncludeControlPlane: a.IncludeControlPlane.ValueBool(),
		WaitFor:             daemonSetKeys(a.WaitForDaemonSets),
		MaxSurge:            tf.Parsed(tf.ParseAmount, a.MaxSurge.ValueString()),
		MaxUnavailable:      tf.Parsed(tf.ParseAmount, a.MaxUnavailable.ValueString()),
		MaxNodes:            int(a.MaxNodesPerApply.ValueInt32()),
		Soak:                tf.Parsed(tf.ParseDuration, a.Soak.ValueString()),
		GateTimeout:         cmp.Or(tf.Parsed(tf.ParseTimeout, a.GateTimeout.ValueString()), rollout.DefaultGateTimeout),
		NoReplacement:       a.ExpectReplacement.Equal(types.BoolValue(false)),
		LoadBalancerDelay:   tf.Parsed(tf.ParseDuration, cmp.Or(text("load_balancer_delay"), rollout.DefaultLoadBalancerDelay.String())),
		Drain: drain.Options{
			Timeout:            cmp.Or(tf.Parsed(tf.ParseTimeout, text("timeout")), drain.DefaultTimeout),
			DeleteEmptyDirData: flag("delete_emptydir_data"),
			EvictUnmanagedPods: flag("evict_unmanaged_pods"),
		},
	}
	if !a.AutoScalingGroups.IsNull() && !a.AutoScalingGroups.IsUnknown() {
		options.Groups = map[string]string{}
		for name, version := range a.AutoScalingGroups.Elements() {
			text, _ := version.(types.String)
			options.Groups[strings.TrimSpace(name)] = text.ValueString()
		}
	}
	return options
}

func daemonSetKeys(refs types.List) []k8stypes.NamespacedName {
	var keys []k8stypes.NamespacedName
	for _, ref := range tf.ElementsOf(refs) {
		keys = append(keys, tf.Parsed(tf.ParseDaemonSetRef, ref))
	}
	return keys
}

func (a rollArguments) validate(ctx context.Context, c criteria, diags *diag.Diagnostics) {
	options := a.options(c)
	invalid := func(name, detail string) { diags.AddAttributeError(path.Root(name), "Invalid "+name, detail) }
	if options.Method == nil {
		return
	}
	if options.Method != rollout.AutoScaling && !kube.IsZero(options.MaxSurge) {
		invalid("max_surge", "Only the method auto_scaling can launch a node ahead of a drain. Use max_unavailable.")
	}
	if cannotSurge := options.Method != rollout.AutoScaling || (options.MaxSurge != nil && kube.IsZero(options.MaxSurge)); cannotSurge &&
		options.MaxUnavailable != nil && kube.IsZero(options.MaxUnavailable) {
		invalid("max_unavailable", "With no surge and no node unavailable, no node could be renewed. Raise max_unavailable.")
	}
	if options.NoReplacement && options.Method != rollout.External {
		invalid("expect_replacement", "Only the method external can do without a replacement. Remove the argument.")
	}
	onlyPods := len(options.Criteria) == 1 && options.Criteria[0].Name() == (rollout.StalePods{}).Name()
	if options.Method == rollout.RestartPods && tf.Known(ctx, c.values()...) && !onlyPods {
		invalid("method", "restart_pods changes nothing but DaemonSet pods, "+
			"so it needs kubecycle_node_rollout with daemonsets as its only criterion. Choose another method.")
	}
	if options.Method == rollout.Karpenter && options.NeedsAWS() {
		invalid("method", "Karpenter's nodes are in no Auto Scaling group. Remove auto_scaling_groups and launch_template_drift.")
	}
}

// newEngine touches AWS only when the options need it.
func newEngine(ctx context.Context, shared *clients.Clients, cluster *clients.Cluster, options rollout.Options) (*rollout.Rollout, error) {
	r := &rollout.Rollout{
		Options: options, Kube: cluster.Client, ClusterUID: cluster.Identity.UID, ClusterName: shared.EKSCluster,
		Progress: tf.LogProgress(ctx),
	}
	var err error
	if options.NeedsAWS() {
		r.Cloud, err = shared.Cloud(ctx)
	}
	return r, err
}

func previewNodes(
	ctx context.Context, shared *clients.Clients, cluster *clients.Cluster, options rollout.Options,
) (*rollout.Survey, error) {
	r, err := newEngine(ctx, shared, cluster, options)
	if err != nil {
		return nil, err
	}
	return r.Survey(ctx)
}
