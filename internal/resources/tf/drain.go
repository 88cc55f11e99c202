package tf

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
)

// DrainOptions reads a "drain" attribute. Whatever is unset, unknown or not in its schema gets its default.
func DrainOptions(settings types.Object) drain.Options {
	f := Fields{settings}
	options := drain.Options{
		Timeout:                TimeoutOr(f.Text("timeout"), drain.DefaultTimeout),
		DeleteEmptyDirData:     f.Flag("delete_emptydir_data").ValueBool(),
		EvictUnmanagedPods:     f.Flag("evict_unmanaged_pods").ValueBool(),
		StartReplacementsFirst: f.Flag("start_replacements_first").ValueBool(),
		CapacityCheck:          Parsed(parseCapacityCheck, f.Text("capacity_check").ValueString()),
	}
	for _, rule := range FieldsOfEach(f.list("rules")) {
		options.Rules = append(options.Rules, ruleOf(rule))
	}
	return options
}

// ruleOf matches nothing while its pods are not known.
func ruleOf(f Fields) drain.Rule {
	rule := drain.Rule{
		Namespace:          Parsed(parseNamespace, f.Text("namespace").ValueString()),
		Action:             Parsed(parseAction, f.Text("action").ValueString()),
		DeleteEmptyDirData: f.Flag("delete_emptydir_data").ValueBoolPointer(),
		EvictUnmanagedPods: f.Flag("evict_unmanaged_pods").ValueBoolPointer(),
		DeleteLocalVolumes: f.Flag("delete_local_volumes").ValueBoolPointer(),
		AllowStranded:      f.Flag("allow_stranded").ValueBool(),
		ForceAfter:         Parsed(ParseTimeout, f.Text("force_after").ValueString()),
	}
	switch {
	case f.IsNull(), f.IsUnknown(), !f.Text("namespace").IsNull() && rule.Namespace == "":
		rule.Selector = labels.Nothing()
	case !f.Text("selector").IsNull():
		rule.Selector = Parsed(ParseSelector, f.Text("selector").ValueString())
	}
	return rule
}

// LoadBalancerDelay reads drain.load_balancer_delay, which may be zero.
func LoadBalancerDelay(settings types.Object) time.Duration {
	return Parsed(ParseDuration, cmp.Or(Fields{settings}.Text("load_balancer_delay").ValueString(), evacuate.DefaultLoadBalancerDelay.String()))
}

// ValidateDrain finds the rules whose arguments are each well formed, and together cannot mean what was intended.
func ValidateDrain(ctx context.Context, settings types.Object, diags *diag.Diagnostics) {
	options, matchesAll := DrainOptions(settings), -1
	for i, rule := range options.Rules {
		at := path.Root("drain").AtName("rules").AtListIndex(i)
		invalid := func(detail string) { diags.AddAttributeError(at, "Invalid "+at.String(), detail) }
		everyPod := rule.Namespace == "" && rule.Selector == nil
		switch {
		case matchesAll >= 0:
			invalid(fmt.Sprintf("It would never apply, since drain.rules[%d] matches every pod and the first match decides. "+
				"Put that rule last.", matchesAll))
		case rule.ForceAfter == 0:
		case everyPod:
			invalid("With no namespace and no selector, force_after would override every budget in the cluster. Name the pods.")
		case rule.Action == drain.Leave:
			invalid(`A pod with action = "leave" is never evicted, so force_after has nothing to force. Remove one of the two.`)
		case rule.ForceAfter >= options.Timeout && Known(ctx, Fields{settings}.Text("timeout")):
			invalid("The drain gives up after " + Brief(options.Timeout) + ", before force_after is reached. " +
				"Raise drain.timeout, or lower force_after.")
		}
		if everyPod && matchesAll < 0 {
			matchesAll = i
		}
	}
}
