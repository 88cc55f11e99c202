package workloads_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestANodeWithALocalVolumeIsRefusedUntilARuleGivesItUp(t *testing.T) {
	c, o := inGroup(t, 1), replacing()
	node := c.NodeNames()[0]
	c.Install(lab.BoundVolume("idle", lab.ReachableFrom(corev1.LabelHostname, node)))
	c.awaitBound("idle")
	c.requireRefused(o, "PersistentVolume idle of claim shop/idle is stored on node "+node+", and its data would be lost with that node")

	o.Drain.Rules = []drain.Rule{rule("data=other", drain.Rule{DeleteLocalVolumes: true})}
	c.requireRefused(o, "PersistentVolume idle")

	o.Drain.Rules = []drain.Rule{rule("data=idle", drain.Rule{DeleteLocalVolumes: true})}
	require.ErrorContains(t, c.PlanRoll(o).DataLoss, "PersistentVolume idle of claim shop/idle will be lost with node "+node)
	require.NoError(t, c.ApplyRoll(o))
	claims, err := c.Kube.CoreV1().PersistentVolumeClaims("shop").List(t.Context(), metav1.ListOptions{})
	c.Must(err)
	require.Empty(t, claims.Items)
}

func TestAHostPathVolumeIsRefusedByKarpenterAndKeptByARestart(t *testing.T) {
	c := onMetal(t, "a")
	c.EditNode("a", func(node *corev1.Node) {
		node.Labels[kube.NodePoolLabel], node.Finalizers = "default", []string{"karpenter.sh/termination"}
	})
	c.Install(lab.BoundVolume("data", "hostPath: {path: /data}"), shaped("db", 1, 0, mountsData))
	c.Settled(1)
	c.newAgent()
	c.requireRefused(labtest.RollBy("karpenter", restarting().Criteria[0]), "PersistentVolume data of claim shop/data is stored on node a")
	require.NoError(t, c.ApplyRoll(restarting()))
}

func TestAVolumeThatArrivesDuringTheDrainKeepsItsNode(t *testing.T) {
	c := inGroup(t, 1)
	node := c.NodeNames()[0]
	c.Install(lab.Workload("web", 1, 0))
	c.Settled(1)
	c.BeforeEviction(func() {
		c.Install(lab.BoundVolume("late", lab.ReachableFrom(corev1.LabelHostname, node)))
		c.awaitBound("late")
	})
	require.ErrorContains(t, c.ApplyRoll(replacing()), "PersistentVolume late")
	require.Contains(t, c.NodeNames(), node)
}

func mountsLate(node string) string {
	return `{apiVersion: v1, kind: Pod, metadata: {name: late, namespace: shop}, spec: {nodeName: ` + node + `,
  containers: [{name: app, image: "example.com/app:1"}], volumes: [{name: data, persistentVolumeClaim: {claimName: late}}]}}`
}

func TestALaggingWatchHidesNoVolumeOfADrainedPod(t *testing.T) {
	c, o := inGroup(t, 1), replacing()
	node := c.NodeNames()[0]
	c.Install(lab.Workload("web", 1, 0))
	c.Settled(1)
	o.Drain.EvictUnmanagedPods = true
	c.BeforeEviction(func() {
		c.Gateway.Lag(map[string]time.Duration{"persistentvolumes": time.Minute})
		c.Install(lab.BoundVolume("late", lab.ReachableFrom(corev1.LabelHostname, node)), mountsLate(node))
		c.awaitBound("late")
	})
	require.ErrorContains(t, c.ApplyRoll(o), "PersistentVolume late")
	require.Contains(t, c.NodeNames(), node)
}

func TestALaggingWatchHidesNoVolumeOfARunningPod(t *testing.T) {
	c := onMetal(t, "a")
	forecaster := &forecast.Forecaster{Client: c.Client.Watching(t.Context())}
	refusals := func() wait.Problems {
		found, err := forecaster.Forecast(t.Context(), forecast.Request{Turns: [][]forecast.Node{{{Node: c.Node("a")}}}})
		c.Must(err)
		return found.Refusals
	}
	require.Empty(t, refusals())

	c.Gateway.Lag(map[string]time.Duration{"persistentvolumes": time.Minute})
	c.Install(lab.BoundVolume("late", lab.ReachableFrom(corev1.LabelHostname, "a")), mountsLate("a"))
	c.awaitBound("late")
	forecaster.Forget()
	require.True(t, refusals().Has("local_volume"))
}

func TestTheReleasedRolesSkipADefaultCheckAndFailOneThatWasAskedFor(t *testing.T) {
	c, o := inGroup(t, 1), replacing()
	c.Install(lab.BoundVolume("data", lab.ReachableFrom(corev1.LabelOSStable, "linux")), shaped("db", 1, 0, mountsData), lab.Workload("web", 1, 1))
	c.Settled(1)
	c.useReleasedRoles()

	for _, asked := range []drain.Options{{CapacityCheck: drain.Strict}, {Rules: []drain.Rule{{DeleteLocalVolumes: true}}}} {
		explicit := o
		explicit.Drain = asked
		require.ErrorContains(t, c.ApplyRoll(explicit), `cannot list resource "persistentvolumes"`)
		require.Empty(t, c.Changes())
	}

	plan := c.PlanRoll(o)
	require.Empty(t, plan.Blockers)
	require.ErrorContains(t, plan.Skipped, "Without the permission to list persistentvolumes, nothing checks for local volumes")
	o.Drain.StartReplacementsFirst = true
	require.NoError(t, c.ApplyRoll(o))
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 1}, c.Runtimes())
}

func TestTheClaimOfAPodThatIsLeftGoesWithItsNode(t *testing.T) {
	c, o := inGroup(t, 1), replacing()
	c.Install(lab.BoundVolume("data", lab.ReachableFrom(corev1.LabelHostname, c.NodeNames()[0])), shaped("db", 1, 0, mountsData))
	c.Settled(1)
	o.Drain.Rules = []drain.Rule{rule("app=db", drain.Rule{Action: drain.Leave, DeleteLocalVolumes: true})}
	require.NoError(t, c.ApplyRoll(o))
	require.Zero(t, c.Evictions())
	claim, err := c.Kube.CoreV1().PersistentVolumeClaims("shop").Get(t.Context(), "data", metav1.GetOptions{})
	require.True(t, err != nil || claim.DeletionTimestamp != nil)
}
