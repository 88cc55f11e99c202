//go:build cluster

package cluster_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// patching is a roll in place of nodes a and b. The scripts themselves run in test/nodes.
func patching(t *testing.T) (rollCluster, labtest.Roll) {
	c := rollCluster{labtest.New(t)}
	c.AddNodes(lab.Containerd, "a", "b")
	c.Settled(2)
	o := labtest.RollBy("in_place", selection.CreatedBefore{Cutoff: time.Now().Add(time.Second)})
	o.Command = &rollout.Command{Image: "example.com/patch:1", Words: []string{"/patch"}, Environment: map[string]string{"TOKEN": "a-join-token"}}
	return c, o
}

func (c rollCluster) commandPodsAre(state corev1.ContainerState) {
	c.Nodes.Behave(func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		if pod.Labels[kube.InPlaceLabel] != "" {
			status.Phase, status.ContainerStatuses[0].State = corev1.PodRunning, state
		}
	})
}

func reporting(message string) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: message}}
}

func TestInPlaceAFailureHoldsEveryRollUntilItIsCorrected(t *testing.T) {
	c, o := patching(t)
	c.commandPodsAre(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "no such image"}})
	c.FailAt(o, "cannot be started or followed by its pod: ImagePullBackOff: no such image")
	c.RequireUnmarked()
	c.commandPodsAre(reporting("1 boot\njoining with a-join-token"))
	require.ErrorContains(t, c.ApplyRoll(o), "failed with exit code 1.\nOn the host, its log ends:\n  joining with $TOKEN")
	records, err := c.Kube.CoreV1().ConfigMaps("kube-system").Get(t.Context(), record.ConfigMap, metav1.GetOptions{})
	c.Must(err)
	require.NotRegexp(t, "joining|a-join-token|/patch", records.String())

	// The node looks well, and other criteria find nothing to do on it.
	other := labtest.RollBy("in_place", selection.Runtime{Want: "containerd"})
	other.Command = &rollout.Command{Image: "example.com/other:1", Words: []string{"/other"}}
	c.FailAt(other, "The command on node a failed with exit code 1")
	require.True(t, c.Node("a").Spec.Unschedulable)

	c.commandPodsAre(reporting("0 boot\n"))
	o.Command.Image = "example.com/patch:2"
	require.NoError(t, c.ApplyRoll(o))
	require.Empty(t, c.pending(o), "created_before goes by the time of the renewal")
	require.Empty(t, c.Pods(kube.InPlaceLabel))
	c.RequireUnmarked()
}

func TestInPlaceFindsOutBeforeTheDrainThatItsPodIsNotAllowed(t *testing.T) {
	c, o := patching(t)
	c.Withhold(kube.Allow("", "pods", "create"))
	require.ErrorContains(t, c.ApplyRoll(o), `resources: ["pods"], verbs: [create]}`)
	require.Empty(t, c.status(o).Records)
	c.RequireUnmarked()
}

func TestInPlaceFollowsAHostThatRegistersAgain(t *testing.T) {
	c, o := patching(t)
	done := make(chan error, 1)
	go func() { done <- c.ApplyRoll(o) }()
	c.Eventually("the command runs", func() bool {
		return strings.HasPrefix(c.PodOn("a", kube.InPlaceLabel).Labels[kube.InPlaceLabel], "run-")
	})
	c.Must(c.Nodes.Remove(t.Context(), "a"))
	c.Eventually("the roll has missed it", func() bool { return strings.Contains(c.status(o).Records[0].Problem().Cause, "has left the cluster") })
	require.False(t, c.Node("b").Spec.Unschedulable)
	c.commandPodsAre(reporting("0 boot\n"))
	c.AddNodes(lab.Containerd, "a")
	require.NoError(t, <-done)
	require.Contains(t, c.Node("a").Annotations, selection.RenewedAt)
}

func TestInPlaceCountsOnlyABootAfterTheCommand(t *testing.T) {
	c, o := patching(t)
	o.Command.Reboot = true
	o.MaxNodes = 1
	boot := func(id string) {
		c.Must(c.Nodes.Change(t.Context(), "a", func(machine *lab.Machine) { machine.BootID = id }))
	}
	boot("first")
	c.Nodes.Behave(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if strings.HasPrefix(pod.Labels[kube.InPlaceLabel], "run-") && machine.BootID == "first" {
			boot("second")
		} else if pod.Labels[kube.InPlaceLabel] != "" {
			status.ContainerStatuses[0].State = reporting("0 first,second\n")
		}
	})
	c.FailAt(o, "has succeeded, but the node has not come back from a reboot")

	boot("third")
	require.NoError(t, c.ApplyRoll(o))
}
