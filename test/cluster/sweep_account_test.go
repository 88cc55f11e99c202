//go:build cluster

package cluster_test

import (
	"fmt"
	"slices"
	"testing"

	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func (a account) find() sweep.Findings {
	a.T.Helper()
	found, err := sweep.Find(a.T.Context(), a.Cloud, a.scope)
	a.Must(err)
	return found
}

func TestARehearsalChangesNothingOfAnyKind(t *testing.T) {
	a := newAccount(labtest.NewWithAWS(t))
	a.litter(a.Network)
	a.scope.Volumes = map[string]sweep.PersistentVolume{a.must(a.CreateVolume(t.Context(), "shop", "data", "pvc-1", 1)): {}}
	findings := a.find()
	findings = append(findings, sweep.Finding{Resource: sweep.Resource{Kind: "a later kind", ID: a.NodeSecurityGroup}, Verdict: sweep.Delete})
	kinds := map[sweep.Kind]bool{}
	for _, finding := range findings.Where(func(f sweep.Finding) bool { return f.Verdict == sweep.Delete }) {
		kinds[finding.Kind] = true
	}
	require.Len(t, kinds, 10)
	before := a.Holdings()

	require.NoError(t, sweep.Rehearse(t.Context(), a.Cloud, findings))
	require.Empty(t, a.proxy.Writes())
	require.Equal(t, before, a.Holdings())
	require.True(t, slices.ContainsFunc(a.proxy.Calls(), func(call *awsproxy.Call) bool { return call.Action == "DeleteVolume" }))
}

func TestASharedLoadBalancerStaysUntilTheOtherClusterHasLeftIt(t *testing.T) {
	a := newAccount(labtest.NewWithAWS(t))
	neighbour, err := a.Neighbour(t.Context(), "green")
	a.Must(err)
	node := a.must(neighbour.Launch(t.Context(), lab.Silent, neighbour.Owned()))
	a.proxy.Interfaces.Put(awsproxy.Interface{VPC: a.VPC, Instance: node, DeviceIndex: 1, Address: "10.0.2.1"})
	balancer, err := a.CreateBalancer(t.Context(), "web", "application", a.ControllerTags("shop/web"))
	a.Must(err)
	a.Must(a.Register(t.Context(), balancer, "10.0.2.1"))

	require.ErrorContains(t, a.run(a.Cloud, labtest.Patience), "Load balancer web also serves cluster green")
	require.Empty(t, a.proxy.Writes())

	_, err = a.proxy.Inside.ELBv2.DeregisterTargets(t.Context(), &elbv2.DeregisterTargetsInput{
		TargetGroupArn: &balancer.TargetGroup, Targets: []elbv2types.TargetDescription{{Id: new("10.0.2.1")}},
	})
	a.Must(err)
	require.NoError(t, a.run(a.Cloud, labtest.Patience))
	require.NotContains(t, a.Holdings(), balancer.ARN)
}

func TestKarpentersProfileGoesSoThatTheNodeRoleCan(t *testing.T) {
	a := newAccount(labtest.NewWithAWS(t))
	a.NodeRole = "node"
	_, err := a.proxy.Inside.IAM.CreateRole(t.Context(), &iam.CreateRoleInput{RoleName: &a.NodeRole, AssumeRolePolicyDocument: new("{}")})
	a.Must(err)
	a.Must(a.CreateProfile(t.Context(), "default"))
	deleteRole := func() error {
		_, err := a.proxy.Inside.IAM.DeleteRole(t.Context(), &iam.DeleteRoleInput{RoleName: &a.NodeRole})
		return err
	}
	require.ErrorContains(t, deleteRole(), "DeleteConflict")
	require.Equal(t, []string{"delete instance profile " + a.ProfileOf("default") + " of role node"}, a.find().Lines())

	require.NoError(t, a.run(a.Cloud, labtest.Patience))
	require.NoError(t, deleteRole())
}

func TestOtherServicesAreNamedBeforeAnythingIsDeleted(t *testing.T) {
	a := newAccount(labtest.NewWithAWS(t))
	balancer, err := a.CreateBalancer(t.Context(), "api", "network", a.ControllerTags("shop/api"))
	a.Must(err)
	link := a.proxy.Links.Put("orders", balancer.ARN)
	for _, eni := range []awsproxy.Interface{
		{Description: "EFS mount target for fs-1 (fsmt-1)", Type: "efs", Service: "efs"},
		{Service: "eks.amazonaws.com", Hidden: true},
		{Type: "global_accelerator_managed", Service: "globalaccelerator"},
	} {
		eni.VPC, eni.Groups = a.VPC, []string{a.NodeSecurityGroup}
		a.proxy.Interfaces.Put(eni)
	}
	obstacles := a.find().Obstacles()
	for _, want := range []string{"EFS file system fs-1", "EKS Auto Mode", "Global Accelerator", "VPC link " + link + " (orders) holds load balancer api"} {
		require.ErrorContains(t, obstacles, want)
	}
}

func TestManyTargetGroupsAreReadWithinTheRateLimit(t *testing.T) {
	const count = 200
	a := newAccount(labtest.NewWithAWS(t))
	balancer, err := a.CreateBalancer(t.Context(), "web", "application", a.ControllerTags("shop/web"))
	a.Must(err)
	client := a.proxy.Inside.ELBv2
	for i := range int32(count) {
		group, err := client.CreateTargetGroup(
			t.Context(),
			&elbv2.CreateTargetGroupInput{Name: new(fmt.Sprint("web-", i)), VpcId: &a.VPC, Protocol: "HTTP", Port: new(int32(80))},
		)
		a.Must(err)
		_, err = client.CreateListener(t.Context(), &elbv2.CreateListenerInput{
			LoadBalancerArn: &balancer.ARN, Protocol: "HTTP", Port: new(1000 + i),
			DefaultActions: []elbv2types.Action{{Type: "forward", TargetGroupArn: group.TargetGroups[0].TargetGroupArn}},
		})
		a.Must(err)
	}
	a.find()
	require.Greater(t, len(a.proxy.Calls()), count)
	require.Zero(t, a.proxy.Throttled())
}
