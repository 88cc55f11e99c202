//go:build cluster

package production_test

import (
	"flag"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var control = flag.Bool("control", false, "roll the production cluster with kubectl drain, for comparison")

func TestControl(t *testing.T) {
	if !*control {
		t.Skip("runs only with -control")
	}
	c := labtest.NewWithAWS(t)
	c.Production()
	old, started := c.NodeNames(), time.Now()
	downtime, stuck := rollWithKubectl(c)
	t.Logf("The roll took %s. kubectl drain was stuck on %v.\n%s", time.Since(started).Round(time.Second), stuck, downtime)

	for _, name := range c.NodeNames() {
		require.NotContains(t, old, name)
	}
	require.NotEmpty(t, stuck)
	require.Subset(t, downtime.Outages(), []string{"shop/checkout", "shop/admin", "monitoring/grafana", "ml/inference"})
}

// rollWithKubectl replaces each node of the production cluster in turn, as a careful operator does by hand.
// It returns what that cost, and the nodes whose drain could not finish without deleting a pod.
func rollWithKubectl(c *labtest.Cluster) (downtime labtest.Downtime, stuck []string) {
	c.T.Helper()
	watcher := c.WatchDowntime()
	for _, node := range c.AllNodes() {
		instances := []string{instanceOf(node)}
		_, err := c.AWS.Inside.AutoScaling.DetachInstances(c.T.Context(), &autoscaling.DetachInstancesInput{
			AutoScalingGroupName: new(node.Labels[lab.GroupLabel]), InstanceIds: instances, ShouldDecrementDesiredCapacity: new(false),
		})
		c.Must(err)
		awaitReplacement(c, node)
		if drainByHand(c, node.Name) {
			stuck = append(stuck, node.Name)
		}
		_, err = c.AWS.Inside.EC2.TerminateInstances(c.T.Context(), &ec2.TerminateInstancesInput{InstanceIds: instances})
		c.Must(err)
		deleteLocalClaims(c, node.Name)
		c.Must(c.SettleProduction(c.T.Context(), lab.ProductionNodes))
	}
	return watcher.Report(), stuck
}

// awaitReplacement waits for the new node and its DaemonSet pods, and for its GPU if the old node has one.
func awaitReplacement(c *labtest.Cluster, old *corev1.Node) {
	c.Settled(lab.ProductionNodes + 1)
	c.Eventually("the new node has every resource", func() bool {
		return !slices.ContainsFunc(c.AllNodes(), func(node *corev1.Node) bool {
			return node.Labels[lab.GroupLabel] == old.Labels[lab.GroupLabel] && len(node.Status.Allocatable) < len(old.Status.Allocatable)
		})
	})
}

// drainByHand runs kubectl drain until it succeeds, and reports whether a pod had to be deleted for that. A drain that times out
// may only be slow, so it counts as stuck only when it left the single replica, whose budget never allows an eviction.
func drainByHand(c *labtest.Cluster, node string) (stuck bool) {
	kubectl, err := lab.Tool("env", "kubectl")
	c.Must(err)
	c.Eventually("kubectl has drained "+node, func() bool {
		// kubectl tries a refused eviction again after five seconds, so this timeout allows two tries.
		cmd := exec.CommandContext(c.T.Context(), kubectl, "--kubeconfig", c.Kubeconfig(), "--cache-dir", c.T.TempDir(),
			"drain", node, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=8s")
		cmd.Env = lab.Environment()
		output, err := cmd.CombinedOutput()
		if err == nil {
			return true
		}
		require.Contains(c.T, string(output), "global timeout reached")
		for _, pod := range c.Pods("app=checkout") {
			if pod.Spec.NodeName == node {
				stuck = true
				c.Must(c.Kube.CoreV1().Pods(pod.Namespace).Delete(c.T.Context(), pod.Name, metav1.DeleteOptions{}))
			}
		}
		return false
	})
	return stuck
}

func deleteLocalClaims(c *labtest.Cluster, node string) {
	volumes, err := c.Kube.CoreV1().PersistentVolumes().List(c.T.Context(), metav1.ListOptions{})
	c.Must(err)
	for _, volume := range volumes.Items {
		if pinnedTo(&volume, corev1.LabelHostname) == node {
			startAfresh(c, volume.Spec.ClaimRef)
		}
	}
}
