//go:build slow

package cluster_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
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

	o.Drain.Rules = []drain.Rule{rule("data=other", drain.Rule{DeleteLocalVolumes: new(true)})}
	c.requireRefused(o, "PersistentVolume idle")

	o.Drain.Rules = []drain.Rule{rule("data=idle", drain.Rule{DeleteLocalVolumes: new(true)})}
	require.ErrorContains(t, c.PlanRoll(o).Findings.Of(rollout.DataLoss), "PersistentVolume idle of claim shop/idle will be lost with node "+node)
	require.NoError(t, c.ApplyRoll(o))
	claims, err := c.Kube.CoreV1().PersistentVolumeClaims("shop").List(t.Context(), metav1.ListOptions{})
	c.Must(err)
	require.Empty(t, claims.Items)
}

func TestAHostPathVolumeIsRefusedByKarpenterAndKeptByARestart(t *testing.T) {
	c := withoutAWS(t, "a")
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
	c := withoutAWS(t, "a")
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

func TestTheClaimOfAPodThatIsLeftGoesWithItsNode(t *testing.T) {
	c, o := inGroup(t, 1), replacing()
	c.Install(lab.BoundVolume("data", lab.ReachableFrom(corev1.LabelHostname, c.NodeNames()[0])), shaped("db", 1, 0, mountsData))
	c.Settled(1)
	o.Drain.Rules = []drain.Rule{rule("app=db", drain.Rule{Action: drain.Leave, DeleteLocalVolumes: new(true)})}
	require.NoError(t, c.ApplyRoll(o))
	require.Zero(t, c.Evictions())
	claim, err := c.Kube.CoreV1().PersistentVolumeClaims("shop").Get(t.Context(), "data", metav1.GetOptions{})
	require.True(t, err != nil || claim.DeletionTimestamp != nil)
}

func TestDataIsRefusedHoweverItIsDeclaredAndWhoeverEndsTheMachine(t *testing.T) {
	c := withoutAWS(t, "a")
	c.EditNode("a", func(node *corev1.Node) { node.Labels["role"] = "db" })
	onHost := strings.Replace(shaped("db", 1, 0, "volumes: [{name: data, hostPath: {path: /mnt/db}}]"),
		`image: "example.com/db:1"`, `image: "example.com/db:1", volumeMounts: [{name: data, mountPath: /db}]`, 1)
	c.Install(lab.BoundVolume("idle", lab.ReachableFrom("role", "db")), onHost)
	c.awaitBound("idle")
	c.Settled(1)
	o := labtest.RollBy("external", selection.Runtime{Want: "cri-o"})
	for _, method := range []string{"annotate", "external"} {
		o.Method = method
		c.requireRefused(o, "(?s)The hostPath /mnt/db of pod shop/db.*PersistentVolume idle of claim shop/idle is stored on node a")
	}

	o.Ignored, o.Drain.Rules = []rollout.Safeguard{rollout.LocalVolumes}, []drain.Rule{{DeleteLocalVolumes: new(true)}}
	c.WhenDrained(func(ctx context.Context, node string) error {
		return c.Nodes.Change(ctx, node, func(machine *lab.Machine) { machine.Image.Runtime = "cri-o://1.34.0" })
	})
	require.NoError(t, c.ApplyRoll(o))
	claim, err := c.Kube.CoreV1().PersistentVolumeClaims("shop").Get(t.Context(), "idle", metav1.GetOptions{})
	c.Must(err)
	require.Nil(t, claim.DeletionTimestamp)
}

func TestDataThatArrivesJustBeforeTheCordonIsNotEvicted(t *testing.T) {
	c, o := inGroup(t, 1), replacing()
	node := c.NodeNames()[0]
	o.Drain.EvictUnmanagedPods = true
	arrive := sync.OnceFunc(func() {
		c.Install(`{apiVersion: v1, kind: Pod, metadata: {name: late, namespace: shop}, spec: {nodeName: ` + node + `,
  containers: [{name: app, image: "example.com/app:1", volumeMounts: [{name: data, mountPath: /db}]}], volumes: [{name: data, hostPath: {path: /db}}]}}`)
	})
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r)
		if r.Method == http.MethodPatch && c.Node(node).Spec.Unschedulable {
			arrive()
		}
	})
	require.ErrorContains(t, c.ApplyRoll(o), "The hostPath /db of pod shop/late")
	require.Zero(t, c.Evictions())
}
