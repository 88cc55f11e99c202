//go:build cluster

package cluster_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const deadInstance = "i-0123456789abcdef0"

type account struct {
	*labtest.Cluster
	*lab.Network
	proxy *awsproxy.Proxy
	scope sweep.Scope
}

func newAccount(c *labtest.Cluster) account {
	network := c.Network("prod")
	return account{c, network, c.AWS, sweep.Scope{Cluster: "prod", VPC: network.VPC, Parts: sweep.Everything}}
}

func (a account) must(id string, err error) string {
	a.T.Helper()
	a.Must(err)
	return id
}

func (a account) leak(count int) {
	for i := range count {
		a.proxy.Interfaces.Put(a.CNIInterface(fmt.Sprintf("i-%017x", i/4)))
	}
}

func (a account) run(client *cloud.Client, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(a.T.Context(), limit)
	defer cancel()
	_, err := sweep.Run(ctx, client, a.scope)
	return err
}

func (a account) ids(scope sweep.Scope) []string {
	findings, err := sweep.Find(a.T.Context(), a.Cloud, scope)
	a.Must(err)
	var ids []string
	for _, finding := range findings.Of(sweep.Everything) {
		ids = append(ids, finding.ID)
	}
	return ids
}

// litter leaves one of everything that a cluster can leak.
func (a account) litter(n *lab.Network) {
	ctx := a.T.Context()
	a.Must(a.CreateEKSCluster(ctx, n.Cluster, n.Subnet))
	cluster, err := a.Cloud.Cluster(ctx, n.Cluster)
	a.Must(err)
	holdsClusterGroup := n.CNIInterface(deadInstance)
	holdsClusterGroup.Groups = []string{*cluster.ResourcesVpcConfig.ClusterSecurityGroupId}
	a.proxy.Interfaces.Put(holdsClusterGroup)
	a.proxy.Interfaces.Put(awsproxy.Interface{
		Description: "Cilium-CNI (" + deadInstance + ")", VPC: n.VPC, Subnet: n.Subnet, Groups: []string{n.NodeSecurityGroup},
		Tags: map[string]string{"io.cilium/cilium-managed": "true"},
	})

	a.Must(n.CreateProfile(ctx, "default"))
	node := a.must(n.Launch(ctx, lab.Silent, n.Owned("karpenter.sh/nodepool", "default")))
	a.must(n.Launch(ctx, lab.Silent, n.Owned("kubecycle.io/detached-from", "nodes")))
	trunk := awsproxy.Interface{
		Description: "aws-k8s-trunk-eni", VPC: n.VPC, Subnet: n.Subnet, Instance: node, DeviceIndex: 2,
		Tags: n.Owned("eks:eni:owner", "eks-vpc-resource-controller", "node.k8s.amazonaws.com/instance_id", node),
	}
	a.proxy.Interfaces.Put(
		awsproxy.Interface{Description: "aws-k8s-branch-eni", VPC: n.VPC, Subnet: n.Subnet, Tags: trunk.Tags, Trunk: a.proxy.Interfaces.Put(trunk)},
	)

	_, err = n.CreateBalancer(ctx, n.Cluster+"-nlb", "network", n.ControllerTags("shop/db"))
	a.Must(err)
	alb, err := n.CreateBalancer(ctx, n.Cluster+"-alb", "application", n.ControllerTags("shop/web"))
	a.Must(err)
	backendTags := map[string]string{"elbv2.k8s.aws/cluster": n.Cluster, "elbv2.k8s.aws/resource": "backend-sg"}
	backend := a.must(n.SecurityGroup(ctx, "k8s-traffic-"+n.Cluster, "Shared", backendTags))
	a.Must(n.Admit(ctx, backend, alb.SecurityGroup))
	a.Must(n.Admit(ctx, alb.SecurityGroup, backend))

	group := a.must(n.SecurityGroup(ctx, "k8s-elb-"+n.Cluster, "Security group for Kubernetes ELB a1 (shop/old)", n.Owned()))
	a.Must(n.Admit(ctx, holdsClusterGroup.Groups[0], group))
	_, err = a.proxy.Inside.ELB.CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
		LoadBalancerName: &n.Cluster, Subnets: []string{n.Subnet}, SecurityGroups: []string{group},
		Listeners: []elbtypes.Listener{{Protocol: aws.String("TCP"), LoadBalancerPort: 80, InstancePort: aws.Int32(30080)}},
		Tags: []elbtypes.Tag{
			{
				Key:   aws.String("kubernetes.io/service-name"),
				Value: aws.String("shop/old"),
			}, {Key: aws.String("kubernetes.io/cluster/" + n.Cluster), Value: aws.String("owned")},
		},
	})
	a.Must(err)
}

func TestEmptiesASharedVPCOneClusterAtATime(t *testing.T) {
	a := newAccount(labtest.NewWithAWS(t))
	a.proxy.Interfaces.PageSize(5)
	neighbour, err := a.Neighbour(t.Context(), "prod-2")
	a.Must(err)
	theirs := a.scope
	theirs.Cluster = neighbour.Cluster
	a.litter(a.Network)
	a.litter(neighbour)
	handMade := a.proxy.Interfaces.Put(awsproxy.Interface{Description: "bastion", VPC: a.VPC, Subnet: a.Subnet, Tags: a.Owned()})
	a.Must(a.DeleteCluster(t.Context()))
	require.ErrorContains(t, a.Delete(t.Context()), "DependencyViolation")
	before := a.ids(theirs)
	require.Len(t, before, 21)

	require.NoError(t, a.run(a.Cloud, labtest.Patience))
	require.Equal(t, before, a.ids(theirs))

	a.Must(neighbour.DeleteCluster(t.Context()))
	a.scope = theirs
	require.NoError(t, a.run(a.Cloud, labtest.Patience))
	a.Eventually("only the hand-made interface is left", func() bool {
		left := a.proxy.Interfaces.All()
		return len(left) == 1 && left[0].ID == handMade
	})
	a.proxy.Interfaces.Remove(handMade)
	_, err = a.proxy.Inside.EC2.DeleteSecurityGroup(t.Context(), &ec2.DeleteSecurityGroupInput{GroupId: &neighbour.NodeSecurityGroup})
	require.NoError(t, err)
	require.NoError(t, a.Delete(t.Context()))
}

func TestAnAttachedInterfaceGoesWithItsInstance(t *testing.T) {
	a := newAccount(labtest.NewWithAWS(t))
	instance := a.must(a.Launch(t.Context(), lab.Silent, nil))
	attached := a.CNIInterface(instance)
	attached.Instance = instance
	a.proxy.Interfaces.Put(attached)

	require.NoError(t, a.run(a.Cloud, labtest.Patience))
	require.Len(t, a.proxy.Interfaces.All(), 2)
	a.Must(a.Terminate(t.Context(), instance))
	require.NoError(t, a.Delete(t.Context()))
}

func TestBesideALiveClusterOnlyOrphansGo(t *testing.T) {
	a := newAccount(labtest.NewWithAWS(t))
	a.litter(a.Network)
	living, terminating := a.must(a.Launch(t.Context(), lab.Silent, a.Owned())), a.must(a.Launch(t.Context(), lab.Silent, a.Owned()))
	warm := a.proxy.Interfaces.Put(a.CNIInterface(living))
	outlives := a.CNIInterface(terminating)
	outlives.Instance = terminating
	a.proxy.Interfaces.Put(outlives)
	a.Must(a.Terminate(t.Context(), terminating))

	a.scope.OrphansOnly = true
	ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
	defer cancel()
	done, err := sweep.Run(ctx, a.Cloud, a.scope)
	require.NoError(t, err)
	require.Len(t, done, 3)
	require.False(t, slices.ContainsFunc(done, func(f sweep.Finding) bool { return f.Kind != sweep.Interface || f.ID == warm }))
}

func TestNeverTouchesTheClusterGroupWhileTheClusterExists(t *testing.T) {
	a := newAccount(labtest.NewWithAWS(t))
	a.Must(a.CreateEKSCluster(t.Context(), "prod", a.Subnet))
	findings, err := sweep.Find(t.Context(), a.Cloud, a.scope)
	require.NoError(t, err)
	require.Len(t, findings, 1)
	require.Equal(t, sweep.Await, findings[0].Verdict)

	a.scope.Cluster, a.scope.ExtraNames = "gone", []string{"prod"}
	require.ErrorContains(t, a.run(a.Cloud, labtest.Patience), "is that of an EKS cluster that exists")
}

func TestAFailedReadIsNeverNothingLeft(t *testing.T) {
	a := newAccount(labtest.NewWithAWS(t))
	a.litter(a.Network)
	a.proxy.Interfaces.PageSize(5)
	config := a.CloudConfig(lab.ProviderKey)
	config.MaxRetries = new(0)
	impatient, err := cloud.NewClient(t.Context(), config)
	a.Must(err)
	before := len(a.proxy.Calls())
	a.ids(a.scope)
	for failing := range len(a.proxy.Calls()) - before {
		code := []string{"AccessDenied", "RequestLimitExceeded"}[failing%2]
		var calls atomic.Int64
		a.proxy.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
			if calls.Add(1) == int64(failing+1) {
				return call.Fail(http.StatusBadRequest, code, "refused")
			}
			return next(call)
		})
		found, err := sweep.Find(t.Context(), impatient, a.scope)
		require.Regexp(t, "lack the action|"+code, err)
		require.Empty(t, found)
	}

	a.proxy.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
		if call.Action == "DeleteNetworkInterface" {
			return call.Fail(http.StatusForbidden, "UnauthorizedOperation", "refused")
		}
		return next(call)
	})
	require.ErrorContains(t, wait.Explain(a.run(impatient, labtest.Patience)), "credentials ec2:DeleteNetworkInterface")
}

// throttle refuses every nth call, as EC2 does, and delays the others.
func (a account) throttle(nth int64, delay time.Duration) {
	var calls atomic.Int64
	a.proxy.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
		time.Sleep(delay)
		if nth > 0 && calls.Add(1)%nth == 0 {
			return call.Fail(http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded.")
		}
		return next(call)
	})
}

func TestAllGoWhenThrottled(t *testing.T) {
	a := newAccount(labtest.NewWithAWS(t))
	a.scope.Parts = sweep.Interfaces
	a.leak(1200)
	a.throttle(40, 0)
	require.NoError(t, a.run(a.Cloud, labtest.Patience))
	require.Empty(t, a.proxy.Interfaces.All())
}

func TestATimeoutNamesWhatStillBlocks(t *testing.T) {
	a := newAccount(labtest.NewWithAWS(t))
	group := a.must(a.SecurityGroup(t.Context(), "k8s-shop", "Managed", a.ControllerTags("shop/web")))
	database := a.must(a.SecurityGroup(t.Context(), "database", "By hand", nil))
	a.Must(a.Admit(t.Context(), database, group))
	hidden := a.proxy.Interfaces.Put(awsproxy.Interface{Description: "VPC Endpoint Interface", VPC: a.VPC, Groups: []string{group}, Service: "vpce", Hidden: true})

	ctx, timeUp := context.WithCancelCause(t.Context())
	var passes atomic.Int64
	a.proxy.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
		if call.Action == "DescribeNetworkInterfaces" && passes.Add(1) == 2 {
			timeUp(context.DeadlineExceeded)
		}
		return next(call)
	})
	_, err := sweep.Run(ctx, a.Cloud, a.scope)
	require.ErrorContains(t, err, "Security group "+group+" (k8s-shop) still waits for network interface "+hidden)
	require.ErrorContains(t, err, "of "+database+", which is not the sweep's to delete")
	require.ErrorContains(t, err, "at the limit in timeouts")
	require.Empty(t, a.proxy.Writes())
}

func TestNeverLiftsAProtection(t *testing.T) {
	a := newAccount(labtest.NewWithAWS(t))
	protected, err := a.CreateBalancer(t.Context(), "protected", "application", a.ControllerTags("shop/web"))
	a.Must(err)
	a.Must(a.Protect(t.Context(), protected.ARN, true))
	linked, err := a.CreateBalancer(t.Context(), "linked", "network", a.ControllerTags("shop/db"))
	a.Must(err)
	_, err = a.proxy.Inside.EC2.CreateVpcEndpointServiceConfiguration(
		t.Context(),
		&ec2.CreateVpcEndpointServiceConfigurationInput{NetworkLoadBalancerArns: []string{linked.ARN}},
	)
	a.Must(err)

	err = a.run(a.Cloud, labtest.Patience)
	require.ErrorContains(t, err, "Load balancer protected has deletion protection")
	require.ErrorContains(t, err, "Load balancer linked backs the PrivateLink endpoint service vpce-svc-")
	require.Empty(t, a.proxy.Writes())
}
