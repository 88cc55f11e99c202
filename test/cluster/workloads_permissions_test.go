//go:build slow

package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// A roll that asked for less than it uses would meet the denial half-way.
func TestARollAsksForEveryPermissionThatItUses(t *testing.T) {
	c, o := inGroup(t, 1), replacing()
	c.Install(lab.Workload("web", 2, 1), lab.BoundVolume("data", "csi: {driver: example.com, volumeHandle: data}"), shaped("db", 1, 0, mountsData))
	c.Settled(1)
	o.Drain.StartReplacementsFirst = new(true)
	c.GrantOnly(append(c.Engine(o).ApplyRules(), kube.Allow("", "events", "create")))
	require.NoError(t, c.ApplyRoll(o))
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 1}, c.Runtimes())
}

func TestNoInstanceIsDetachedThatTheRollMayNotTerminate(t *testing.T) {
	c := inGroup(t, 1)
	c.WithholdInAWS("ec2:TerminateInstances")
	require.ErrorContains(t, c.ApplyRoll(replacing()), "lack the action ec2:TerminateInstances")
	launched, _ := c.Instances()
	require.Equal(t, 1, launched)
}
