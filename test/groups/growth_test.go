//go:build cluster

package groups_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestAGroupWithATargetGroupSurgesByGrowingAndLosesNoRequest(t *testing.T) {
	for name, test := range map[string]struct {
		shape awsproxy.Shape
		surge int32
	}{
		"one instance":                     {awsproxy.Shape{Min: 1, Desired: 1, Max: 2}, 1},
		"three zones":                      {awsproxy.Shape{Desired: 3, Max: 4, Zones: threeZones}, 1},
		"uneven zones, and several surges": {awsproxy.Shape{Desired: 4, Max: 6, Zones: threeZones}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			c, traffic := balanced(t, test.shape)
			c.runAutoscaler(test.shape.Desired)
			roll, watcher := replacing(), c.Watch(labtest.Promises{MinInService: test.shape.Desired, DrainFirst: true})
			if test.surge > 1 {
				roll.MaxSurge = new(intstr.FromInt32(test.surge))
			}
			require.NoError(t, c.ApplyRoll(roll))
			c.RequireNoneLost(traffic)
			watcher.Kept()
			c.requireRolled(test.shape.Desired)
		})
	}
}

func TestAPodThatItsGroupsLoadBalancerNeedsServesUntilThatLetsGo(t *testing.T) {
	c, arn := balancedLocally(t, 2, withSpec(lab.Workload("web", 2, 1), oneOnEachNode))
	traffic, watcher := c.Traffic(arn, lab.ThroughOwnNode, 2), c.Watch(labtest.Promises{DrainFirst: true})
	require.Empty(t, c.PlanRoll(replacing()).Findings.Of(rollout.Downtime))
	require.NoError(t, c.ApplyRoll(replacing()))
	c.RequireNoneLost(traffic)
	watcher.Kept()
	c.requireRolled(2)
}

func TestAFailedSurgeIsTerminatedAgain(t *testing.T) {
	for want, breakIt := range map[string]func(cluster, *lab.Traffic){
		"has not joined the cluster":                                func(c cluster, _ *lab.Traffic) { c.setImage(lab.Silent) },
		"is no healthy target of target group web: it is unhealthy": func(_ cluster, traffic *lab.Traffic) { traffic.Refuse(isNew) },
		"Deployment shop/web": func(c cluster, _ *lab.Traffic) {
			c.Nodes.Behave(func(_ *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
				if machine.Image.ID == lab.Containerd2.ID {
					lab.FailProbe(status)
				}
			})
		},
		"vCPU limit": func(c cluster, _ *lab.Traffic) { c.Must(c.AWS.Scaling.FailLaunches(c.T.Context(), workers, quota)) },
	} {
		t.Run(want, func(t *testing.T) {
			c, traffic := balanced(t, awsproxy.Shape{Min: 1, Desired: 1, Max: 2})
			c.AWS.Targets.SetTimes(time.Second, awsproxy.Linger)
			old := c.NodeNames()
			breakIt(c, traffic)
			for range 2 {
				roll := replacing()
				roll.GateTimeout = 2 * labtest.Brief
				err := c.ApplyRoll(roll)
				require.ErrorContains(t, err, strings.TrimPrefix(want, "Deployment "))
				require.ErrorContains(t, err, "has its size again")
				c.requireSize(1)
				require.Equal(t, old, c.NodeNames())
				c.RequireUnmarked()
			}
			c.RequireNoneLost(traffic)

			c.Must(c.RevertImage(t.Context(), workers, lab.Containerd, c.network.NodeSecurityGroup))
			require.NoError(t, c.ApplyRoll(replacing()))
			require.Equal(t, old, c.NodeNames(), "a revert has nothing to replace")
			require.Empty(t, c.PlanRoll(replacing()).Records)
		})
	}
}

func TestAGroupAtItsMaximumRollsWithNoSurge(t *testing.T) {
	c, traffic := balanced(t, awsproxy.Shape{Desired: 2, Max: 2})
	require.ErrorContains(t, c.PlanRoll(replacing()).Findings.Of(rollout.Notice), "is at its maximum size of 2")
	asked := replacing()
	asked.MaxSurge = new(intstr.FromInt32(1))
	require.ErrorContains(t, c.ApplyRoll(asked), "is at its maximum size of 2")
	require.Empty(t, c.AWS.Writes())

	traffic.Refuse(isNew)
	c.FailAt(replacing(), "is no healthy target of target group web")
	require.Equal(t, 1, c.Runtimes()[lab.Containerd.Runtime], "the canary costs one node")
	traffic.Refuse(func(*corev1.Node) bool { return false })
	require.NoError(t, c.ApplyRoll(replacing()))
	c.requireRolled(2)
}

func TestTheOnlyTargetIsNotTakenWithNoSurge(t *testing.T) {
	c, _ := balanced(t, awsproxy.Shape{Desired: 1, Max: 1})
	require.ErrorContains(t, c.PlanRoll(replacing()).Findings.Refusals(), "is the only healthy target of target group web")
	require.ErrorContains(t, c.ApplyRoll(replacing()), "is the only healthy target")
	require.Empty(t, c.AWS.Writes())
}

func TestAGrownGroupWhoseOldInstanceIsReclaimedEndsAtItsSize(t *testing.T) {
	c, _ := balanced(t, awsproxy.Shape{Desired: 1, Max: 2})
	old := c.AWS.Instances.Running()[0].ID
	c.BeforeEviction(func() {
		c.SetBootTime(time.Minute)
		_, err := c.AWS.Inside.AutoScaling.TerminateInstanceInAutoScalingGroup(t.Context(), &autoscaling.TerminateInstanceInAutoScalingGroupInput{
			InstanceId: &old, ShouldDecrementDesiredCapacity: new(false),
		})
		c.Must(err)
	})
	require.NoError(t, c.ApplyRoll(replacing()))
	c.Eventually("one instance is left", func() bool { return len(c.AWS.Instances.Running()) == 1 })
	c.requireRolled(1)
}

func TestAnAcceptedRecordStillGivesItsGroupsSizeBack(t *testing.T) {
	for name, image := range map[string]lab.Image{"going on": lab.Containerd2, "after a revert": lab.Containerd} {
		t.Run(name, func(t *testing.T) {
			c, traffic := balanced(t, awsproxy.Shape{Desired: 2, Max: 4})
			old := c.NodeNames()
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			c.BeforeEviction(interrupt)
			require.Error(t, c.RunEngine(ctx, c.Engine(replacing()), rollout.AnyNode))
			c.requireSize(3)

			if image.ID == lab.Containerd.ID {
				c.Must(c.RevertImage(t.Context(), workers, image, c.network.NodeSecurityGroup))
			}
			roll := replacing()
			roll.AcceptFailures = []string{c.PlanRoll(roll).Records[0].ID}
			require.NoError(t, c.ApplyRoll(roll))
			c.requireSize(2)
			require.Equal(t, map[string]int{image.Runtime: 2}, c.Runtimes())
			require.Equal(t, image.ID == lab.Containerd.ID, slices.Equal(old, c.NodeNames()), "a revert takes only the surge")
			require.Empty(t, c.PlanRoll(replacing()).Records)
			c.RequireNoneLost(traffic)
		})
	}
}
