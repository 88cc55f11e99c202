//go:build cluster

package scenarios

import (
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestARolloutReplacesTheNodesThatRanTheRemovedCNI(t *testing.T) {
	c := labtest.NewWithAWS(t)
	c.Must(c.StartDockerFleet(t.Context(), 2))
	c.Install(lab.CNIAccess, lab.OtherCNI)
	c.Settled(2)
	old := c.AllNodes()
	tf := c.Terraform(`
resource "kubecycle_vpc_cni_removal" "this" {
  mode                  = "delete"
  delete_addon          = true
  replacement_daemonset = "kube-system/cilium"
}
resource "kubecycle_node_rollout" "this" {
  created_before      = kubecycle_vpc_cni_removal.this.removed_at
  method              = "auto_scaling"
  wait_for_daemonsets = ["kube-system/cilium"]
}`)
	requirePhrases(t, readOnly(c, tf, tf.Plan), "The plan is to delete the VPC CNI", "ClusterRole aws-node: delete", "ClusterRoleBinding aws-node: delete",
		"DaemonSet kube-system/aws-node: delete", "ServiceAccount kube-system/aws-node: delete")

	watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"web": 2}, DrainFirst: true})
	tf.Apply()
	watcher.Kept()
	c.Settled(2)
	require.NotContains(t, c.DaemonSets(), "aws-node")
	for _, node := range c.AllNodes() {
		require.NotContains(t, []string{old[0].Name, old[1].Name}, node.Name)
	}
	tf.EmptyPlan()

	c.Gateway.Reset()
	tf.Apply("-replace=kubecycle_vpc_cni_removal.this")
	tf.Run("destroy", "-auto-approve")
	require.Empty(t, c.Changes(), "a replacement dates no node, and a destroy revives nothing")
}

func TestVPCCNIRemovalInTheApplyThatCreatesTheClusterAndAfterAReinstall(t *testing.T) {
	c := labtest.NewWithAWS(t)
	configuration := func(mode string) string {
		return fmt.Sprintf(`
resource "terraform_data" "cluster" { input = { name = "prod", mode = %q } }
provider "kubecycle" { eks = { cluster_name = terraform_data.cluster.output.name } }
resource "kubecycle_vpc_cni_removal" "this" {
  for_each     = toset(["a"])
  mode         = terraform_data.cluster.output.mode
  delete_addon = true
}`, mode)
	}
	tf := c.Terraform(configuration("Park"))
	requirePhrases(t, tf.Plan("-out=plan"), "Its objects cannot be listed yet")
	c.Must(c.CreateEKSCluster(t.Context(), "prod"))
	c.Install(lab.CNI + lab.CNIAccess)
	tf.Run("apply", "plan")
	require.Contains(t, c.DaemonSets()["aws-node"].Spec.Template.Spec.NodeSelector, "kubecycle.io/parked")
	tf.EmptyPlan()

	tf.Configure(configuration("restore"))
	tf.Apply()
	require.Empty(t, c.DaemonSets()["aws-node"].Spec.Template.Spec.NodeSelector)

	tf.Configure(configuration("delete"))
	tf.Apply()
	c.Install(lab.CNI)
	_, err := c.AWS.Inside.EKS.CreateAddon(t.Context(), &eks.CreateAddonInput{ClusterName: new("prod"), AddonName: new("vpc-cni")})
	c.Must(err)
	requirePhrases(t, tf.Plan(), `- "DaemonSet kube-system/aws-node" = "delete" -> null`, `- "EKS add-on vpc-cni of cluster prod" = "delete" -> null`)
	tf.Apply()
	require.Empty(t, c.DaemonSets())
	tf.EmptyPlan()

	tf.Configure(configuration("park"))
	c.Install(lab.CNI)
	tf.Apply()
	tf.Run("destroy", "-auto-approve")
	require.Contains(t, c.DaemonSets()["aws-node"].Spec.Template.Spec.NodeSelector, "kubecycle.io/parked")
}
