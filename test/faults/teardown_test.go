//go:build cluster

package faults

import (
	"cmp"
	"context"
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func leftOf(c *labtest.Cluster, network *lab.Network, parts sweep.Part) []string {
	findings, err := sweep.Find(c.T.Context(), c.Onlooker(), sweep.Scope{Cluster: network.Cluster, VPC: network.VPC, Parts: parts})
	c.Must(err)
	return findings.Of(parts).Lines()
}

// litter leaves a cluster's interfaces, load balancer and Karpenter instance, with no cluster to clean them up.
func litter(c *labtest.Cluster, network *lab.Network) {
	for i := range 4 {
		eni := network.CNIInterface(fmt.Sprintf("i-%017x", i))
		eni.Tags["cluster.k8s.amazonaws.com/name"] = network.Cluster
		c.AWS.Interfaces.Put(eni)
	}
	_, err := network.CreateBalancer(c.T.Context(), network.Cluster+"-web", "application", network.ControllerTags("shop/web"))
	c.Must(err)
	_, err = network.Launch(c.T.Context(), lab.Silent, network.Owned("karpenter.sh/nodepool", "default"))
	c.Must(err)
}

// withNeighbour puts another cluster's litter into the same VPC, and returns a check that it is all still there.
func withNeighbour(c *labtest.Cluster, network *lab.Network) (verify func()) {
	neighbour := *network
	neighbour.Cluster = network.Cluster + "-2"
	var err error
	neighbour.NodeSecurityGroup, err = network.SecurityGroup(c.T.Context(), "neighbour", "Nodes", neighbour.Owned())
	c.Must(err)
	litter(c, &neighbour)
	before := leftOf(c, &neighbour, sweep.Everything)
	require.Greater(c.T, len(before), 6)
	return func() {
		require.Equal(c.T, before, leftOf(c, &neighbour, sweep.Everything), "something foreign was deleted")
	}
}

func networkSweep(c *labtest.Cluster, _ uint64) scenario {
	network := c.Network("prod")
	litter(c, network)
	verifyNeighbour := withNeighbour(c, network)
	return scenario{
		run: func(ctx context.Context) error {
			_, err := sweep.Run(ctx, c.Cloud, sweep.Scope{Cluster: "prod", VPC: network.VPC, Parts: sweep.Everything})
			return err
		},
		verify: func() {
			require.Empty(c.T, leftOf(c, network, sweep.Everything))
			verifyNeighbour()
		},
	}
}

func guardedTeardown(c *labtest.Cluster, _ uint64) scenario {
	network := c.EKS("prod", 1)
	verifyNeighbour := withNeighbour(c, network)
	c.Must(c.RunLoadBalancerController(c.T.Context(), network))
	c.RunCNIChurn(network, true)
	c.Install(lab.LoadBalancerService("db"), lab.Workload("coredns", 2, 1))
	c.Settled(1)
	c.Eventually("there is a load balancer and a leak", func() bool {
		return len(leftOf(c, network, sweep.LoadBalancers)) >= 4 && len(leftOf(c, network, sweep.Interfaces)) > 0
	})
	return scenario{
		run: func(ctx context.Context) error {
			guard := teardown.Cluster{Steps: teardown.Steps, DrainTimeout: labtest.Patience, Target: teardown.Target{
				Name: "prod", VPC: network.VPC, Cloud: c.Cloud, Kube: c.Client, Guard: "guard", ControllerTimeout: labtest.Patience, Progress: func(string) {},
				WithLease: c.Client.Locker(func(string) {}),
			}}
			notes, err := guard.Run(ctx)
			return cmp.Or(err, notes.Err()) // a note says that something was skipped
		},
		verify: func() {
			require.Empty(c.T, c.Pods(""))
			require.Empty(c.T, leftOf(c, network, sweep.LoadBalancers|sweep.Interfaces))
			verifyNeighbour()
		},
	}
}
