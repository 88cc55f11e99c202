//go:build cluster

package scenarios

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func cniWithImage(image string) string {
	return fmt.Sprintf(`
resource "kubecycle_cni_daemonset" "cni" {
  name   = "aws-node"
  images = { aws-node = %q }
}`, image)
}

func restartingPods(name, ref, arguments string) string {
	return fmt.Sprintf(`
resource "kubecycle_node_rollout" %q {
  daemonsets = [%s]
  method     = "restart_pods"
  %s
}`, name, ref, arguments)
}

const (
	cniRef    = "kubecycle_cni_daemonset.cni.ref"
	impatient = `gate_timeout = "4s"`
	goodCNI   = "example.com/cni:v1.11.4"
	badCNI    = "example.com/cni" + lab.BrokenTag
)

func readyCNIPods(c *labtest.Cluster) int {
	return len(slices.DeleteFunc(c.Pods(labtest.CNISelector), func(pod *corev1.Pod) bool { return !kube.PodReady(pod) }))
}

func threeNodes(t *testing.T) *labtest.Cluster {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a", "b", "c")
	c.Install(lab.CNI, lab.OtherCNI)
	c.Settled(3)
	return c
}

func TestTwoRolloutsStopAtTheSameCanaryUntilARevertRepairsIt(t *testing.T) {
	c := threeNodes(t)
	configuration := func(image, timeout string) string {
		return cniWithImage(image) + `
resource "kubecycle_cni_daemonset" "agent" {
  name   = "cilium"
  images = { agent = "example.com/cilium:2" }
}` + restartingPods("cni", cniRef, timeout) + restartingPods("agent", "kubecycle_cni_daemonset.agent.ref", timeout)
	}
	tf := c.Terraform(configuration(badCNI, impatient))
	for range 5 {
		require.Contains(t, tf.Fails("apply", "-auto-approve"), "DaemonSet kube-system/aws-node is not Ready on node a")
		require.Equal(t, 2, readyCNIPods(c))
	}

	tf.Configure(configuration(goodCNI, ""))
	tf.Apply()
	require.Equal(t, 3, readyCNIPods(c))
	c.RequireUnmarked()
	require.NotContains(t, tf.EmptyPlan(), "Warning")
}

func TestARevertThatPausesOrRemovesTheRolloutNamesTheBrokenNodeInEveryPlan(t *testing.T) {
	c := threeNodes(t)
	tf := c.Terraform(cniWithImage(goodCNI) + restartingPods("cni", cniRef, impatient))
	tf.Apply()
	tf.Configure(cniWithImage(badCNI) + restartingPods("cni", cniRef, impatient))
	id := regexp.MustCompile(`accept_failure = \["(.*?)"\]`).FindStringSubmatch(tf.Fails("apply", "-auto-approve"))[1]
	named := func(output string) {
		t.Helper()
		requirePhrases(t, output, "A roll left DaemonSet kube-system/aws-node not Ready on a node", "on node a", "stays cordoned", id)
		require.True(t, c.Node("a").Spec.Unschedulable)
	}

	tf.Configure(cniWithImage(goodCNI) + restartingPods("cni", cniRef, "paused = true"))
	named(tf.Apply())
	paused := tf.EmptyPlan()
	named(paused)
	require.Contains(t, paused, "An earlier roll stopped at a gate, and this one is paused")

	tf.Configure(cniWithImage(goodCNI))
	require.Contains(t, tf.Apply(), "Removing the resource leaves a roll unfinished")
	named(tf.EmptyPlan())

	tf.Configure(cniWithImage(goodCNI) + restartingPods("cni", cniRef, ""))
	tf.Apply()
	require.Equal(t, 3, readyCNIPods(c))
	require.NotContains(t, tf.EmptyPlan(), "Warning")
}

func TestAcceptFailureClosesOneRecordAndNoLaterOne(t *testing.T) {
	c := threeNodes(t)
	configuration := func(argument string) string {
		return cniWithImage(badCNI) + restartingPods("cni", cniRef, impatient+"\n"+argument)
	}
	tf := c.Terraform(configuration(""))
	stopAt := func(node string) (id string) {
		output := tf.Fails("apply", "-auto-approve")
		_, output, _ = strings.Cut(output, "Error: The renewal of "+node)
		return regexp.MustCompile(`KUBECYCLE_ACCEPT_FAILURE=([\w-]+)`).FindStringSubmatch(output)[1]
	}
	first := stopAt("a")
	require.Contains(t, tf.Plan(), "Record "+first+" of node a does not pass its gates")

	tf.Configure(configuration(fmt.Sprintf("accept_failure = [%q]", " "+strings.ToUpper(first))))
	require.Contains(t, tf.Plan(), "accept_failure closes it")
	second := stopAt("b")
	require.Equal(t, second, stopAt("b"))
	require.False(t, c.Node("a").Spec.Unschedulable)

	tf.Env = append(tf.Env, "KUBECYCLE_ACCEPT_FAILURE=other-abcdef, "+second)
	stopAt("c")

	tf.Configure(configuration(`accept_failure = ["all"]`))
	require.Contains(t, tf.Fails("validate"), `"all" is not the id of a record`)
}

func TestAfterAKillThePlanCountsTheNodeAndAPausedApplyUncordonsIt(t *testing.T) {
	c, configuration := readyToMigrate(t, 2, lab.Containerd)
	paused := withMigrationArgument(configuration, "paused = true")
	tf := c.Terraform(paused)
	tf.Apply()
	killAt := func(action string) {
		applying := make(chan *lab.Process, 1)
		kill := func() { (<-applying).Kill() }
		c.BeforeEviction(func() {
			if action == "" {
				kill()
			}
		})
		c.AWS.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
			if reply := next(call); call.Action != action {
				return reply
			}
			kill()
			return call.Fail(http.StatusForbidden, "AccessDenied", "killed")
		})
		process := tf.Background("apply", "-auto-approve", "-lock=false")
		applying <- process
		process.Wait()
		c.Gateway.Intercept(nil)
		c.AWS.Intercept(nil)
		c.ExpireLease()
	}

	tf.Configure(configuration)
	killAt("")
	require.Equal(t, 1, cordonedNodes(c))
	tf.Configure(paused) // which is what state holds already
	requirePhrases(t, tf.Apply("-lock=false"), "~ cordoned_nodes", "An earlier roll did not finish")
	c.RequireUnmarked()
	tf.EmptyPlan()

	tf.Configure(configuration)
	killAt("TerminateInstances")
	c.Eventually("the node is gone", func() bool { return len(c.AllNodes()) == 2 })
	tf.Configure(withMigrationArgument(configuration, `node_selector = { "lab/group" = "workers" }`))
	require.Contains(t, tf.Plan("-lock=false"), "Up to 2 nodes planned for renewal")
	tf.Apply("-lock=false")
	tf.EmptyPlan()
}
