package nodes

import (
	"context"
	"errors"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	dataschema "github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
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

func (m rolloutPreviewModel) list() selection.Criteria {
	if m.AllNodes.ValueBool() {
		return append(m.rollNodesModel.list(), selection.EveryNode{})
	}
	return m.rollNodesModel.list()
}

// specWith checks every machine, since a pipeline acts on the answer.
func (m rolloutPreviewModel) specWith(ctx context.Context, c criteria) rollout.Spec {
	spec := m.spec(ctx, c)
	spec.Thorough = true
	if m.Method.IsNull() {
		return method.WithDefault(spec)
	}
	return spec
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
			"Defaults to `auto_scaling` if `auto_scaling_groups` is set, to `karpenter` under `node_claim_drift`, and otherwise to `external`.", parseMethod),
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
		m.validate(ctx, m.specWith(ctx, m.rollNodesModel), &resp.Diagnostics)
	}
}

func (d *rolloutPreview) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var m rolloutPreviewModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	plan, err := d.plan(ctx, m)
	if tf.Failed(&resp.Diagnostics, "Cannot preview the roll", err) {
		return
	}
	reasons := map[string]string{}
	for _, node := range plan.Nodes {
		reasons[node.Name] = node.Reason
	}
	blockers := plan.Findings.Where(rollout.Kind.Blocks)
	m.Nodes = tf.StringList(selection.Names(plan.Nodes))
	m.Reasons = tf.StringMap(reasons)
	m.Ready = types.BoolValue(len(blockers) == 0)
	m.Blockers = tf.ProblemsValue(blockers)
	m.Downtime = tf.ProblemsValue(plan.Findings.Of(rollout.Downtime))
	m.Warnings = tf.ProblemsValue(plan.Findings.Where(func(kind rollout.Kind) bool { return !kind.Blocks() && kind != rollout.Downtime }))
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

func (d *rolloutPreview) plan(ctx context.Context, m rolloutPreviewModel) (*rollout.Plan, error) {
	cluster, err := d.Clients.Connect(ctx)
	if errors.Is(err, clients.ErrNoCluster) {
		missing := rollout.Finding{Kind: rollout.NoMatch, Problem: wait.Explain(err)[0]}
		if m.AllowMissingGroups.ValueBool() {
			missing.Kind = rollout.Notice
		}
		return &rollout.Plan{Status: &rollout.Status{Findings: rollout.Findings{missing}}}, nil
	}
	if err != nil {
		return nil, wait.Fail(tf.CannotConnect, err)
	}
	engine, err := newEngine(ctx, d.Clients, cluster, m.specWith(ctx, m))
	if err != nil {
		return nil, err
	}
	return engine.Plan(ctx, foreseeingLabels(cluster.Client, engine.Spec), rollout.PlanOptions{})
}
