//go:build cluster

package cluster_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// keepStatus plays a kubelet that has started again and reported its node, but not yet this pod.
func (c rollCluster) keepStatus(kept *corev1.Pod) {
	c.Nodes.Behave(func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		if pod.UID == kept.UID {
			*status = *kept.Status.DeepCopy()
		}
	})
}

func TestAPodThatWasReadyOnTheOldRuntimeIsReplacedAfterAnUpgradeInPlace(t *testing.T) {
	c, o := onMetal(t, "a", "b"), migration(external)
	old := c.PodOn("a", labtest.CNISelector)
	c.keepStatus(old)
	c.WhenDrained(func(ctx context.Context, node string) error {
		return c.Nodes.Change(ctx, node, func(m *lab.Machine) { m.Image = lab.Containerd })
	})
	require.NoError(t, c.ApplyRoll(o))
	now := c.PodOn("a", labtest.CNISelector)
	require.NotEqual(t, old.UID, now.UID)
	require.True(t, kube.PodReady(now))
	c.requireMigrated(o, 2)
}

func TestAPodIsNotReadyOnANodeThatHasLeftItsRuntime(t *testing.T) {
	c := onMetal(t, "a", "b")
	family, err := daemonset.Load(t.Context(), c.Client, awsNode)
	c.Must(err)
	pods, err := family.PodsOn(t.Context(), "a")
	c.Must(err)
	node := c.Node("a")
	for runtime, ready := range map[string]bool{lab.Docker.Runtime: true, "docker://28.0.1": true, "": true, lab.Containerd.Runtime: false} {
		node.Status.NodeInfo.ContainerRuntimeVersion = runtime
		if problems := family.NotReadyOn(pods, node); ready {
			require.Empty(t, problems, runtime)
		} else {
			require.ErrorContains(t, problems.Err(), "its status is still that of its containers on docker")
		}
	}
}

func TestANodeThatRebootedPassesOnlyOnceItsPodsAreReportedAgain(t *testing.T) {
	c := rollCluster{labtest.New(t)}
	c.AddNodes(lab.Docker, "a", "b")
	c.Install(lab.CNI)
	c.Settled(2)
	old := c.PodOn("a", labtest.CNISelector)
	c.Eventually("the node has reported since its pod started", func() bool {
		c.Must(c.Nodes.Change(t.Context(), "a", func(m *lab.Machine) { m.BootID = "first" }))
		return kube.NodeCondition(c.Node("a"), corev1.NodeReady).LastHeartbeatTime.After(old.Status.StartTime.Time)
	})
	c.keepStatus(old)
	c.WhenDrained(func(ctx context.Context, node string) error {
		return c.Nodes.Change(ctx, node, func(m *lab.Machine) { m.Image.Runtime, m.BootID = "docker://28.0.1", "second" })
	})
	newer, err := cri.ParseConstraint(">= 28")
	c.Must(err)
	o := labtest.RollBy(external, selection.Runtime{Want: cri.Docker, Version: newer})
	for range 2 {
		c.FailAt(o, "has not been reported since node a rebooted")
		require.True(t, c.Node("a").Spec.Unschedulable)
		require.False(t, c.announced("Draining", "b"))
	}

	old = old.DeepCopy()
	for _, container := range old.Status.ContainerStatuses {
		container.State.Running.StartedAt = metav1.Now().Rfc3339Copy()
	}
	c.keepStatus(old)
	require.NoError(t, c.ApplyRoll(o))
	require.Equal(t, map[string]int{"docker://28.0.1": 2}, c.Runtimes())
	c.RequireUnmarked()
}
