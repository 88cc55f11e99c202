package resources

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
)

// guardModel is what both guards have.
type guardModel struct {
	ID          types.String   `tfsdk:"id"`
	ClusterName types.String   `tfsdk:"cluster_name"`
	Enabled     types.Bool     `tfsdk:"enabled"`
	Cluster     types.Object   `tfsdk:"cluster"`
	Timeouts    timeouts.Value `tfsdk:"timeouts"`
}

func (m guardModel) name() string { return parsed(ParseClusterName, m.ClusterName.ValueString()) }

func (m guardModel) off() bool { return m.Enabled.Equal(types.BoolValue(false)) }

// recorded is empty when the guard is new, or now names another cluster.
func (m guardModel) recorded(prior guardModel) clients.Identity {
	if m.name() != prior.name() {
		return clients.Identity{}
	}
	return identityOf(prior.Cluster)
}

// settle fills in what the plan left open.
func (m *guardModel) settle(identity clients.Identity) {
	m.ID = orElse(m.ID, newID())
	if identity == (clients.Identity{}) {
		m.Cluster = orElse(m.Cluster, types.ObjectNull(identityTypes))
	} else {
		m.Cluster = orElse(m.Cluster, identityValue(identity))
	}
}

const guardApplyTimeout = 20 * time.Minute

// limitedBy ends ctx at one of the timeouts.
func limitedBy(ctx context.Context, timeout func(context.Context, time.Duration) (time.Duration, diag.Diagnostics), fallback time.Duration, diags *diag.Diagnostics) (context.Context, context.CancelFunc) {
	limit, faults := timeout(ctx, fallback)
	diags.Append(faults...)
	return context.WithTimeout(ctx, limit)
}

func timeoutOr(value types.String, fallback time.Duration) time.Duration {
	return cmp.Or(parsed(parseTimeout, value.ValueString()), fallback)
}

func drainTimeoutIn(settings types.Object) time.Duration {
	timeout, _ := settings.Attributes()["timeout"].(types.String)
	return timeoutOr(timeout, drain.DefaultTimeout)
}

func randomID(purpose string) schema.Attribute {
	return schema.StringAttribute{MarkdownDescription: "A random id. " + purpose, Computed: true, PlanModifiers: []planmodifier.String{stringplanmodifier.UseStateForUnknown()}}
}

func newID() types.String { return types.StringValue(strings.ToLower(rand.Text())) }

// withGuardAttributes adds those of guardModel but its timeouts.
func withGuardAttributes(attributes map[string]schema.Attribute) map[string]schema.Attribute {
	attributes["id"] = randomID("It is also written to the ConfigMap `kube-system/kubecycle-teardown`. A guard whose id a later guard has overwritten is destroyed without doing anything.")
	attributes["cluster_name"] = schema.StringAttribute{
		MarkdownDescription: "The EKS cluster. The provider's Kubernetes connection must lead to it. A change moves the guard, and touches nothing in the first cluster.",
		Required:            true, Validators: []validator.String{Parses(ParseClusterName)},
	}
	attributes["enabled"] = schema.BoolAttribute{
		MarkdownDescription: "Once `false` is applied the guard does nothing, and can be removed without `allow_teardown`. Defaults to `true`.",
		Optional:            true, Computed: true, Default: booldefault.StaticBool(true),
	}
	attributes["cluster"] = clusterAttribute()
	return attributes
}

// awsID reads an id such as vpc-0a1b2c3d in any letter case.
func awsID(prefix string) func(string) (string, error) {
	pattern := regexp.MustCompile(`^` + prefix + `-[0-9a-f]{8,17}$`)
	return func(text string) (string, error) {
		id := strings.ToLower(strings.TrimSpace(text))
		if !pattern.MatchString(id) {
			return "", fmt.Errorf("%q is not an id such as %s-0a1b2c3d4e5f60718; a name or an ARN will not do", text, prefix)
		}
		return id, nil
	}
}

var (
	parseVPCID           = awsID("vpc")
	parseSecurityGroupID = awsID("sg")
)

// eachParses validates a set of strings.
func eachParses[T any](parse func(string) (T, error)) []validator.Set {
	return []validator.Set{setvalidator.ValueStringsAre(Parses(parse)), setvalidator.NoNullValues()}
}

// parsedSet is nil for an unset attribute, and empty for [].
func parsedSet[T any](parse func(string) (T, error), set types.Set) []T {
	if set.IsNull() {
		return nil
	}
	values := []T{}
	for _, text := range elementsOf(set) {
		values = append(values, parsed(parse, text))
	}
	return values
}

const (
	ownGroupsDescription = "Security groups that only this cluster's nodes or pods use. A CNI's network interface with no cluster tag counts as the cluster's when it is in one of them, " +
		"or in a group tagged `kubernetes.io/cluster/<name> = owned`. The groups themselves are never deleted."
	extraNamesDescription = "Other names under which this cluster's controllers tagged what they made, such as a wrong `--cluster-name` or Cilium's `cluster.name`. The name of an EKS cluster that exists is refused."
)
