//go:build cluster

package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// waitingForAnOperator is a roll that holds node a, drained, until it is stopped.
const waitingForAnOperator = `
variable "paused" { default = false }
resource "kubecycle_node_runtime_migration" "this" {
  runtime = "containerd"
  method  = "external"
  paused  = var.paused
  drain   = { start_replacements_first = true }
}`

func TestSIGTERMToTheProcessGroupIsAnInterrupt(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	apply := c.Terraform(waitingForAnOperator).Background("apply", "-auto-approve")
	c.Eventually("the node is drained", func() bool { return c.Node("a").Annotations["kubecycle.io/drained"] == "true" })
	apply.Terminate()
	code, output := apply.Wait()
	require.Equal(t, 1, code)
	require.Contains(t, labtest.Flatten(output), "Back in service, with nothing terminated: a.")
	require.False(t, c.Node("a").Spec.Unschedulable)
	require.NotContains(t, c.Node("a").Annotations, "kubecycle.io/drained")
}

func TestAnActionThatIsInterruptedFails(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	apply := c.Terraform(`
action "kubecycle_roll_nodes" "this" {
  config {
    runtime = "containerd"
    method  = "external"
  }
}`).Background("apply", "-auto-approve", "-invoke=action.kubecycle_roll_nodes.this")
	// Terraform itself crashes on a line of progress that is under way as it is interrupted.
	c.Eventually("the action has said all", func() bool { return strings.Contains(apply.Output(), "is still out of date") })
	apply.Interrupt()
	code, output := apply.Wait()
	require.Equal(t, 1, code, output)
	require.Contains(t, labtest.Flatten(output), "Back in service, with nothing terminated: a.")
	require.False(t, c.Node("a").Spec.Unschedulable)
}

func TestDestroyingAKilledRollUndoesOrNamesAllThatItLeft(t *testing.T) {
	c := labtest.NewWithAWS(t)
	c.Must(c.CreateGroup(t.Context(), lab.Group{Name: lab.Workers, Size: 1, Image: lab.Docker}))
	c.Must(c.SetImage(t.Context(), lab.Workers, lab.Containerd))
	c.Install(lab.Workload("web", 1, 0))
	c.Settled(1)
	old := c.NodeNames()[0]
	tf := c.Terraform(strings.Replace(waitingForAnOperator, "external", "auto_scaling", 1))
	tf.Apply("-var=paused=true")
	c.Nodes.Behave(func(_ *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if machine.Name != old {
			lab.SetReady(status, corev1.ConditionFalse)
		}
	})
	released := func() int { return len(c.Pods("kubecycle.io/pod-template-hash")) }
	apply := tf.Background("apply", "-auto-approve")
	c.Eventually("a pod is out of its ReplicaSet", func() bool { return released() == 1 })
	apply.Kill()
	c.ExpireLease()

	requirePhrases(t, tf.Plan("-destroy", "-lock=false", "-out=saved"),
		"Node "+old+" has a roll's marks", "runs outside its ReplicaSet", "detached from group workers")
	_, stays, _ := strings.Cut(tf.Run("apply", "-lock=false", "saved"), "The resource is removed, and these stay")
	stays, _, _ = strings.Cut(stays, "Warning:")
	requirePhrases(t, stays, "Record ", "detached from group workers")
	require.NotContains(t, stays, "marks")
	require.Zero(t, released())
	require.Zero(t, cordonedNodes(c))
	require.Empty(t, c.Node(old).Spec.Taints)
}
