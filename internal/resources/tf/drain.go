package tf

import (
	"context"
	"math"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
)

// DrainOptions reads a "drain" attribute. Whatever is unset, unknown or not in its schema stays zero.
func DrainOptions(settings types.Object) drain.Options {
	f := Fields{settings}
	options := drain.Options{
		Timeout:                Parsed(ParseTimeout, f.Text("timeout").ValueString()),
		DeleteEmptyDirData:     f.Flag("delete_emptydir_data").ValueBool(),
		EvictUnmanagedPods:     f.Flag("evict_unmanaged_pods").ValueBool(),
		StartReplacementsFirst: startsFirst(f.Flag("start_replacements_first")),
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

// startsFirst is nil while the argument is unset or unknown.
func startsFirst(flag types.Bool) *bool {
	if flag.IsUnknown() {
		return nil
	}
	return flag.ValueBoolPointer()
}

// LoadBalancerDelay reads drain.load_balancer_delay.
func LoadBalancerDelay(settings types.Object) *time.Duration {
	return optionalDuration(Fields{settings}.Text("load_balancer_delay"))
}

// optionalDuration may be zero. It is nil while the argument is unset or unknown.
func optionalDuration(text types.String) *time.Duration {
	duration, err := ParseDuration(text.ValueString())
	if err != nil {
		return nil
	}
	return &duration
}

// ValidateDrain reports the rules whose arguments are each well formed, and together cannot mean what was intended.
func ValidateDrain(ctx context.Context, settings types.Object, diags *diag.Diagnostics) {
	options := DrainOptions(settings)
	if !Known(ctx, Fields{settings}.Text("timeout")) {
		options.Timeout = math.MaxInt64
	}
	for i, detail := range options.WithDefaults().Validate() {
		if at := path.Root("drain").AtName("rules").AtListIndex(i); detail != "" {
			diags.AddAttributeError(at, "Invalid "+at.String(), detail)
		}
	}
}
