//go:build peers

package peers_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

type balanced struct {
	*labtest.Cluster
	network *lab.Network
}

// withController has shop/web on each of the two nodes of the group blue.
func withController(t *testing.T) balanced {
	c := balanced{Cluster: labtest.NewWithAWS(t)}
	c.network = c.Network("prod")
	c.network.Detailed = true
	c.AWS.Policies.EnforceTags()
	c.Must(c.CreateEKSCluster(t.Context(), "prod", c.network.Subnet))
	c.addGroup("blue", lab.Containerd)
	c.Must(c.StartBalancerController(t.Context(), c.network))
	c.Settled(2)
	c.Install(strings.Replace(lab.Workload("web", 2, 1), "{name: app,", "{name: app, ports: [{containerPort: 80, hostPort: 80}],", 1))
	c.Settled(2)
	c.AWS.Targets.SetTimes(2*time.Second, 3*time.Second)
	c.Nodes.SetPodTimes(0, 3*time.Second)
	return c
}

func (c balanced) addGroup(name string, image lab.Image) {
	group := c.network.Group(name, 2)
	group.Image = image
	c.Must(c.CreateGroup(c.T.Context(), group))
}

// expose has the controller make a network load balancer, and returns its target group.
func (c balanced) expose(policy string) (arn string) {
	c.Install(fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop, annotations: {service.beta.kubernetes.io/aws-load-balancer-subnets: %s}}
spec: {type: LoadBalancer, loadBalancerClass: service.k8s.aws/nlb, externalTrafficPolicy: %s, selector: {app: web}, ports: [{port: 80}]}
`, c.network.Subnet, policy))
	c.Eventually("the controller has made a load balancer", func() bool {
		out, err := c.AWS.Inside.ELBv2.DescribeTargetGroups(c.T.Context(), &elbv2.DescribeTargetGroupsInput{})
		c.Must(err)
		if len(out.TargetGroups) > 0 && len(out.TargetGroups[0].LoadBalancerArns) > 0 {
			arn = *out.TargetGroups[0].TargetGroupArn
		}
		return arn != ""
	})
	return arn
}

const roll = `
resource "kubecycle_node_rollout" "blue" {
  method                = "auto_scaling"
  launch_template_drift = true
}`

func TestARollLosesNoRequest(t *testing.T) {
	for name, route := range map[string]lab.Route{"Cluster": lab.Forwarded, "Local": lab.ThroughOwnNode, "ip": lab.ByAddress} {
		t.Run(name, func(t *testing.T) {
			c, arn := withController(t), ""
			if route == lab.ByAddress {
				var err error
				arn, err = c.network.CreateTargetGroup(t.Context(), "web", "ip")
				c.Must(err)
				c.Install(labtest.NodePortService("web", "Cluster"), lab.Binding("web", arn, "ip"))
			} else {
				arn = c.expose(name)
			}
			traffic := c.Traffic(arn, route, 2)
			c.Must(c.SetImage(t.Context(), "blue", lab.Containerd2))
			c.Terraform(roll).Apply()
			c.RequireNoneLost(traffic)
			require.Equal(t, map[string]int{lab.Containerd2.Runtime: 2}, c.Runtimes())
			require.Equal(t, 2, c.HealthyTargets(arn))
		})
	}
}

func TestARollStopsAtACanaryThatIsNoHealthyTarget(t *testing.T) {
	c := withController(t)
	traffic := c.Traffic(c.expose("Cluster"), lab.Forwarded, 2)
	traffic.Refuse(func(node *corev1.Node) bool {
		return node.Status.NodeInfo.ContainerRuntimeVersion == lab.Containerd2.Runtime
	})
	c.Must(c.SetImage(t.Context(), "blue", lab.Containerd2))
	output := c.Terraform(strings.Replace(roll, "}", "gate_timeout = \"15s\"\n}", 1)).Fails("apply", "-auto-approve")
	require.Contains(t, output, "is no healthy target of target group k8s-shop-web-")
	require.Equal(t, 2, c.Runtimes()[lab.Containerd.Runtime])
	c.RequireNoneLost(traffic)
}

func TestAGuardLosesNoRequest(t *testing.T) {
	c := withController(t)
	arn := c.expose("Local")
	tf := c.Terraform(`
variable "group" {}
resource "kubecycle_node_group_guard" "this" {
  cluster_name       = "prod"
  auto_scaling_group = var.group
}`)
	tf.Apply("-var=group=blue")
	traffic := c.Traffic(arn, lab.ThroughOwnNode, 2)
	c.addGroup("green", lab.Containerd2)
	tf.Apply("-var=group=green")
	c.Must(c.network.DeleteGroup(t.Context(), "blue"))
	c.Settled(2)
	c.RequireNoneLost(traffic)
	require.Equal(t, 2, c.HealthyTargets(arn))
}

func TestATeardownHasTheControllerDeleteWhatItMade(t *testing.T) {
	c := withController(t)
	before := c.Holdings()
	c.Traffic(c.expose("Cluster"), lab.Forwarded, 2)
	require.NotEqual(t, before, c.Holdings())
	tf := c.Terraform(`
resource "kubecycle_eks_teardown_guard" "this" {
  cluster_name = "prod"
  steps        = ["load_balancers"]
}`)
	tf.Apply()
	tf.Env = append(tf.Env, "KUBECYCLE_ALLOW_TEARDOWN=prod")
	tf.Run("destroy", "-auto-approve")
	c.RequireHoldings(before)
	for _, call := range c.AWS.Writes() {
		require.NotEqual(t, "DeleteLoadBalancer", call.Action, "that is the controller's to do")
	}
}
