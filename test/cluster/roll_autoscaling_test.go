//go:build cluster

package cluster_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func (c rollCluster) instanceOf(node string) string {
	return cloud.InstanceID(c.Node(node).Spec.ProviderID)
}

func TestPaceAfterTheCanary(t *testing.T) {
	for _, pace := range []struct {
		surge, unavailable   string
		minInService, window int
	}{
		{"50%", "0", 5, 3},
		{"0", "50%", 3, 2},
		{"1", "1", 4, 2},
	} {
		t.Run(fmt.Sprintf("surge %s unavailable %s", pace.surge, pace.unavailable), func(t *testing.T) {
			c, o := migrating(t, 5, lab.Containerd), migration(autoScaling)
			o.MaxSurge, o.MaxUnavailable = new(intstr.Parse(pace.surge)), new(intstr.Parse(pace.unavailable))
			sizes, watcher := c.GroupSizes(workers), c.WatchFleet(pace.minInService)
			engine, inFlight := c.Engine(o), []int{0}
			engine.Progress = func(event rollout.Event) {
				switch now := inFlight[len(inFlight)-1]; event.EventReason {
				case rollout.Renewing:
					inFlight = append(inFlight, now+1)
				case rollout.Renewed:
					inFlight = append(inFlight, now-1)
				}
			}

			require.NoError(t, c.RunEngine(t.Context(), engine, rollout.AnyNode))

			require.Equal(t, []int{0, 1, 0}, inFlight[:3], "the canary runs alone")
			require.Equal(t, pace.window, slices.Max(inFlight))
			require.Equal(t, sizes, c.GroupSizes(workers))
			c.requireMigrated(o, 5)
			c.requireInstances(10, 5)
			watcher.Kept()
		})
	}
}

func TestABadReplacementCostsOneNodeHoweverOftenOneApplies(t *testing.T) {
	for name, bad := range map[string]struct {
		image lab.Image
		surge int32
		want  string
	}{
		"still on Docker":           {lab.Docker, 1, "is out of date too: runtime docker://20.10.24, want containerd"},
		"still on Docker, no surge": {lab.Docker, 0, "is out of date too"},
		"never Ready":               {lab.Broken, 1, "is not Ready: container runtime is down"},
		"never joins":               {lab.Silent, 0, "has not joined the cluster"},
	} {
		t.Run(name, func(t *testing.T) {
			c, o := migrating(t, 2, bad.image), migration(autoScaling)
			o.MaxSurge = new(intstr.FromInt32(bad.surge))
			second := c.NodeNames()[1]
			for range 2 {
				require.Contains(t, c.FailAt(o, bad.want), "Done: 0 of")
				c.requireInstances(3, 2+int(bad.surge))
				require.Contains(t, c.NodeNames(), second)
				require.Len(t, c.Held(), len(c.NodeNames())-1-int(bad.surge), "a replacement that has joined is held")
				c.RequireUnmarkedBut(c.Held()...)
			}

			c.Must(c.SetImage(t.Context(), workers, lab.Containerd))
			watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"web": 2}, DrainFirst: true})
			require.NoError(t, c.ApplyRoll(o))
			c.requireMigrated(o, 2)
			c.requireInstances(5, 2)
			watcher.Kept()
		})
	}
}

func (c rollCluster) leaseHeld() bool {
	lease, err := c.Kube.CoordinationV1().Leases("kube-system").Get(c.T.Context(), "kubecycle", metav1.GetOptions{})
	return err == nil && aws.ToString(lease.Spec.HolderIdentity) != ""
}

func TestResumesAfterAnyWrite(t *testing.T) {
	for _, surge := range []int32{1, 0} {
		t.Run(fmt.Sprint("surge ", surge), func(t *testing.T) {
			// Each round renews one node of a fresh image, stopped one write later than the last.
			c := migrating(t, 2, lab.Containerd)
			require.NoError(t, c.ApplyRoll(migration(autoScaling)))
			o := labtest.RollBy(autoScaling, selection.TemplateDrift{})
			o.MaxSurge = new(intstr.FromInt32(surge))
			watcher, launched := c.WatchFleet(1+int(surge)), 4
			for writes, stopped := 0, true; stopped; writes++ {
				c.Must(c.SetImage(t.Context(), workers, lab.Containerd))
				oldest := c.NodeNames()[0]
				only := func(node string) bool { return node == oldest }
				resume := c.StopAfter(writes)
				err := c.RunEngine(t.Context(), c.Engine(o), only)
				stopped = resume()
				require.Equal(t, stopped, err != nil, "after %d writes: %v", writes, err)

				require.NoError(t, c.RunEngine(t.Context(), c.Engine(o), only), "after %d writes", writes)
				launched++
				c.requireInstances(launched, 2)
				require.NotContains(t, c.NodeNames(), oldest)
				c.RequireUnmarked()
			}
			require.Greater(t, launched, 12)
			watcher.Kept()
		})
	}
}

func TestNodesThatVanishOrJoinNeitherAbortNorProlong(t *testing.T) {
	c, o := migrating(t, 3, lab.Containerd), migration(autoScaling)
	last := c.instanceOf(c.NodeNames()[2])
	c.BeforeEviction(func() {
		_, err := c.AWS.Inside.AutoScaling.TerminateInstanceInAutoScalingGroup(t.Context(), &autoscaling.TerminateInstanceInAutoScalingGroupInput{
			InstanceId: &last, ShouldDecrementDesiredCapacity: aws.Bool(true),
		})
		c.Must(err)
		c.AddNodes(lab.Docker, "late")
		c.AddNodes(lab.Broken, "sick")
		// What the pod garbage collector would do a minute later.
		onLast := metav1.ListOptions{FieldSelector: "spec.nodeName=" + c.NodeOf(last)}
		c.Must(c.Kube.CoreV1().Pods("shop").DeleteCollection(t.Context(), *metav1.NewDeleteOptions(0), onLast))
	})
	require.NoError(t, c.ApplyRoll(o))
	require.Equal(t, map[string]string{"late": "runtime docker://20.10.24, want containerd"}, c.pending(o))
	c.requireInstances(5, 2)
}

func TestTemplateDriftBehindAManagedNodeGroup(t *testing.T) {
	c := rollCluster{labtest.NewWithAWS(t)}
	ctx := t.Context()
	c.Must(c.CreateEKSCluster(ctx, "prod"))
	_, err := c.AWS.Inside.EKS.CreateNodegroup(ctx, &eks.CreateNodegroupInput{
		ClusterName: aws.String("prod"), NodegroupName: aws.String("blue"),
		NodeRole: aws.String("arn:aws:iam::123456789012:role/node"), Subnets: []string{"subnet-1"},
	})
	c.Must(err)
	ofEKS := map[string]string{"eks:nodegroup-name": "blue", "eks:cluster-name": "prod"}
	c.Must(c.CreateGroup(ctx, lab.Group{Name: "managed", Size: 1, Image: lab.Containerd, Tags: ofEKS}))
	c.Must(c.CreateGroup(ctx, lab.Group{Name: "other", Size: 1, Image: lab.Containerd}))
	c.Settled(2)
	o := labtest.RollBy(autoScaling, selection.TemplateDrift{})
	o.Groups = map[string]string{"blue": "7"}
	require.Empty(t, c.pending(o))

	c.Must(c.SetImage(ctx, "managed", lab.Containerd2))
	c.Must(c.SetImage(ctx, "other", lab.Containerd2))
	require.Equal(t, map[string]string{c.NodeNames()[0]: "launch template managed version 1, want launch template managed version 2"}, c.pending(o))
	require.NoError(t, c.ApplyRoll(o))
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 1, lab.Containerd2.Runtime: 1}, c.Runtimes())
}

func TestControlPlaneGoesFirstWithNoSurgeAndOnlyWhenAsked(t *testing.T) {
	c := rollCluster{labtest.NewWithAWS(t)}
	c.Must(c.CreateGroup(t.Context(), lab.Group{Name: "a-workers", Size: 1, Image: lab.Containerd}))
	role := map[string]string{lab.LabelTag + "node-role.kubernetes.io/control-plane": "true"}
	c.Must(c.CreateGroup(t.Context(), lab.Group{Name: "masters", Size: 2, Image: lab.Containerd, Tags: role}))
	c.Settled(3)
	for _, group := range []string{"a-workers", "masters"} {
		c.Must(c.SetImage(t.Context(), group, lab.Containerd2))
	}
	o := labtest.RollBy(autoScaling, selection.TemplateDrift{})
	require.Len(t, c.pending(o), 1)

	o.IncludeControlPlane, o.MaxSurge = true, new(intstr.FromInt32(3))
	watcher := c.Watch(labtest.Promises{MinInService: 2})
	require.NoError(t, c.ApplyRoll(o))
	var calls []string
	for _, call := range c.AWS.Calls() {
		if slices.Contains([]string{"DetachInstances", "TerminateInstanceInAutoScalingGroup"}, call.Action) {
			calls = append(calls, call.Action)
		}
	}
	require.Equal(t, []string{"TerminateInstanceInAutoScalingGroup", "TerminateInstanceInAutoScalingGroup", "DetachInstances"}, calls)
	watcher.Kept()
}

func TestRefusesBeforeTouchingANode(t *testing.T) {
	c := migrating(t, 1, lab.Containerd)
	ctx, node := t.Context(), c.NodeNames()[0]
	refuses := func(o labtest.Roll, want string) {
		t.Helper()
		require.ErrorContains(t, c.ApplyRoll(o), want)
		c.requireInstances(1, 1)
		c.RequireUnmarked()
	}
	with := func(change func(*labtest.Roll)) labtest.Roll {
		o := migration(autoScaling)
		change(&o)
		return o
	}
	refuses(with(func(o *labtest.Roll) { o.Groups = map[string]string{"wrokers": "2"} }), "Group wrokers in auto_scaling_groups does not exist")
	refuses(with(func(o *labtest.Roll) { o.Groups = map[string]string{workers: "3"} }), "but auto_scaling_groups names version 3")
	refuses(with(func(o *labtest.Roll) { o.WaitFor = []types.NamespacedName{{Namespace: "x", Name: "y"}} }), "DaemonSet x/y does not exist")
	refuses(migration(karpenter), "is not Karpenter's")

	o := migration(autoScaling)
	_, err := c.AWS.Inside.EC2.ModifyInstanceAttribute(ctx, &ec2.ModifyInstanceAttributeInput{
		InstanceId: aws.String(c.instanceOf(node)), DisableApiTermination: &ec2types.AttributeBooleanValue{Value: aws.Bool(true)},
	})
	c.Must(err)
	refuses(o, "has termination protection")
	_, err = c.AWS.Inside.AutoScaling.StartInstanceRefresh(ctx, &autoscaling.StartInstanceRefreshInput{AutoScalingGroupName: aws.String(workers)})
	c.Must(err)
	refuses(o, "is already being changed by instance refresh")
	_, err = c.AWS.Inside.AutoScaling.SuspendProcesses(
		ctx,
		&autoscaling.SuspendProcessesInput{AutoScalingGroupName: aws.String(workers), ScalingProcesses: []string{"Launch"}},
	)
	c.Must(err)
	refuses(o, "has its Launch process suspended")
	c.EditNode(node, func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, "karpenter.sh/do-not-disrupt", "true")
	})
	refuses(o, "has the annotation karpenter.sh/do-not-disrupt")
	c.AddNodes(lab.Docker, "stray")
	refuses(o, "Node stray is in no Auto Scaling group")
}
