package tf

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Gates are the arguments that rolls and the node group guard share.
type Gates struct {
	Health types.Object `tfsdk:"health"`
	Checks types.Map    `tfsdk:"checks"`
	Soak   types.String `tfsdk:"soak"`
}

// HealthOptions gives the default for whatever is unset or unknown.
func (g Gates) HealthOptions() health.Options {
	f := Fields{g.Health}
	ignored, _ := f.Attributes()["ignore"].(types.Set)
	return health.Options{Require: Parsed(parseRequirement, f.Text("require").ValueString()), Ignore: parsedEach(parseIgnored, ElementsOf(ignored))}
}

// Definitions leaves out a check that is not known yet.
func (g Gates) Definitions(ctx context.Context) (definitions []gate.Definition) {
	checks := g.Checks.Elements()
	for _, name := range slices.Sorted(maps.Keys(checks)) {
		if object, _ := checks[name].(types.Object); !object.IsNull() && Known(ctx, object) {
			definitions = append(definitions, gate.UserCheck(checkOf(name, Fields{object})))
		}
	}
	return definitions
}

// SoakPeriod is nil while soak is unset or unknown.
func (g Gates) SoakPeriod() *time.Duration { return optionalDuration(g.Soak) }

func checkOf(name string, f Fields) check.Check {
	c := check.Check{Name: name, Alarm: Parsed(check.ParseAlarm, f.Text("cloudwatch_alarm").ValueString())}
	if query := f.object("prometheus"); !query.IsNull() {
		c.Prometheus = &check.Prometheus{
			Query:   Parsed(check.ParseQuery, query.Text("query").ValueString()),
			Service: Parsed(check.ParseService, query.Text("service").ValueString()),
			URL:     Parsed(check.ParseURL, query.Text("url").ValueString()),
		}
	}
	if job := f.object("job"); !job.IsNull() {
		c.Job = &check.Job{
			Pod: podOf(job, jobTimeout), Command: job.Texts("command"),
			ServiceAccount:     Parsed(parseTrimmedName, job.Text("service_account").ValueString()),
			EnvironmentSecrets: job.SecretNames("environment_secrets"),
		}
	}
	if network := f.object("pod_network"); !network.IsNull() {
		c.PodNetwork = new(podOf(network, check.NetworkTimeout))
	}
	return c
}

func podOf(f Fields, timeout time.Duration) check.Pod {
	return check.Pod{
		Image: Parsed(ParseImage, f.Text("image").ValueString()), Timeout: TimeoutOr(f.Text("timeout"), timeout),
		Namespace:        cmp.Or(Parsed(parseNamespace, f.Text("namespace").ValueString()), check.DefaultNamespace),
		ImagePullSecrets: f.SecretNames("image_pull_secrets"),
	}
}

func parsedEach(parse func(string) (string, error), texts []string) (values []string) {
	for _, text := range texts {
		values = append(values, Parsed(parse, text))
	}
	return values
}

// Validate finds the checks whose arguments do not go together. Limit is the argument that bounds the gates, if it is known.
func (g Gates) Validate(limitName string, limit time.Duration, diags *diag.Diagnostics) {
	for name, element := range g.Checks.Elements() {
		object, _ := element.(types.Object)
		if object.IsNull() || object.IsUnknown() {
			continue
		}
		f, at := Fields{object}, path.Root("checks").AtMapKey(name)
		// With no path, Terraform does not print the line, on which a url may have a password.
		invalid := func(detail string) { diags.AddError("Invalid "+at.String(), detail) }
		if !f.mayHaveOneOf("cloudwatch_alarm", "prometheus", "job", "pod_network") {
			invalid("Set exactly one of cloudwatch_alarm, prometheus, job and pod_network.")
		}
		query := f.object("prometheus")
		if !query.IsNull() && !query.IsUnknown() && !query.mayHaveOneOf("service", "url") {
			invalid("Set exactly one of prometheus.service and prometheus.url.")
		}
		if url := query.Text("url"); !url.IsNull() && !url.IsUnknown() {
			if _, err := check.ParseURL(url.ValueString()); err != nil {
				invalid("prometheus.url: " + err.Error() + ".")
			}
		}
		if size := len(strings.Join(f.object("job").Texts("command"), " ")); size > check.LongestText {
			invalid(fmt.Sprintf("job.command has %d bytes, and the limit is %d. Move it into the image.", size, check.LongestText))
		}
		for _, kind := range []string{"job", "pod_network"} {
			if limit > 0 && TimeoutOr(f.object(kind).Text("timeout"), 0) > limit {
				invalid(fmt.Sprintf("The wait ends after %s, before %s.timeout is reached. Raise %s.", wait.Brief(limit), kind, limitName))
			}
		}
	}
}
