//go:build slow

package cluster_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// besideAgent is like Cilium's Envoy, whose pod can be bound only beside the agent's.
const besideAgent = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cilium-envoy, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: cilium-envoy}}
  updateStrategy: {type: OnDelete}
  template:
    metadata: {labels: {k8s-app: cilium-envoy}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {k8s-app: cilium}}}]
      containers: [{name: envoy, image: "example.com/envoy:1"}]
`

func cniAt(tag string) string {
	return strings.NewReplacer("  template:", "  updateStrategy: {type: OnDelete}\n  template:", "cilium:1", "cilium:"+tag).Replace(lab.OtherCNI)
}

// staleCNI has a workload, and a CNI whose pods are all stale.
func staleCNI(t *testing.T, nodes ...string) (*gateCluster, labtest.Roll) {
	c := &gateCluster{Cluster: labtest.New(t)}
	c.AddNodes(lab.Containerd, nodes...)
	c.Install(cniAt("1"), lab.Workload("web", 1, 0))
	c.Settled(len(nodes))
	time.Sleep(time.Second) // revisions are dated in whole seconds
	c.Install(cniAt("2"))
	c.Settled(len(nodes))
	return c, labtest.RollBy("restart_pods", selection.StalePods{DaemonSets: []types.NamespacedName{{Namespace: "kube-system", Name: "cilium"}}})
}

// failContainer keeps a container of the checks' pods from turning Ready on a node that is cordoned, or on every node.
func (c *gateCluster) failContainer(index int, everywhere bool) {
	c.Nodes.Behave(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if pod.Labels[lab.CheckPods] != "" && (everywhere || c.Node(machine.Name).Spec.Unschedulable) {
			status.ContainerStatuses[index].Ready = false
		}
	})
}

func briefNetworkCheck() []gate.Definition {
	return []gate.Definition{gate.UserCheck(check.Check{Name: "network", PodNetwork: new(barePod(2 * labtest.Brief))})}
}

func TestARollOfACNIChecksTheNetworkUnasked(t *testing.T) {
	c, roll := staleCNI(t, "a", "b")
	c.failContainer(0, false)
	roll.GateTimeout = 3 * labtest.Brief
	require.Regexp(t, `Check pod_network \(default\): its pod on node . \S+ cannot connect`, c.ApplyRoll(roll))
	require.NotEqual(t, c.Node("a").Spec.Unschedulable, c.Node("b").Spec.Unschedulable, "only the canary is cordoned")

	roll.GateTimeout, roll.Gates = labtest.Patience, briefNetworkCheck()
	err := c.ApplyRoll(roll)
	require.ErrorContains(t, err, "If the CNI's settings are right, replace the node")
	require.NotContains(t, err.Error(), "(default)")

	c.Nodes.Behave(nil)
	require.NoError(t, c.ApplyRoll(roll))
	c.RequireUnmarked()
	c.requireNoChecksLeft()
}

func TestIgnoringTheDefaultCheckAlsoFreesTheNodeThatFailedIt(t *testing.T) {
	c, roll := staleCNI(t, "a", "b")
	c.failContainer(0, false)
	roll.GateTimeout = 3 * labtest.Brief
	require.ErrorContains(t, c.ApplyRoll(roll), "cannot connect")

	roll.GateTimeout, roll.Ignored = labtest.Patience, []rollout.Safeguard{rollout.PodNetwork}
	c.Gateway.Reset()
	require.NoError(t, c.ApplyRoll(roll))
	require.Zero(t, c.jobsCreated())
	c.RequireUnmarked()
}

func TestAnImageThatCannotBePulledIsFoundBeforeAnyChange(t *testing.T) {
	c, roll := staleCNI(t, "a", "b")
	before := c.PodNames("app=web")
	c.Nodes.Behave(func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		if pod.Labels[lab.CheckPods] != "" {
			lab.NeverStart(status, "ImagePullBackOff")
		}
	})
	roll.Gates = briefNetworkCheck()
	require.Regexp(t, "(?s)before any change.*ImagePullBackOff.*pull busybox", c.ApplyRoll(roll))
	require.Equal(t, before, c.PodNames("app=web"))
	require.Len(t, c.PlanRoll(roll).Outdated, 2)
	c.RequireUnmarked()
	c.requireNoChecksLeft()
}

func TestANewNodeMustReachAServiceOnlyIfAnOldOneDoes(t *testing.T) {
	c, roll := staleCNI(t, "a", "b")
	c.failContainer(1, false)
	roll.Gates = briefNetworkCheck()
	require.Regexp(t, "cannot resolve kubernetes.default.svc and connect to that Service, as its pod on node . can", c.ApplyRoll(roll))

	c.failContainer(1, true)
	require.NoError(t, c.ApplyRoll(roll))
	c.RequireUnmarked()
}

func TestANodeWithNoPeerAndAWindowsNodeAreLeftOutWithAWarning(t *testing.T) {
	c, roll := staleCNI(t, "linux", "windows")
	c.EditNode("windows", func(node *corev1.Node) { node.Labels[corev1.LabelOSStable] = "windows" })
	engine := c.Engine(roll)
	require.NoError(t, c.RunEngine(t.Context(), engine, rollout.AnyNode))
	require.ErrorContains(t, engine.Tally.Unchecked, "did not run on node linux, since no other Ready node")
	require.ErrorContains(t, engine.Tally.Unchecked, "did not run on node windows, since it runs Windows")
}

func TestADaemonSetBesideTheCNIRestartsUnderASpreadByHostname(t *testing.T) {
	c, roll := staleCNI(t, "a", "b", "c")
	const spread = "      topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, " +
		"labelSelector: {matchLabels: {app: cart}}}]\n"
	c.Install(besideAgent, strings.Replace(lab.Workload("cart", 1, 0), "      containers:", spread+"      containers:", 1))
	c.Settled(3)
	c.Install(strings.Replace(besideAgent, "envoy:1", "envoy:2", 1))
	roll.Criteria = selection.Criteria{selection.StalePods{DaemonSets: []types.NamespacedName{
		{Namespace: "kube-system", Name: "cilium"}, {Namespace: "kube-system", Name: "cilium-envoy"},
	}}}
	require.NoError(t, c.ApplyRoll(roll))
	c.Settled(3)
}

func TestARevertOfAnUpgradeThatHadPassedIsNotHeldByTheNetworkThatItLeaves(t *testing.T) {
	for name, upgraded := range map[string]int{"half-way": 2, "finished": 3} {
		t.Run(name, func(t *testing.T) {
			c, roll := staleCNI(t, "a", "b", "c")
			roll.MaxNodes = upgraded
			require.NoError(t, c.ApplyRoll(roll))
			c.Nodes.Behave(lab.PlayChecks(nil, func(from lab.Machine) bool {
				return c.PodOn(from.Name, "k8s-app=cilium").Spec.Containers[0].Image == "example.com/cilium:1"
			}))
			c.Install(cniAt("1"))
			c.Settled(3)
			roll.MaxNodes, roll.GateTimeout = 0, 10*labtest.Brief
			require.NoError(t, c.ApplyRoll(roll))
			require.Empty(t, c.PlanRoll(roll).Pending())
		})
	}
}

func TestAHybridNodeIsNoPeerOfOneInTheVPC(t *testing.T) {
	c, roll := staleCNI(t, "a", "b", "hybrid")
	c.EditNode("hybrid", func(node *corev1.Node) { node.Labels["eks.amazonaws.com/compute-type"] = "hybrid" })
	c.Nodes.Behave(lab.PlayChecks(nil, func(from lab.Machine) bool { return from.Name != "hybrid" }))
	roll.GateTimeout = 10 * labtest.Brief
	require.NoError(t, c.ApplyRoll(roll))
}

func TestOldNodesThatAreAllFullStopTheRollBeforeAnyChange(t *testing.T) {
	c, roll := staleCNI(t, "a", "b")
	c.Nodes.Behave(func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		if pod.Labels[lab.CheckPods] != "" {
			*status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfpods"}
		}
	})
	require.ErrorContains(t, c.ApplyRoll(roll), "refuses its pod on each old node that was tried (2)")
	require.Len(t, c.PlanRoll(roll).Outdated, 2)
}

func (c *gateCluster) installQuota(hard string) {
	c.Install("---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: system, namespace: kube-system}, spec: {hard: " + hard + "}}")
	c.Eventually("the quota is counted", func() bool {
		quota, err := c.Kube.CoreV1().ResourceQuotas("kube-system").Get(c.T.Context(), "system", metav1.GetOptions{})
		return err == nil && len(quota.Status.Used) > 0
	})
}

func TestAQuotaOnCPUAndMemoryAdmitsTheDefaultCheck(t *testing.T) {
	c, roll := staleCNI(t, "a", "b")
	c.Install(strings.Replace(cniAt("2"), `cilium:2"`, `cilium:2", resources: {limits: {cpu: 1, memory: 1Gi}}`, 1))
	c.installQuota("{requests.cpu: 10, limits.memory: 10Gi}")
	roll.GateTimeout = 10 * labtest.Brief
	c.Gateway.Reset()
	require.NoError(t, c.ApplyRoll(roll))
	require.NotZero(t, c.jobsCreated())
}

func TestAQuotaThatHasNoRoomForTheCheckIsQuoted(t *testing.T) {
	c, roll := staleCNI(t, "a", "b")
	c.installQuota("{pods: 2}")
	roll.Gates = briefNetworkCheck()
	require.Regexp(t, "(?s)before any change.*exceeded quota: system", c.ApplyRoll(roll))
}
