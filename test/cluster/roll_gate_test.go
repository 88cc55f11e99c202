//go:build cluster

package cluster_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestABlockedDrainEndsUncordonedWithNothingTerminated(t *testing.T) {
	c, o := migrating(t, 1, lab.Containerd), migration(autoScaling)
	c.Install(lab.Unevictable("db"))
	c.Settled(1)
	old := c.NodeNames()[0]
	o.Drain.Timeout = 2 * time.Second

	err := c.ApplyRoll(o)
	require.ErrorContains(t, err, "Cannot drain node "+old)
	require.ErrorContains(t, err, "can never be evicted: PodDisruptionBudget shop/db needs 1 of 1 replicas")
	require.ErrorContains(t, err, "Back in service, with nothing terminated: "+old)
	c.requireInstances(2, 2)
	c.RequireUnmarked()

	c.Install(lab.Workload("db", 2, 1))
	o.Drain.Timeout = labtest.Patience
	require.NoError(t, c.ApplyRoll(o))
	c.requireMigrated(o, 1)
	c.requireInstances(2, 1)
}

func TestAWorkloadThatDoesNotRecoverStopsTheRollAndEachRetry(t *testing.T) {
	c, o := migrating(t, 1, lab.Containerd), migration(autoScaling)
	c.Install(lab.Workload("web", 3, 0))
	o.Drain.Rules = []drain.Rule{{Action: drain.Evict}}
	c.Nodes.Behave(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if pod.Labels["app"] == "web" && machine.Image.ID == lab.Containerd.ID {
			lab.SetReady(status, corev1.ConditionFalse)
		}
	})
	old := c.NodeNames()[0]
	c.FailAt(o, "Deployment shop/web has 0 of the 3 Ready pods")
	c.requireInstances(2, 2)
	require.Contains(t, c.NodeNames(), old)

	c.FailAt(o, "has 0 of the 3 Ready pods")
	c.requireInstances(2, 2)

	c.Nodes.Behave(nil)
	require.NoError(t, c.ApplyRoll(o))
	c.requireMigrated(o, 1)
}

// announced reports whether the roll has written this Event about a node that exists.
func (c rollCluster) announced(reason, node string) bool {
	about := metav1.ListOptions{FieldSelector: "reason=" + reason + ",involvedObject.uid=" + string(c.Node(node).UID)}
	events, err := c.Kube.CoreV1().Events("default").List(c.T.Context(), about)
	c.Must(err)
	return len(events.Items) > 0
}

func TestSoakFailsOnAnOOMKillWithTheOldNodeIntact(t *testing.T) {
	c, o := migrating(t, 1, lab.Containerd), migration(autoScaling)
	o.Gates = []gate.Definition{gate.Soak(6 * time.Second)}
	old := c.NodeNames()[0]
	result := make(chan error, 1)
	go func() { result <- c.ApplyRoll(o) }()
	c.Eventually("the soak has begun", func() bool { return c.announced("Soaking", old) })
	var restarts atomic.Int32
	c.Eventually("the soak has failed", func() bool {
		count := restarts.Add(1)
		c.Nodes.Behave(func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
			if pod.Labels["app"] == "web" {
				status.ContainerStatuses[0].RestartCount = count
				status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137}
			}
		})
		return len(result) > 0
	})
	require.ErrorContains(t, <-result, "was killed for lack of memory during the soak")
	require.Contains(t, c.NodeNames(), old)
	c.RequireOneHeld()

	o.Gates = nil
	engine, soaks := c.Engine(o), 0
	engine.Progress = func(event rollout.Event) { soaks += strings.Count(event.EventReason, "Soaking") }
	require.NoError(t, c.RunEngine(t.Context(), engine, rollout.AnyNode))
	require.Positive(t, soaks, "the record's soak holds, although the argument is gone")
	c.requireMigrated(o, 1)
}

func TestMarksDuringADrain(t *testing.T) {
	c, o := migrating(t, 2, lab.Containerd), migration(autoScaling)
	var during []*corev1.Node
	c.BeforeEviction(func() { during = c.AllNodes() })
	require.NoError(t, c.ApplyRoll(o))

	draining, next, surge := during[0], during[1], during[2]
	require.True(t, draining.Spec.Unschedulable)
	require.Contains(t, draining.Labels, corev1.LabelNodeExcludeBalancers)
	require.False(t, next.Spec.Unschedulable)
	require.NotContains(t, next.Labels, corev1.LabelNodeExcludeBalancers)
	require.Contains(t, next.Spec.Taints, corev1.Taint{Key: "kubecycle.io/next", Effect: corev1.TaintEffectPreferNoSchedule})
	require.Equal(t, "true", surge.Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"])
}
