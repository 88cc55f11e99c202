// Package teardowns holds the types that act when an EKS cluster or node group is destroyed: the two
// guards, the network sweep, and the data source that previews them.
package teardowns

import (
	"cmp"
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
)

// guardModel is what both guards have.
type guardModel struct {
	ID          types.String   `tfsdk:"id"`
	ClusterName types.String   `tfsdk:"cluster_name"`
	Enabled     types.Bool     `tfsdk:"enabled"`
	Cluster     types.Object   `tfsdk:"cluster"`
	Timeouts    timeouts.Value `tfsdk:"timeouts"`
}

func (m guardModel) name() string { return tf.Parsed(tf.ParseClusterName, m.ClusterName.ValueString()) }

func (m guardModel) off() bool { return m.Enabled.Equal(types.BoolValue(false)) }

// recorded is empty when the guard is new, or now names another cluster.
func (m guardModel) recorded(prior guardModel) clients.Identity {
	if m.name() != prior.name() {
		return clients.Identity{}
	}
	return tf.IdentityOf(prior.Cluster)
}

// settle fills in what the plan left open.
func (m *guardModel) settle(identity clients.Identity) {
	m.ID = tf.OrElse(m.ID, newID())
	if identity == (clients.Identity{}) {
		m.Cluster = tf.OrElse(m.Cluster, tf.NullCluster())
	} else {
		m.Cluster = tf.OrElse(m.Cluster, tf.IdentityValue(identity))
	}
}

const guardApplyTimeout = 20 * time.Minute

func drainTimeoutIn(settings types.Object) time.Duration {
	timeout, _ := settings.Attributes()["timeout"].(types.String)
	return tf.TimeoutOr(timeout, drain.DefaultTimeout)
}

// withGuardAttributes adds those of guardModel but its timeouts.
func withGuardAttributes(attributes map[string]schema.Attribute) map[string]schema.Attribute {
	attributes["id"] = randomID("It is also written to the ConfigMap `kube-system/kubecycle-teardown`. A guard whose id a later guard has overwritten is destroyed without doing anything.")
	attributes["cluster_name"] = schema.StringAttribute{
		MarkdownDescription: "The EKS cluster. The provider's Kubernetes connection must lead to it. A change moves the guard, and touches nothing in the first cluster.",
		Required:            true, Validators: []validator.String{tf.Parses(tf.ParseClusterName)},
	}
	attributes["enabled"] = schema.BoolAttribute{
		MarkdownDescription: "Once `false` is applied the guard does nothing, and can be removed without `allow_teardown`. Defaults to `true`.",
		Optional:            true, Computed: true, Default: booldefault.StaticBool(true),
	}
	attributes["cluster"] = tf.ClusterAttribute()
	return attributes
}

// planGuard fills in what both guards plan alike, and has explain say the rest if the expected cluster answers.
func (c *guarded) planGuard(ctx context.Context, plan *guardModel, expected, prior guardModel, allowedAs []string, diags *diag.Diagnostics, explain func(teardown.Target)) {
	if plan.name() != prior.name() || prior.Cluster.IsNull() && !plan.off() {
		plan.Cluster = tf.UnknownCluster()
	}
	if plan.off() || expected.name() == "" {
		return
	}
	c.warnIfAllowed(diags, allowedAs...)
	if target, live, wrong := c.reachForPlan(ctx, expected.name(), expected.recorded(prior), diags); wrong {
		plan.Cluster = tf.UnknownCluster()
	} else if live {
		explain(target)
	}
}

// takePost settles the plan, and reports whether there is a cluster in which the guard now has to claim its post.
// Turning a guard off never fails, since that is the way out when the cluster does not answer.
func (c *guarded) takePost(ctx context.Context, plan *guardModel, prior guardModel, diags *diag.Diagnostics, letGo func(teardown.Target) error) (teardown.Target, bool) {
	if !plan.off() {
		target, identity := c.reachForApply(ctx, plan.name(), plan.recorded(prior), diags)
		plan.settle(identity)
		return target, !diags.HasError()
	}
	if plan.settle(clients.Identity{}); prior.Enabled.ValueBool() {
		target, _, err := tf.ReachEKS(ctx, c.Clients, prior.name(), tf.IdentityOf(prior.Cluster), 0)
		if err == nil && target.Kube != nil {
			err = letGo(target)
		}
		tf.Warned(diags, "The guard is off, but its record stays in the cluster", cmp.Or(err, target.Unreachable))
	}
	return teardown.Target{}, false
}

type guarded struct{ tf.Connected }
