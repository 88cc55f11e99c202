// Package compat fails when a change would break a released configuration. The scenarios read the released state in its testdata.
package compat

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/provider"
)

var update = flag.Bool("update", false, "record additions to the schema")

const snapshotPath = "testdata/schema.tsv"

// attribute is what a configuration can rely on. A type or nested object is one too, as its attributes' parent.
type attribute struct{ kind, use string }

type snapshot map[string]attribute

func (s snapshot) add(parent string, attributes []*tfprotov6.SchemaAttribute) {
	for _, a := range attributes {
		var uses []string
		for use, applies := range map[string]bool{"required": a.Required, "optional": a.Optional, "computed": a.Computed, "sensitive": a.Sensitive} {
			if applies {
				uses = append(uses, use)
			}
		}
		slices.Sort(uses)
		entry, path := attribute{use: strings.Join(uses, ",")}, parent+"."+a.Name
		if a.NestedType != nil {
			entry.kind = "nested " + a.NestedType.Nesting.String()
			s.add(path, a.NestedType.Attributes)
		} else {
			entry.kind = strings.ReplaceAll(a.Type.String(), "tftypes.", "")
		}
		s[path] = entry
	}
}

func current(t *testing.T) snapshot {
	schemas, err := providerserver.NewProtocol6(provider.New("test")())().GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	require.NoError(t, err)
	require.Empty(t, schemas.Diagnostics)
	all := map[string]*tfprotov6.Schema{"provider": schemas.Provider}
	for name, schema := range schemas.ResourceSchemas {
		all["resource "+name] = schema
	}
	for name, schema := range schemas.DataSourceSchemas {
		all["data "+name] = schema
	}
	for name, action := range schemas.ActionSchemas {
		all["action "+name] = action.Schema
	}
	s := snapshot{}
	for name, schema := range all {
		s[name] = attribute{kind: "type", use: "-"}
		s.add(name, schema.Block.Attributes)
	}
	return s
}

// breaks lists what would fail for a configuration that was written against released.
func breaks(released, now snapshot) []string {
	var found []string
	for path, was := range released {
		is, exists := now[path]
		lost := func(use string) bool { return strings.Contains(was.use, use) && !strings.Contains(is.use, use) }
		gained := func(use string) bool { return !strings.Contains(was.use, use) && strings.Contains(is.use, use) }
		switch {
		case !exists:
			found = append(found, path+" is gone")
		case is.kind != was.kind, lost("optional"), lost("computed"), lost("required") && !gained("optional"), gained("required"), gained("sensitive"):
			found = append(found, fmt.Sprintf("%s was %v and is %v", path, was, is))
		}
	}
	for path, is := range now {
		_, existed := released[path]
		_, parentExisted := released[path[:max(0, strings.LastIndex(path, "."))]]
		if !existed && parentExisted && strings.Contains(is.use, "required") {
			found = append(found, path+" is new and required")
		}
	}
	slices.Sort(found)
	return found
}

func TestSchemaKeepsReleasedConfigurationsWorking(t *testing.T) {
	stored, err := os.ReadFile(snapshotPath)
	require.NoError(t, err)
	released, now := snapshot{}, current(t)
	for line := range strings.Lines(string(stored)) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		released[fields[0]] = attribute{kind: fields[1], use: fields[2]}
	}
	require.Empty(t, breaks(released, now))

	if *update {
		var text strings.Builder
		for _, path := range slices.Sorted(maps.Keys(now)) {
			fmt.Fprintf(&text, "%s\t%s\t%s\n", path, now[path].kind, now[path].use)
		}
		require.NoError(t, os.WriteFile(snapshotPath, []byte(text.String()), 0o644))
		return
	}
	require.Equal(t, released, now, "the schema has grown: run go test ./test/compat -update")
}

// The framework refuses an unknown element, such as [var.window], whose object has a required attribute.
func TestNoElementOfACollectionHasARequiredAttribute(t *testing.T) {
	now := current(t)
	for path, is := range now {
		if parent := now[path[:max(0, strings.LastIndex(path, "."))]]; strings.Contains(is.use, "required") {
			require.Contains(t, []string{"type", "nested SINGLE"}, parent.kind, "%s: use tf.Requires", path)
		}
	}
}

func TestBreaksAreRecognised(t *testing.T) {
	released := snapshot{
		"r":   {"type", "-"},
		"r.a": {"String", "optional"},
		"r.b": {"String", "required"},
		"r.c": {"Bool", "computed"},
		"r.d": {"Bool", "optional"},
	}
	now := snapshot{
		"r": {"type", "-"}, "r.a": {"String", "required"}, "r.b": {"String", "optional"}, "r.c": {"String", "computed"},
		"r.e": {"String", "required"}, "r.f": {"nested SINGLE", "optional"}, "r.f.g": {"String", "required"},
	}
	require.Equal(t, []string{
		"r.a was {String optional} and is {String required}", "r.c was {Bool computed} and is {String computed}", "r.d is gone", "r.e is new and required",
	}, breaks(released, now))
}
