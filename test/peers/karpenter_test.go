//go:build peers

package peers_test

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

type provisioned struct {
	*labtest.Cluster
	network *lab.Network
	// before is what the account held before Karpenter ran.
	before        map[string]string
	stopKarpenter func()
}

// withKarpenter has Karpenter launch a node for each pod of shop/web. The single pod of shop/cart is beside one of them.
func withKarpenter(t *testing.T, nodes int) provisioned {
	return withWorkloads(t, nodes, webOf(nodes, "3"), lab.Workload("cart", 1, 0))
}

func webOf(replicas int, cpu string) string {
	return strings.Replace(lab.Workload("web", replicas, replicas-1), "{name: app,", "{name: app, resources: {requests: {cpu: "+cpu+"}},", 1)
}

func withWorkloads(t *testing.T, nodes int, workloads ...string) provisioned {
	c := provisioned{Cluster: labtest.NewWithAWS(t)}
	c.network = c.Network("prod")
	c.AWS.Policies.EnforceTags()
	c.Must(c.CreateEKSCluster(t.Context(), "prod", c.network.Subnet))
	c.Must(c.network.CreateNodeRole(t.Context()))
	c.before = c.Holdings()
	var err error
	c.stopKarpenter, err = c.StartKarpenterOnAWS(t.Context(), c.network)
	c.Must(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.KarpenterLog())
		}
	})
	c.Install(append([]string{c.network.EC2NodeClass(lab.Containerd), lab.EC2NodePool}, workloads...)...)
	c.Settled(nodes)
	return c
}

// adopt applies the guide's example, with a short soak.
func (c provisioned) adopt() *labtest.Terraform {
	example, err := lab.Example("karpenter")
	c.Must(err)
	tf := c.Terraform(strings.Replace(example, "  triggers", "soak = \"5s\"\ngate_timeout = \"1m\"\ntriggers", 1))
	tf.Apply("-var=ami=" + lab.Containerd.ID)
	return tf
}

// applyAMI changes the EC2NodeClass between the plan and the apply, as a resource of the same configuration does.
func (c provisioned) applyAMI(tf *labtest.Terraform, image lab.Image) (plan, output string, code int) {
	plan = tf.Run("plan", "-out=plan", "-var=ami="+image.ID)
	c.Install(c.network.EC2NodeClass(image))
	code, output = tf.Background("apply", "plan").Wait()
	return labtest.Flatten(plan), labtest.Flatten(output), code
}

func TestKarpenterRollsOntoAnAMIWithNoGap(t *testing.T) {
	c := withKarpenter(t, 2)
	tf := c.adopt()
	downtime := c.WatchDowntime()

	plan, output, code := c.applyAMI(tf, lab.Patched)
	require.Contains(t, plan, "Up to 2 nodes planned for renewal by karpenter")
	require.NotContains(t, plan, "no standing budget")
	require.Zero(t, code, output)
	require.Equal(t, map[string]int{lab.Patched.Runtime: 2}, c.Runtimes())
	require.Zero(t, downtime.Report().PodSeconds())
	c.RequireUnmarked()
	tf.Run("plan", "-detailed-exitcode", "-var=ami="+lab.Patched.ID)

	_, output, code = c.applyAMI(tf, lab.Image{ID: "ami-0123456789abcdef0"})
	require.NotZero(t, code)
	require.Contains(t, output, "EC2NodeClass default is not Ready: AMISelector did not match any AMIs")
}

func TestKarpenterGoesBackFromAnAMIInOneApply(t *testing.T) {
	c := withKarpenter(t, 3)
	tf := c.adopt()
	c.Nodes.Behave(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if pod.Labels["app"] == "web" && machine.Name == "ip-10-0-1-15" { // the second replacement
			lab.FailProbe(status)
		}
	})
	downtime := c.WatchDowntime()

	_, output, code := c.applyAMI(tf, lab.Patched)
	require.NotZero(t, code)
	require.Contains(t, output, "shop/web")
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 2, lab.Patched.Runtime: 2}, c.Runtimes())

	_, output, code = c.applyAMI(tf, lab.Containerd)
	require.Zero(t, code, output)
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 3}, c.Runtimes())
	require.Zero(t, downtime.Report().PodSeconds())
	runs, err := history.Load(t.Context(), c.Client)
	c.Must(err)
	require.Equal(t, runs[1].ID, runs[0].RollbackOf)
	c.RequireUnmarked()
	tf.Run("plan", "-detailed-exitcode", "-var=ami="+lab.Containerd.ID)
}

func TestKarpenterCleansUpAfterItselfInATeardown(t *testing.T) {
	c := withKarpenter(t, 2)
	tf := c.Terraform(`
provider "kubecycle" { allow_teardown = ["prod"] }
resource "kubecycle_eks_teardown_guard" "this" {
  cluster_name = "prod"
  steps        = ["karpenter"]
}`)
	tf.Apply()
	tf.Run("destroy", "-auto-approve")
	c.RequireHoldings(c.before)
	for _, call := range c.AWS.Writes() {
		// In an isolated VPC it leaves only its instance profile.
		require.NotContains(t, []string{"TerminateInstances", "DeleteLaunchTemplate"}, call.Action, "that is Karpenter's to do")
	}
}

func TestKarpenterIsSweptUpAfterOnceItIsDead(t *testing.T) {
	c := withKarpenter(t, 2)
	tf := c.Terraform(`
provider "kubecycle" { allow_teardown = ["prod"] }
resource "kubecycle_network_sweep" "this" {
  cluster_name = "prod"
  vpc_id       = "` + c.network.VPC + `"
}`)
	tf.Apply()
	c.stopKarpenter()
	_, err := c.AWS.Inside.EKS.DeleteCluster(t.Context(), &eks.DeleteClusterInput{Name: new("prod")})
	c.Must(err)
	require.Contains(t, tf.Run("plan", "-destroy"), "launch template karpenter.k8s.aws/")
	tf.Run("destroy", "-auto-approve")
	for id, what := range c.Holdings() {
		require.Contains(t, c.before, id, what)
	}
}

func TestKarpenterRollsOntoNodesThatHoldFewerPods(t *testing.T) {
	c := withWorkloads(t, 1, webOf(3, "1"))
	tf := c.adopt()
	c.Install(c.network.EC2NodeClass(lab.Patched) + "  kubelet: {systemReserved: {cpu: \"1\"}}\n")
	tf.Apply("-var=ami=" + lab.Patched.ID)
	require.Zero(t, c.Runtimes()[lab.Containerd.Runtime])
}
