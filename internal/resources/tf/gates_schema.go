package tf

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	mostChecks  = 20
	mostSecrets = 10
	jobTimeout  = 10 * time.Minute
	seeGates    = " See the guide [Gates](../guides/gates.md)."
)

// WithGateAttributes adds the schema of Gates. Where names the nodes that checks run on, and soak describes that argument.
func WithGateAttributes(attributes map[string]schema.Attribute, where, soak string) map[string]schema.Attribute {
	attributes["soak"] = OptionalText(soak+" Alarms and queries are read throughout. While it is unset only "+
		"[the canary](../guides/gates.md#the-canary) soaks, for 30 seconds, and `0s` turns that off.", ParseDuration)
	attributes["health"] = schema.SingleNestedAttribute{
		MarkdownDescription: "How healthy the cluster must be before the next node is started." + seeGates, Optional: true,
		Attributes: map[string]schema.Attribute{
			"require": OptionalText("`no_worse`, the default: each DaemonSet that was Ready on an old node must be Ready on the new one, "+
				"and a node that stops being Ready counts against `max_surge` and `max_unavailable` until it recovers. "+
				"`healthy` also waits until every node and every critical pod is Ready. `off` asks for neither.", parseRequirement),
			"ignore": schema.SetAttribute{
				MarkdownDescription: "What is ignored by `health`, `soak` and the control plane's health check: " +
					"a DaemonSet, another workload or a pod as `namespace/name`, or a node or a target group by its name.",
				ElementType: types.StringType, Optional: true, Validators: EachParses(parseIgnored),
			},
		},
	}
	attributes["checks"] = schema.MapNestedAttribute{
		MarkdownDescription: fmt.Sprintf("Up to %d checks of your own, by name. Each sets exactly one of its four arguments. "+
			"They are stored in state and in the cluster, so put no credential into one.", mostChecks) + seeGates,
		Optional: true, NestedObject: schema.NestedAttributeObject{Attributes: checkAttributes(where)},
		Validators: []validator.Map{mapvalidator.SizeAtMost(mostChecks), mapvalidator.NoNullValues(), mapvalidator.KeysAre(Parses(parseCheckName))},
	}
	return attributes
}

func checkAttributes(where string) map[string]schema.Attribute {
	job := podAttributes("The image.", jobTimeout)
	job["command"] = schema.ListAttribute{
		MarkdownDescription: "Replaces the image's entry point. No shell reads it. The variable `NODE_NAME` names the node.",
		ElementType:         types.StringType, Optional: true, Validators: CommandValidators(),
	}
	job["service_account"] = OptionalText("The pod's service account. Without one it gets no token.", parseTrimmedName)
	job["environment_secrets"] = SecretNames("Secrets in its namespace whose keys become environment variables.")
	return map[string]schema.Attribute{
		"cloudwatch_alarm": OptionalText("The name or ARN of an alarm that must be `OK` before each node, and through its soak.", check.ParseAlarm),
		"prometheus": schema.SingleNestedAttribute{
			MarkdownDescription: "A query that must return nothing before each node, and through its soak.", Optional: true,
			Attributes: map[string]schema.Attribute{
				"query": schema.StringAttribute{
					MarkdownDescription: "PromQL, as in an alerting rule.", Required: true, Validators: []validator.String{Parses(check.ParseQuery)},
				},
				"service": OptionalText("A Service to ask through the API server's proxy, as `namespace/name:port`. "+
					"Write `namespace/https:name:port/prefix` for TLS and a route prefix. Set this or `url`.", check.ParseService),
				// Gates.Validate reads it, since Terraform prints the line of an attribute that has an error.
				"url": schema.StringAttribute{
					MarkdownDescription: "An address that the runner reaches. Its credentials go into the provider block's `prometheus`.", Optional: true,
				},
			},
		},
		"job": schema.SingleNestedAttribute{
			MarkdownDescription: "A Job that must exit with 0 on " + where + ".", Optional: true, Attributes: job,
		},
		"pod_network": schema.SingleNestedAttribute{
			MarkdownDescription: "A pod on " + where + " and one on an old node must each connect to the other. " +
				"The first must also resolve a name and reach a Service, if the second can.",
			Optional:   true,
			Attributes: podAttributes("An image with BusyBox, such as `busybox`.", check.NetworkTimeout),
		},
	}
}

func podAttributes(image string, timeout time.Duration) map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"image":              schema.StringAttribute{MarkdownDescription: image, Required: true, Validators: []validator.String{Parses(ParseImage)}},
		"namespace":          OptionalText("Where it runs. Defaults to `"+check.DefaultNamespace+"`.", parseNamespace),
		"image_pull_secrets": SecretNames("Secrets in its namespace to pull the image with."),
		"timeout":            OptionalText("How long it may take, with the pull of its image. Defaults to `"+wait.Brief(timeout)+"`.", ParseTimeout),
	}
}

// SecretNames is a list of the names of Secrets.
func SecretNames(description string) schema.Attribute {
	return schema.ListAttribute{
		MarkdownDescription: description, ElementType: types.StringType, Optional: true, Validators: []validator.List{
			listvalidator.SizeAtMost(mostSecrets), listvalidator.NoNullValues(), listvalidator.ValueStringsAre(Parses(parseTrimmedName)),
		},
	}
}

func parseTrimmedName(text string) (string, error) { return ParseObjectName(strings.TrimSpace(text)) }

func parseRequirement(text string) (health.Requirement, error) {
	return OneOf(health.NoWorse, health.Healthy, health.Off)(text)
}

// parseIgnored takes the ref of a resource too.
func parseIgnored(text string) (string, error) {
	if key, err := ParseDaemonSetRef(text); err == nil {
		return key.String(), nil
	}
	if name := strings.TrimSpace(text); len(validation.IsDNS1123Subdomain(name)) == 0 {
		return name, nil
	}
	return "", fmt.Errorf("%q is neither namespace/name nor the name of a node or a target group, in lower case", text)
}

var checkName = regexp.MustCompile(`^[\pL\pN][\pL\pN _.-]{0,62}$`)

func parseCheckName(text string) (string, error) {
	if !checkName.MatchString(text) {
		return "", errors.New("a check's name has up to 63 letters, digits, spaces, dots, hyphens and underscores")
	}
	return text, nil
}
