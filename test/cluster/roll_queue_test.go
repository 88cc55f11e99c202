//go:build cluster

package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestTheFirstDrainWaitsForATaintOnlyOnTheNodesThatAreNext(t *testing.T) {
	const size = 110
	c := labtest.New(t)
	var names []string
	for i := range size {
		names = append(names, fmt.Sprintf("node-%03d", i))
	}
	c.AddNodes(lab.Docker, names...)
	c.Install(lab.Workload("web", 1, 0))
	c.Settled(size)

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var tainted atomic.Int64
	c.BeforeEviction(func() {
		tainted.Store(int64(len(slices.DeleteFunc(c.AllNodes(), func(node *corev1.Node) bool { return !drain.Avoid.IsOn(node) }))))
		interrupt()
	})
	roll := labtest.RollBy("external", selection.EveryNode{})
	roll.Drain.StartReplacementsFirst = new(false)
	require.Error(t, c.RunEngine(ctx, c.Engine(roll), rollout.AnyNode))
	require.Greater(t, tainted.Load(), int64(1))
	require.Less(t, tainted.Load(), int64(size))
	c.RequireUnmarked()
}
