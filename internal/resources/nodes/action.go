package nodes

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/action"
	actionschema "github.com/hashicorp/terraform-plugin-framework/action/schema"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
)

type rollNodes struct{ conn tf.Connected }

type rollNodesModel struct {
	rollArguments
	rolloutCriteria
	Runtime        types.String `tfsdk:"runtime"`
	RuntimeVersion types.String `tfsdk:"runtime_version"`
}

func (m rollNodesModel) migration() migrationModel {
	return migrationModel{Runtime: m.Runtime, RuntimeVersion: m.RuntimeVersion}
}

func (m rollNodesModel) values() []attr.Value {
	return append(m.migration().values(), m.rolloutCriteria.values()...)
}

func (m rollNodesModel) list() selection.Criteria {
	return append(m.migration().list(), m.rolloutCriteria.list()...)
}

// NewRollAction returns the action kubecycle_roll_nodes.
func NewRollAction() action.Action { return &rollNodes{} }

func (*rollNodes) Metadata(_ context.Context, req action.MetadataRequest, resp *action.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_roll_nodes"
}

func (a *rollNodes) Configure(_ context.Context, req action.ConfigureRequest, _ *action.ConfigureResponse) {
	a.conn.Clients, _ = req.ProviderData.(*clients.Clients)
}

func (*rollNodes) Schema(_ context.Context, _ action.SchemaRequest, resp *action.SchemaResponse) {
	resp.Schema = actionschema.Schema{
		MarkdownDescription: "Rolls nodes once, as `kubecycle_node_rollout` and `kubecycle_node_runtime_migration` do, " +
			"and prints its progress node by node. " +
			"It needs Terraform 1.14. An action has no state, so it acts on whichever cluster the provider points at.",
		Attributes: restated[actionschema.Attribute](anyRollAttributes()),
	}
}

func (*rollNodes) ValidateConfig(ctx context.Context, req action.ValidateConfigRequest, resp *action.ValidateConfigResponse) {
	var m rollNodesModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); !resp.Diagnostics.HasError() {
		m.validate(ctx, m.spec(ctx, m), &resp.Diagnostics)
	}
}

func (a *rollNodes) ModifyPlan(ctx context.Context, req action.ModifyPlanRequest, resp *action.ModifyPlanResponse) {
	defer tf.AsOfThePlan(&resp.Diagnostics)
	var m rollNodesModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	cluster, err := a.conn.Clients.Connect(ctx)
	if !errors.Is(err, clients.ErrUnknown) && !tf.Warned(&resp.Diagnostics, tf.CannotConnect, err) {
		rollWarnings{arguments: m.rollArguments, criteria: m, spec: m.spec(ctx, m)}.warn(ctx, a.conn.Clients, cluster, &resp.Diagnostics)
	}
}

func (a *rollNodes) Invoke(ctx context.Context, req action.InvokeRequest, resp *action.InvokeResponse) {
	var m rollNodesModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, rollTimeout)
	defer cancel()
	cluster := a.conn.ForApply(ctx, tf.NullCluster(), &resp.Diagnostics)
	if cluster == nil {
		return
	}
	engine, err := newEngine(ctx, a.conn.Clients, cluster, m.spec(ctx, m))
	if tf.Failed(&resp.Diagnostics, cannotRenew, err) {
		return
	}
	report := func(message string) {
		if ctx.Err() == nil { // Terraform crashes on progress that follows an interrupt
			resp.SendProgress(action.InvokeProgressEvent{Message: message})
		}
	}
	engine.Progress = func(event rollout.Event) { report(event.String()) }
	left, err := engine.Apply(ctx, cluster.Client, cluster.Locker(report), rollout.AnyNode)
	if !tf.Failed(&resp.Diagnostics, cannotRenew, err) {
		warnAfterRun(engine, left, &resp.Diagnostics)
	}
}
