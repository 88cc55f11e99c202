package labtest

import (
	"errors"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// Network makes the VPC, subnet and node security group of a cluster.
func (c *Cluster) Network(cluster string) *lab.Network {
	c.T.Helper()
	network, err := lab.NewNetwork(c.T.Context(), c.AWS, cluster)
	c.Must(err)
	return network
}

// EKS makes this an EKS cluster, in a network of its own, with an Auto Scaling group "nodes" and the VPC CNI.
func (c *Cluster) EKS(name string, nodes int32) *lab.Network {
	c.T.Helper()
	network := c.Network(name)
	c.Must(c.CreateEKSCluster(c.T.Context(), name, network.Subnet))
	c.Must(c.CreateGroup(c.T.Context(), network.Group("nodes", nodes)))
	c.Install(lab.CNI)
	return network
}

// AddNeighbour puts a living cluster of a like name in the network's VPC, with one of everything that a sweep could take.
func (c *Cluster) AddNeighbour(of *lab.Network) *lab.Network {
	c.T.Helper()
	ctx := c.T.Context()
	n, err := of.Neighbour(ctx, of.Cluster+"-2")
	c.Must(err)
	node, nodeErr := n.Launch(ctx, lab.Silent, n.Owned("karpenter.sh/nodepool", "spot"))
	balancer, balancerErr := n.CreateBalancer(ctx, n.Cluster, "application", n.ControllerTags("shop/web"))
	_, volumeErr := n.CreateVolume(ctx, "shop", "data-cache-0", "pvc-neighbour", 30)
	c.Must(
		errors.Join(nodeErr, balancerErr, volumeErr, n.Register(ctx, balancer, node), n.CreateProfile(ctx, "spot"), c.CreateEKSCluster(ctx, n.Cluster, n.Subnet)),
	)
	attached := n.CNIInterface(node)
	attached.Instance = node
	for _, eni := range []awsproxy.Interface{attached, n.CNIInterface(node), n.CNIInterface("i-0dead0123456789ab"), {
		Description: "aws-k8s-branch-eni", VPC: n.VPC, Subnet: n.Subnet, Tags: n.Owned("eks:eni:owner", "eks-vpc-resource-controller"),
	}} {
		c.AWS.Interfaces.Put(eni)
	}
	return n
}

// Inhabit runs every controller that a teardown meets on a cluster of two Detailed nodes, and gives each something to hold:
// an Ingress and a Service, a Karpenter node, a pod with a security group, and three volumes in use. It returns the one that is retained.
func (c *Cluster) Inhabit(network *lab.Network, podGroup string) (retained string) {
	c.T.Helper()
	ctx := c.T.Context()
	c.Must(errors.Join(c.RunLoadBalancerController(ctx, network), c.RunKarpenter(ctx, network), c.RunEBSController(ctx, network)))
	c.RunCNIChurn(network, true)
	c.RunResourceController(network)
	c.Install(lab.CNI, lab.LoadBalancerService("db"), lab.Ingress("web"), lab.NodePool("spot"))
	c.Settled(3)
	c.Install(
		strings.Replace(lab.Workload("payments", 2, 2), "metadata: {labels: {", "metadata: {labels: {"+lab.SecurityGroupLabel+": "+podGroup+", ", 1),
		lab.Stateful("cache", "delete", 20, "nodeSelector: {"+lab.GroupLabel+": nodes}"),
		lab.Stateful("queue", "delete", 50, "nodeSelector: {karpenter.sh/nodepool: spot}"),
		lab.Stateful("orders", "retain", 500, ""))
	c.Settled(3)
	c.Eventually("the controllers have made their resources", func() bool {
		made := map[string]int{}
		for id, held := range c.Holdings() {
			if held == "500 GiB" {
				retained = id
			}
			for _, kind := range []string{"aws-k8s-branch-eni on eni-", "k8s-db-", "k8s-web-"} {
				if strings.HasPrefix(held, kind) {
					made[kind]++
				}
			}
		}
		return made["aws-k8s-branch-eni on eni-"] == 2 && made["k8s-db-"] == 3 && made["k8s-web-"] == 3
	})
	return retained
}
