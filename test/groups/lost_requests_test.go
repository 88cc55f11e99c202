//go:build cluster

package groups_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var evictShop = []drain.Rule{{Namespace: "shop", Action: drain.Evict}}

func statefulWeb(replicas int) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: web, namespace: shop}, spec: {replicas: %d, "+
		"selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {%s, containers: [{name: app, image: web}]}}}}",
		replicas, oneOnEachNode)
}

func TestAPodThatCannotStayForItsGroupsLoadBalancerIsRefused(t *testing.T) {
	c, arn := balancedLocally(t, 2, statefulWeb(2))
	c.Traffic(arn, lab.ThroughOwnNode, 2)
	want := "StatefulSet shop/web on node " + c.NodeNames()[0] + " would lose requests from target group web"
	require.ErrorContains(t, c.PlanRoll(replacing()).Findings.Refusals(), want)
	require.ErrorContains(t, c.ApplyRoll(replacing()), want)
	require.Empty(t, c.AWS.Writes())
	c.RequireUnmarked()

	agreed := replacing()
	agreed.Drain.Rules = evictShop
	findings := c.PlanRoll(agreed).Findings
	require.Empty(t, findings.Refusals())
	require.ErrorContains(t, findings.Of(rollout.Downtime), "StatefulSet shop/web would lose requests")

	c.Install(labtest.NodePortService("web", "Cluster"))
	traffic := c.Traffic(arn, lab.Forwarded, 2)
	require.NoError(t, c.ApplyRoll(replacing()))
	c.RequireNoneLost(traffic)
}

func TestAWorkloadThatIsDownAnywayIsNotRefusedForItsRequests(t *testing.T) {
	c, arn := balancedLocally(t, 1, statefulWeb(1))
	c.Traffic(arn, lab.ThroughOwnNode, 1)
	findings := c.PlanRoll(replacing()).Findings
	require.Empty(t, findings.Refusals())
	require.True(t, findings.Of(rollout.Downtime).Has("only_pod_evicted"))
}

func TestAGuardRefusesAPodThatItsGroupsLoadBalancerNeeds(t *testing.T) {
	c := withBlueAndGreen(t)
	arn := c.targetGroup("instance")
	c.Install(labtest.NodePortService("web", "Local"))
	for _, group := range []string{"eks-blue", "eks-green"} {
		c.Must(c.AWS.Scaling.Shape(t.Context(), group, awsproxy.Shape{Desired: 3, Max: 3, TargetGroups: []string{arn}}))
	}
	c.Traffic(arn, lab.ThroughOwnNode, 3)
	const want = "would lose requests from target group web"
	preview, err := c.guard().PreviewLeave(t.Context(), green, blue)
	require.NoError(t, err)
	require.ErrorContains(t, preview.Blockers, want)
	_, err = c.guard().Leave(t.Context(), green, blue)
	require.ErrorContains(t, err, want)
	require.Equal(t, []string{"blue"}, c.groupsOf("app=web"))

	agreed := c.guard()
	agreed.Drain.Rules = evictShop
	_, err = agreed.Leave(t.Context(), green, blue)
	require.NoError(t, err)
}

func TestAGroupAtItsMaximumLosesNoRequestOfALocalService(t *testing.T) {
	atMaximum := func(t *testing.T, web string) (cluster, *lab.Traffic) {
		c, arn := balancedLocally(t, 2, web)
		c.Must(c.AWS.Scaling.Shape(t.Context(), workers, awsproxy.Shape{Desired: 2, Max: 2, TargetGroups: []string{arn}}))
		return c, c.Traffic(arn, lab.ThroughOwnNode, 2)
	}
	t.Run("its pods have room on the other node", func(t *testing.T) {
		c, traffic := atMaximum(t, lab.Workload("web", 4, 2))
		require.NoError(t, c.ApplyRoll(replacing()))
		c.RequireNoneLost(traffic)
		c.requireRolled(2)
	})
	t.Run("they have none", func(t *testing.T) {
		c, _ := atMaximum(t, withSpec(lab.Workload("web", 2, 1), oneOnEachNode))
		require.ErrorContains(t, c.ApplyRoll(replacing()), "Or let its new pod start first")
		require.Empty(t, c.AWS.Writes())
	})
}

func TestADaemonSetsPodLeavesItsTargetGroupBeforeItsNodeEnds(t *testing.T) {
	const web = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: web, namespace: shop}, " +
		"spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: web}]}}}}"
	for name, roll := range map[string]labtest.Roll{"surge": replacing(), "no surge": replacing().WithoutSurge()} {
		t.Run(name, func(t *testing.T) {
			c, arn := bound(t, "ip", "Cluster", web)
			traffic := c.Traffic(arn, lab.ByAddress, 2)
			require.NoError(t, c.ApplyRoll(roll))
			time.Sleep(podsStop)
			c.RequireNoneLost(traffic)
			c.requireRolled(2)
		})
	}
}
