//go:build cluster

package scenarios

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestABlockedGroupReplacementKeepsBothGroupsAndARevertDrainsBoth(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network := c.EKS("prod", 1)
	c.Install(lab.Unevictable("db"))
	c.Settled(1)
	tf := c.Terraform(allowVariable + `
variable "group" {}
variable "patience" { default = "2m" }
# Stands for a group that is replaced, and whose name is known only then.
resource "terraform_data" "group" {
  input            = var.group
  triggers_replace = var.group
  lifecycle { create_before_destroy = true }
}
resource "kubecycle_node_group_guard" "this" {
  cluster_name       = "prod"
  auto_scaling_group = terraform_data.group.output
  drain              = { timeout = var.patience }
  lifecycle { create_before_destroy = true }
}`)
	tf.Apply("-var=group=nodes")
	c.Must(c.CreateGroup(t.Context(), network.Group("second", 1)))
	c.Settled(2)

	blocked := tf.Fails("apply", "-auto-approve", "-var=group=second", "-var=patience=2s")
	require.Contains(t, blocked, "This apply empties Auto Scaling group nodes")
	require.Contains(t, blocked, "can never be evicted: PodDisruptionBudget shop/db")
	require.NotContains(t, blocked, "Destroying")
	require.Zero(t, cordonedNodes(c))

	c.Install(lab.Workload("db", 2, 1))
	c.Must(c.CreateGroup(t.Context(), network.Group("third", 1)))
	c.Settled(3)
	watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"db": 1}})
	// Terraform counts two deposed objects of one resource as one if it destroys them side by side.
	reverted := tf.Apply("-var=group=third", "-parallelism=1")
	watcher.Kept()
	require.Contains(t, reverted, "This apply empties Auto Scaling group nodes and Auto Scaling group second")
	require.Contains(t, reverted, "1 added, 1 changed, 2 destroyed")
	for _, pod := range c.Pods("app=db") {
		require.Equal(t, "third", c.Node(pod.Spec.NodeName).Labels[lab.GroupLabel])
	}
	tf.Run("plan", "-detailed-exitcode", "-var=group=third")

	require.Contains(t, tf.Fails("plan", "-destroy", "-var=group=third"), `allow_teardown = ["prod/third"]`)
	require.Contains(t, tf.Plan("-destroy", "-var=group=third", `-var=allow=["prod/third"]`), "has nowhere to go")
}

func TestAGroupGuardMovesWorkloadsAsARollDoes(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network := c.EKS("prod", 1)
	c.Settled(1)
	spread := "topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, " +
		"labelSelector: {matchLabels: {app: web}}}]"
	c.Install(lab.Workload("single", 1, 1), strings.Replace(lab.Workload("web", 3, 2), "containers:", spread+"\n      containers:", 1))
	c.Settled(1)
	// The second node has none of those pods, so while it is cordoned no other node may take more than one.
	_, err := c.AWS.Inside.AutoScaling.SetDesiredCapacity(t.Context(),
		&autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: new("nodes"), DesiredCapacity: new(int32(2))})
	c.Must(err)
	c.Settled(2)
	c.Install(lab.BoundVolume("data", lab.ReachableFrom("kubernetes.io/hostname", c.NodeNames()[1])))
	c.Must(c.CreateGroup(t.Context(), network.Group("green", 1)))
	c.Settled(3)
	configuration := func(drain string) string {
		return `resource "kubecycle_node_group_guard" "this" {
  cluster_name       = "prod"
  auto_scaling_group = "nodes"
  drain              = { ` + drain + " }\n}"
	}
	tf := c.Terraform(configuration(""))
	tf.Env = append(tf.Env, "KUBECYCLE_ALLOW_TEARDOWN=prod/nodes")
	tf.Apply()
	c.Gateway.Reset()
	requirePhrases(t, tf.Fails("destroy", "-auto-approve"), "but these will stop it", "PersistentVolume data of claim shop/data is stored on node",
		"This run changed nothing.")
	require.Empty(t, c.Changes())

	tf.Configure(configuration(`rules = [{ selector = "data", delete_local_volumes = true }]`))
	tf.Apply()
	watcher := c.WatchDowntime()
	requirePhrases(t, tf.Run("destroy", "-auto-approve"), "which deletes data", "and the claim will be deleted")
	require.Zero(t, watcher.Report().PodSeconds())
	for _, pod := range c.Pods("app") {
		require.Equal(t, "green", c.Node(pod.Spec.NodeName).Labels[lab.GroupLabel])
	}
}

// twoGroups is a cluster with the groups nodes and second, and a pod on each.
func twoGroups(t *testing.T) *labtest.Cluster {
	c := labtest.NewWithAWS(t)
	c.Must(c.CreateGroup(t.Context(), c.EKS("prod", 1).Group("second", 1)))
	c.Settled(2)
	c.Install(lab.Workload("web", 2, 1))
	c.Settled(2)
	return c
}

func TestAPlanFailsWhenOneGuardLeavesAGroupThatAnotherNames(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network := c.EKS("prod", 1)
	for _, name := range []string{"second", "third"} {
		c.Must(c.CreateGroup(t.Context(), network.Group(name, 1)))
	}
	c.Settled(3)
	tf := c.Terraform(allowVariable + `
variable "groups" { type = list(string) }
resource "kubecycle_node_group_guard" "this" {
  count              = length(var.groups)
  cluster_name       = "prod"
  auto_scaling_group = var.groups[count.index]
}`)
	tf.Apply(`-var=groups=["nodes","second"]`)
	check := nothingTornDown(c)
	for _, groups := range []string{`["second","nodes"]`, `["third","nodes","second"]`, `["second"]`} {
		for _, parallelism := range []string{"-parallelism=1", "-parallelism=10"} {
			output := tf.Fails("apply", "-auto-approve", "-var=groups="+groups, parallelism, `-var=allow=["prod/second"]`)
			requirePhrases(t, output, "Error: One guard leaves Auto Scaling group", "for_each")
		}
	}
	// With one guard out of the plan, only the cluster's record shows it.
	require.Contains(t, tf.Fails("apply", "-auto-approve", `-var=groups=["second","nodes"]`, "-target=kubecycle_node_group_guard.this[0]"),
		"is held by another guard")
	check()

	require.Contains(t, tf.Apply(`-var=groups=["third","second"]`), "This apply empties Auto Scaling group nodes")
	require.Equal(t, 1, cordonedNodes(c))
}

func TestAReplacedGuardWhoseGroupChangesIsRefused(t *testing.T) {
	c := twoGroups(t)
	const guard = "kubecycle_node_group_guard.this"
	tf := c.Terraform(`
variable "group" {}
resource "kubecycle_node_group_guard" "this" {
  cluster_name       = "prod"
  auto_scaling_group = var.group
}`)
	tf.Apply("-var=group=nodes")
	check := nothingTornDown(c)
	const refusal = "Error: The guard of prod/nodes is replaced while its group may change"
	require.Contains(t, tf.Fails("apply", "-auto-approve", "-var=group=second", "-replace="+guard), refusal)
	tf.Run("taint", guard)
	requirePhrases(t, tf.Fails("apply", "-auto-approve", "-var=group=second"), refusal, "terraform untaint")
	check()

	tf.Run("untaint", guard)
	require.Contains(t, tf.Apply("-var=group=second"), "This apply empties Auto Scaling group nodes")
	require.Equal(t, 1, cordonedNodes(c))
}
