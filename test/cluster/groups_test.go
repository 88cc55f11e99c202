//go:build cluster

package cluster_test

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

type groupCluster struct{ *labtest.Cluster }

func withGroup(t *testing.T, size int) groupCluster {
	c := groupCluster{labtest.NewWithAWS(t)}
	c.Must(c.CreateGroup(t.Context(), lab.Group{Name: workers, Size: int32(size), Image: lab.Containerd}))
	c.Settled(size)
	return c
}

// drifted is withGroup, with a workload, and a template that has changed.
func drifted(t *testing.T, size int) groupCluster {
	c := withGroup(t, size)
	c.Install(lab.Workload("web", 2, 1))
	c.Settled(size)
	c.Must(c.SetImage(t.Context(), workers, lab.Containerd2))
	return c
}

// plan has only the policy for plans.
func (c groupCluster) plan(o labtest.Roll) (plan *rollout.Plan) {
	c.OnlyReading(func() { plan = c.PlanRoll(o) })
	return plan
}

func (c groupCluster) requireRefused(o labtest.Roll, want string) {
	c.T.Helper()
	require.ErrorContains(c.T, c.plan(o).Findings.Refusals(), want)
	require.ErrorContains(c.T, c.ApplyRoll(o), want)
	require.Empty(c.T, c.AWS.Writes())
	c.RequireUnmarked()
}

func (c groupCluster) requireNodes(image lab.Image, count int) {
	c.T.Helper()
	require.Equal(c.T, map[string]int{image.Runtime: count}, c.Runtimes())
	c.RequireUnmarked()
}

func TestAVersionThatRevertsAnotherIsNoDrift(t *testing.T) {
	c, o := drifted(t, 2), labtest.RollBy(autoScaling, selection.TemplateDrift{})
	o.MaxNodes = 1
	require.NoError(t, c.ApplyRoll(o))
	c.Must(c.RevertImage(t.Context(), workers, lab.Containerd))
	require.Equal(t, map[string]string{"ip-10-0-1-13": "launch template workers version 2, want launch template workers version 3"}, c.plan(o).Pending())
	require.NoError(t, c.ApplyRoll(o))
	c.requireNodes(lab.Containerd, 2)
	require.Contains(t, c.NodeNames(), "ip-10-0-1-12")
}

func TestAnInstanceIsJudgedByTheTemplateOfItsOwnType(t *testing.T) {
	c, o := withGroup(t, 1), labtest.RollBy(autoScaling, selection.TemplateDrift{})
	own, err := c.AWS.Inside.EC2.CreateLaunchTemplate(t.Context(), &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new("large"), LaunchTemplateData: &ec2types.RequestLaunchTemplateData{ImageId: &lab.Containerd2.ID},
	})
	c.Must(err)
	mix := func(withOwnTemplate, other string) {
		c.Must(c.AWS.Scaling.Mix(t.Context(), workers, 1,
			awsproxy.Override{InstanceType: withOwnTemplate, TemplateID: *own.LaunchTemplate.LaunchTemplateId, TemplateName: "large"},
			awsproxy.Override{InstanceType: other}))
	}
	mix("c5.large", "m5.large")
	require.Empty(t, c.plan(o).Pending())
	require.Empty(t, c.plan(labtest.RollBy(autoScaling, selection.ImageDrift{})).Pending())
	mix("m5.large", "c5.large")
	require.Equal(t, map[string]string{"ip-10-0-1-11": "launch template workers version 1, want launch template large version 1"}, c.plan(o).Pending())
	require.NoError(t, c.ApplyRoll(o))
	c.requireNodes(lab.Containerd2, 1)
	require.Empty(t, c.plan(o).Pending())
}

func TestImageDriftFollowsAParameterAndItsRevert(t *testing.T) {
	c, o := withGroup(t, 2), labtest.RollBy(autoScaling, selection.ImageDrift{})
	c.AWS.Scaling.SetParameter("/images/worker", lab.Containerd.ID)
	c.Must(c.SetImage(t.Context(), workers, lab.Image{ID: "resolve:ssm:/images/worker"}))
	require.Empty(t, c.plan(o).Pending())

	c.AWS.Scaling.SetParameter("/images/worker", lab.Broken.ID)
	require.Equal(t, "image "+lab.Containerd.ID+", want "+lab.Broken.ID, c.plan(o).Pending()["ip-10-0-1-11"])
	c.FailAt(o, "is not Ready")

	c.AWS.Scaling.SetParameter("/images/worker", lab.Containerd.ID)
	require.NoError(t, c.ApplyRoll(o))
	c.requireNodes(lab.Containerd, 2)
	require.Contains(t, c.NodeNames(), "ip-10-0-1-12")
}

func TestAFixedParameterLetsARollGoOnAfterItsFailedReplacementWasScaledIn(t *testing.T) {
	c, o := withGroup(t, 2), labtest.RollBy(autoScaling, selection.TemplateDrift{})
	c.AWS.Scaling.SetParameter("/images/worker", lab.Broken.ID)
	c.Must(c.SetImage(t.Context(), workers, lab.Image{ID: "resolve:ssm:/images/worker"}))
	o.MaxSurge = new(intstr.FromInt32(0))
	c.FailAt(o, "is not Ready")
	_, err := c.AWS.Inside.AutoScaling.TerminateInstanceInAutoScalingGroup(t.Context(), &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: new(cloud.InstanceID(c.AllNodes()[1].Spec.ProviderID)), ShouldDecrementDesiredCapacity: new(true),
	})
	c.Must(err)
	c.FailAt(o, "was removed, and no node has passed in its place")

	c.AWS.Scaling.SetParameter("/images/worker", lab.Containerd2.ID)
	require.NoError(t, c.ApplyRoll(o))
	c.requireNodes(lab.Containerd2, 1)
}

func TestALaunchThatFailsStopsTheRollWithTheMessageOfAWS(t *testing.T) {
	const quota = "You have requested more vCPU capacity than your current vCPU limit of 32 allows. Launching EC2 instance failed."
	c, o := drifted(t, 2), labtest.RollBy(autoScaling, selection.TemplateDrift{})
	o.GateTimeout = time.Hour
	c.Must(c.AWS.Scaling.FailLaunches(t.Context(), workers, quota))
	web := c.PodNames("app=web")
	require.ErrorContains(t, c.ApplyRoll(o), "Auto Scaling group workers cannot launch an instance: "+quota)
	require.Equal(t, web, c.PodNames("app=web"))
	require.ErrorContains(t, c.plan(o).Records[0].Problems, quota)

	c.Must(c.AWS.Scaling.FailLaunches(t.Context(), workers, ""))
	require.NoError(t, c.ApplyRoll(o))
	c.requireNodes(lab.Containerd2, 2)
}

func TestUnderWeightsADrainWaitsForEveryInstanceThatReplacesTheNode(t *testing.T) {
	c, o := drifted(t, 1), labtest.RollBy(autoScaling, selection.TemplateDrift{})
	small, large := awsproxy.Override{InstanceType: "c5.large", Weight: 1}, awsproxy.Override{InstanceType: "m5.large", Weight: 2}
	c.Must(c.AWS.Scaling.Mix(t.Context(), workers, 2, small, large))
	// The second of the two is slow to boot.
	c.AWS.Instances.Listen(func(awsproxy.Instance, bool) { c.SetBootTime(4 * time.Second) })
	c.BeforeEviction(func() { require.Len(t, c.NodeNames(), 3) })
	require.NoError(t, c.ApplyRoll(o))
	c.requireNodes(lab.Containerd2, 2)

	// One launch covers two nodes, so none follows the second detachment.
	c.Must(c.AWS.Scaling.Mix(t.Context(), workers, 2, large, small))
	c.Must(c.SetImage(t.Context(), workers, lab.Containerd))
	require.NoError(t, c.ApplyRoll(o))
	c.requireNodes(lab.Containerd, 1)
}

func TestAWarmPoolOfOldInstancesIsRefused(t *testing.T) {
	c, o := withGroup(t, 1), labtest.RollBy(autoScaling, selection.TemplateDrift{})
	c.Must(c.AWS.Scaling.Warm(t.Context(), workers, 1))
	c.Must(c.SetImage(t.Context(), workers, lab.Containerd2))
	c.requireRefused(o, "would take its replacements from a warm pool whose instances it would no longer launch")
	byRuntime := c.plan(labtest.RollBy(autoScaling, selection.Runtime{Want: cri.CRIO}))
	require.Empty(t, byRuntime.Findings.Refusals(), "the old instances may do for other criteria")
	require.True(t, byRuntime.Findings.Of(rollout.Notice).Has("warm_pool_out_of_date"))

	c.Must(c.AWS.Scaling.Warm(t.Context(), workers, 1))
	require.NoError(t, c.ApplyRoll(o))
	c.requireNodes(lab.Containerd2, 1)
}

func (c groupCluster) addHook(name, transition string) {
	_, err := c.AWS.Inside.AutoScaling.PutLifecycleHook(c.T.Context(), &autoscaling.PutLifecycleHookInput{
		AutoScalingGroupName: new(workers), LifecycleHookName: &name,
		LifecycleTransition: new("autoscaling:EC2_INSTANCE_" + transition), HeartbeatTimeout: new(int32(3600)),
	})
	c.Must(err)
}

// stopsAtHook runs until the hook is what the roll times out at, and then completes its action.
func (c groupCluster) stopsAtHook(o labtest.Roll, want string, meanwhile func()) {
	c.FailAt(o, want)
	meanwhile()
	for id := range c.AWS.Scaling.Waiting(workers) {
		_, err := c.AWS.Inside.AutoScaling.CompleteLifecycleAction(context.Background(), &autoscaling.CompleteLifecycleActionInput{
			AutoScalingGroupName: new(workers), LifecycleHookName: new("hook"), LifecycleActionResult: new("CONTINUE"), InstanceId: &id,
		})
		c.Must(err)
	}
}

func TestATerminationHookIsRunOrRefusedUnlessItMayBeSkipped(t *testing.T) {
	c, o := drifted(t, 2), labtest.RollBy(autoScaling, selection.TemplateDrift{})
	c.addHook("ship-logs", "TERMINATING")
	c.requireRefused(o, "Termination hook ship-logs of group workers would not run for a surged instance")
	o.MaxSurge, o.MaxNodes = new(intstr.FromInt32(0)), 1
	require.ErrorContains(t, c.plan(o).Findings.Of(rollout.Notice), "may hold each instance for 1h0m0s")
	require.Empty(t, c.plan(o).Findings.Refusals())
	c.stopsAtHook(o, "by a lifecycle hook of group workers. ship-logs may hold it for 1h", func() { require.Contains(t, c.NodeNames(), "ip-10-0-1-11") })
	require.NoError(t, c.ApplyRoll(o))
	require.Equal(t, []string{"ip-10-0-1-12", "ip-10-0-1-13"}, c.NodeNames())

	o.MaxSurge, o.Ignored = nil, []rollout.Safeguard{rollout.TerminationHooks}
	require.NoError(t, c.ApplyRoll(o))
	c.requireNodes(lab.Containerd2, 2)
}

func TestNoPodMovesToAnInstanceThatALaunchHookMayAbandon(t *testing.T) {
	c, o := drifted(t, 1), labtest.RollBy(autoScaling, selection.TemplateDrift{})
	c.addHook("prepare", "LAUNCHING")
	web := c.PodNames("app=web")
	c.stopsAtHook(o, "is still in state Pending:Wait", func() { require.Equal(t, web, c.PodNames("app=web")) })
	require.NoError(t, c.ApplyRoll(o))
	c.requireNodes(lab.Containerd2, 1)
}

func TestAGroupThatAddsNoInstanceToItsLoadBalancerIsRefused(t *testing.T) {
	c, o := drifted(t, 1), labtest.RollBy(autoScaling, selection.TemplateDrift{})
	_, err := c.AWS.Inside.AutoScaling.SuspendProcesses(t.Context(), &autoscaling.SuspendProcessesInput{
		AutoScalingGroupName: new(workers), ScalingProcesses: []string{"AddToLoadBalancer", "AZRebalance"},
	})
	c.Must(err)
	require.Empty(t, c.plan(o).Findings.Refusals(), "it has no load balancer")
	targets, err := c.AWS.Inside.ELBv2.CreateTargetGroup(t.Context(), &elbv2.CreateTargetGroupInput{
		Name: new("web"), Protocol: "TCP", Port: new(int32(80)), VpcId: &c.Network("prod").VPC,
	})
	c.Must(err)
	_, err = c.AWS.Inside.AutoScaling.AttachLoadBalancerTargetGroups(t.Context(), &autoscaling.AttachLoadBalancerTargetGroupsInput{
		AutoScalingGroupName: new(workers), TargetGroupARNs: []string{*targets.TargetGroups[0].TargetGroupArn},
	})
	c.Must(err)
	c.requireRefused(o, "has its AddToLoadBalancer process suspended")
	o.Ignored = []rollout.Safeguard{rollout.SuspendedAddToLoadBalancer}
	require.Empty(t, c.plan(o).Findings.Refusals())
}

func TestStopProtectionIsFoundBeforeTheNodeIsTouched(t *testing.T) {
	c := withGroup(t, 1)
	c.Must(c.SetImage(t.Context(), workers, lab.Containerd2))
	_, err := c.AWS.Inside.EC2.ModifyInstanceAttribute(t.Context(), &ec2.ModifyInstanceAttributeInput{
		InstanceId: new(cloud.InstanceID(c.AllNodes()[0].Spec.ProviderID)), DisableApiStop: &ec2types.AttributeBooleanValue{Value: new(true)},
	})
	c.Must(err)
	o := labtest.RollBy(autoScaling, selection.TemplateDrift{})
	require.ErrorContains(t, c.ApplyRoll(o), "has stop protection")
	o.Ignored = []rollout.Safeguard{rollout.StopProtection}
	require.ErrorContains(t, c.ApplyRoll(o), "set max_surge = 0")
	require.Empty(t, c.AWS.Writes())
	o.MaxSurge = new(intstr.FromInt32(0))
	require.NoError(t, c.ApplyRoll(o))
	c.requireNodes(lab.Containerd2, 1)
}
