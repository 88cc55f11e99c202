package cni

import (
	"context"
	"encoding/json"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	k8stypes "k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cni"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cnimigration"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
)

type migrationModel struct {
	From             types.String   `tfsdk:"from"`
	To               types.String   `tfsdk:"to"`
	IgnoreSafeguards types.Set      `tfsdk:"ignore_safeguards"`
	Timeouts         timeouts.Value `tfsdk:"timeouts"`

	ID             types.String `tfsdk:"id"`
	OldNodes       types.String `tfsdk:"old_nodes"`
	NodeAffinity   types.Map    `tfsdk:"node_affinity"`
	Nodes          types.Map    `tfsdk:"nodes"`
	PendingChanges types.Map    `tfsdk:"pending_changes"`
	Cluster        types.Object `tfsdk:"cluster"`
}

func (m migrationModel) confinement() daemonset.Confinement {
	return daemonset.Confinement{From: tf.Parsed(tf.ParseDaemonSetRef, m.From.ValueString()), To: tf.Parsed(tf.ParseDaemonSetRef, m.To.ValueString())}
}

func parseLoss(text string) (cni.Loss, error) { return tf.OneOf(cni.AllLosses()...)(text) }

// after gives the migration that m asks for, following the one in state.
func (m migrationModel) after(state migrationModel) cnimigration.Migration {
	migration := cnimigration.Migration{Confinement: m.confinement()}
	for _, name := range tf.ElementsOf(m.IgnoreSafeguards) {
		migration.Accepted = append(migration.Accepted, tf.Parsed(parseLoss, name))
	}
	if !state.ID.IsNull() {
		migration.Applied = state.confinement()
	}
	return migration
}

// derive sets what follows from the arguments alone. An affinity that is known stays, since a change would restart or end CNI pods.
func (m *migrationModel) derive() {
	migration := cnimigration.Migration{Confinement: m.confinement()}
	affinities := map[string]string{}
	for _, key := range []k8stypes.NamespacedName{migration.From, migration.To} {
		text, _ := json.Marshal(migration.NodeAffinity(key)) // API types
		affinities[key.String()] = string(text)
	}
	m.ID = types.StringValue(migration.From.String() + "," + migration.To.String())
	m.OldNodes = types.StringValue(migration.OldNodes())
	if m.NodeAffinity.IsNull() || m.NodeAffinity.IsUnknown() {
		m.NodeAffinity = tf.StringMap(affinities)
	}
}

func (*cniMigration) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	names := []validator.String{tf.Parses(tf.ParseDaemonSetRef)}
	textMap := func(description string) schema.Attribute {
		return schema.MapAttribute{MarkdownDescription: description, ElementType: types.StringType, Computed: true}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Lets a cluster change its CNI node by node. The nodes that run `from` get a label and keep it, " +
			"and every other node gets `to`. No node runs both or loses its own, and no healthy CNI pod restarts. " +
			"A rollout on `old_nodes` then replaces the labelled nodes. Swap `from` and `to` to go back the same way. " +
			"Destroying the resource leaves the labels and both DaemonSets as they are, " +
			"unless `to` does not exist: then `from` gets the nodes that join again.",
		Attributes: map[string]schema.Attribute{
			"from": schema.StringAttribute{
				MarkdownDescription: "The DaemonSet of the CNI that the nodes run now, as `namespace/name`.", Required: true, Validators: names,
			},
			"to": schema.StringAttribute{
				MarkdownDescription: "The DaemonSet of the new CNI, as `namespace/name`. Install it after this resource, with its `node_affinity`. " +
					"A node that joins before it exists stays NotReady until it does.",
				Required: true, Validators: names,
			},
			"ignore_safeguards": schema.SetAttribute{
				MarkdownDescription: tf.CNILosses() + " Give the rollout the same.", ElementType: types.StringType, Optional: true,
				Validators: []validator.Set{setvalidator.ValueStringsAre(tf.Parses(parseLoss))},
			},
			"timeouts": tf.ApplyTimeouts(ctx, cniTimeout),

			"id":        tf.ComputedText("`from,to`."),
			"old_nodes": tf.ComputedText("The label selector of the nodes that keep `from`, for a rollout's `matching`. It is known at plan."),
			"node_affinity": textMap("By `namespace/name`, the `nodeAffinity` that confines each of the two DaemonSets, as JSON. It is known at plan. " +
				"If a chart has required terms of its own, add this one's expressions to each of them."),
			"nodes": textMap("Each node's CNI as of the last refresh: its `namespace/name`, or `both`. A node with neither is left out."),
			"pending_changes": textMap("What the next apply fixes, by object: a DaemonSet whose owner has undone its affinity, " +
				"or an apply that stopped half-way."),
			"cluster": tf.ClusterAttribute(),
		},
	}
}

func (*cniMigration) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	var m migrationModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	if c := m.confinement(); c.From.Name != "" && c.From == c.To {
		resp.Diagnostics.AddAttributeError(path.Root("to"), "Invalid to",
			"from and to name the same DaemonSet. To upgrade one CNI, use kubecycle_cni_daemonset.")
	}
}
