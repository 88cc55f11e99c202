//go:build cluster

package production_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestAGroupShapesItsNodes(t *testing.T) {
	c := labtest.NewWithAWS(t)
	c.Must(c.CreateGroup(t.Context(), lab.Group{Name: "special", Size: 1, Image: lab.Docker, Zone: "eu-west-1b", Tags: map[string]string{
		lab.TaintTag + "dedicated": "ml:NoSchedule", lab.AllocatableTag + "cpu": "2", lab.DeviceTag + "example.com/fpga": "1",
	}}))
	c.Settled(1)
	c.Eventually("the device is reported", func() bool { return len(c.AllNodes()[0].Status.Allocatable) == 5 })
	node := c.AllNodes()[0]
	require.Equal(t, "eu-west-1b", node.Labels[corev1.LabelTopologyZone])
	require.Equal(t, []corev1.Taint{{Key: "dedicated", Value: "ml", Effect: corev1.TaintEffectNoSchedule}}, node.Spec.Taints)
	require.Equal(t, "2", node.Status.Allocatable.Cpu().String())
}

func TestChangesToAMachineAtTheSameTimeAreAllReported(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	for range 5 {
		var changes errgroup.Group
		before := len(c.AllNodes()[0].Status.Allocatable)
		for i := range 8 {
			device := corev1.ResourceList{corev1.ResourceName(fmt.Sprint("example.com/device-", before+i)): resource.MustParse("1")}
			changes.Go(func() error {
				return c.Nodes.Change(t.Context(), "a", func(m *lab.Machine) {
					maps.Copy(device, m.Allocatable)
					m.Allocatable = device
				})
			})
		}
		c.Must(changes.Wait())
		require.Len(t, c.AllNodes()[0].Status.Allocatable, before+8)
	}
}

func TestPodsTakeTimeToStartAndStop(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	c.Nodes.SetPodTimes(time.Hour, time.Hour)
	c.Install(lab.Workload("web", 1, 0))
	first := c.PodOn("a", "app=web")
	require.Equal(t, corev1.PodRunning, first.Status.Phase)
	require.False(t, kube.PodReady(first))

	exists := func() bool {
		pods, err := c.Kube.PodsOn(t.Context(), "a")
		c.Must(err)
		return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == first.UID })
	}
	c.Must(c.Kube.CoreV1().Pods("shop").Delete(t.Context(), first.Name, metav1.DeleteOptions{}))
	c.PodOn("a", "app=web")
	require.True(t, exists(), "the deleted pod lingers")

	c.Nodes.SetPodTimes(time.Millisecond, 100*time.Millisecond)
	c.Eventually("the deleted pod has gone", func() bool { return !exists() })
	c.Settled(1)
}

func TestSettleLeavesNoTraceOnADaemonSetThatCountedADeletedNode(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	c.AddNodes(lab.Broken, "b")
	c.Install(lab.CNI)
	c.Eventually("the DaemonSet has 1 of 2 Ready", func() bool {
		status := c.DaemonSets()["aws-node"].Status
		return status.NumberReady == 1 && status.CurrentNumberScheduled == 2
	})
	before := c.DaemonSets()["aws-node"]
	c.Must(c.Nodes.Remove(t.Context(), "b"))
	c.Settled(1)
	after := c.DaemonSets()["aws-node"]
	require.EqualValues(t, 1, after.Status.DesiredNumberScheduled)
	require.Equal(t, before.Generation, after.Generation)
	require.Equal(t, before.Annotations, after.Annotations)
	require.Len(t, after.ManagedFields, len(before.ManagedFields))
}
