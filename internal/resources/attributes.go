package resources

import (
	"context"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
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
