//go:build cluster

package outcomes_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func always() time.Time { return time.Unix(1, 0) }

func (c *cluster) renewedNodes() int { return c.Runtimes()[lab.Containerd2.Runtime] }

func TestNoPodLandsOnASurgeBeforeItHasPassed(t *testing.T) {
	c := newCluster(t, surge, 2)
	c.timeout = 3 * brief
	const spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, " +
		"labelSelector: {matchLabels: {app: web}}}]"
	c.prepare(deployment("web", 2, spread))
	crash("daemon", "agent")(c, always, 0)
	result := make(chan error, 1)
	go func() { result <- c.apply() }()
	c.Eventually("the surge is held, and has its agent", func() bool { return len(c.Held()) == 1 && len(c.Pods("daemon=agent")) == 3 })

	c.Install(deployment("web", 6, spread))
	c.awaitReady("web", 6)
	require.ErrorContains(t, <-result, "Kept from taking pods by the taint kubecycle.io/unproven")
	c.Install(deployment("web", 10, spread))
	c.awaitReady("web", 10)
	c.requireOnOldNodes("web")
}

func TestANodeThatWasDownIsNoCanary(t *testing.T) {
	c := newCluster(t, noSurge, 4)
	c.timeout = 2 * brief
	c.prepare()
	c.Must(c.Nodes.Change(t.Context(), c.old[3], func(machine *lab.Machine) { machine.Dead = true }))
	// The first replacement passes, so that only its being no canary can keep the window shut.
	var first atomic.Pointer[string]
	c.setBehaviour(func(_ *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if isRenewed(machine) && !first.CompareAndSwap(nil, &machine.Name) && *first.Load() != machine.Name {
			lab.CrashLoop(status, 3)
		}
	})
	roll := c.roll()
	roll.MaxUnavailable = new(intstr.FromInt32(3))

	require.ErrorContains(t, c.ApplyRoll(roll), "DaemonSet monitoring/agent")
	require.Equal(t, 2, c.renewedNodes())
}

func TestANodePassesOnlyWhenItWorks(t *testing.T) {
	for cause, fault := range map[string]func(*lab.Machine){
		"has kubelet v1.35.0, which Kubernetes does not support with an API server of 1.34": func(m *lab.Machine) { m.Image.Kubelet = "v1.35.0" },
		"has the condition DiskPressure=True, which the old node lacked": func(m *lab.Machine) {
			m.Conditions = []corev1.NodeCondition{{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue}}
		},
		"DaemonSet monitoring/driver is not Ready on node": func(m *lab.Machine) { m.Labels = map[string]string{"gpu": "yes"} },
	} {
		t.Run(cause, func(t *testing.T) {
			c := newCluster(t, external, 2)
			c.timeout = brief
			driver := strings.ReplaceAll(agent(1), "agent", "driver")
			c.Install(strings.NewReplacer("driver:1", "driver"+lab.BrokenTag, "{containers:", `{nodeSelector: {gpu: "yes"}, containers:`).Replace(driver))
			c.WhenDrained(func(ctx context.Context, node string) error {
				var changed lab.Machine
				fault(&changed)
				c.EditNode(node, func(node *corev1.Node) { node.Labels = labels.Merge(node.Labels, changed.Labels) })
				return c.Nodes.Change(ctx, node, func(m *lab.Machine) {
					m.Image = lab.Containerd2
					fault(m)
				})
			})

			require.ErrorContains(t, c.apply(), cause)
			require.Equal(t, 1, c.renewedNodes())
		})
	}
}

func TestAControlPlaneNodePassesOnceItsOwnEtcdIsBack(t *testing.T) {
	c := newCluster(t, external, 2)
	c.timeout = brief
	for _, node := range c.old {
		c.EditNode(node, func(node *corev1.Node) { node.Labels["node-role.kubernetes.io/control-plane"] = "" })
		c.Install(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: etcd-%[1]s, namespace: kube-system, labels: {app: etcd, component: etcd}, annotations: {kubernetes.io/config.mirror: "1"}}
spec: {nodeName: %[1]s, containers: [{name: etcd, image: etcd}]}
`, node))
	}
	c.awaitReady("etcd", 2)
	c.WhenDrained(func(ctx context.Context, node string) error {
		c.Must(c.API.CoreV1().Pods("kube-system").Delete(ctx, "etcd-"+node, *metav1.NewDeleteOptions(0)))
		return c.renew(ctx, node)
	})
	roll := c.roll()
	roll.IncludeControlPlane = true

	require.ErrorContains(t, c.PlanRoll(roll).Findings.Of(rollout.Downtime), "etcd has 2 members, so its quorum is lost")
	require.ErrorContains(t, c.ApplyRoll(roll), "Control plane node "+c.old[0]+" has no etcd pod")
	require.True(t, c.Node(c.old[0]).Spec.Unschedulable)
}

func TestANewApplyDoesNotForgetWhatAnEarlierOneBroke(t *testing.T) {
	c := newCluster(t, inPlace, 3)
	c.timeout = brief
	roll := c.roll()
	roll.MaxNodes = 1
	require.NoError(t, c.ApplyRoll(roll))
	crash("daemon", "agent")(c, always, 0)
	c.Eventually("the plan says so", func() bool {
		return c.PlanRoll(roll).Findings.Of(rollout.UnmetGate).Has("daemonset_fails_on_renewed_node")
	})

	require.ErrorContains(t, c.ApplyRoll(roll), "DaemonSet monitoring/agent fails on node "+c.old[0]+", which is up to date")
	require.Equal(t, 1, c.renewedNodes())
	roll.Health.Ignore = []string{c.old[0]}
	require.NotContains(t, c.ApplyRoll(roll).Error(), "which is up to date")
}

func TestACorrectedCommandRunsOnTheNodeThatWasBlamed(t *testing.T) {
	c := newCluster(t, inPlace, 2)
	c.timeout = 2 * brief
	c.prepare(statefulSet("db", 2, oneOnEachNode("db")))
	var corrected atomic.Bool
	c.onRenewed("db", func(pod *corev1.Pod, status *corev1.PodStatus) {
		if !corrected.Load() && pod.Status.Phase == corev1.PodPending {
			lab.NeverStart(status, "ContainerCreating")
		}
	})
	roll := c.roll()
	roll.Command.SetLabels = map[string]string{"patched": "yes"}
	roll.LabelSelector, _ = labels.Parse("!patched")

	require.ErrorContains(t, c.ApplyRoll(roll), "on node "+c.old[0])
	c.awaitReady("db", 2)
	evictions := c.Evictions()
	require.ErrorContains(t, c.ApplyRoll(roll), "failed on node "+c.old[0]+" and runs elsewhere again, and neither has changed since")
	require.Equal(t, evictions, c.Evictions())
	require.Equal(t, 1, c.renewedNodes())

	corrected.Store(true)
	ran := c.Node(c.old[0]).Annotations["kubecycle.io/in-place-run"]
	roll.Command.Image, roll.GateTimeout = "example.com/patch:2", labtest.Patience
	require.NoError(t, c.ApplyRoll(roll))
	require.NotEqual(t, ran, c.Node(c.old[0]).Annotations["kubecycle.io/in-place-run"])
	require.Equal(t, 2, c.renewedNodes())
	c.RequireUnmarked()
}

func TestAMachineThatIsSwitchedOffStaysPending(t *testing.T) {
	c := newCluster(t, inPlace, 2)
	c.Must(c.Nodes.Change(t.Context(), c.old[0], func(machine *lab.Machine) { machine.Dead = true }))

	require.NoError(t, c.apply())
	require.Equal(t, map[string]string{c.old[0]: rollout.LeftPending}, c.PlanRoll(c.roll()).Pending())
}
