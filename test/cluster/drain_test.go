//go:build cluster

package cluster_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const marker = drain.Marker("test/marks")

const secondBudget = `
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: also, namespace: shop}
spec: {minAvailable: 0, selector: {matchLabels: {app: web}}}
`

var (
	patient = drain.Options{Timeout: labtest.Patience, EvictUnmanagedPods: true}
	hasty   = drain.Options{Timeout: time.Second, EvictUnmanagedPods: true}
)

// crowded puts every pod of the manifests on node "old", cordons it, and adds node "new".
func crowded(t *testing.T, manifests ...string) (*labtest.Cluster, kube.NodeRef) {
	c := labtest.New(t)
	c.AddNodes(lab.Containerd, "old")
	c.Install(manifests...)
	c.Settled(1)
	c.Eventually("every pod is Ready", func() bool {
		return !slices.ContainsFunc(c.Pods(""), func(pod *corev1.Pod) bool { return !kube.PodReady(pod) })
	})
	node := kube.RefTo(c.Node("old"))
	c.Must(marker.Set(t.Context(), c.Kube, node, drain.Cordon))
	c.AddNodes(lab.Containerd, "new")
	return c, node
}

func pod(name, metadata, spec string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %q, namespace: shop, %s}
spec: {nodeName: old, containers: [{name: app, image: "example.com/app:1"}], %s}`, name, metadata, spec)
}

func namesOn(c *labtest.Cluster, node string) []string {
	var names []string
	for _, pod := range c.Pods("") {
		if pod.Spec.NodeName == node {
			names = append(names, pod.Name)
		}
	}
	return names
}

func TestMovesAWorkloadWithinItsBudgetAndLeavesDaemonAndStaticPods(t *testing.T) {
	c, node := crowded(t, lab.Workload("web", 4, 3), strings.ReplaceAll(lab.CNI, "{path: /var/run/dockershim.sock}", "{path: /run}"),
		pod("static", `annotations: {kubernetes.io/config.mirror: x}`, ""))
	watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"web": 3}})

	require.NoError(t, drain.Run(t.Context(), c.Client, node, drain.Options{Timeout: labtest.Patience}))

	require.ElementsMatch(t, []string{"static", c.PodOn("old", "k8s-app=aws-node").Name}, namesOn(c, "old"))
	watcher.Kept()
}

func TestNamesThePodAndBudgetThatBlock(t *testing.T) {
	c, node := crowded(t, lab.Workload("db", 1, 1))
	name := c.PodNames("app=db")[0]
	cause := "Pod shop/" + name + " on node old can never be evicted: PodDisruptionBudget shop/db needs 1 of 1 replicas."

	budgets, err := hasty.Budgets(t.Context(), c.Client)
	require.NoError(t, err)
	require.ErrorContains(t, hasty.Delays(c.Pods("app=db")[0], budgets, false), cause)
	require.ErrorContains(t, hasty.Delays(c.Pods("app=db")[0], budgets, false), "drain.start_replacements_first = true")
	require.ErrorContains(t, drain.Run(t.Context(), c.Client, node, hasty), "Cannot drain node old: "+cause)
	require.Equal(t, []string{name}, namesOn(c, "old"))

	teardown := patient
	teardown.IgnoreBudgets = true
	require.NoError(t, drain.Run(t.Context(), c.Client, node, teardown))
	require.Empty(t, namesOn(c, "old"))
}

func TestTellsNotYetFromNever(t *testing.T) {
	c, node := crowded(t, lab.Workload("web", 2, 1))
	c.Nodes.Behave(func(_ *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if machine.Name == "new" {
			lab.SetReady(status, corev1.ConditionFalse)
		}
	})
	err := drain.Run(t.Context(), c.Client, node, drain.Options{Timeout: 8 * time.Second})
	require.ErrorContains(t, err, "cannot be evicted yet: PodDisruptionBudget shop/web needs 1 of 2 replicas and has 1 healthy")
	require.Len(t, namesOn(c, "old"), 1)
}

func TestRefusesBeforeEvictingAnything(t *testing.T) {
	for name, test := range map[string]struct {
		manifest, want string
		options        drain.Options
	}{
		"unmanaged":   {pod("bare", "", ""), "drain.evict_unmanaged_pods", drain.Options{}},
		"emptyDir":    {pod("cache", "", "volumes: [{name: scratch, emptyDir: {}}]"), "emptyDir volume scratch", patient},
		"two budgets": {secondBudget, "more than one PodDisruptionBudget selects it (shop/also, shop/web)", patient},
	} {
		t.Run(name, func(t *testing.T) {
			c, node := crowded(t, lab.Workload("web", 2, 0))
			c.Install(test.manifest)
			require.ErrorContains(t, drain.Run(t.Context(), c.Client, node, test.options), test.want)
			require.Empty(t, c.Changes())
		})
	}
}

func TestNeverEvictsASuccessorOfTheSameName(t *testing.T) {
	c, node := crowded(t, pod("db-0", "", ""))
	c.BeforeEviction(func() {
		c.Must(c.Kube.CoreV1().Pods("shop").Delete(t.Context(), "db-0", *metav1.NewDeleteOptions(0)))
		c.Install(strings.Replace(pod("db-0", "", ""), "nodeName: old", "nodeName: new", 1))
	})
	require.NoError(t, drain.Run(t.Context(), c.Client, node, patient))
	require.Equal(t, []string{"db-0"}, namesOn(c, "new"))
}

func TestEvictsLateArrivals(t *testing.T) {
	c, node := crowded(t, pod("first", "", ""))
	c.BeforeEviction(func() { c.Install(pod("late", "", "")) })
	require.NoError(t, drain.Run(t.Context(), c.Client, node, patient))
	require.Empty(t, namesOn(c, "old"))
}

func TestCriticalPodsWaitForOrdinaryOnes(t *testing.T) {
	c, node := crowded(t, pod("app", "finalizers: [example.com/slow]", ""), pod("dns", "", "priorityClassName: system-cluster-critical"))
	require.ErrorContains(t, drain.Run(t.Context(), c.Client, node, hasty), "held by finalizer example.com/slow")
	require.Equal(t, []string{"dns"}, namesOn(c, "old"))

	release := []byte(`{"metadata":{"finalizers":null}}`)
	_, err := c.Kube.CoreV1().Pods("shop").Patch(t.Context(), "app", "application/merge-patch+json", release, metav1.PatchOptions{})
	require.NoError(t, err)
	require.NoError(t, drain.Run(t.Context(), c.Client, node, patient))
	require.Empty(t, namesOn(c, "old"))
}

func TestHonoursDoNotDisrupt(t *testing.T) {
	protect := func(name, value string) string {
		return pod(name, fmt.Sprintf("annotations: {karpenter.sh/do-not-disrupt: %q}", value), "")
	}
	c, node := crowded(t, protect("always", "True"), protect("hour", "1h"), protect("expired", "1ms"), protect("off", "false"))
	err := drain.Run(t.Context(), c.Client, node, hasty)
	require.ErrorContains(t, err, "shop/always on node old cannot be evicted while")
	require.ErrorContains(t, err, "shop/hour on node old cannot be evicted yet")
	require.ElementsMatch(t, []string{"always", "hour"}, namesOn(c, "old"))
}

func TestWaitsForVolumesOfEvictedPodsOnly(t *testing.T) {
	attachment := func(volume string) string {
		return fmt.Sprintf(
			"---\n{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: %[1]s}, "+
				"spec: {attacher: csi.example.com, nodeName: old, source: {persistentVolumeName: %[1]s}}}",
			volume,
		)
	}
	c, node := crowded(
		t,
		attachment("data"),
		attachment("logs"),
		"---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: logs, namespace: shop}, "+
			"spec: {volumeName: logs, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
		pod("static", `annotations: {kubernetes.io/config.mirror: x}`, "volumes: [{name: logs, persistentVolumeClaim: {claimName: logs}}]"),
	)
	err := drain.Run(t.Context(), c.Client, node, hasty)
	require.ErrorContains(t, err, "PersistentVolume data is still attached to node old")
	require.NotContains(t, err.Error(), "logs")

	c.Must(c.Kube.StorageV1().VolumeAttachments().Delete(t.Context(), "data", metav1.DeleteOptions{}))
	require.NoError(t, drain.Run(t.Context(), c.Client, node, patient))
}

func TestStopsWaitingForADeadKubelet(t *testing.T) {
	c, node := crowded(t, pod("stuck", "", "terminationGracePeriodSeconds: 1"))
	c.Must(c.Nodes.Change(t.Context(), "old", func(m *lab.Machine) { m.Dead = true }))
	require.NoError(t, drain.Run(t.Context(), c.Client, node, patient))
	stuck, err := c.Kube.CoreV1().Pods("shop").Get(t.Context(), "stuck", metav1.GetOptions{})
	require.NoError(t, err)
	require.NotNil(t, stuck.DeletionTimestamp)
}

func TestOutlastsServerErrors(t *testing.T) {
	c, node := crowded(t, pod("app", "", ""))
	var once sync.Once
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost {
			once.Do(func() {
				lab.Refuse(w, http.StatusInternalServerError, metav1.StatusReasonInternalError)
				w = httptest.NewRecorder()
			})
		}
		next.ServeHTTP(w, r)
	})
	require.NoError(t, drain.Run(t.Context(), c.Client, node, patient))
	require.Empty(t, namesOn(c, "old"))
}

func TestClearUndoesOnlyItsOwnMarks(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Containerd, "node")
	c.EditNode("node", func(node *corev1.Node) { node.Spec.Unschedulable = true })
	ref := kube.RefTo(c.Node("node"))

	c.Must(marker.Set(t.Context(), c.Client, ref, drain.Cordon, drain.LeaveLoadBalancers, drain.Keep))
	require.Contains(t, c.Node("node").Labels, corev1.LabelNodeExcludeBalancers)
	c.Must(marker.Clear(t.Context(), c.Client, ref))

	node := c.Node("node")
	require.True(t, node.Spec.Unschedulable)
	require.NotContains(t, node.Labels, corev1.LabelNodeExcludeBalancers)
	require.NotContains(t, node.Annotations, string(marker))
	require.NotContains(t, node.Annotations, "cluster-autoscaler.kubernetes.io/scale-down-disabled")
}
