// Package tf is the Terraform plumbing that the families of types share: connections, diagnostics,
// parsers, values and common attributes.
package tf

import (
	"context"
	"errors"
	"slices"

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
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// The summaries of a failure to reach the cluster, and of a connection that will not last.
const (
	CannotConnect = "Cannot connect to the cluster"
	TokenExpires  = "The connection may expire before the work is done"
)

// Connected is embedded in every resource. It decides what each state of the connection
// means for refresh, plan and apply.
type Connected struct{ Clients *clients.Clients }

// Configure takes the provider's clients.
func (c *Connected) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	c.Clients, _ = req.ProviderData.(*clients.Clients) // nil during validation
}

// Reading is embedded in every data source.
type Reading struct{ Clients *clients.Clients }

// Configure takes the provider's clients.
func (r *Reading) Configure(_ context.Context, req datasource.ConfigureRequest, _ *datasource.ConfigureResponse) {
	r.Clients, _ = req.ProviderData.(*clients.Clients)
}

// ForRefresh returns nil when there is nothing to read; resp then says why, if need be.
func (c *Connected) ForRefresh(ctx context.Context, recorded types.Object, resp *resource.ReadResponse) *clients.Cluster {
	cluster, err := c.Clients.Reconnect(ctx, IdentityOf(recorded))
	switch {
	case err == nil, errors.Is(err, clients.ErrUnknown), errors.Is(err, clients.ErrOtherCluster): // the plan reports it
	case errors.Is(err, clients.ErrGone):
		resp.State.RemoveResource(ctx)
	case c.Clients.DoesWithout(ctx, err): // an error would block the AWS-only cleanup
		Warned(&resp.Diagnostics, CannotConnect, err)
	default:
		Failed(&resp.Diagnostics, CannotConnect, c.WithWayOut(err))
	}
	return cluster
}

// WithWayOut adds how to destroy the resources of a cluster that does not answer.
func (c *Connected) WithWayOut(err error) error {
	if !clients.OutOfReach(err) {
		return err
	}
	problems := slices.Clone(wait.Explain(err))
	switch {
	case c.Clients.EKSCluster == "":
		problems[0].Remedy += "\nIf the cluster is gone for good, set KUBECYCLE_ALLOW_TEARDOWN to its name and destroy again: " +
			"its resources then leave the state without it."
	case c.Clients.TearsDownCluster():
		problems[0].Remedy += "\n" + teardown.HowToAllowAWSOnly(c.Clients.EKSCluster)
	}
	return problems
}

// ForPlan returns nil when the plan must do without the cluster.
func (c *Connected) ForPlan(ctx context.Context, recorded types.Object, resp *resource.ModifyPlanResponse) *clients.Cluster {
	cluster, err := c.Clients.Reconnect(ctx, IdentityOf(recorded))
	switch {
	case err == nil, errors.Is(err, clients.ErrUnknown), errors.Is(err, clients.ErrGone):
	case errors.Is(err, clients.ErrNotConfigured):
		Failed(&resp.Diagnostics, CannotConnect, err)
	case errors.Is(err, clients.ErrOtherCluster):
		// An error now would also block -replace, the way out. So plan an update, which fails.
		Warned(&resp.Diagnostics, "Wrong cluster: apply will fail", err)
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("cluster"), UnknownCluster())...)
	default:
		Warned(&resp.Diagnostics, "Planned without the cluster, which must answer by the time of apply", err)
	}
	return cluster
}

// ForDestroyPlan returns nil, and says nothing, unless the recorded cluster answers: no warning is worth holding up a destroy.
func (c *Connected) ForDestroyPlan(ctx context.Context, recorded types.Object) *clients.Cluster {
	cluster, _ := c.Clients.Reconnect(ctx, IdentityOf(recorded))
	return cluster
}

// ForApply returns nil, with an error, unless the recorded cluster answers. Create passes its unknown value.
func (c *Connected) ForApply(ctx context.Context, recorded types.Object, diags *diag.Diagnostics) *clients.Cluster {
	cluster, err := c.Clients.Reconnect(ctx, IdentityOf(recorded))
	Failed(diags, ConnectionSummary(err), err)
	return cluster
}

var identityTypes = map[string]attr.Type{"uid": types.StringType, "eks_arn": types.StringType, "eks_created_at": types.StringType}

// UnknownCluster is the value of "cluster" that apply fills in.
func UnknownCluster() types.Object { return types.ObjectUnknown(identityTypes) }

// NullCluster is the value of "cluster" when none is recorded.
func NullCluster() types.Object { return types.ObjectNull(identityTypes) }

// ClusterAttribute is every resource's "cluster".
func ClusterAttribute() schema.Attribute {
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

// IdentityOf reads "cluster". A null or unknown one gives the zero Identity.
func IdentityOf(value types.Object) clients.Identity {
	field := func(name string) string {
		text, _ := value.Attributes()[name].(types.String)
		return text.ValueString()
	}
	return clients.Identity{UID: field("uid"), ARN: field("eks_arn"), CreatedAt: field("eks_created_at")}
}

// IdentityValue is the reverse of IdentityOf.
func IdentityValue(identity clients.Identity) types.Object {
	return types.ObjectValueMust(identityTypes, map[string]attr.Value{
		"uid": StringOrNull(identity.UID), "eks_arn": StringOrNull(identity.ARN), "eks_created_at": StringOrNull(identity.CreatedAt),
	})
}

// ConnectionSummary tells the wrong cluster from one that does not answer.
func ConnectionSummary(err error) string {
	if errors.Is(err, clients.ErrOtherCluster) {
		return "Wrong cluster"
	}
	return CannotConnect
}
