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
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/autoscaling"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
)

// criteria is the part of a model that says what makes a node out of date.
type criteria interface {
	// values are the arguments, to tell when they are unknown or have changed.
	values() []attr.Value
	list() selection.Criteria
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
	MaxDuration         types.String `tfsdk:"max_duration"`
	SkipBlockedNodes    types.Bool   `tfsdk:"skip_blocked_nodes"`
	Rollback            types.String `tfsdk:"rollback"`
	GateTimeout         types.String `tfsdk:"gate_timeout"`
	ExpectReplacement   types.Bool   `tfsdk:"expect_replacement"`
	AcceptFailure       types.Set    `tfsdk:"accept_failure"`
	IgnoreSafeguards    types.Set    `tfsdk:"ignore_safeguards"`
	Drain               types.Object `tfsdk:"drain"`
	InPlace             types.Object `tfsdk:"in_place"`
}

func parseMethod(text string) (method.Kind, error) {
	var names []string
	for _, kind := range method.All() {
		names = append(names, kind.Name)
	}
	name, err := tf.OneOf(names...)(text)
	if err != nil {
		return method.Kind{}, err
	}
	return method.Named(name)
}

func parseSafeguard(text string) (rollout.Safeguard, error) {
	return tf.OneOf(rollout.Safeguards()...)(text)
}

// selectors holds the arguments that, with the criteria, decide which nodes are pending.
func (a rollArguments) selectors(c criteria) []attr.Value {
	return append(c.values(), a.Method, a.NodeSelector, a.LabelSelector, a.AutoScalingGroups, a.IncludeControlPlane, a.AcceptFailure, a.Rollback)
}

// spec leaves out whatever is unknown.
func (a rollArguments) spec(ctx context.Context, c criteria) rollout.Spec {
	spec := rollout.Spec{
		Method:            tf.Parsed(parseMethod, a.Method.ValueString()).Name,
		Groups:            a.groups(),
		CriteriaUnknown:   !tf.Known(ctx, c.values()...),
		AllowMissing:      a.AllowMissingGroups.ValueBool(),
		WaitFor:           daemonSetKeys(a.WaitForDaemonSets),
		MaxSurge:          tf.Parsed(tf.ParseAmount, a.MaxSurge.ValueString()),
		MaxUnavailable:    tf.Parsed(tf.ParseAmount, a.MaxUnavailable.ValueString()),
		MaxNodes:          int(a.MaxNodesPerApply.ValueInt32()),
		MaxDuration:       tf.Parsed(tf.ParseTimeout, a.MaxDuration.ValueString()),
		SkipBlocked:       a.SkipBlockedNodes.ValueBool(),
		RollbackOf:        tf.Parsed(history.ParseID, a.Rollback.ValueString()),
		GateTimeout:       tf.Parsed(tf.ParseTimeout, a.GateTimeout.ValueString()),
		LoadBalancerDelay: tf.LoadBalancerDelay(a.Drain),
		Drain:             tf.DrainOptions(a.Drain),
		Health:            a.HealthOptions(),
		Gates:             a.Definitions(ctx),
		Soak:              a.SoakPeriod(),
		AcceptFailures:    tf.AcceptedFailures(a.AcceptFailure, nil),
		NoReplacement:     a.ExpectReplacement.Equal(types.BoolValue(false)),
		Command:           commandOf(a.InPlace),
	}
	spec.Criteria = c.list()
	spec.Selector = tf.StringsOf(a.NodeSelector)
	spec.IncludeControlPlane = a.IncludeControlPlane.ValueBool() || a.IncludeControlPlane.IsUnknown()
	if selector, err := tf.ParseSelector(a.LabelSelector.ValueString()); err == nil {
		spec.LabelSelector = selector
	}
	for _, name := range tf.ElementsOf(a.IgnoreSafeguards) {
		spec.Ignored = append(spec.Ignored, tf.Parsed(parseSafeguard, name))
	}
	a.addTo(ctx, &spec)
	return spec
}

func (a rollArguments) groups() map[string]string {
	if a.AutoScalingGroups.IsNull() || a.AutoScalingGroups.IsUnknown() {
		return nil
	}
	groups := map[string]string{}
	for name, version := range a.AutoScalingGroups.Elements() {
		text, _ := version.(types.String)
		groups[strings.TrimSpace(name)] = text.ValueString()
	}
	return groups
}

// mayLeaveNodes reports whether a run may succeed and leave nodes that the plan cannot foresee.
func (a rollArguments) mayLeaveNodes() bool {
	maySkip := a.SkipBlockedNodes.ValueBool() || a.SkipBlockedNodes.IsUnknown()
	return a.mayHaveWindows() || !a.MaxDuration.IsNull() || maySkip || tf.Parsed(parseMethod, a.Method.ValueString()).HasBudgets
}

// scopeOf goes into the summaries of warnings, since Terraform shows only the first of several with the same one.
func scopeOf(spec rollout.Spec) string {
	if spec.Scope() == "" {
		return ""
	}
	return " (" + spec.Scope() + ")"
}

func daemonSetKeys(refs types.List) []k8stypes.NamespacedName {
	var keys []k8stypes.NamespacedName
	for _, ref := range tf.ElementsOf(refs) {
		keys = append(keys, tf.Parsed(tf.ParseDaemonSetRef, ref))
	}
	return keys
}

// validate holds the arguments against the spec's method, unless that is not known yet.
func (a rollArguments) validate(ctx context.Context, spec rollout.Spec, diags *diag.Diagnostics) {
	tf.ValidateDrain(ctx, a.Drain, diags)
	limit := spec.WithDefaults().GateTimeout
	if a.GateTimeout.IsUnknown() {
		limit = 0
	}
	a.Validate("gate_timeout", limit, diags)
	if spec.Method == "" {
		return
	}
	if a.InPlace.IsUnknown() && spec.Method == method.InPlace {
		spec.Command = &rollout.Command{}
	}
	for _, invalid := range method.Validate(spec) {
		diags.AddAttributeError(path.Root(invalid.Argument), "Invalid "+invalid.Argument, invalid.Detail)
	}
}

// newEngine touches AWS only when the spec, or another run's record, needs it.
func newEngine(ctx context.Context, shared *clients.Clients, cluster *clients.Cluster, spec rollout.Spec) (*rollout.Rollout, error) {
	spec.Method = cmp.Or(spec.Method, method.External) // it is not known yet
	spec.AcceptFailures = slices.Concat(spec.AcceptFailures, shared.AcceptFailures)
	connect := func(ctx context.Context) (autoscaling.Account, error) {
		client, err := shared.Cloud(ctx)
		if err != nil {
			return autoscaling.Account{}, err
		}
		return autoscaling.Account{API: client, Region: client.Region, ClusterUID: cluster.Identity.UID, ClusterName: shared.EKSCluster}, nil
	}
	engine, err := method.Clients{AWS: connect, Signals: shared.Signals(cluster)}.On(cluster.Client).New(ctx, spec)
	if err != nil {
		return nil, err
	}
	engine.Progress = func(event rollout.Event) { tf.LogProgress(ctx)(event.String()) }
	return engine, nil
}
