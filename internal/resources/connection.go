// Package resources holds the resources, the data sources and the action: their schemas,
// plans and diagnostics. Terraform's types go no further down.
package resources

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/objectplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
)

const cannotConnect = "Cannot connect to the cluster"

// connected is embedded in every resource. It decides what each state of the connection
// means for refresh, plan and apply.
type connected struct{ clients *clients.Clients }

func (c *connected) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	c.clients, _ = req.ProviderData.(*clients.Clients) // nil during validation
}

// reading is embedded in every data source.
type reading struct{ clients *clients.Clients }

func (r *reading) Configure(_ context.Context, req datasource.ConfigureRequest, _ *datasource.ConfigureResponse) {
	r.clients, _ = req.ProviderData.(*clients.Clients)
}

// forRefresh returns nil when there is nothing to read; resp then says why, if need be.
func (c *connected) forRefresh(ctx context.Context, recorded types.Object, resp *resource.ReadResponse) *clients.Cluster {
	cluster, err := c.clients.Reconnect(ctx, identityOf(recorded))
	switch {
	case err == nil, errors.Is(err, clients.ErrUnknown), errors.Is(err, clients.ErrOtherCluster): // the plan reports it
	case errors.Is(err, clients.ErrGone):
		resp.State.RemoveResource(ctx)
	case len(c.clients.AllowTeardown) > 0: // an error here would block the AWS half of the destroy
		warned(&resp.Diagnostics, cannotConnect, err)
	default:
		failed(&resp.Diagnostics, cannotConnect, err)
	}
	return cluster
}

// forPlan returns nil when the plan must do without the cluster.
func (c *connected) forPlan(ctx context.Context, recorded types.Object, resp *resource.ModifyPlanResponse) *clients.Cluster {
	cluster, err := c.clients.Reconnect(ctx, identityOf(recorded))
	switch {
	case err == nil, errors.Is(err, clients.ErrUnknown), errors.Is(err, clients.ErrGone):
	case errors.Is(err, clients.ErrNotConfigured):
		failed(&resp.Diagnostics, cannotConnect, err)
	case errors.Is(err, clients.ErrOtherCluster):
		// An error now would also block -replace, the way out. So plan an update, which fails.
		warned(&resp.Diagnostics, "Wrong cluster: apply will fail", err)
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("cluster"), types.ObjectUnknown(identityTypes))...)
	default:
		warned(&resp.Diagnostics, "Planned without the cluster, which must answer by the time of apply", err)
	}
	return cluster
}

// forApply returns nil, with an error, unless the recorded cluster answers. Create passes its unknown value.
func (c *connected) forApply(ctx context.Context, recorded types.Object, diags *diag.Diagnostics) *clients.Cluster {
	cluster, err := c.clients.Reconnect(ctx, identityOf(recorded))
	failed(diags, connectionSummary(err), err)
	return cluster
}

var identityTypes = map[string]attr.Type{"uid": types.StringType, "eks_arn": types.StringType, "eks_created_at": types.StringType}

// clusterAttribute is every resource's "cluster".
func clusterAttribute() schema.Attribute {
	return schema.SingleNestedAttribute{
		MarkdownDescription: "The cluster that this resource belongs to. Nothing is written to any other.",
		Computed:            true,
		PlanModifiers:       []planmodifier.Object{objectplanmodifier.UseStateForUnknown()},
		Attributes: map[string]schema.Attribute{
			"uid":            schema.StringAttribute{MarkdownDescription: "The UID of its `kube-system` namespace.", Computed: true},
			"eks_arn":        schema.StringAttribute{MarkdownDescription: "Its ARN, when it is known through EKS.", Computed: true},
			"eks_created_at": schema.StringAttribute{MarkdownDescription: "When EKS created it.", Computed: true},
		},
	}
}

func identityOf(value types.Object) clients.Identity {
	field := func(name string) string {
		text, _ := value.Attributes()[name].(types.String)
		return text.ValueString()
	}
	return clients.Identity{UID: field("uid"), ARN: field("eks_arn"), CreatedAt: field("eks_created_at")}
}

func identityValue(identity clients.Identity) types.Object {
	return types.ObjectValueMust(identityTypes, map[string]attr.Value{
		"uid": stringOrNull(identity.UID), "eks_arn": stringOrNull(identity.ARN), "eks_created_at": stringOrNull(identity.CreatedAt),
	})
}

func connectionSummary(err error) string {
	if errors.Is(err, clients.ErrOtherCluster) {
		return "Wrong cluster"
	}
	return cannotConnect
}
