//go:build cluster

package cluster_test

import (
	"context"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

type prod struct {
	*labtest.Cluster
	network *lab.Network
}

func newProd(t *testing.T, nodes int32) prod {
	c := labtest.NewWithAWS(t)
	return prod{c, c.EKS("prod", nodes)}
}

// busy has every controller at work, and a budget that a cordoned cluster cannot meet.
func busy(t *testing.T) prod {
	p := newProd(t, 2)
	p.Must(p.RunLoadBalancerController(t.Context(), p.network))
	p.Must(p.RunKarpenter(t.Context(), p.network))
	p.RunCNIChurn(p.network, true)
	p.addAddon()
	p.Install(agent, binding, lab.LoadBalancerService("db"), lab.Ingress("web"), lab.NodePool("spot"), lab.Workload("coredns", 2, 1))
	p.Must(p.AddGateway(t.Context(), "edge"))
	p.Settled(3)
	p.Install(strings.Replace(lab.Workload("batch", 1, 1), "      containers:", "      nodeSelector: {karpenter.sh/nodepool: spot}\n      containers:", 1))
	p.Settled(3)
	p.awaitFindings(sweep.LoadBalancers, 12)
	p.awaitFindings(sweep.Interfaces, 6)
	return p
}

func (p prod) addAddon() {
	_, err := p.AWS.Inside.EKS.CreateAddon(p.T.Context(), &eks.CreateAddonInput{
		ClusterName: aws.String("prod"), AddonName: aws.String("vpc-cni"),
		AddonVersion: aws.String("v1.19.0-eksbuild.1"), ConfigurationValues: aws.String(`{"env":{}}`),
	})
	p.Must(err)
}

func (p prod) addonStatus() string {
	described, err := p.AWS.Inside.EKS.DescribeAddon(p.T.Context(), &eks.DescribeAddonInput{ClusterName: aws.String("prod"), AddonName: aws.String("vpc-cni")})
	p.Must(err)
	return string(described.Addon.Status)
}

func (p prod) findings(parts sweep.Part) sweep.Findings {
	findings, err := sweep.Find(p.T.Context(), p.Onlooker(), sweep.Scope{Cluster: "prod", VPC: p.network.VPC, Parts: parts})
	p.Must(err)
	return findings.Of(parts)
}

func (p prod) awaitFindings(parts sweep.Part, count int) {
	p.T.Helper()
	p.Eventually("the controllers have made their resources", func() bool { return len(p.findings(parts)) == count })
}

func (p prod) target() teardown.Target {
	return teardown.Target{
		Name: "prod", VPC: p.network.VPC, Cloud: p.Cloud, Kube: p.Client, Guard: "guard", ControllerTimeout: labtest.Patience, Progress: func(string) {},
		WithLease: p.Client.Locker(func(string) {}),
	}
}

func (p prod) guard(steps ...teardown.Step) *teardown.Cluster {
	if len(steps) == 0 {
		steps = teardown.Steps
	}
	return &teardown.Cluster{Target: p.target(), Steps: steps, DrainTimeout: labtest.Patience}
}

func (p prod) run(guard *teardown.Cluster) (notes string, err error) {
	ctx, cancel := context.WithTimeout(p.T.Context(), labtest.Patience)
	defer cancel()
	problems, err := guard.Run(ctx)
	return problems.Error(), err
}

// destroyRest does what Terraform does after the guard.
func (p prod) destroyRest() error {
	p.StopControllers()
	p.Must(p.network.DeleteGroup(p.T.Context(), "nodes"))
	p.Must(p.network.DeleteCluster(p.T.Context()))
	return p.network.Delete(p.T.Context())
}

// unchanged returns a check that the provider has changed nothing since.
func (p prod) unchanged() func() {
	p.Gateway.Reset()
	before := len(p.AWS.Writes())
	return func() {
		p.T.Helper()
		require.Empty(p.T, p.Changes())
		require.Len(p.T, p.AWS.Writes(), before)
	}
}
