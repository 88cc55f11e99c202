//go:build cluster

package groups_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// bound has a controller fill a target group for shop/web.
func bound(t *testing.T, kind, policy, web string) (c cluster, arn string) {
	c = newCluster(t)
	c.launch(awsproxy.Shape{Desired: 2, Max: 3})
	c.Must(c.RunBindingController(t.Context()))
	arn = c.targetGroup(kind)
	c.Install(web, labtest.NodePortService("web", policy), lab.Binding("web", arn, kind))
	c.Settled(2)
	c.AWS.Targets.SetTimes(2*time.Second, 2*time.Second)
	c.Nodes.SetPodTimes(0, time.Second)
	return c, arn
}

func TestNoRequestIsLostBehindAController(t *testing.T) {
	spread, evicted := withSpec(lab.Workload("web", 2, 1), oneOnEachNode), replacing()
	evicted.Drain.StartReplacementsFirst = new(false)
	for name, test := range map[string]struct {
		kind, policy, web string
		route             lab.Route
		roll              labtest.Roll
		healthy           int
	}{
		"forwarded":                      {"instance", "Cluster", spread, lab.Forwarded, replacing(), 2},
		"forwarded, with no surge":       {"instance", "Cluster", lab.Workload("web", 2, 1), lab.Forwarded, replacing().WithoutSurge(), 2},
		"local":                          {"instance", "Local", spread, lab.ThroughOwnNode, replacing(), 2},
		"one address":                    {"ip", "Cluster", lab.Workload("web", 1, 0), lab.ByAddress, replacing(), 1},
		"two addresses that are evicted": {"ip", "Cluster", lab.Workload("web", 2, 1), lab.ByAddress, evicted, 2},
	} {
		t.Run(name, func(t *testing.T) {
			c, arn := bound(t, test.kind, test.policy, test.web)
			traffic := c.Traffic(arn, test.route, test.healthy)
			require.NoError(t, c.ApplyRoll(test.roll))
			c.RequireNoneLost(traffic)
			c.requireRolled(2)
			require.Zero(t, c.AWS.Throttled())
		})
	}
}

func TestAReplacementThatIsNoHealthyTargetStopsTheRoll(t *testing.T) {
	for name, test := range map[string]struct {
		kind, policy string
		route        lab.Route
	}{"forwarded": {"instance", "Cluster", lab.Forwarded}, "local": {"instance", "Local", lab.ThroughOwnNode}, "address": {"ip", "Cluster", lab.ByAddress}} {
		t.Run(name, func(t *testing.T) {
			c, arn := bound(t, test.kind, test.policy, withSpec(lab.Workload("web", 2, 1), oneOnEachNode))
			traffic := c.Traffic(arn, test.route, 2)
			traffic.Refuse(isNew)
			roll := replacing()
			roll.GateTimeout, roll.Drain.Timeout = 3*labtest.Brief, 3*labtest.Brief
			require.ErrorContains(t, c.ApplyRoll(roll), "is no healthy target of target group web")
			require.Equal(t, 2, c.Runtimes()[lab.Containerd.Runtime])
			c.Eventually("both targets serve again", func() bool { return c.HealthyTargets(arn) == 2 })
			c.RequireNoneLost(traffic)
		})
	}
}

func TestATargetThatFailsAfterItHasPassedStopsTheRoll(t *testing.T) {
	c, arn := bound(t, "instance", "Cluster", lab.Workload("web", 2, 1))
	c.AWS.Targets.SetTimes(awsproxy.Linger, awsproxy.Linger)
	traffic, roll := c.Traffic(arn, lab.Forwarded, 2), replacing()
	roll.GateTimeout = 3 * labtest.Brief
	engine := c.Engine(roll)
	engine.Progress = func(event rollout.Event) {
		if event.EventReason == rollout.Renewed && event.Number == 1 {
			canary := c.NodeNames()[1]
			traffic.Refuse(func(node *corev1.Node) bool { return node.Name == canary })
			c.Eventually("its health check fails", func() bool { return c.HealthyTargets(arn) == 1 })
		}
	}
	require.ErrorContains(t, c.RunEngine(t.Context(), engine, rollout.AnyNode), "is no healthy target of target group web: it is unhealthy")
	require.Equal(t, 1, c.Runtimes()[lab.Containerd.Runtime])
}

func TestTheDrainDoesNotWaitForADeregistrationButTheTerminationDoes(t *testing.T) {
	c, arn := bound(t, "instance", "Cluster", withSpec(lab.Workload("web", 2, 1), oneOnEachNode))
	c.Traffic(arn, lab.Forwarded, 2)
	c.AWS.Targets.SetTimes(awsproxy.Linger, time.Hour)
	first, roll := c.NodeNames()[0], replacing()
	roll.Drain.Timeout = 2 * labtest.Brief
	result := make(chan error, 1)
	go func() { result <- c.ApplyRoll(roll) }()
	c.Eventually("the first node is empty", func() bool {
		return !slices.ContainsFunc(c.Pods("app=web"), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == first })
	})
	time.Sleep(roll.Drain.Timeout + time.Second)
	require.Contains(t, c.NodeNames(), first)
	require.Empty(t, result, "a deregistration ends by itself, so no timeout runs")
	c.AWS.Targets.SetTimes(awsproxy.Linger, awsproxy.Linger)
	require.NoError(t, <-result)
}

func TestATargetGroupThatNothingFillsDoesNotCount(t *testing.T) {
	c := newCluster(t)
	c.launch(awsproxy.Shape{Desired: 1, Max: 2})
	c.Install(lab.Workload("web", 1, 0), lab.LoadBalancerService("web"))
	c.Settled(1)
	for name, tags := range map[string]map[string]string{"bound": c.network.ControllerTags("shop/gone"), "tagged": {"kubernetes.io/service-name": "shop/gone"}} {
		orphan, err := c.network.CreateBalancer(t.Context(), name, "network", tags)
		c.Must(err)
		c.Must(c.network.Register(t.Context(), orphan, c.AWS.Instances.Running()[0].ID))
	}
	roll := replacing()
	roll.Drain.Timeout = 4 * labtest.Brief
	require.NoError(t, c.ApplyRoll(roll))
}

func TestAYoungPodDoesNotExcuseItsReplacementFromTheDelay(t *testing.T) {
	const agent = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: kube-system}, spec: {updateStrategy: {type: OnDelete}, " +
		"selector: {matchLabels: {daemon: agent}}, template: {metadata: {labels: {daemon: agent}}, spec: {containers: [{name: main, image: old}]}}}}"
	c, arn := bound(t, "ip", "Cluster", lab.Workload("web", 1, 0))
	c.Install(agent)
	c.Settled(2)
	c.Install(strings.Replace(agent, "old", "new", 1))
	traffic := c.Traffic(arn, lab.ByAddress, 1)
	roll := labtest.RollBy("restart_pods", selection.StalePods{DaemonSets: []types.NamespacedName{{Namespace: "kube-system", Name: "agent"}}})
	roll.LoadBalancerDelay = new(10 * time.Second)
	require.NoError(t, c.ApplyRoll(roll))
	c.RequireNoneLost(traffic)
}

func TestANodeThatItsControllerDoesNotDropIsNotTerminated(t *testing.T) {
	c := newCluster(t)
	c.launch(awsproxy.Shape{Desired: 1, Max: 2})
	c.Install(lab.LoadBalancerService("web"))
	// This is how the cloud controller manager tags what it makes.
	balancer, err := c.network.CreateBalancer(t.Context(), "web", "network", map[string]string{"kubernetes.io/service-name": "shop/web"})
	c.Must(err)
	c.Must(c.network.Register(t.Context(), balancer, c.AWS.Instances.Running()[0].ID))
	roll := replacing().WithoutSurge()
	roll.GateTimeout, roll.Drain.Timeout = labtest.Brief, labtest.Brief
	require.ErrorContains(t, c.ApplyRoll(roll), "is still a target of target group web")
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 1}, c.Runtimes())
}
