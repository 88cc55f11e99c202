//go:build cluster

package scenarios

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestTheSweepNeedsPermissionAndAClusterThatIsGone(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network := c.EKS("prod", 0)
	balancer, err := network.CreateBalancer(t.Context(), "web", "network", network.ControllerTags("shop/web"))
	c.Must(err)
	orphan := c.AWS.Interfaces.Put(network.CNIInterface(endedInstance))
	bastion := c.AWS.Interfaces.Put(awsproxy.Interface{Description: "bastion", VPC: network.VPC, Groups: []string{network.NodeSecurityGroup}})
	tf := c.Terraform(allowVariable + fmt.Sprintf(`
resource "kubecycle_network_sweep" "this" {
  cluster_name = "prod"
  vpc_id       = %[1]q
}
data "kubecycle_teardown_blockers" "this" {
  cluster_name = "prod"
  vpc_id       = %[1]q
}
output "found" { value = data.kubecycle_teardown_blockers.this }
`, network.VPC))
	check := nothingTornDown(c)
	found := tf.Apply()
	check()
	require.Contains(
		t,
		found,
		fmt.Sprintf(
			`"%[1]s" = "network interface %[1]s (aws-K8S-%s): made by the VPC CNI; in the cluster's security group %s; its instance is gone"`,
			orphan,
			endedInstance,
			network.NodeSecurityGroup,
		),
	)
	require.Contains(t, found, `"`+balancer.ARN+`" = "load balancer web: made by the AWS Load Balancer Controller; tag elbv2.k8s.aws/cluster=prod"`)
	require.Contains(t, found, "Network interface "+bastion+" (bastion) holds "+network.NodeSecurityGroup+" and will be left")
	require.Contains(t, found, `"stop DaemonSet kube-system/aws-node"`)

	require.Contains(t, tf.Run("destroy", "-auto-approve", allowProd), "Since EKS cluster prod is still ACTIVE, it did not: - delete load balancer web")
	require.Len(t, leakedInterfaces(c), 1)

	c.Must(network.DeleteCluster(t.Context()))
	check = nothingTornDown(c)
	tf.Apply()
	require.Contains(t, tf.Run("destroy", "-auto-approve"), "Since allow_teardown does not name prod, it did not: - delete load balancer web")
	check()

	tf.Apply()
	tf.Run("destroy", "-auto-approve", allowProd)
	c.AWS.Interfaces.Remove(bastion)
	require.NoError(t, network.Delete(t.Context()))
}
