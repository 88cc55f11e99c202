package tf

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
)

// Requires takes the place of Required inside a list or map of objects. The framework reads the attributes of an
// unknown element as null, so Required would refuse windows = [var.window] at validate.
func Requires(names ...string) []validator.Object { return []validator.Object{requires(names)} }

type requires []string

func (r requires) Description(context.Context) string { return "sets " + strings.Join(r, " and ") }

func (r requires) MarkdownDescription(ctx context.Context) string { return r.Description(ctx) }

// ValidateObject gives its errors no path, since Terraform would print the object with any credentials in it.
func (r requires) ValidateObject(_ context.Context, req validator.ObjectRequest, resp *validator.ObjectResponse) {
	for _, name := range r {
		if value, known := req.ConfigValue.Attributes()[name]; known && value.IsNull() {
			resp.Diagnostics.AddError("Invalid "+req.Path.String(), "It needs "+name+".")
		}
	}
}
