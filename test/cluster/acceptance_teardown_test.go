//go:build cluster

package cluster_test

import (
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"

	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestTeardownTypesRefuseBadInput(t *testing.T) {
	t.Parallel()
	var steps []resource.TestStep
	for _, test := range [][3]string{
		{"eks_teardown_guard", `steps = ["volumes"]`, "is not one of load_balancers"},
		{"eks_teardown_guard", `stop_daemonsets = ["consul"]`, "does not name a DaemonSet"},
		{"node_group_guard", `node_group = "staging:workers"`, "node group of cluster staging"},
		{"node_group_guard", ``, "No attribute specified"},
		{"network_sweep", `vpc_id = "vpc-*"`, "is not an id such as vpc-"},
	} {
		config := fmt.Sprintf("resource \"kubecycle_%s\" \"this\" {\n cluster_name = \"prod\"\n %s\n}", test[0], test[1])
		steps = append(steps, resource.TestStep{Config: config, PlanOnly: true, ExpectError: says(test[2])})
	}
	accept(t, steps...)
}

func TestTeardownTypesLifecycle(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network := c.EKS("prod", 0)
	c.Must(c.CreateNodeGroup(t.Context(), "prod", network.Group("workers", 1)))
	c.Settled(1)
	// Every argument is unknown when it is first planned.
	config := func(group string) string {
		return providerFor(c, `allow_teardown = ["prod"]`) + fmt.Sprintf(`
resource "terraform_data" "late" {
  input = { name = " prod ", vpc = upper(%q), groups = [%q], steps = ["Nodes"], on = true, drain = { timeout = "1M" } }
}
locals { late = terraform_data.late.output }
resource "kubecycle_network_sweep" "this" {
  count              = 1
  cluster_name       = local.late.name
  vpc_id             = local.late.vpc
  security_group_ids = local.late.groups
}
resource "kubecycle_node_group_guard" "this" {
  count        = 1
  soak         = "0s"
  cluster_name = local.late.name
  node_group   = local.late.on ? %q : ""
  drain        = local.late.drain
}
resource "kubecycle_eks_teardown_guard" "this" {
  cluster_name = local.late.name
  steps        = local.late.steps
  enabled      = local.late.on
}`, network.VPC, network.NodeSecurityGroup, group)
	}
	const guard = "kubecycle_eks_teardown_guard.this"
	byARN := config("arn:aws:eks:eu-west-1:123456789012:nodegroup/prod/workers/1a")
	accept(t,
		resource.TestStep{Config: config("missing"), ExpectError: says("node group missing does not exist")},
		resource.TestStep{Config: config("prod:workers"), Check: resource.TestCheckResourceAttrSet(guard, "cluster.eks_arn")},
		resource.TestStep{
			Config: byARN, Check: resource.TestCheckResourceAttr("kubecycle_node_group_guard.this.0", "cordoned_nodes.#", "0"),
		},
		resource.TestStep{
			PreConfig: func() {
				c.Must(network.DeleteGroup(t.Context(), "nodes"))
				_, err := c.AWS.Inside.EKS.DeleteNodegroup(t.Context(), &eks.DeleteNodegroupInput{
					ClusterName: new("prod"), NodegroupName: new("workers"),
				})
				c.Must(err)
				c.Must(network.DeleteCluster(t.Context()))
			},
			Config: byARN, PlanOnly: true, ExpectNonEmptyPlan: true,
			ConfigPlanChecks: resource.ConfigPlanChecks{
				PostApplyPostRefresh: []plancheck.PlanCheck{plancheck.ExpectResourceAction(guard, plancheck.ResourceActionCreate)},
			},
		},
	)
}
