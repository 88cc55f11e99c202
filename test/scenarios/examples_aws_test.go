//go:build aws

package scenarios

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func awsProviderMirror() string { return filepath.Join(lab.Root(), ".tools", "aws", "plugins") }

func TestExamplesWithTheRealAWSProvider(t *testing.T) {
	validateExamples(t, usesAWSProvider.MatchString, awsProviderMirror())
}

func TestExamplesFirstRollFailsAtTheCanaryGoesBackAndThenPasses(t *testing.T) {
	c := labtest.NewWithAWS(t)
	configuration, err := lab.Example("launch-template")
	c.Must(err)
	dir := t.TempDir()
	c.Must((&lab.Workspace{Dir: dir}).Write(lab.Requirements + configuration))
	tf := c.TerraformIn(dir, awsProviderMirror())
	tf.Env = append(tf.Env, `TF_VAR_subnet_ids=["`+c.Network("prod").Subnet+`"]`)

	tf.Apply("-var=image_id=" + lab.Containerd.ID)
	c.Settled(2)
	c.Install(lab.Workload("web", 3, 2))
	c.Settled(2)
	watcher, web := c.Watch(labtest.Promises{MinInService: 2, Budgets: map[string]int{"web": 2}}), c.PodNames("app=web")

	override := filepath.Join(dir, "override.tf")
	c.Must(os.WriteFile(override, []byte(`resource "kubecycle_node_rollout" "nodes" { gate_timeout = "10s" }`), 0o600))
	requirePhrases(t, tf.Fails("apply", "-auto-approve", "-var=image_id="+lab.Broken.ID), "did not pass its gates", "is not Ready")
	require.Equal(t, web, c.PodNames("app=web"))

	c.Must(os.WriteFile(override, []byte(`resource "kubecycle_node_rollout" "nodes" { soak = "0s" }`), 0o600))
	require.Contains(t, tf.Plan("-var=image_id="+lab.Containerd.ID), "With a revert, the roll is a rollback")
	tf.Apply("-var=image_id=" + lab.Containerd.ID)
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 2}, c.Runtimes())

	require.Contains(t, tf.Apply("-var=image_id="+lab.Containerd2.ID), "Up to 2 nodes planned for renewal")
	require.Equal(t, map[string]int{lab.Containerd2.Runtime: 2}, c.Runtimes())
	watcher.Kept()
}

func TestExamplesSimpleTeardownRunsAsPrinted(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network, dir := c.Network("prod"), t.TempDir()
	before := c.Holdings()
	c.Must(os.CopyFS(dir, os.DirFS(filepath.Join(lab.Root(), "examples", "resources", "kubecycle_eks_teardown_guard"))))
	c.Must((&lab.Workspace{Dir: dir}).Write(lab.Requirements))
	tf := c.TerraformIn(dir, awsProviderMirror())
	withoutKubeconfig(tf)
	role := "arn:aws:iam::" + awsproxy.Account + ":role/"
	tf.Env = append(tf.Env, `TF_VAR_subnet_ids=["`+network.Subnet+`"]`, "TF_VAR_cluster_role_arn="+role+"eks", "TF_VAR_node_role_arn="+role+"node")
	require.Contains(t, tf.Apply(), "3 added")

	network.NodeSecurityGroup = c.AWS.Instances.Running()[0].SecurityGroups[0]
	c.Must(c.RunLoadBalancerController(t.Context(), network))
	c.RunCNIChurn(network, true)
	c.Install(lab.CNI, lab.Workload("coredns", 2, 1), lab.LoadBalancerService("web"))
	c.Settled(2)
	c.Eventually("the CNI has made its interfaces", func() bool { return len(leakedInterfaces(c)) == 4 })

	require.Contains(t, tf.Fails("destroy", "-auto-approve"), "Teardown of EKS cluster prod is not allowed")
	require.Regexp(t, `guard.this: Destruction complete .* aws_eks_node_group.workers: Destroying`, tf.Run("destroy", "-auto-approve", "-var", "teardown=true"))
	c.RequireHoldings(before)
}
