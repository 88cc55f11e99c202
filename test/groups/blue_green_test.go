//go:build cluster

package groups_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var blue, green, third = managed("blue"), managed("green"), managed("third")

func managed(name string) teardown.GroupName { return teardown.GroupName{Name: name, Managed: true} }

// withBlue has three nodes, which run shop/web and the agent.
func withBlue(t *testing.T) cluster {
	c := newCluster(t)
	c.Must(c.CreateEKSCluster(t.Context(), "prod", c.network.Subnet))
	c.AWS.Alarms.Set("errors", "OK")
	c.addGroup(blue, 3, lab.Containerd)
	c.Settled(3)
	c.Install(withSpec(lab.Workload("web", 3, 2), oneOnEachNode), "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: kube-system}, "+
		"spec: {selector: {matchLabels: {daemon: agent}}, template: {metadata: {labels: {daemon: agent}}, spec: {containers: [{name: main, image: agent}]}}}}")
	c.Settled(3)
	return c
}

func (c cluster) addGroup(name teardown.GroupName, size int32, image lab.Image) {
	group := c.network.Group(name.Name, size)
	group.Image, group.Tags[lab.AutoscalerTag] = image, "true"
	c.Must(c.CreateNodeGroup(c.T.Context(), "prod", group))
}

func (c cluster) guard() *teardown.Group {
	engine := c.Engine(replacing())
	return &teardown.Group{
		Target: teardown.Target{
			Name: "prod", VPC: c.network.VPC, Cloud: c.Cloud, Kube: c.Client, Guard: "guard", Signals: engine.Signals, ControllerTimeout: labtest.Patience,
			WithLease: c.Client.Locker(func(string) {}), Progress: func(line string) { c.T.Log(line) },
		},
		Drain: drain.Options{Timeout: labtest.Patience}, MaxUnavailable: 1, RequireCapacity: true, Soak: new(time.Duration(0)), GrowNewGroup: true,
		Gates: []gate.Definition{gate.UserCheck(check.Check{Name: "errors", Alarm: "errors"})},
	}
}

// on calls act once, with the first line of progress that has these words.
func on(guard *teardown.Group, words string, act func()) {
	var once sync.Once
	log := guard.Progress
	guard.Progress = func(line string) {
		if log(line); strings.Contains(line, words) {
			once.Do(act)
		}
	}
}

func (c cluster) groupsOf(selector string) (groups []string) {
	for _, pod := range slices.DeleteFunc(c.Pods(selector), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || pod.Spec.NodeName == "" }) {
		groups = append(groups, c.Node(pod.Spec.NodeName).Labels["eks.amazonaws.com/nodegroup"])
	}
	return slices.Compact(slices.Sorted(slices.Values(groups)))
}

func TestANewGroupIsGrownOnlyOnceItsCanaryHasPassed(t *testing.T) {
	for _, size := range []int32{0, 1} {
		t.Run(fmt.Sprint("from ", size), func(t *testing.T) {
			c := withBlue(t)
			c.addGroup(green, size, lab.Containerd2)
			c.Settled(3 + int(size))
			guard, watcher := c.guard(), c.Watch(labtest.Promises{Budgets: map[string]int{"web": 3}})
			on(guard, ": done", func() { require.EqualValues(t, 1, c.GroupSizes("eks-green")[1]) })
			if size == 0 {
				c.Must(c.AWS.Scaling.Shape(t.Context(), "eks-green", awsproxy.Shape{Max: 5}))
			}
			_, err := guard.Leave(t.Context(), green, blue)
			require.NoError(t, err)
			watcher.Kept()
			require.Equal(t, 3, c.Runtimes()[lab.Containerd2.Runtime])
			require.Equal(t, []string{"green"}, c.groupsOf("app=web"))
			require.Equal(t, []string{"green"}, c.groupsOf("daemon=agent"))
		})
	}
}

func TestANewGroupWhoseMaximumIsTooSmallIsRefusedBeforeAnyDrain(t *testing.T) {
	c := withBlue(t)
	c.addGroup(green, 0, lab.Containerd2)
	guard := c.guard()
	guard.Drain.Timeout = time.Second
	_, err := guard.Leave(t.Context(), green, blue)
	require.ErrorContains(t, err, "The pods have nowhere to go")
	require.Empty(t, c.AWS.Writes())
}

func TestAFailureInTheFinalSoakIsPutBackWithNoLaunch(t *testing.T) {
	for want, fail := range map[string]func(cluster){
		"is in ALARM": func(c cluster) { c.AWS.Alarms.Set("errors", "ALARM") },
		"Deployment shop/web fails on node": func(c cluster) {
			c.Nodes.Behave(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
				if pod.Labels["app"] == "web" && machine.Image.ID == lab.Containerd2.ID {
					lab.CrashLoop(status, 3)
				}
			})
		},
	} {
		t.Run(want, func(t *testing.T) {
			c := withBlue(t)
			c.addGroup(green, 3, lab.Containerd2)
			c.Must(c.AWS.Scaling.Shape(t.Context(), "eks-green", awsproxy.Shape{Min: 3, Desired: 3, Max: 3}))
			c.Settled(6)
			guard := c.guard()
			guard.FinalSoak, guard.Drain.Timeout = time.Hour, 4*labtest.Brief
			on(guard, "The final soak", func() {
				c.Must(c.RunAutoscaler(t.Context(), lab.AutoscalerTimes{Unneeded: time.Second, Provision: time.Minute}))
				time.Sleep(3 * time.Second)
				c.StopController(lab.ClusterAutoscaler)
				require.Equal(t, []string{"blue", "green"}, c.groupsOf("daemon=agent"), "the old nodes are whole")
				fail(c)
			})
			_, err := guard.Leave(t.Context(), green, blue)
			require.ErrorContains(t, err, want)
			require.ErrorContains(t, err, "The final soak has failed")
			require.Equal(t, []string{"blue"}, c.groupsOf("app=web"))
			require.Len(t, c.Held(), 3)
			launched, running := c.Instances()
			require.Equal(t, [2]int{6, 6}, [2]int{launched, running})

			c.AWS.Alarms.Set("errors", "OK")
			c.Nodes.Behave(nil)
			retry := c.guard()
			retry.FinalSoak = time.Second
			_, err = retry.Leave(t.Context(), green, blue)
			require.NoError(t, err)
			require.Equal(t, []string{"green"}, c.groupsOf("app=web"))
			require.Empty(t, c.Held())
		})
	}
}

func TestAFinalSoakThatIsKilledBeginsAgainAndStillPutsBack(t *testing.T) {
	c := withBlue(t)
	c.addGroup(green, 3, lab.Containerd2)
	c.Settled(6)
	ctx, kill := context.WithCancel(t.Context())
	guard := c.guard()
	guard.FinalSoak = time.Hour
	on(guard, "The final soak", func() {
		c.StopAfter(0)
		kill()
	})
	_, err := guard.Leave(ctx, green, blue)
	require.Error(t, err)
	c.StopAfter(1000)

	guard = c.guard()
	guard.FinalSoak = time.Hour
	on(guard, "The final soak", func() { c.AWS.Alarms.Set("errors", "ALARM") })
	_, err = guard.Leave(t.Context(), green, blue)
	require.ErrorContains(t, err, "is in ALARM")
	require.Equal(t, []string{"blue"}, c.groupsOf("app=web"))
}

func TestARevertEmptiesTheFailedGroupFirstWhileItsAlarmRings(t *testing.T) {
	c := withBlue(t)
	c.addGroup(green, 1, lab.Containerd2)
	c.Settled(4)
	// It cannot start first, so it stays on the failed group, and keeps the alarm ringing.
	const prefersGreen = "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: " +
		"[{weight: 100, preference: {matchExpressions: [{key: lab/group, operator: In, values: [eks-green]}]}}]}}"
	c.Install(strings.Replace(withSpec(lab.Workload("db", 1, 0), prefersGreen), "  replicas:", "  strategy: {type: Recreate}\n  replicas:", 1))
	c.Settled(4)
	c.Meanwhile(func(context.Context) error {
		c.AWS.Alarms.Set("errors", map[bool]string{true: "ALARM", false: "OK"}[slices.Contains(c.groupsOf("app=db"), "green")])
		return nil
	})
	c.Eventually("the alarm rings", func() bool { return slices.Contains(c.groupsOf("app=db"), "green") })
	time.Sleep(time.Second)
	_, err := c.guard().Leave(t.Context(), green, blue)
	require.ErrorContains(t, err, "is in ALARM")

	c.addGroup(third, 1, lab.Containerd)
	c.Settled(5)
	guard, watcher := c.guard(), c.Watch(labtest.Promises{Budgets: map[string]int{"web": 2}})
	guard.Abandoned = []teardown.GroupName{green}
	var drained []string
	guard.Progress = func(line string) {
		t.Log(line)
		if node := regexp.MustCompile(`\((\S+)\): draining`).FindStringSubmatch(line); node != nil {
			drained = append(drained, c.Node(node[1]).Labels["eks.amazonaws.com/nodegroup"])
		}
	}
	_, err = guard.Leave(t.Context(), third, blue, green)
	require.NoError(t, err)
	watcher.Kept()
	require.Equal(t, []string{"green", "blue", "blue", "blue"}, drained)
	require.Equal(t, []string{"third"}, c.groupsOf("app"))
	runs, err := history.Load(t.Context(), c.Client)
	require.NoError(t, err)
	require.Equal(t, runs[1].ID, runs[0].RollbackOf)
}

func TestAGuardLosesNoRequestAndWaitsForAllItsTargetsAtOnce(t *testing.T) {
	c := withBlue(t)
	c.Must(c.RunBindingController(t.Context()))
	arn := c.targetGroup("instance")
	c.Install(labtest.NodePortService("web", "Cluster"), lab.Binding("web", arn, "instance"))
	c.addGroup(green, 3, lab.Containerd2)
	c.Settled(6)
	traffic := c.Traffic(arn, lab.Forwarded, 6)

	traffic.Refuse(isNew)
	c.Eventually("the new nodes are unhealthy", func() bool { return c.HealthyTargets(arn) == 3 })
	guard := c.guard()
	guard.Drain.Timeout = labtest.Brief
	_, err := guard.Leave(t.Context(), green, blue)
	require.ErrorContains(t, err, "is no healthy target of target group web")
	traffic.Refuse(func(*corev1.Node) bool { return false })
	traffic.Forget()

	c.AWS.Targets.SetTimes(awsproxy.Linger, time.Hour)
	guard = c.guard()
	on(guard, "node 3 of 3", func() {
		time.AfterFunc(5*time.Second, func() {
			assert.Equal(t, []string{"blue", "green"}, c.groupsOf("daemon=agent"), "a node that drains still forwards")
			c.AWS.Targets.SetTimes(awsproxy.Linger, awsproxy.Linger)
		})
	})
	_, err = guard.Leave(t.Context(), green, blue)
	require.NoError(t, err)
	require.Equal(t, awsproxy.Linger, c.AWS.Targets.Delay())
	c.RequireNoneLost(traffic)
}

func TestANewGroupIsGrownEarlyForACanaryThatLacksRoom(t *testing.T) {
	c := withBlue(t)
	c.addGroup(green, 1, lab.Containerd2)
	c.Settled(4)
	// As after a failed apply, the new node is full, and an old one is empty.
	c.EditNode(c.NodeNames()[0], func(node *corev1.Node) { node.Spec.Unschedulable = true })
	c.Must(c.Kube.DeletePod(t.Context(), c.PodOn(c.NodeNames()[0], "app=web")))
	c.PodOn(c.NodeNames()[3], "app=web")
	c.EditNode(c.NodeNames()[0], func(node *corev1.Node) { node.Spec.Unschedulable = false })
	c.Settled(4)
	watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"web": 3}})
	_, err := c.guard().Leave(t.Context(), green, blue)
	require.NoError(t, err)
	watcher.Kept()
}

func TestEKSsOwnTerminationHookRefusesNoSurgeAndIsNamedWhenItHoldsAnInstance(t *testing.T) {
	c := withBlue(t)
	_, err := c.AWS.Inside.AutoScaling.PutLifecycleHook(t.Context(), &autoscaling.PutLifecycleHookInput{
		AutoScalingGroupName: new("eks-blue"), LifecycleHookName: new("Terminate-LC-Hook"),
		LifecycleTransition: new("autoscaling:EC2_INSTANCE_TERMINATING"), HeartbeatTimeout: new(int32(1800)),
	})
	c.Must(err)
	roll := labtest.RollBy("auto_scaling", selection.CreatedBefore{Cutoff: time.Now().Add(time.Second)})
	require.Empty(t, c.PlanRoll(roll).Findings.Refusals())
	roll.Drain.CapacityCheck = drain.Off
	c.FailAt(roll.WithoutSurge(), "Terminate-LC-Hook may hold it for 30m, while EKS drains the node again")
}
