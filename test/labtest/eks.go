package labtest

import (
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
