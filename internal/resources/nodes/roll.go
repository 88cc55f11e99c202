// Package nodes holds the types that roll nodes, and the data source that describes them.
package nodes

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	rollTimeout = 24 * time.Hour
	cannotRenew = "Cannot renew the nodes"
)

var (
	pendingNodesPath, cordonedNodesPath = path.Root("pending_nodes"), path.Root("cordoned_nodes")
	completePath, lastRunPath           = path.Root("complete"), path.Root("last_run")
)

// rollState is everything of a roll resource but its criteria.
type rollState struct {
	rollArguments
	Paused        types.Bool     `tfsdk:"paused"`
	Triggers      types.Map      `tfsdk:"triggers"`
	Timeouts      timeouts.Value `tfsdk:"timeouts"`
	PendingNodes  types.Map      `tfsdk:"pending_nodes"`
	CordonedNodes types.List     `tfsdk:"cordoned_nodes"`
	Complete      types.Bool     `tfsdk:"complete"`
	LastRun       types.Object   `tfsdk:"last_run"`
	Cluster       types.Object   `tfsdk:"cluster"`
}

func (s rollState) state() rollState { return s }

func specOf(ctx context.Context, m rollModel) rollout.Spec {
	spec := m.state().spec(ctx, m)
	spec.Paused = m.state().Paused.ValueBool()
	return spec
}

// rollModel is a struct that embeds rollState beside its criteria.
type rollModel interface {
	criteria
	state() rollState
}

// roll is the one implementation behind the migration and the rollout.
type roll[M rollModel] struct {
	tf.Connected
	name        string
	description string
	criteria    map[string]schema.Attribute
}

func (r *roll[M]) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + r.name
}

func (r *roll[M]) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	attributes := rollAttributes()
	maps.Copy(attributes, r.criteria)
	attributes["paused"] = tf.OptionalFlag("Only reports `pending_nodes`, and renews no node. It still uncordons `cordoned_nodes`. " +
		"Defaults to `false`.")
	attributes["triggers"] = triggersAttribute("When a value changes, the same apply looks again for nodes that are out of date. " +
		"Give it the revision of a Helm release that changes a DaemonSet, say. A change marks no node out of date by itself.")
	attributes["complete"] = schema.BoolAttribute{
		MarkdownDescription: "True if no node was pending at the last apply or refresh. " +
			"It is false while the selectors have never matched a node, or there is no criterion. " +
			"A dependent's `precondition` can use it, since a roll that is paused, capped or outside its windows succeeds too.",
		Computed: true,
	}
	attributes["last_run"] = lastRunAttribute()
	attributes["timeouts"] = tf.ApplyTimeouts(ctx, rollTimeout)
	attributes["cluster"] = tf.ClusterAttribute()
	attributes["pending_nodes"] = schema.MapAttribute{
		MarkdownDescription: "The nodes that are out of date, and those that an earlier roll did not finish, with the reason for each. " +
			"While the criteria and the selection are unchanged, " +
			"the plan shows these nodes being removed from it, and apply acts on no others. Otherwise a warning gives the nodes and an upper bound.",
		ElementType: types.StringType, Computed: true,
	}
	attributes["cordoned_nodes"] = schema.ListAttribute{
		MarkdownDescription: "The nodes that a killed roll left cordoned or tainted. Any apply puts them back in service, also a paused one.",
		ElementType:         types.StringType, Computed: true,
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: r.description + " The first node of each group is a canary. " +
			"The next starts only when the replacement is Ready and up to date, " +
			"its DaemonSets are Ready, the checks pass and the evicted workloads have recovered. The first failed gate stops everything, " +
			"and no roll or guard in the cluster takes another node until it passes. " +
			"Destroying the resource renews no node: it puts back in service what a killed roll left, and names what it cannot undo.",
		Attributes: attributes,
	}
}

func (*roll[M]) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	var m M
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); !resp.Diagnostics.HasError() {
		m.state().validate(ctx, specOf(ctx, m), &resp.Diagnostics)
	}
}

func (r *roll[M]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m M
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	cluster := r.ForRefresh(ctx, m.state().Cluster, resp)
	if cluster == nil {
		return
	}
	const summary = "Cannot tell which nodes are out of date"
	var status *rollout.Status
	engine, err := newEngine(ctx, r.Clients, cluster, specOf(ctx, m))
	if err == nil {
		status, err = engine.Status(ctx, cluster.Client)
	}
	switch {
	case errors.Is(err, clients.ErrUnknown):
	case errors.Is(err, daemonset.ErrNotFound): // an error would block the very plan that drops it from the list
		tf.Warned(&resp.Diagnostics, summary, err)
	case wait.IsDenial(err): // the plan that follows names all that is missing
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, pendingNodesPath, types.MapNull(types.StringType))...)
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, completePath, false)...)
	case !tf.Failed(&resp.Diagnostics, summary, err):
		r.Clients.Refreshed.Store(r.refreshKey(m), status)
		now := m.state()
		now.PendingNodes, now.Complete = tf.StringMap(status.Pending()), completeOf(status, now.hasMatched())
		now.CordonedNodes, now.Cluster = tf.StringList(status.Cordoned), tf.IdentityValue(cluster.Identity)
		if !slices.EqualFunc(now.refreshed(), m.state().refreshed(), attr.Value.Equal) {
			resp.Diagnostics.Append(now.writeComputed(ctx, &resp.State)...)
		}
	}
}

func (s rollState) refreshed() []attr.Value {
	return []attr.Value{s.PendingNodes, s.CordonedNodes, s.Complete, s.Cluster}
}

// Create saves nothing when it fails: progress is in the cluster, and the next apply goes on from there.
func (r *roll[M]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m M
	resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...)
	ctx, cancel := tf.LimitedBy(ctx, m.state().Timeouts.Create, rollTimeout, &resp.Diagnostics)
	defer cancel()
	if result, ok := r.apply(ctx, m, m.state().Cluster, planned{allowed: rollout.AnyNode}, &resp.Diagnostics); ok {
		resp.State.Raw = req.Plan.Raw
		resp.Diagnostics.Append(result.writeComputed(ctx, &resp.State)...)
	}
}

func (r *roll[M]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var m, before M
	resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...)
	resp.Diagnostics.Append(req.State.Get(ctx, &before)...)
	ctx, cancel := tf.LimitedBy(ctx, m.state().Timeouts.Update, rollTimeout, &resp.Diagnostics)
	defer cancel()
	plan := planned{allowed: rollout.AnyNode}
	if sameSelection(m, before) {
		named := tf.StringsOf(before.state().PendingNodes)
		if !namesNoNodes(m, m.state().PendingNodes) {
			plan.allowed = func(node string) bool { return rollout.MayRenew(named[node]) }
		}
		plan.matched = before.state().hasMatched()
	}
	if result, ok := r.apply(ctx, m, before.state().Cluster, plan, &resp.Diagnostics); ok {
		resp.State.Raw = req.Plan.Raw
		resp.Diagnostics.Append(result.writeComputed(ctx, &resp.State)...)
	} else if !result.LastRun.IsUnknown() { // the arguments stay as they were, so that the next plan has the same change
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, lastRunPath, result.LastRun)...)
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, completePath, false)...)
	}
}

// namesNoNodes reports a plan that cannot know its nodes. The revert of a NodeClass puts others out of date, and after a failed
// apply it changes none of this resource's arguments.
func namesNoNodes(m rollModel, planned types.Map) bool {
	return planned.IsUnknown() && m.list().FollowNodePools()
}

func sameSelection(a, b rollModel) bool {
	return slices.EqualFunc(a.state().selectors(a), b.state().selectors(b), attr.Value.Equal) && a.state().Triggers.Equal(b.state().Triggers)
}

func (s rollState) writeComputed(ctx context.Context, state *tfsdk.State) diag.Diagnostics {
	return slices.Concat(
		state.SetAttribute(ctx, pendingNodesPath, s.PendingNodes), state.SetAttribute(ctx, cordonedNodesPath, s.CordonedNodes),
		state.SetAttribute(ctx, completePath, s.Complete), state.SetAttribute(ctx, lastRunPath, s.LastRun),
		state.SetAttribute(ctx, path.Root("cluster"), s.Cluster))
}

// planned is what the state before an apply says about it.
type planned struct {
	allowed func(node string) bool
	// matched means that the same selectors have matched a node before.
	matched bool
}

func (r *roll[M]) apply(
	ctx context.Context, m M, recorded types.Object, plan planned, diags *diag.Diagnostics,
) (rollState, bool) {
	state := m.state()
	if diags.HasError() {
		return state, false
	}
	cluster := r.ForApply(ctx, recorded, diags)
	if cluster == nil {
		return state, false
	}
	engine, err := newEngine(ctx, r.Clients, cluster, specOf(ctx, m))
	if tf.Failed(diags, cannotRenew, err) {
		return state, false
	}
	started := time.Now()
	left, err := engine.Apply(ctx, cluster.Client, cluster.Locker(tf.LogProgress(ctx)), plan.allowed)
	state.LastRun = lastRunOf(started, engine.Tally)
	if tf.Failed(diags, cannotRenew, err) {
		return state, false
	}
	warnAfterRun(engine, left, diags)
	state.PendingNodes = tf.OrElse(state.PendingNodes, tf.StringMap(left.Pending()))
	state.Complete = completeOf(left, plan.matched || len(engine.Tally.Durations) > 0)
	state.Cluster = tf.OrElse(state.Cluster, tf.IdentityValue(cluster.Identity))
	return state, true
}
