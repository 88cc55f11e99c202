package tf

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const mostRules = 100

// DrainAttribute is "drain". The texts are for what differs between a roll and a guard.
func DrainAttribute(timeout, capacityDefault string) schema.Attribute {
	return schema.SingleNestedAttribute{
		MarkdownDescription: "How a node is emptied. `karpenter.sh/do-not-disrupt` is always honoured, " +
			"and so are budgets unless a rule has `force_after`. See the guide [Moving workloads](../guides/workloads.md).",
		Optional: true,
		Attributes: map[string]schema.Attribute{
			"timeout": OptionalText(timeout+" Defaults to `"+wait.Brief(drain.DefaultTimeout)+"`.", ParseTimeout),
			"delete_emptydir_data": OptionalFlag("Evicts pods with `emptyDir` volumes, whose data is lost. Volumes in memory, " +
				"and those that the pod marks as safe to evict, need no consent. Defaults to `false`."),
			"evict_unmanaged_pods": OptionalFlag("Evicts pods that no controller would recreate. Defaults to `false`."),
			"load_balancer_delay": OptionalText("How long a load balancer gets to drop a node, or to find a new pod healthy, "+
				"where its targets cannot be read from AWS. "+
				"Defaults to `"+wait.Brief(evacuate.DefaultLoadBalancerDelay)+"`.", ParseDuration),
			"capacity_check": OptionalText("`eventual` refuses a pod that would fit on no node, even once its own is back or replaced. "+
				"`strict` also refuses one that would have to wait for that, or for an autoscaler. `off` checks nothing. "+
				capacityDefault, parseCapacityCheck),
			"start_replacements_first": OptionalFlag("Starts a Deployment's new pod before it evicts the old one, " +
				"so that even a single replica moves with no downtime. This applies to a `RollingUpdate` Deployment that may surge " +
				"and has no `ReadWriteOnce` volume, where both pods fit. It is on unless it is `false`. Only `true` also moves pods " +
				"whose budget has `maxUnavailable: 0` or `minAvailable: 100%`."),
			"rules": schema.ListNestedAttribute{
				MarkdownDescription: fmt.Sprintf("Up to %d rules for particular pods. The first that matches a pod decides.", mostRules),
				Optional:            true, NestedObject: schema.NestedAttributeObject{Attributes: ruleAttributes()},
				Validators: []validator.List{listvalidator.SizeAtMost(mostRules), listvalidator.NoNullValues()},
			},
		},
	}
}

func ruleAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"namespace": OptionalText("The pods' namespace. Defaults to all.", parseNamespace),
		"selector":  OptionalText("A label selector, such as `app in (cache, thumbnails)`. Defaults to all pods.", ParseSelector),
		"action": OptionalText("`evict`, to evict it at once, as far as its budget allows; `wait` until the pod finishes by itself; "+
			"`last`, to evict it after all others; or `leave`, to leave it running until its node is terminated. "+
			"While it is unset, a pod is evicted once [that is safe](../guides/workloads.md#what-is-not-evicted).", parseAction),
		"delete_emptydir_data": OptionalFlag("Overrides `drain.delete_emptydir_data` for these pods."),
		"evict_unmanaged_pods": OptionalFlag("Overrides `drain.evict_unmanaged_pods` for these pods."),
		"delete_local_volumes": OptionalFlag("Lets a node end although it holds these pods' local volumes or `hostPath` data, which is lost. " +
			"Their claims are deleted, so that the controller starts afresh. A claim that no pod names is matched by its own labels."),
		"allow_stranded": OptionalFlag("Evicts these pods even if they have nowhere to go, and does not wait for them to recover."),
		"force_after": OptionalText("Once the drain has lasted this long, deletes the pod in spite of its budget or a webhook. "+
			"It must be shorter than `drain.timeout`, and the rule needs a `namespace` or a `selector`.", ParseTimeout),
	}
}

func parseCapacityCheck(text string) (drain.CapacityCheck, error) {
	return OneOf(drain.Eventual, drain.Strict, drain.Off)(text)
}

func parseAction(text string) (drain.Action, error) {
	return OneOf(drain.Evict, drain.Wait, drain.Last, drain.Leave)(text)
}

func parseNamespace(text string) (string, error) { return ParseShortName(strings.TrimSpace(text)) }

// ParseSelector refuses an empty one, which would give a rule's consents to every pod.
func ParseSelector(text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err == nil && selector.Empty() {
		err = errors.New("it is empty; leave it out to match everything")
	}
	if err != nil {
		return labels.Nothing(), fmt.Errorf(`%q is not a label selector such as "app=web" or "app in (a, b), !canary": %w`, text, err)
	}
	return selector, nil
}
