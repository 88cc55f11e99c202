package forecast

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhichGroupsClusterAutoscalerManages(t *testing.T) {
	group := &Group{Name: "workers", Tags: map[string]string{"k8s.io/cluster-autoscaler/enabled": "true", "team": "shop"}}
	for flags, want := range map[string]bool{
		"":                                      true,
		"--nodes=1:5:workers":                   true,
		"--nodes 1:5:gpu --nodes '0:3:workers'": true,
		"--nodes=1:5:other-workers":             false,
		"--nodes=1:5:$(GROUP)":                  true,
		"--node-group-auto-discovery=asg:tag=team=shop":        true,
		"--node-group-auto-discovery=asg:tag=team=ads":         false,
		"--node-group-auto-discovery=asg:tag=team,environment": false,
	} {
		require.Equal(t, want, group.isManagedBy(strings.Fields("./cluster-autoscaler --v=4 "+flags)), flags)
	}
}
