package nodes

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	dataschema "github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

type rolloutPreview struct{ tf.Reading }

type rolloutPreviewModel struct {
	rollNodesModel
	AllNodes types.Bool `tfsdk:"all_nodes"`
	Triggers types.Map  `tfsdk:"triggers"`

	Nodes    types.List `tfsdk:"nodes"`
	Reasons  types.Map  `tfsdk:"reasons"`
	Blockers types.List `tfsdk:"blockers"`
	Downtime types.List `tfsdk:"downtime"`
	Warnings types.List `tfsdk:"warnings"`
	Ready    types.Bool `tfsdk:"ready"`
}

func (m rolloutPreviewModel) values() []attr.Value {
	return append(m.rollNodesModel.values(), m.AllNodes)
}

func (m rolloutPreviewModel) list() []rollout.Criterion {
	if m.AllNodes.ValueBool() {
		return append(m.rollNodesModel.list(), rollout.EveryNode{})
	}
	return m.rollNodesModel.list()
}

// arguments fills in the method that is most like a roll by EKS, or else like one by hand.
func (m rolloutPreviewModel) arguments() rollArguments {
	arguments := m.rollArguments
	arguments.thorough = true
	switch {
	case !m.Method.IsNull():
	case m.AutoScalingGroups.IsNull():
		arguments.Method = types.StringValue("external")
	default:
		arguments.Method = types.StringValue("auto_scaling")
	}
	return arguments
}

// NewPreview returns the data source kubecycle_rollout_preview.
func NewPreview() datasource.DataSource { return &rolloutPreview{} }

func (*rolloutPreview) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_rollout_preview"
}

func (*rolloutPreview) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	attributes := anyRollAttributes()
	maps.Copy(attributes, map[string]schema.Attribute{
		"method": tf.OptionalText("As in `kubecycle_node_rollout`. "+
			"Defaults to `auto_scaling` if `auto_scaling_groups` is set, and otherwise to `external`.", parseMethod),
		"all_nodes": tf.OptionalFlag("Treats every selected node as out of date, to preview a roll that a change has yet to cause, " +
			"or one that EKS makes. Defaults to `false`."),
		"triggers": triggersAttribute("While one of these values is unknown, Terraform reads the preview at apply and not at plan."),
		"nodes": schema.ListAttribute{
			MarkdownDescription: "The nodes that one run would renew, in order. Maintenance windows are ignored.", ElementType: types.StringType, Computed: true,
		},
		"reasons": schema.MapAttribute{
			MarkdownDescription: "Why each of `nodes` is out of date.", ElementType: types.StringType, Computed: true,
		},
		"blockers": tf.ProblemsAttribute("What would stop the roll, or hold it until it timed out, unless that changes first."),
		"downtime": tf.ProblemsAttribute("The workloads that would have fewer Ready pods for a while, or none."),
		"warnings": tf.ProblemsAttribute("The other warnings that a plan would give. None of them blocks the roll."),
		"ready":    schema.BoolAttribute{MarkdownDescription: "Whether `blockers` is empty.", Computed: true},
	})
	resp.Schema = dataschema.Schema{
		MarkdownDescription: "What a rollout or a migration with the same arguments would do, as data for a `precondition` or a policy. " +
			"It only reads. A group or an EKS cluster that does not exist is not ready, unless `allow_missing_groups` is set. " +
			"See the guide [Pipelines](../guides/pipelines.md).",
		Attributes: restated[dataschema.Attribute](attributes),
	}
}

func (*rolloutPreview) ValidateConfig(ctx context.Context, req datasource.ValidateConfigRequest, resp *datasource.ValidateConfigResponse) {
	var m rolloutPreviewModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); !resp.Diagnostics.HasError() && !m.AutoScalingGroups.IsUnknown() {
		m.arguments().validate(ctx, m.rollNodesModel, &resp.Diagnostics)
	}
}

func (d *rolloutPreview) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var m rolloutPreviewModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	var found findings
	cluster, err := d.Clients.Connect(ctx)
	switch {
	case errors.Is(err, clients.ErrNoCluster):
		found.add(wait.Explain(err)[0], !m.AllowMissingGroups.ValueBool())
	case tf.Failed(&resp.Diagnostics, tf.CannotConnect, err):
		return
	default:
		if found, err = d.find(ctx, cluster, m); tf.Failed(&resp.Diagnostics, "Cannot preview the roll", err) {
			return
		}
	}
	reasons := map[string]string{}
	for _, node := range found.nodes {
		reasons[node.Name] = node.Reason
	}
	m.Nodes, m.Reasons, m.Ready = tf.StringList(rollout.Names(found.nodes)), tf.StringMap(reasons), types.BoolValue(len(found.blockers) == 0)
	m.Blockers, m.Downtime, m.Warnings = tf.ProblemsValue(found.blockers), tf.ProblemsValue(found.downtime), tf.ProblemsValue(found.warnings)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

// findings is a Preview, sorted by what a policy would do about each part.
type findings struct {
	nodes                        []rollout.Node
	blockers, downtime, warnings wait.Problems
}

// find takes a missing permission for a blocker, as apply does.
func (d *rolloutPreview) find(ctx context.Context, cluster *clients.Cluster, m rolloutPreviewModel) (findings, error) {
	engine, err := newEngine(ctx, d.Clients, cluster, m.arguments(), m)
	if err != nil {
		return findings{}, err
	}
	found, failure := inspect(ctx, cluster, engine)
	if failure != nil && !wait.IsDenial(failure) || failure == nil && len(found.nodes) == 0 {
		return found, failure
	}
	missing, err := engine.LacksAtPlan(ctx, cluster.Client)
	if len(missing) == 0 {
		missing = wait.Explain(failure)
	}
	found.blockers = append(missing, found.blockers...)
	return found, err
}

func inspect(ctx context.Context, cluster *clients.Cluster, engine *rollout.Rollout) (findings, error) {
	reading := foreseeingLabels(rollout.Reading(cluster.Client), cluster.Client, engine.Options)
	p, err := engine.Preview(ctx, reading)
	if err != nil {
		return findings{}, err
	}
	if err = engine.InspectRun(ctx, reading, p); err == nil {
		err = engine.InspectGates(ctx, reading, p, p.Outdated)
	}
	found := findings{nodes: p.Outdated, downtime: p.Downtime}
	if err != nil {
		return found, err
	}
	skew, err := engine.VersionSkew(ctx, cluster.Client)
	var sockets, stop wait.Problems
	if err == nil && len(p.Outdated) > 0 {
		sockets, err = engine.SocketUsers(ctx, cluster.Client)
	}
	if err == nil && len(p.Outdated) > 0 {
		stop, err = rollout.StopRequest(ctx, cluster.Client)
	}
	for _, problem := range slices.Concat(p.Unmatched, p.NoCriterion, stop, p.Blockers, p.Unfinishable, p.Unmet, p.Delays) {
		found.add(problem, problem.Code != "pod_still_running") // a rule has asked for that wait
	}
	for _, record := range p.Records {
		found.add(record.Problem(), record.Blocks())
	}
	found.warnings = slices.Concat(found.warnings, p.Doubts, skew, p.LeftOut(), p.Unwell, sockets, p.DataLoss, p.Notices)
	return found, err
}

func (f *findings) add(problem wait.Problem, blocks bool) {
	if blocks {
		f.blockers = append(f.blockers, problem)
	} else {
		f.warnings = append(f.warnings, problem)
	}
}
