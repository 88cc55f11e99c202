//go:build aws

package scenarios

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestAnAddonIsUpgradedBehindDrainsWithTheRealAWSProvider(t *testing.T) {
	const first, second, third = "v1.20.1-eksbuild.1", "v1.21.1-eksbuild.1", "v1.22.1-eksbuild.1"
	c := labtest.NewWithAWS(t)
	tf := runExample(c, c.EKS("prod", 0), "cni-addon")
	override := func(text string) { c.Must(os.WriteFile(filepath.Join(tf.Dir, "override.tf"), []byte(text), 0o600)) }
	tf.Env = append(tf.Env, "TF_VAR_cluster_name=prod")
	c.AddNodes(lab.Containerd, "a", "b", "c")
	c.Must(c.InstallAddon(t.Context(), first, false))
	c.Install(lab.Workload("web", 3, 2))
	c.Settled(3)
	before := c.PodNames(labtest.CNISelector)
	tf.Apply("-var=cni_version=" + first)

	override(`resource "kubecycle_node_rollout" "cni" { paused = true }`)
	tf.Apply("-var=cni_version=" + second)
	c.Settled(3)
	require.Equal(t, "example.com/cni:"+second, c.DaemonSets()["aws-node"].Spec.Template.Spec.Containers[0].Image)
	require.Equal(t, before, c.PodNames(labtest.CNISelector), "the add-on restarts no pod")

	override(`resource "kubecycle_node_rollout" "cni" { soak = "0s" }`)
	require.Contains(t, tf.Apply("-var=cni_version="+third), "runs the check pod_network on each node")
	for _, pod := range c.Pods(labtest.CNISelector) {
		require.Equal(t, "example.com/cni:"+third, pod.Spec.Containers[0].Image)
	}
	tf.Run("plan", "-detailed-exitcode", "-var=cni_version="+third)

	before = c.PodNames(labtest.CNISelector)
	override(`resource "kubecycle_node_rollout" "cni" { paused = true }
resource "aws_eks_addon" "vpc_cni" { resolve_conflicts_on_update = "OVERWRITE" }`)
	tf.Apply("-var=cni_version=" + second)
	c.Eventually("without PRESERVE every pod restarts", func() bool {
		return !slices.ContainsFunc(c.PodNames(labtest.CNISelector), func(name string) bool { return slices.Contains(before, name) })
	})
}
