//go:build cluster

package scenarios

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func prodGuardWith(arguments string) string {
	return allowVariable + "resource \"kubecycle_eks_teardown_guard\" \"this\" {\ncluster_name = \"prod\"\n" + arguments + "\n}\n"
}

// withVolumes is a cluster that uses a volume of 20 GiB whose policy is Delete, and one of 500 GiB whose policy is Retain.
func withVolumes(t *testing.T) (c *labtest.Cluster, volumes func() map[string]string) {
	c = labtest.NewWithAWS(t)
	network := c.Network("prod")
	network.Detailed = true
	c.Must(errors.Join(
		c.CreateEKSCluster(t.Context(), "prod", network.Subnet), c.CreateGroup(t.Context(), network.Group("nodes", 1)), c.RunEBSController(t.Context(), network)))
	c.Install(lab.CNI, lab.Stateful("cache", "delete", 20, ""), lab.Stateful("orders", "retain", 500, ""))
	c.Settled(1)
	return c, func() map[string]string {
		bySize := map[string]string{}
		for id, held := range c.Holdings() {
			if strings.HasPrefix(id, "vol-") {
				bySize[held] = id
			}
		}
		return bySize
	}
}

func TestVolumesAreNamedAndGoOnlyWhenAskedTo(t *testing.T) {
	c, volumes := withVolumes(t)
	cache, orders := volumes()["20 GiB"], volumes()["500 GiB"]
	tf := c.Terraform(prodGuard + `
data "kubecycle_teardown_blockers" "this" { cluster_name = "prod" }
output "volumes" { value = data.kubecycle_teardown_blockers.this.volumes }
output "gibibytes" { value = sum(values(data.kubecycle_teardown_blockers.this.volume_sizes)) }`)
	retained := "EBS volume " + orders + " (500 GiB) of claim shop/data-orders-0: its PersistentVolume has the policy Retain"
	unasked := "EBS volume " + cache + " (20 GiB) of claim shop/data-cache-0: its policy is Delete, but delete_volumes is not set"
	requirePhrases(t, tf.Apply(), "gibibytes = 520", retained, unasked)
	requirePhrases(t, readOnly(c, tf, tf.Plan, "-destroy", allowProd), "volumes go on being billed", retained, unasked)

	tf.Configure(prodGuardWith("delete_volumes = true"))
	tf.Apply()
	require.Len(t, volumes(), 2)
	requirePhrases(t, readOnly(c, tf, tf.Plan, "-destroy", allowProd, "-out=saved"), retained, "delete EBS volume "+cache+" (20 GiB)")
	require.NotContains(t, tf.Run("apply", "saved"), "No controller removed")
	require.Equal(t, map[string]string{"500 GiB": orders}, volumes())
}

func TestATeardownThatLacksAPermissionWarnsAtPlanAndRefusesAtApply(t *testing.T) {
	c, _ := withVolumes(t)
	tf := c.Terraform(prodGuard)
	tf.Apply()
	check := nothingTornDown(c)
	refuses := func(missing ...string) {
		requirePhrases(t, tf.Plan("-destroy", allowProd, "-out=saved"), append(missing, "apply will refuse without these permissions")...)
		requirePhrases(t, tf.Fails("apply", "saved"), missing...)
		check()
	}

	c.Withhold(kube.Allow("", "persistentvolumes", "list"))
	restore := c.Withhold(kube.Allow("networking.k8s.io", "ingresses", "list"))
	refuses(`resources: ["persistentvolumes"], verbs: [list]`, `resources: ["ingresses"], verbs: [list]`)
	restore()

	restore = c.Withhold(kube.Allow("", "pods", "delete"))
	requirePhrases(t, tf.Plan("-destroy", allowProd), "but these will stop it", `resources: ["pods"], verbs: [delete]`)
	restore()

	c.WithholdInAWS("ec2:DescribeVolumes", "iam:ListInstanceProfiles")
	refuses("lack the action ec2:DescribeVolumes", "lack the action iam:ListInstanceProfiles")
}

func TestALoadBalancerThatServesANeighbourGoesOnlyByName(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network := c.EKS("prod", 1)
	c.Settled(1)
	neighbour := c.AddNeighbour(network)
	node, err := neighbour.Launch(t.Context(), lab.Silent, neighbour.Owned())
	c.Must(err)
	balancer, err := network.CreateBalancer(t.Context(), "front", "network", network.ControllerTags("shop/web"))
	c.Must(errors.Join(err, network.Register(t.Context(), balancer, node)))
	tf := c.Terraform(prodGuard)
	tf.Apply()

	check := nothingTornDown(c)
	requirePhrases(t, tf.Plan("-destroy", allowProd), "but these will stop it", "Load balancer front also serves", "prod-2")
	require.Contains(t, tf.Fails("destroy", "-auto-approve", allowProd), "add the name to delete_shared_load_balancers")
	check()

	tf.Configure(prodGuardWith(`delete_shared_load_balancers = [" front "]`))
	tf.Apply()
	require.Contains(t, tf.Run("destroy", "-auto-approve", allowProd), "delete load balancer front")
	require.NotContains(t, c.Holdings(), balancer.ARN)
	require.Contains(t, c.Holdings(), node)
}

func TestBothGuardsKnowCiliumByItsOtherName(t *testing.T) {
	for guard, group := range map[string]string{"kubecycle_eks_teardown_guard": "", "kubecycle_node_group_guard": `auto_scaling_group = "nodes"`} {
		t.Run(guard, func(t *testing.T) {
			c := labtest.NewWithAWS(t)
			network := c.EKS("prod", 1)
			c.Settled(1)
			node := c.AWS.Instances.Running()[0].ID
			c.AWS.Interfaces.Put(awsproxy.Interface{
				Description: "Cilium-CNI (" + node + ")", VPC: network.VPC, Subnet: network.Subnet, Instance: node, DeviceIndex: 1,
				Tags: map[string]string{"io.cilium/cilium-managed": "true", "io.cilium/cluster-name": "mesh-east"},
			})
			for _, step := range []struct {
				names  string
				leaked int
			}{{"[]", 1}, {`["mesh-east"]`, 0}} {
				tf := c.Terraform(allowVariable + fmt.Sprintf("resource %q \"this\" {\ncluster_name = \"prod\"\nextra_cluster_names = %s\n%s\n}", guard, step.names, group))
				tf.Apply()
				tf.Run("destroy", "-auto-approve", allowProd)
				require.Len(t, leakedInterfaces(c), step.leaked)
			}
		})
	}
}
