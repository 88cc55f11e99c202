//go:build slow

package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const agentFails = "DaemonSet monitoring/agent was Ready on the old node, and is not Ready on node"

func TestAnUnlistedAgentThatBreaksStopsAtTheCanary(t *testing.T) {
	c, o := fleet(t, 2, nil), gatedRoll()
	c.Nodes.Behave(lab.AgentFailsOn(lab.Containerd2))
	web := c.PodNames("app=web")
	c.FailAt(o, agentFails)
	c.requireStoppedAtTheCanary()
	require.Equal(t, web, c.PodNames("app=web"))

	o.Health.Require = health.Off
	c.FailAt(o, agentFails) // the record holds the gate
	c.requireStoppedAtTheCanary()

	o.Health = health.Options{Ignore: health.Ignored{"monitoring/agent"}}
	require.NoError(t, c.ApplyRoll(o))
	c.requireAllOn(lab.Containerd2, 2)
}

func TestAnAgentThatFailsOnOldNodesTooStopsNothing(t *testing.T) {
	for name, surge := range map[string]int{"beside the old node": 1, "when that is gone": 0} {
		t.Run(name, func(t *testing.T) {
			c, o := fleet(t, 3, nil), gatedRoll()
			o.MaxSurge, o.MaxNodes = new(intstr.FromInt(surge)), 1
			require.NoError(t, c.runWith(o, "renewing", func() {
				c.Nodes.Behave(func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
					if pod.Labels["app"] == "agent" {
						lab.CrashLoop(status, 1)
					}
				})
			}))
			require.Equal(t, 1, c.Runtimes()[lab.Containerd2.Runtime])
		})
	}
}

func TestANodeThatTurnsNotReadyTakesASlot(t *testing.T) {
	c, o := fleet(t, 3, nil), gatedRoll()
	c.AddNodes(lab.Containerd, "long-broken", "other")
	c.Eventually("both have an agent", func() bool { return len(c.Pods("app=agent")) == 5 })
	c.setDead("long-broken", true)
	require.Contains(t, c.PlanRoll(o).Findings.Of(rollout.AlreadyBroken).Error(), "Node long-broken is not Ready")

	// The first run waits with its one slot taken, and goes on when the node is back.
	var launchedWhileDown atomic.Int32
	engine := c.Engine(o)
	engine.MaxNodes = 2
	engine.Progress = func(event rollout.Event) {
		t.Log(event)
		switch {
		case event.Number == 1 && event.EventReason == "Draining":
			c.setDead("other", true)
		case event.Number == 1 && event.EventReason == rollout.Renewed:
			time.AfterFunc(labtest.Brief, func() {
				launchedWhileDown.Store(int32(c.launched()))
				c.setDead("other", false)
			})
		}
	}
	require.NoError(t, c.RunEngine(t.Context(), engine, rollout.AnyNode))
	require.EqualValues(t, 4, launchedWhileDown.Load())
	require.Equal(t, 5, c.launched())
}

func TestTheBaselineIsKeptWhileARecordIsOpen(t *testing.T) {
	c, o := fleet(t, 2, nil), gatedRoll()
	c.AddNodes(lab.Containerd, "other")
	c.Nodes.Behave(lab.AgentFailsOn(lab.Containerd2))
	c.FailAt(o, agentFails)

	c.setDead("other", true)
	c.Nodes.Behave(nil)
	for range 2 { // the first retry finds that the record's own gates pass
		c.FailAt(o, "Node other was Ready earlier in the roll")
		require.Equal(t, 3, c.launched())
	}

	o.Health.Ignore = health.Ignored{"other"}
	require.NoError(t, c.ApplyRoll(o))
}

func TestHealthyWantsEveryNodeAndCriticalPod(t *testing.T) {
	c, o := fleet(t, 1, nil), gatedRoll()
	o.Health.Require = health.Healthy
	c.AddNodes(lab.Broken, "long-broken")
	c.Install(strings.NewReplacer(":1", lab.BrokenTag, "      containers:", "      priorityClassName: system-cluster-critical\n      containers:").
		Replace(lab.Workload("dns", 1, 0)))
	c.PodOn(c.old[0], "app=dns")
	unmet := c.PlanRoll(o).Findings.Of(rollout.UnmetGate).Error()
	require.Contains(t, unmet, "Node long-broken is not Ready")
	c.FailAt(o, "Node long-broken is not Ready")

	// A pod on the node that is next does not count, since the renewal may be its cure.
	c.AddNodes(lab.Containerd, "other")
	c.EditNode(c.old[0], func(node *corev1.Node) { node.Spec.Unschedulable = true })
	c.Must(c.Kube.DeletePod(t.Context(), c.PodOn(c.old[0], "app=dns")))
	c.PodOn("other", "app=dns")
	o.Health.Ignore = health.Ignored{"long-broken"}
	c.FailAt(o, `add "shop/dns" to health.ignore`)
	require.Equal(t, 1, c.launched())

	o.Health.Ignore = append(o.Health.Ignore, "shop/dns")
	require.NoError(t, c.ApplyRoll(o))
}

func TestNoSecondControlPlaneNodeIsTaken(t *testing.T) {
	c := &gateCluster{Cluster: labtest.New(t)}
	staticPod := func(component, node, tag string) string {
		return fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, spec: {nodeName: %[2]s, containers: [{name: main, image: "example.com/%[1]s%[3]s"}]},
 metadata: {name: %[1]s-%[2]s, namespace: kube-system, labels: {component: %[1]s}, annotations: {kubernetes.io/config.mirror: x}}}`, component, node, tag)
	}
	for _, name := range []string{"m1", "m2", "m3"} {
		c.Must(c.Nodes.Add(t.Context(), lab.Machine{Name: name, Image: lab.Docker, Labels: map[string]string{"node-role.kubernetes.io/control-plane": ""}}))
		c.Install(staticPod("etcd", name, ":1"), staticPod("kube-apiserver", name, ":1"))
	}
	c.Install(staticPod("etcd", "m3", lab.BrokenTag))
	o := gatedRoll()
	o.Method, o.Criteria, o.IncludeControlPlane = "external", []selection.Criterion{selection.Runtime{Want: cri.Containerd}}, true
	o.Health.Require = health.Off
	const want = "Control plane node m1 must stay, since pod kube-system/etcd-m3 on node m3 is not Ready: container main is in CrashLoopBackOff: exit code 1.\n\n"
	c.Eventually("the plan says so", func() bool { return strings.HasPrefix(c.PlanRoll(o).Findings.Refusals().Error(), want) })
	require.ErrorContains(t, c.ApplyRoll(o), "kube-system/etcd-m3")
	require.Empty(t, c.Changes())

	// The first member comes back without its etcd.
	c.Install(staticPod("etcd", "m3", ":1"))
	c.Eventually("the plan has no blocker", func() bool { return len(c.PlanRoll(o).Findings.Refusals()) == 0 })
	o.GateTimeout = 2 * labtest.Brief
	err := c.runWith(o, "waiting to be replaced", func() {
		c.Must(c.Kube.CoreV1().Pods("kube-system").Delete(t.Context(), "etcd-m1", *metav1.NewDeleteOptions(0)))
		c.Must(c.Nodes.Change(t.Context(), "m1", func(m *lab.Machine) { m.Image = lab.Containerd }))
	})
	require.ErrorContains(t, err, "Control plane node m1 has no etcd pod")
	require.True(t, c.Node("m1").Spec.Unschedulable)
	c.RequireUnmarkedBut("m1")
}

func TestOnlyNewTroubleFailsASoak(t *testing.T) {
	c, o := fleet(t, 1, nil), gatedRoll()
	o.Gates = []gate.Definition{gate.Soak(labtest.Brief)}
	var restarts atomic.Int32
	var webCrashes atomic.Bool
	behave := func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		if pod.Labels["app"] == "flaky" {
			lab.CrashLoop(status, restarts.Load())
		} else if pod.Labels["app"] == "web" && webCrashes.Load() {
			status.ContainerStatuses[0].RestartCount = 1
		}
	}
	c.Nodes.Behave(behave)
	c.Install(strings.Split(lab.Workload("flaky", 1, 0), "---")[0])
	c.PodOn(c.old[0], "app=flaky")
	require.NoError(t, c.runWith(o, "soaking", func() {
		restarts.Add(1)
		c.Nodes.Behave(behave)
	}))

	c.Must(c.SetImage(t.Context(), lab.Workers, lab.Containerd))
	o.Gates = []gate.Definition{gate.Soak(labtest.Patience)}
	err := c.runWith(o, "soaking", func() {
		restarts.Add(1)
		webCrashes.Store(true)
		c.Nodes.Behave(behave)
	})
	require.ErrorContains(t, err, "Container app of pod shop/web-")
	require.NotContains(t, err.Error(), "flaky")
}

func TestTheDrainWaitsForAStartUpTaintOfTheUsersOwn(t *testing.T) {
	const key = "example.com/warming-up"
	c := &gateCluster{Cluster: labtest.NewWithAWS(t)}
	tags := map[string]string{lab.TaintTag + key: "true:NoSchedule"}
	c.Must(c.CreateGroup(t.Context(), lab.Group{Name: lab.Workers, Size: 2, Image: lab.Containerd, Tags: tags}))
	c.Settled(2)
	warmedUp := func() {
		for _, name := range c.NodeNames() {
			c.EditNode(name, func(node *corev1.Node) {
				node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
			})
		}
	}
	warmedUp()
	c.Install(lab.Workload("web", 4, 2))
	c.Settled(2)
	c.Must(c.SetImage(t.Context(), lab.Workers, lab.Containerd2))

	// The pods would fit on the other old node.
	o := gatedRoll()
	o.MaxNodes = 1
	var warm atomic.Bool
	c.BeforeEviction(func() { assert.True(t, warm.Load(), "a pod was evicted while the replacement could take none") })
	require.NoError(t, c.runWith(o, "still has the taint "+key, func() {
		time.AfterFunc(labtest.Brief, func() {
			warm.Store(true)
			warmedUp()
		})
	}))

	// One that stays holds the roll for gate_timeout, and fails nothing.
	o.GateTimeout = 3 * labtest.Brief
	require.NoError(t, c.ApplyRoll(o))
	require.Equal(t, map[string]int{lab.Containerd2.Runtime: 2}, c.Runtimes())
}
