//go:build slow

package cluster_test

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const nowhere = `Pod shop/reports-\S+ on node \S+ has nowhere to go: it is kept off \d nodes? by its node selector`

func TestAPodThatNeedsALabelOfItsOwnNodeIsRefused(t *testing.T) {
	c, o := inGroup(t, 2), replacing()
	c.Must(c.AddPinnedWorkload(t.Context(), c.NodeNames()[1]))
	c.Settled(2)
	before := len(c.AWS.Writes())
	c.requireRefused(o, nowhere)
	c.requireRefused(o.WithoutSurge(), nowhere)
	require.Len(t, c.AWS.Writes(), before)

	o.Drain.CapacityCheck = drain.Off
	require.Empty(t, c.PlanRoll(o).Findings.Refusals())

	o.Drain.CapacityCheck, o.Drain.Rules = "", []drain.Rule{rule("app=reports", drain.Rule{AllowStranded: true})}
	require.ErrorContains(t, c.PlanRoll(o).Findings.Of(rollout.Downtime), "Deployment shop/reports will be down for good, as allow_stranded permits")
	require.NoError(t, c.ApplyRoll(o), "recovery does not wait for it")
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 2}, c.Runtimes())
}

func TestTheRealSurgeIsJudgedAndACorrectedTemplateReplacesIt(t *testing.T) {
	c, o := inGroup(t, 1), replacing()
	old := c.NodeNames()[0]
	c.Must(c.AddPinnedWorkload(t.Context(), old))
	c.Settled(1)
	pods := c.PodNames("app=reports")
	require.Empty(t, c.PlanRoll(o).Findings.Refusals(), "one node alone does not show which labels its template gives")

	for range 2 {
		c.FailAt(o, "has nowhere to go")
		require.Zero(t, c.Evictions())
		require.Equal(t, pods, c.PodNames("app=reports"))
		require.Len(t, c.NodeNames(), 2, "a retry launches no more")
	}

	_, err := c.AWS.Inside.AutoScaling.CreateOrUpdateTags(t.Context(), &autoscaling.CreateOrUpdateTagsInput{Tags: []asgtypes.Tag{{
		ResourceId: new(labtest.Workers), ResourceType: new("auto-scaling-group"), PropagateAtLaunch: new(true),
		Key: new(lab.LabelTag + lab.PinnedLabel), Value: new("true"),
	}}})
	c.Must(err)
	c.Must(c.SetImage(t.Context(), labtest.Workers, lab.Containerd2))
	require.NoError(t, c.ApplyRoll(o))
	require.Equal(t, map[string]int{lab.Containerd2.Runtime: 1}, c.Runtimes())
	c.Settled(1)
}

func TestALabelThatAllOldNodesHadByHandStopsARollWithoutSurgeAtTheLastOfThem(t *testing.T) {
	c, o := inGroup(t, 2), replacing().WithoutSurge()
	for _, node := range c.NodeNames() {
		c.Must(c.AddPinnedWorkload(t.Context(), node))
	}
	c.Settled(2)
	o.GateTimeout = 4 * labtest.Brief
	require.ErrorContains(t, c.ApplyRoll(o), "has nowhere to go")
	require.Equal(t, map[string]int{lab.Docker.Runtime: 1, lab.Containerd.Runtime: 1}, c.Runtimes())
	c.Settled(2)
}

func TestNothingIsEvictedOntoASurgeInAnotherZoneThanTheVolume(t *testing.T) {
	c := inGroup(t, 1)
	c.Install(lab.BoundVolume("data", lab.InZone(awsproxy.Region+"a")), shaped("db", 1, 0, mountsData))
	c.Settled(1)
	require.Empty(t, c.PlanRoll(replacing()).Findings.Refusals(), "a zone with one node holds no local volume")
	_, err := c.AWS.Inside.AutoScaling.UpdateAutoScalingGroup(t.Context(), &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: new(labtest.Workers), AvailabilityZones: []string{awsproxy.Region + "b"},
	})
	c.Must(err)

	c.FailAt(replacing(), "it is kept off 1 node by the zone or node of its volume data")
	require.Zero(t, c.Evictions())
}

func TestAHostnameSpreadFinishesBehindASurge(t *testing.T) {
	c := inGroup(t, 2)
	c.Install(shaped("web", 4, 3, spreadByHostname("web")))
	c.Settled(2)
	watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"web": 3}, DrainFirst: true})

	require.NoError(t, c.ApplyRoll(replacing()))
	watcher.Kept()
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 2}, c.Runtimes())
	c.RequireUnmarked()
}

func TestAHostnameThatADaemonSetSelectsStays(t *testing.T) {
	c := inGroup(t, 2)
	c.Install(shaped("web", 4, 3, spreadByHostname("web")), strings.Replace(lab.CNI,
		"{key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}",
		"{key: kubernetes.io/hostname, operator: In, values: ["+strings.Join(c.NodeNames(), ", ")+"]}", 1))
	c.Settled(2)
	c.requireRefused(replacing(), "nowhere to go: .*its cordoned node still counts in its spread by hostname")
}

func TestStrictRefusesTheWaitThatEventualNames(t *testing.T) {
	c := withoutAWS(t, "a", "b")
	c.Install(strings.Replace(lab.Workload("large", 2, 0), "{name: app,", "{name: app, resources: {requests: {cpu: 10}},", 1))
	c.Settled(2)
	c.newAgent()
	o := restarting("a")

	o.Drain.CapacityCheck = drain.Strict
	c.requireRefused(o, "has to wait for a node: it is kept off 1 node by a lack of free cpu")

	o.Drain.CapacityCheck = ""
	require.ErrorContains(t, c.PlanRoll(o).Findings.Of(rollout.Downtime),
		"Deployment shop/large will have 1 of its 2 pods down until a node is back or has joined")
	require.NoError(t, c.ApplyRoll(o))
}
