package nodes

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"
	k8stypes "k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/autoscaling"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/external"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// criteria is the part of a model that says what makes a node out of date.
type criteria interface {
	// values are the arguments, to tell when they are unknown or have changed.
	values() []attr.Value
	list() []rollout.Criterion
}

// rollArguments are the arguments of both resources, the action and the preview.
type rollArguments struct {
	tf.Gates
	orderArguments
	LabelSelector       types.String `tfsdk:"label_selector"`
	Method              types.String `tfsdk:"method"`
	NodeSelector        types.Map    `tfsdk:"node_selector"`
	AutoScalingGroups   types.Map    `tfsdk:"auto_scaling_groups"`
	AllowMissingGroups  types.Bool   `tfsdk:"allow_missing_groups"`
	IncludeControlPlane types.Bool   `tfsdk:"include_control_plane"`
	WaitForDaemonSets   types.List   `tfsdk:"wait_for_daemonsets"`
	MaxSurge            types.String `tfsdk:"max_surge"`
	MaxUnavailable      types.String `tfsdk:"max_unavailable"`
	MaxNodesPerApply    types.Int32  `tfsdk:"max_nodes_per_apply"`
	GateTimeout         types.String `tfsdk:"gate_timeout"`
	ExpectReplacement   types.Bool   `tfsdk:"expect_replacement"`
	AcceptFailure       types.Set    `tfsdk:"accept_failure"`
	IgnoreSafeguards    types.Set    `tfsdk:"ignore_safeguards"`
	Drain               types.Object `tfsdk:"drain"`
	InPlace             types.Object `tfsdk:"in_place"`

	// thorough is set for the preview, whose answer a pipeline acts on.
	thorough bool
}

func parseMethod(text string) (method.Kind, error) {
	var names []string
	for _, kind := range method.All() {
		names = append(names, kind.Name)
	}
	name, err := tf.OneOf(names...)(text)
	kind, _ := method.Named(name)
	return kind, err
}

func parseSafeguard(text string) (rollout.Safeguard, error) {
	return tf.OneOf(rollout.Safeguards()...)(text)
}

// selection holds the arguments that, with the criteria, decide which nodes are pending.
func (a rollArguments) selection(c criteria) []attr.Value {
	return append(c.values(), a.Method, a.NodeSelector, a.LabelSelector, a.AutoScalingGroups, a.IncludeControlPlane, a.AcceptFailure)
}

// options leaves out whatever is unknown.
func (a rollArguments) options(ctx context.Context, c criteria) rollout.Options {
	options := rollout.Options{
		Criteria:            c.list(),
		CriteriaUnknown:     !tf.Known(ctx, c.values()...),
		AllowMissing:        a.AllowMissingGroups.ValueBool(),
		Thorough:            a.thorough,
		Selector:            tf.StringsOf(a.NodeSelector),
		IncludeControlPlane: a.IncludeControlPlane.ValueBool(),
		WaitFor:             daemonSetKeys(a.WaitForDaemonSets),
		MaxSurge:            tf.Parsed(tf.ParseAmount, a.MaxSurge.ValueString()),
		MaxUnavailable:      tf.Parsed(tf.ParseAmount, a.MaxUnavailable.ValueString()),
		MaxNodes:            int(a.MaxNodesPerApply.ValueInt32()),
		GateTimeout:         tf.TimeoutOr(a.GateTimeout, rollout.DefaultGateTimeout),
		LoadBalancerDelay:   tf.LoadBalancerDelay(a.Drain),
		Drain:               tf.DrainOptions(a.Drain),
		Health:              a.HealthOptions(),
		Gates:               a.Definitions(ctx),
	}
	if selector, err := tf.ParseSelector(a.LabelSelector.ValueString()); err == nil {
		options.LabelSelector = selector
	}
	for _, name := range tf.ElementsOf(a.IgnoreSafeguards) {
		options.Ignored = append(options.Ignored, tf.Parsed(parseSafeguard, name))
	}
	a.addTo(ctx, &options)
	return options
}

func (a rollArguments) settings() method.Settings {
	settings := method.Settings{NoReplacement: a.ExpectReplacement.Equal(types.BoolValue(false)), Command: commandOf(a.InPlace)}
	if !a.AutoScalingGroups.IsNull() && !a.AutoScalingGroups.IsUnknown() {
		settings.Groups = map[string]string{}
		for name, version := range a.AutoScalingGroups.Elements() {
			text, _ := version.(types.String)
			settings.Groups[strings.TrimSpace(name)] = text.ValueString()
		}
	}
	return settings
}

// mayWait reports whether a run may succeed and leave nodes for a later hour.
func (a rollArguments) mayWait() bool {
	return a.mayHaveWindows() || tf.Parsed(parseMethod, a.Method.ValueString()).HasBudgets
}

// scope goes into the summaries of warnings, since Terraform shows only the first of several with the same one.
func (a rollArguments) scope(options rollout.Options) string {
	scope := strings.TrimSpace(wait.Names(slices.Sorted(maps.Keys(a.settings().Groups))) + " " + options.NodeSelector())
	if scope == "" {
		return ""
	}
	return " (" + scope + ")"
}

func daemonSetKeys(refs types.List) []k8stypes.NamespacedName {
	var keys []k8stypes.NamespacedName
	for _, ref := range tf.ElementsOf(refs) {
		keys = append(keys, tf.Parsed(tf.ParseDaemonSetRef, ref))
	}
	return keys
}

func (a rollArguments) validate(ctx context.Context, c criteria, diags *diag.Diagnostics) {
	options, settings := a.options(ctx, c), a.settings()
	invalid := func(name, detail string) { diags.AddAttributeError(path.Root(name), "Invalid "+name, detail) }
	tf.ValidateDrain(ctx, a.Drain, diags)
	if a.GateTimeout.IsUnknown() {
		options.GateTimeout = 0
	}
	a.Validate("gate_timeout", options.GateTimeout, diags)
	kind, err := parseMethod(a.Method.ValueString())
	if err != nil {
		return
	}
	if kind.Ending == rollout.IsMarked && (len(a.Checks.Elements()) > 0 || options.Health.Require == health.Healthy) {
		invalid("method", kind.Name+` only marks nodes for another tool, so it would never run checks or wait for health = "healthy". Remove them.`)
	}
	if !kind.Surges && !kube.IsZero(options.MaxSurge) {
		invalid("max_surge", "Only the methods auto_scaling and karpenter can launch a node ahead of a drain. Use max_unavailable.")
	}
	if cannotSurge := !kind.Surges || (options.MaxSurge != nil && kube.IsZero(options.MaxSurge)); cannotSurge &&
		options.MaxUnavailable != nil && kube.IsZero(options.MaxUnavailable) {
		invalid("max_unavailable", "With no surge and no node unavailable, no node could be renewed. Raise max_unavailable.")
	}
	if options.Ignores(rollout.LocalVolumes) && kind.Ending != rollout.Returns {
		invalid("ignore_safeguards", `"local_volumes" is for a machine that is kept, and `+kind.Name+" has it replaced. "+
			"To give up its data, add a rule with delete_local_volumes = true to drain.rules.")
	}
	if settings.NoReplacement && !kind.OptionalReplacement {
		invalid("expect_replacement", "Only the method external can do without a replacement. Remove the argument.")
	}
	onlyPods := len(options.Criteria) == 1 && options.Criteria[0].Name() == (rollout.StalePods{}).Name()
	if kind.OnlyPods && tf.Known(ctx, c.values()...) && !onlyPods {
		invalid("method", kind.Name+" changes nothing but DaemonSet pods, "+
			"so it needs kubecycle_node_rollout with daemonsets as its only criterion. Choose another method.")
	}
	validateInPlace(kind, a.InPlace, options, invalid)
	if kind.NeverInGroups && settings.UseGroups(options) {
		invalid("method", "Karpenter's nodes are in no Auto Scaling group. Remove auto_scaling_groups, launch_template_drift and image_drift.")
	}
}

// newEngine touches AWS only when the arguments, or another run's record, need it.
func newEngine(ctx context.Context, shared *clients.Clients, cluster *clients.Cluster, a rollArguments, c criteria) (*rollout.Rollout, error) {
	kind, err := parseMethod(a.Method.ValueString())
	if err != nil { // it is not known yet
		kind, _ = method.Named(external.Method{}.Traits().Name)
	}
	options, settings := a.options(ctx, c), a.settings().On(cluster.Client)
	options.AcceptFailures = tf.AcceptedFailures(a.AcceptFailure, shared.AcceptFailures)
	options.IncludeControlPlane = options.IncludeControlPlane || a.IncludeControlPlane.IsUnknown()
	settings.Signals = shared.Signals(cluster)
	settings.AWS = func(ctx context.Context) (autoscaling.Account, error) {
		client, err := shared.Cloud(ctx)
		if err != nil {
			return autoscaling.Account{}, err
		}
		return autoscaling.Account{API: client, Region: client.Region, ClusterUID: cluster.Identity.UID, ClusterName: shared.EKSCluster}, nil
	}
	engine, err := kind.Rollout(ctx, settings, options)
	if err == nil {
		engine.Progress = tf.LogProgress(ctx)
	}
	return engine, err
}
