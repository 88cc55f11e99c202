package autoscaling

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
)

// spread has an instance for each letter, in that zone. Its id is its place.
func spread(zones string) *cloud.Group {
	group := &cloud.Group{Zones: []string{"a", "b", "c"}, Balanced: true, Templates: []cloud.Template{{ID: "lt"}}, Desired: len(zones), Max: 9}
	for i, zone := range zones {
		group.Instances = append(group.Instances, cloud.Instance{ID: fmt.Sprint(i), Zone: string(zone), State: "InService"})
	}
	return group
}

func TestASurgeKeepsTheZonesLevel(t *testing.T) {
	for name, test := range map[string]struct {
		zones, old string
		grownFor   []string
		want       string
	}{
		"level":                            {"abc", "1", nil, "b"},
		"from the fullest zone":            {"aabc", "0", nil, "b"},
		"from another":                     {"aabc", "3", nil, "c"},
		"beside a surge for another zone":  {"abca", "1", []string{"0"}, "b"},
		"beside a surge for the same zone": {"aabbcca", "1", []string{"0"}, ""},
		"after that one's old instance":    {"abbcca", "0", []string{"gone"}, "a"},
		"uneven from the start":            {"aaaab", "0", nil, "c"},
	} {
		require.Equal(t, test.want, surgeZone(spread(test.zones), test.old, sets.New(test.grownFor...)), name)
	}
	suspended := spread("aabc")
	suspended.Suspended = []string{"AZRebalance"}
	require.Equal(t, "a", surgeZone(suspended, "0", nil))
}

func TestWhatKeepsAGroupFromGrowing(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*cloud.Group)
		want   string
	}{
		"nothing":                  {func(*cloud.Group) {}, ""},
		"its maximum":              {func(g *cloud.Group) { g.Max = 3 }, "at its maximum"},
		"it detaches":              {func(g *cloud.Group) { g.Max, g.Balanced = 3, false }, ""},
		"weights":                  {func(g *cloud.Group) { g.Instances[0].Weight = 2 }, "weights"},
		"a warm pool":              {func(g *cloud.Group) { g.WarmPool = true }, "a chosen zone"},
		"a launch configuration":   {func(g *cloud.Group) { g.Templates[0].ID = "" }, "a chosen zone"},
		"Spot in one zone":         {func(g *cloud.Group) { g.MixesSpot, g.Zones = true, []string{"a"} }, ""},
		"Spot with no rebalancing": {func(g *cloud.Group) { g.MixesSpot, g.Suspended = true, []string{"AZRebalance"} }, ""},
	} {
		group := spread("abc")
		test.change(group)
		obstacle, found := obstacleToGrowth(group)
		require.Equal(t, test.want != "", found, name)
		require.Contains(t, obstacle.Cause, test.want, name)
	}
}
