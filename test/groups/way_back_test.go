//go:build cluster

package groups_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// podsStop outlasts the pods that a run has left terminating, which still answer.
const podsStop = 2 * time.Second

func withBlueAndGreen(t *testing.T) cluster {
	c := withBlue(t)
	c.addGroup(green, 3, lab.Containerd2)
	c.Settled(6)
	return c
}

// ask puts these annotations on the Lease, in place of those that it has put there before.
func (c cluster) ask(annotations string) {
	c.Install("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: kubecycle, namespace: kube-system, annotations: {" + annotations + "}}}")
}

func TestAGuardThatGoesBackLosesNoRequest(t *testing.T) {
	for name, test := range map[string]struct {
		kind, policy string
		route        lab.Route
	}{"local": {"instance", "Local", lab.ThroughOwnNode}, "addresses": {"ip", "Cluster", lab.ByAddress}} {
		t.Run(name, func(t *testing.T) {
			c := withBlueAndGreen(t)
			arn := c.targetGroup(test.kind)
			c.Must(c.RunBindingController(t.Context()))
			c.Install(labtest.NodePortService("web", test.policy), lab.Binding("web", arn, test.kind))
			c.AWS.Targets.SetTimes(2*time.Second, 2*time.Second)
			c.Nodes.SetPodTimes(0, time.Second)
			traffic := c.Traffic(arn, test.route, 3)
			guard := c.guard()
			guard.FinalSoak = time.Hour
			on(guard, "The final soak", func() { c.AWS.Alarms.Set("errors", "ALARM") })
			_, err := guard.Leave(t.Context(), green, blue)
			require.ErrorContains(t, err, "Terraform keeps node group blue, whose nodes are back in service.")
			require.ErrorContains(t, err, "The workloads were moved back.")
			require.Equal(t, []string{"blue"}, c.groupsOf("app=web"))
			time.Sleep(podsStop)
			c.RequireNoneLost(traffic)
		})
	}
}

func TestASurgeThatIsGivenUpKeepsItsPodUntilItIsTerminated(t *testing.T) {
	c, arn := balancedLocally(t, 1, lab.Workload("web", 1, 0))
	traffic := c.Traffic(arn, lab.ThroughOwnNode, 1)
	roll := replacing()
	roll.Soak, roll.CanarySoak = new(6*time.Second), 6*time.Second
	abort := sync.OnceFunc(func() { c.ask("kubecycle.io/abort: test") })
	c.Meanwhile(func(context.Context) error {
		if c.HealthyTargets(arn) == 2 {
			abort()
		}
		return nil
	})
	require.ErrorContains(t, c.ApplyRoll(roll), "has its size again")
	c.Settled(1)
	c.RequireNoneLost(traffic)
	c.requireSize(1)
}

func TestAnAlarmAfterAStoppedFinalSoakStillPutsBack(t *testing.T) {
	c := withBlueAndGreen(t)
	guard := c.guard()
	guard.FinalSoak = time.Hour
	on(guard, "The final soak", func() { c.ask("kubecycle.io/stop: test") })
	_, err := guard.Leave(t.Context(), green, blue)
	require.ErrorContains(t, err, "The roll was stopped")
	require.Equal(t, []string{"green"}, c.groupsOf("app=web"))

	c.ask("")
	c.AWS.Alarms.Set("errors", "ALARM")
	guard = c.guard()
	guard.Drain.Timeout = 4 * labtest.Brief
	_, err = guard.Leave(t.Context(), green, blue)
	require.ErrorContains(t, err, "is in ALARM")
	require.Equal(t, []string{"blue"}, c.groupsOf("app=web"))
}

func TestAGuardThatIsTurnedOffAfterAFailureLetsTheNewGroupTakePods(t *testing.T) {
	c := withBlueAndGreen(t)
	tf := c.Terraform(`
variable "group" { default = "blue" }
variable "enabled" { default = true }

resource "kubecycle_node_group_guard" "this" {
  cluster_name = "prod"
  enabled      = var.enabled
  node_group   = var.group
  final_soak   = "1h"
  soak         = "0s"
  checks       = { errors = { cloudwatch_alarm = "errors" } }
}`)
	tf.Apply()
	apply := tf.Background("apply", "-auto-approve", "-var=group=green")
	c.Eventually("the final soak begins", func() bool { return slices.Equal(c.groupsOf("app=web"), []string{"green"}) })
	time.Sleep(3 * time.Second)
	c.AWS.Alarms.Set("errors", "ALARM")
	apply.Wait()
	require.Len(t, c.Held(), 3)

	output := tf.Apply("-var=group=green", "-var=enabled=false")
	require.Contains(t, labtest.Flatten(output), "A guard that is turned off does not drain node group blue")
	require.Empty(t, c.Held())
}

func TestARollThatEndsWhileANodeDeregistersKeepsThePodThatGetsRequests(t *testing.T) {
	c, arn := bound(t, "instance", "Local", lab.Workload("web", 1, 0))
	traffic := c.Traffic(arn, lab.ThroughOwnNode, 1)
	c.AWS.Targets.SetTimes(2*time.Second, time.Hour)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	c.Meanwhile(func(context.Context) error {
		if slices.ContainsFunc(c.Pods("app=web"), func(pod *corev1.Pod) bool {
			return drain.Released(pod) && drain.LeaveLoadBalancers.IsOn(c.Node(pod.Spec.NodeName))
		}) {
			time.AfterFunc(2*time.Second, interrupt)
		}
		return nil
	})
	serving := c.Pods("app=web")[0].Spec.NodeName
	require.Error(t, c.RunEngine(ctx, c.Engine(replacing()), func(node string) bool { return node == serving }))
	time.Sleep(podsStop)
	c.RequireNoneLost(traffic)
}
