//go:build cluster

package scenarios

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// protect gives the cluster, or the group nodes, the deletion protection that moto does not know.
func protect(c *labtest.Cluster, what string) {
	c.AWS.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
		reply := next(call)
		var described map[string]map[string]json.RawMessage
		switch {
		case what == "group" && call.Action == "DescribeAutoScalingGroups":
			name := "<AutoScalingGroupName>nodes</AutoScalingGroupName>"
			reply.Body = bytes.Replace(reply.Body, []byte(name), []byte(name+"<DeletionProtection>prevent-all-deletion</DeletionProtection>"), 1)
		case what == "cluster" && call.Action == "DescribeCluster" && json.Unmarshal(reply.Body, &described) == nil:
			described["cluster"]["deletionProtection"] = json.RawMessage("true")
			reply.Body, _ = json.Marshal(described)
		}
		return reply
	})
}

func TestWhatHasDeletionProtectionIsNotEmptied(t *testing.T) {
	c := twoGroups(t)
	groupGuard := allowVariable + `
variable "group" { default = "nodes" }
resource "kubecycle_node_group_guard" "this" {
  cluster_name       = "prod"
  auto_scaling_group = var.group
}`
	ofCluster, ofGroup := c.Terraform(prodGuard), c.Terraform(groupGuard)
	for _, tf := range []*labtest.Terraform{ofCluster, ofGroup} {
		tf.Apply()
		for what, object := range map[string]string{"cluster": "EKS cluster prod", "group": "Auto Scaling group nodes"} {
			c.AWS.Intercept(nil)
			tf.Plan("-destroy", allowProd, "-out=saved")
			protect(c, what)
			check := nothingTornDown(c)
			require.Contains(t, tf.Fails("plan", "-destroy", allowProd), object+" has deletion protection")
			require.Contains(t, tf.Fails("apply", "saved"), object+" has deletion protection")
			check()
		}
		c.AWS.Intercept(nil)
	}

	protect(c, "group")
	check := nothingTornDown(c)
	require.Contains(t, ofGroup.Fails("apply", "-auto-approve", "-var=group=second"), "Auto Scaling group nodes has deletion protection")
	check()

	protect(c, "cluster") // which does not keep one of its groups
	require.Contains(t, ofGroup.Apply("-var=group=second"), "This apply empties Auto Scaling group nodes")
	require.Equal(t, 1, cordonedNodes(c))
}
