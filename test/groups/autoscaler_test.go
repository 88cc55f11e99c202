//go:build cluster

package groups_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestALaunchThatTheAutoscalerCancelsCostsNoFurtherNode(t *testing.T) {
	for name, test := range map[string]struct {
		balanced bool
		surge    int32
	}{"detached": {false, 1}, "grown": {true, 1}, "no surge": {false, 0}} {
		t.Run(name, func(t *testing.T) {
			c, shape := newCluster(t), awsproxy.Shape{Desired: 3, Max: 5}
			if test.balanced {
				shape.TargetGroups = []string{c.targetGroup("instance")}
			}
			c.launch(shape)
			c.Install(lab.Workload("web", 3, 2))
			c.runAutoscaler(3)
			c.Must(c.AWS.Scaling.FailLaunches(t.Context(), workers, quota))
			roll := replacing()
			roll.MaxSurge = new(intstr.FromInt32(test.surge))
			for range 3 {
				c.FailAt(roll, "after a launch had failed: "+quota)
				require.Len(t, c.AWS.Instances.Running(), 2+int(test.surge))
			}

			c.Must(c.AWS.Scaling.FailLaunches(t.Context(), workers, ""))
			if test.surge == 0 {
				c.Must(c.AWS.Scaling.Shape(t.Context(), workers, shape))
			}
			require.NoError(t, c.ApplyRoll(roll))
			c.requireRolled(3)
		})
	}
}

func TestUnderAFullQuotaTheDetachedInstanceGoesFirstOnceTheSurgeIsForbidden(t *testing.T) {
	c := newCluster(t)
	c.launch(awsproxy.Shape{Desired: 2, Max: 3})
	c.Install(lab.Workload("web", 2, 1))
	c.Settled(2)
	c.Must(c.AWS.Scaling.FailLaunches(t.Context(), workers, quota))
	c.FailAt(replacing(), quota)

	c.Meanwhile(func(ctx context.Context) error {
		if len(c.AWS.Instances.Running()) < 2 {
			return c.AWS.Scaling.FailLaunches(ctx, workers, "")
		}
		return nil
	})
	watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"web": 1}, DrainFirst: true})
	require.NoError(t, c.ApplyRoll(replacing().WithoutSurge()))
	watcher.Kept()
	c.requireRolled(2)
}

func TestARollGoesOnWhileTheAutoscalerGrowsAndShrinksItsGroup(t *testing.T) {
	c := newCluster(t)
	arn := c.targetGroup("instance")
	c.launch(awsproxy.Shape{Min: 1, Desired: 2, Max: 6, TargetGroups: []string{arn}})
	c.Install(withSpec(lab.Workload("web", 2, 1), oneOnEachNode), labtest.NodePortService("web", "Cluster"))
	c.Must(c.RunAutoscaler(t.Context(), lab.AutoscalerTimes{Unneeded: 3 * time.Second, Provision: time.Minute}))
	c.Settled(2)
	traffic := c.Traffic(arn, lab.Forwarded, 2)
	c.BeforeEviction(func() { c.Install(withSpec(lab.Workload("web", 3, 1), oneOnEachNode)) })
	require.NoError(t, c.ApplyRoll(replacing()))
	c.Settled(3)
	c.RequireNoneLost(traffic)
	c.Eventually("what the autoscaler has removed is gone", func() bool { return len(c.AWS.Instances.Running()) == 3 })
	c.requireRolled(3)
}

func TestAZoneThatIsNotCertainIsRefusedForAPodWithAVolume(t *testing.T) {
	c := newCluster(t)
	c.network.Detailed = false // no driver attaches the volume
	c.launch(awsproxy.Shape{Desired: 2, Max: 3, Zones: threeZones})
	zone := c.AllNodes()[0].Labels[corev1.LabelTopologyZone]
	c.Install(lab.BoundVolume("data", lab.InZone(zone)), withSpec(lab.Workload("db", 1, 0), "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"))
	c.Settled(2)
	roll := replacing().WithoutSurge()
	require.ErrorContains(t, c.ApplyRoll(roll), "may launch the replacement in "+threeZones[0])
	require.Empty(t, c.AWS.Writes())

	c.Must(c.AWS.Scaling.Shape(t.Context(), workers, awsproxy.Shape{Desired: 3, Max: 3}))
	c.Settled(3)
	require.NoError(t, c.ApplyRoll(roll))
	c.requireRolled(3)
}

func TestNoNodeStartsDuringAZonalShift(t *testing.T) {
	c := newCluster(t)
	c.launch(awsproxy.Shape{Desired: 2, Max: 3, Zones: threeZones[:2]})
	c.EditNode(c.NodeNames()[1], func(node *corev1.Node) {
		node.Spec.Unschedulable = true
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "eks-arc-zonal-shift/impaired-zone", Effect: corev1.TaintEffectNoSchedule})
	})
	require.ErrorContains(t, c.PlanRoll(replacing()).Findings.Of(rollout.UnmetGate), "a zonal shift is under way")
	require.ErrorContains(t, c.ApplyRoll(replacing()), "a zonal shift is under way")
	require.Empty(t, c.AWS.Writes())
}

func TestAnAutoscalerIsNotCountedOnForAGroupAtItsMaximum(t *testing.T) {
	c := newCluster(t)
	c.launch(awsproxy.Shape{Desired: 2, Max: 2})
	c.Install(strings.Replace(lab.Workload("web", 4, 3), "{name: app,", "{name: app, resources: {requests: {cpu: 7}},", 1))
	c.runAutoscaler(2)
	require.True(t, c.PlanRoll(replacing().WithoutSurge()).Findings.Of(rollout.Delay).Has("budget_cannot_recover"))
	c.Must(c.AWS.Scaling.Shape(t.Context(), workers, awsproxy.Shape{Desired: 2, Max: 3}))
	require.Empty(t, c.PlanRoll(replacing().WithoutSurge()).Findings.Of(rollout.Delay))
}

func TestAnAlarmThatWasNotWhollyEvaluatedDoesNotPass(t *testing.T) {
	c := newCluster(t)
	c.launch(awsproxy.Shape{Desired: 1, Max: 2})
	c.AWS.Alarms.Set("errors", "OK")
	c.AWS.Alarms.SetEvaluation("errors", "EVALUATION_ERROR")
	roll := replacing()
	roll.Gates = []gate.Definition{gate.UserCheck(check.Check{Name: "errors", Alarm: "errors"})}
	c.FailAt(roll, "is OK, but its evaluation is in EVALUATION_ERROR")
	require.Empty(t, c.AWS.Writes())
}

func TestTheExamplePolicyCannotEndAnotherClustersInstanceOrVolume(t *testing.T) {
	c := newCluster(t)
	other, err := c.network.Neighbour(t.Context(), "prod-2")
	c.Must(err)
	instance, err := other.Launch(t.Context(), lab.Silent, other.Owned())
	c.Must(err)
	volume, err := other.CreateVolume(t.Context(), "shop", "data", "pvc-other", 1)
	c.Must(err)
	require.ErrorContains(t, c.Cloud.TerminateDetached(t.Context(), instance), "UnauthorizedOperation")
	_, err = c.Cloud.EC2.DeleteVolume(t.Context(), &ec2.DeleteVolumeInput{VolumeId: &volume})
	require.ErrorContains(t, err, "UnauthorizedOperation")
	require.Equal(t, []string{"ec2:DeleteVolume", "ec2:TerminateInstances"}, c.AWS.Policies.TakeDenied())
}
