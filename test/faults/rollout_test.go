//go:build cluster

package faults

import (
	"context"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var awsNode = types.NamespacedName{Namespace: "kube-system", Name: "aws-node"}

func prepareMigration(c *labtest.Cluster, size int) *rollout.Rollout {
	c.DockerFleet(size)
	_, err := labtest.ApplyDaemonSet(c.T.Context(), c.Kube, awsNode, daemonset.Spec{Strategy: appsv1.OnDeleteDaemonSetStrategyType, Runtime: cri.Containerd})
	c.Must(err)
	c.Must(c.SetImage(c.T.Context(), lab.Workers, lab.Containerd))
	roll := labtest.RollBy("auto_scaling", selection.Runtime{Want: cri.Containerd})
	roll.WaitFor = []types.NamespacedName{awsNode}
	return c.Engine(roll)
}

func migration(c *labtest.Cluster, variation uint64) scenario {
	const size = 2
	roll, surge := prepareMigration(c, size), int32(variation%2)
	roll.MaxSurge = new(intstr.FromInt32(surge))
	sizes, watcher := c.GroupSizes(lab.Workers), c.WatchFleet(size-1+int(surge))
	return scenario{
		run: func(ctx context.Context) error { return c.RunEngine(ctx, roll, rollout.AnyNode) },
		verify: func() {
			launched, running := c.Instances()
			require.Equal(c.T, [2]int{2 * size, size}, [2]int{launched, running}, "instances launched, and running")
			require.Equal(c.T, map[string]int{lab.Containerd.Runtime: size}, c.Runtimes())
			require.Equal(c.T, sizes, c.GroupSizes(lab.Workers))
			require.Len(c.T, c.DaemonSets(), 1)
			requireCNIEverywhere(c)
			c.RequireUnmarked()
			watcher.Kept()
		},
	}
}

// split either splits a Docker cluster, or rolls a half-migrated one back.
func split(c *labtest.Cluster, variation uint64) scenario {
	spec := daemonset.Spec{Runtime: cri.Containerd, Strategy: appsv1.OnDeleteDaemonSetStrategyType}
	if variation%2 == 1 {
		spec.Strategy = appsv1.RollingUpdateDaemonSetStrategyType
	}
	c.AddNodes(lab.Docker, "a", "b", "c")
	c.Install(lab.CNI)
	c.Settled(3)
	if variation%4 >= 2 {
		_, err := labtest.ApplyDaemonSet(c.T.Context(), c.Kube, awsNode, spec)
		c.Must(err)
		c.AddNodes(lab.Containerd, "d")
		c.Settled(4)
		spec.Runtime = cri.Docker
	}
	pods, watcher := c.PodNames(labtest.CNISelector), c.Watch(labtest.Promises{CNI: labtest.CNISelector})
	return scenario{
		run: func(ctx context.Context) error {
			_, err := labtest.ApplyDaemonSet(ctx, c.Client, awsNode, spec)
			return err
		},
		verify: func() {
			plan, err := daemonset.NewPlan(c.T.Context(), c.Kube, awsNode, spec)
			c.Must(err)
			pending, err := plan.Pending()
			c.Must(err)
			require.Empty(c.T, pending)
			require.Equal(c.T, spec.Runtime.DefaultSocket(), plan.Socket())
			require.Equal(c.T, pods, c.PodNames(labtest.CNISelector))
			requireCNIEverywhere(c)
			watcher.Kept()
		},
	}
}

func requireCNIEverywhere(c *labtest.Cluster) {
	for _, node := range c.NodeNames() {
		require.True(c.T, kube.PodReady(c.PodOn(node, labtest.CNISelector)), "the CNI on %s", node)
	}
}
