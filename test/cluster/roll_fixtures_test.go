//go:build cluster

package cluster_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const (
	workers = labtest.Workers

	autoScaling = "auto_scaling"
	karpenter   = "karpenter"
	external    = "external"
	restartPods = "restart_pods"
	annotate    = "annotate"
)

type rollCluster struct{ *labtest.Cluster }

// migrating is a Docker fleet whose CNI is split and whose group now launches image.
func migrating(t *testing.T, size int, image lab.Image) rollCluster {
	c := rollCluster{labtest.NewWithAWS(t)}
	c.prepare(size, image)
	return c
}

func (c rollCluster) prepare(size int, image lab.Image) {
	c.DockerFleet(size)
	c.split()
	c.Must(c.SetImage(c.T.Context(), workers, image))
}

// onMetal is migrating with no AWS behind the nodes.
func onMetal(t *testing.T, nodes ...string) rollCluster {
	c := rollCluster{labtest.New(t)}
	c.AddNodes(lab.Docker, nodes...)
	c.Install(lab.CNI)
	c.Settled(len(nodes))
	c.Install(lab.Workload("web", 3, 2))
	c.Settled(len(nodes))
	c.split()
	return c
}

func (c rollCluster) split() {
	_, err := labtest.ApplyDaemonSet(c.T.Context(), c.Kube, awsNode, daemonset.Spec{Strategy: appsv1.OnDeleteDaemonSetStrategyType, Runtime: cri.Containerd})
	c.Must(err)
}

func migration(method string) labtest.Roll {
	o := labtest.RollBy(method, selection.Runtime{Want: cri.Containerd})
	o.WaitFor = []types.NamespacedName{awsNode}
	return o
}

// runUntil interrupts the run once the condition holds, and the run has had time to see what it then sees.
func (c rollCluster) runUntil(o labtest.Roll, what string, holds func() bool) error {
	ctx, interrupt := context.WithCancel(c.T.Context())
	defer interrupt()
	result := make(chan error, 1)
	go func() { result <- c.RunEngine(ctx, c.Engine(o), rollout.AnyNode) }()
	c.Eventually(what, holds)
	seen := c.nodeReads()
	c.Eventually("the roll has looked again", func() bool { return c.nodeReads() > seen+8 || len(result) > 0 })
	interrupt()
	return <-result
}

func (c rollCluster) nodeReads() (count int) {
	for _, request := range c.Gateway.Requests() {
		if !request.IsWrite() && strings.HasPrefix(request.Path, "/api/v1/nodes") {
			count++
		}
	}
	return count
}

func (c rollCluster) status(o labtest.Roll) *rollout.Status {
	c.T.Helper()
	status, err := c.Engine(o).Status(c.T.Context(), c.Client)
	require.NoError(c.T, err)
	return status
}

func (c rollCluster) pending(o labtest.Roll) map[string]string { return c.status(o).Pending() }

func (c rollCluster) requireInstances(launched, running int) {
	c.T.Helper()
	gotLaunched, gotRunning := c.Instances()
	require.Equal(c.T, [2]int{launched, running}, [2]int{gotLaunched, gotRunning}, "instances launched, and running")
}

func (c rollCluster) requireMigrated(o labtest.Roll, size int) {
	c.T.Helper()
	require.Equal(c.T, map[string]int{lab.Containerd.Runtime: size}, c.Runtimes())
	require.Empty(c.T, c.pending(o))
	require.Len(c.T, c.DaemonSets(), 1)
	require.Empty(c.T, c.status(o).Records)
	c.RequireUnmarked()
}
