package tf

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// Known reports whether nothing in the values, however deep, waits for apply.
func Known(ctx context.Context, values ...attr.Value) bool {
	return !slices.ContainsFunc(values, func(value attr.Value) bool {
		raw, err := value.ToTerraformValue(ctx)
		return err != nil || !raw.IsFullyKnown()
	})
}

// StringsOf reads a map of strings, leaving out null and unknown values.
func StringsOf(value types.Map) map[string]string {
	plain := map[string]string{}
	for key, element := range value.Elements() {
		if text, ok := element.(types.String); ok && !text.IsNull() && !text.IsUnknown() {
			plain[key] = text.ValueString()
		}
	}
	return plain
}

// ElementsOf reads a list or set of strings, leaving out null and unknown values.
func ElementsOf(value interface{ Elements() []attr.Value }) []string {
	var plain []string
	for _, element := range value.Elements() {
		if text, ok := element.(types.String); ok && !text.IsNull() && !text.IsUnknown() {
			plain = append(plain, text.ValueString())
		}
	}
	return plain
}

// StringMap is never null, so that "none" compares equal to an empty map.
func StringMap(plain map[string]string) types.Map {
	elements := make(map[string]attr.Value, len(plain))
	for key, value := range plain {
		elements[key] = types.StringValue(value)
	}
	return types.MapValueMust(types.StringType, elements)
}

// StringList is never null, like StringMap.
func StringList(plain []string) types.List {
	elements := make([]attr.Value, len(plain))
	for i, value := range plain {
		elements[i] = types.StringValue(value)
	}
	return types.ListValueMust(types.StringType, elements)
}

// StringOrNull is null for the empty string.
func StringOrNull(value string) types.String {
	if value == "" {
		return types.StringNull()
	}
	return types.StringValue(value)
}

// OrElse keeps what the plan promised, and fills in what it left open.
func OrElse[T attr.Value](planned, actual T) T {
	if planned.IsUnknown() {
		return actual
	}
	return planned
}

// Describe gives one "key: value" line an entry, in order of key.
func Describe(entries map[string]string) []string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		lines = append(lines, "  "+key+": "+entries[key])
	}
	return lines
}
