package teardowns

import (
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/stretchr/testify/require"
)

func TestWhatCountsAsAChangeOfVersions(t *testing.T) {
	with := func(key string, value types.String) types.Map {
		return types.MapValueMust(types.StringType, map[string]attr.Value{key: value})
	}
	recorded := map[string]string{"release": "1"}
	for name, test := range map[string]struct {
		recorded map[string]string
		planned  types.Map
		changes  int
	}{
		"the same":         {recorded, with("release", types.StringValue(" 1\n")), 0},
		"another":          {recorded, with("release", types.StringValue("2")), 1},
		"null":             {recorded, with("release", types.StringNull()), 1},
		"an unknown value": {recorded, with("release", types.StringUnknown()), 1},
		"an unknown map":   {recorded, types.MapUnknown(types.StringType), 1},
		"a renamed key":    {recorded, with("ami", types.StringValue("2")), 0},
		"a first value":    {nil, with("release", types.StringUnknown()), 0},
	} {
		require.Len(t, changedVersions(test.recorded, test.planned), test.changes, name)
	}
}
