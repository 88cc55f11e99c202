package resources

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// optionalText is an argument that parse validates.
func optionalText[T any](description string, parse func(string) (T, error)) schema.Attribute {
	return schema.StringAttribute{MarkdownDescription: description, Optional: true, Validators: []validator.String{Parses(parse)}}
}

func computedText(description string) schema.Attribute {
	return schema.StringAttribute{MarkdownDescription: description, Computed: true}
}

func applyTimeouts(ctx context.Context, fallback time.Duration) schema.Attribute {
	description := "How long the whole operation may take, waiting for the Lease included. Defaults to `" + brief(fallback) + "`."
	return timeouts.Attributes(ctx, timeouts.Opts{Create: true, Update: true, CreateDescription: description, UpdateDescription: description})
}

// brief writes a round duration as people do: 15m, not 15m0s.
func brief(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}

func randomID(purpose string) schema.Attribute {
	return schema.StringAttribute{MarkdownDescription: "A random id. " + purpose, Computed: true, PlanModifiers: []planmodifier.String{stringplanmodifier.UseStateForUnknown()}}
}

func newID() types.String { return types.StringValue(strings.ToLower(rand.Text())) }

// limitedBy ends ctx at one of the timeouts.
func limitedBy(ctx context.Context, timeout func(context.Context, time.Duration) (time.Duration, diag.Diagnostics), fallback time.Duration, diags *diag.Diagnostics) (context.Context, context.CancelFunc) {
	limit, faults := timeout(ctx, fallback)
	diags.Append(faults...)
	return context.WithTimeout(ctx, limit)
}

func optionalFlag(description string) schema.Attribute {
	return schema.BoolAttribute{MarkdownDescription: description, Optional: true}
}

// labelValidators refuses a null value too, since dropping it would widen a selector.
func labelValidators() []validator.Map {
	return []validator.Map{
		mapvalidator.KeysAre(Parses(parseLabelKey)), mapvalidator.ValueStringsAre(Parses(parseLabelValue)), mapvalidator.NoNullValues(),
	}
}
