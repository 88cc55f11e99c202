package tf

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// OptionalText is an argument that parse validates.
func OptionalText[T any](description string, parse func(string) (T, error)) schema.Attribute {
	return schema.StringAttribute{MarkdownDescription: description, Optional: true, Validators: []validator.String{Parses(parse)}}
}

// ComputedText is a string that the provider fills in.
func ComputedText(description string) schema.Attribute {
	return schema.StringAttribute{MarkdownDescription: description, Computed: true}
}

// ApplyTimeouts is "timeouts" for a resource whose Create and Update take the Lease.
func ApplyTimeouts(ctx context.Context, fallback time.Duration) schema.Attribute {
	description := "How long the whole operation may take, waiting for the Lease included. Defaults to `" + wait.Brief(fallback) + "`."
	return timeouts.Attributes(ctx, timeouts.Opts{
		Create: true, Update: true, CreateDescription: description, UpdateDescription: description,
	})
}

// LimitedBy ends ctx at one of the timeouts.
func LimitedBy(
	ctx context.Context, timeout func(context.Context, time.Duration) (time.Duration, diag.Diagnostics), fallback time.Duration,
	diags *diag.Diagnostics,
) (context.Context, context.CancelFunc) {
	limit, faults := timeout(ctx, fallback)
	diags.Append(faults...)
	return context.WithTimeout(ctx, limit)
}

// OptionalFlag is a boolean argument that is null when unset.
func OptionalFlag(description string) schema.Attribute {
	return schema.BoolAttribute{MarkdownDescription: description, Optional: true}
}

// LabelValidators refuses a null value too, since dropping it would widen a selector.
func LabelValidators() []validator.Map {
	return []validator.Map{
		mapvalidator.KeysAre(Parses(Checked("a label key", validation.IsQualifiedName))),
		mapvalidator.ValueStringsAre(Parses(Checked("a label value", validation.IsValidLabelValue))),
		mapvalidator.NoNullValues(),
	}
}
