//go:build slow

package cluster_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const released = "kubecycle.io/pod-template-hash"

func startingFirst(o labtest.Roll) labtest.Roll {
	o.Drain.StartReplacementsFirst = new(true)
	return o
}

func (c *workloadCluster) deployment(name string) *appsv1.Deployment {
	deployment, err := c.Kube.AppsV1().Deployments("shop").Get(c.T.Context(), name, metav1.GetOptions{})
	c.Must(err)
	return deployment
}

// requireOwned waits until each workload has just its replicas, all in their ReplicaSet and with no trace of a drain.
func (c *workloadCluster) requireOwned(replicas int) {
	c.T.Helper()
	require.Empty(c.T, c.Pods(released))
	c.Eventually("every pod belongs to its ReplicaSet alone", func() bool {
		pods := c.Pods("app")
		return len(pods) == replicas && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			return len(pod.OwnerReferences) != 1 || pod.OwnerReferences[0].Kind != "ReplicaSet" || pod.Labels["pod-template-hash"] == ""
		})
	})
}

func (c *workloadCluster) neverReadyOn(node string) {
	c.Nodes.Behave(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if machine.Name == node && pod.Namespace == "shop" {
			lab.SetReady(status, corev1.ConditionFalse)
		}
	})
}

func TestASingleReplicaMovesWithNoGapUnderEveryKindOfBudget(t *testing.T) {
	c := withoutAWS(t, "a", "b")
	budget := func(name, spec string) string {
		return strings.Replace(lab.Workload(name, 1, 1), "minAvailable: 1", spec, 1)
	}
	c.installOn("a", lab.Workload("one", 1, 1), budget("none", "maxUnavailable: 0"), budget("all", "minAvailable: 100%"),
		lab.Workload("many", 3, 3), lab.Workload("unprotected", 1, 0))
	c.newAgent()
	evicting := restarting("a")
	evicting.Drain.StartReplacementsFirst = new(false)
	require.Len(t, c.PlanRoll(evicting).Findings.Of(rollout.Delay), 6)
	require.Len(t, c.PlanRoll(restarting("a")).Findings.Of(rollout.Delay), 2, "by default, the two budgets that forbid every eviction still block")
	require.Empty(t, c.PlanRoll(startingFirst(restarting("a"))).Findings.Of(rollout.Delay))

	c.Nodes.SetPodTimes(labtest.Brief/10, labtest.Brief/10)
	generation, watcher, most := c.deployment("one").Generation, c.WatchDowntime(), 0
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if next.ServeHTTP(w, r); r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/pods/many-") {
			most = max(most, len(c.Pods("app=many,"+released)))
		}
	})
	require.NoError(t, c.ApplyRoll(startingFirst(restarting("a"))))

	require.Zero(t, watcher.Report().PodSeconds())
	require.Equal(t, 1, most, "25% of 3 replicas is a surge of 1")
	require.Equal(t, generation, c.deployment("one").Generation)
	c.requireOwned(7)
}

func TestTwoCopiesNeverRunWhereThatCouldDoHarm(t *testing.T) {
	c := withoutAWS(t, "a", "b")
	strategy := func(name, spec string) string {
		return strings.Replace(lab.Workload(name, 1, 0), "  replicas:", "  strategy: "+spec+"\n  replicas:", 1)
	}
	c.installOn("a", strategy("recreate", "{type: Recreate}"), strategy("nosurge", "{rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}"),
		lab.BoundVolume("data", lab.ReachableFrom(corev1.LabelOSStable, "linux")), shaped("disk", 1, 0, mountsData),
		shaped("apart", 1, 0, "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
			"[{topologyKey: kubernetes.io/os, labelSelector: {matchLabels: {app: apart}}}]}}"))
	c.newAgent()
	o := startingFirst(restarting("a"))
	require.Len(t, c.PlanRoll(o).Findings.Of(rollout.Downtime), 4)

	require.NoError(t, c.ApplyRoll(o))
	require.Equal(t, 4, c.Evictions())
	for _, write := range c.Changes() {
		require.False(t, write.Method == http.MethodPatch && strings.Contains(write.Path, "/pods/"), write.Path)
	}
}

func TestAPodWhoseReplacementNeverTurnsReadyIsKept(t *testing.T) {
	c := withoutAWS(t, "a", "b")
	c.installOn("a", lab.Workload("web", 1, 0))
	c.newAgent()
	c.neverReadyOn("b")
	before, watcher := c.PodNames("app=web"), c.WatchDowntime()

	require.Contains(t, c.FailAt(restarting("a"), "was kept, since its replacement was not available within 3s"), `action = "evict"`)
	require.Zero(t, c.Evictions())
	c.requireOwned(1)
	require.Equal(t, before, c.PodNames("app=web"))
	require.Zero(t, watcher.Report().PodSeconds())
}

func TestAnInterruptGivesThePodBack(t *testing.T) {
	c := withoutAWS(t, "a", "b")
	c.installOn("a", lab.Workload("web", 1, 1))
	c.newAgent()
	c.neverReadyOn("b")
	ctx, interrupt := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- c.RunEngine(ctx, c.Engine(startingFirst(restarting("a"))), rollout.AnyNode) }()
	c.PodOn("b", "app=web")
	interrupt()
	require.ErrorContains(t, <-result, "interrupted")
	c.requireOwned(1)
}

// Each run is killed one write later than the last. What follows it differs too, since any run must clean up.
func TestAKillAtAnyWriteLeavesNothingAfterTheNextApply(t *testing.T) {
	c := withoutAWS(t, "a", "b")
	c.Install(shaped("web", 1, 1, spreadByHostname("web")))
	c.Settled(2)
	watcher := c.WatchDowntime()
	var leftReleased, leftWithoutHostname int
	for writes, killed := 0, true; killed; writes++ {
		for _, next := range []func(labtest.Roll) labtest.Roll{
			func(o labtest.Roll) labtest.Roll { return o },
			func(o labtest.Roll) labtest.Roll {
				o.Paused, o.Drain.StartReplacementsFirst = true, new(false)
				return o
			},
		} {
			c.newAgent()
			node := c.Pods("app=web")[0].Spec.NodeName
			o, resume := startingFirst(restarting(node)), c.StopAfter(writes)
			err := c.ApplyRoll(o)
			killed = resume()
			require.Equal(t, killed, err != nil, "after %d writes: %v", writes, err)
			pods, withoutHostname := len(c.Pods(released)), !metav1.HasLabel(c.Node(node).ObjectMeta, corev1.LabelHostname)
			if leftReleased += pods; withoutHostname {
				leftWithoutHostname++
			}

			require.NoError(t, c.ApplyRoll(next(o)), "after %d writes", writes)
			require.Empty(t, c.Pods(released), "after %d writes", writes)
			require.Equal(t, node, c.Node(node).Labels[corev1.LabelHostname], "after %d writes", writes)
			if next(o).Paused {
				require.NoError(t, c.ApplyRoll(o), "after %d writes", writes)
			}
			c.requireOwned(1)
			c.RequireUnmarked()
			require.Empty(t, c.PlanRoll(o).Pending(), "after %d writes", writes)
			c.Settled(2)
			if pods == 0 && !withoutHostname {
				break
			}
		}
	}
	require.Positive(t, leftReleased)
	require.Positive(t, leftWithoutHostname)
	require.Zero(t, watcher.Report().PodSeconds())
}

func TestAPodThatAKillLeftOutlivesNeitherItsVersionNorItsDeployment(t *testing.T) {
	c := withoutAWS(t, "a", "b")
	noHistory := strings.Replace(lab.Workload("web", 1, 1), "  replicas:", "  revisionHistoryLimit: 0\n  replicas:", 1)
	c.installOn("a", noHistory, lab.Workload("gone", 1, 1))
	c.newAgent()
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodGet && !strings.Contains(r.URL.Path, "/leases") && len(c.Pods(released)) == 2 {
			lab.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
	require.Error(t, c.ApplyRoll(startingFirst(restarting("a"))))
	c.Gateway.Intercept(nil)

	c.Must(c.Kube.AppsV1().Deployments("shop").Delete(t.Context(), "gone", metav1.DeleteOptions{}))
	c.Eventually("the garbage collector has deleted the pod", func() bool { return len(c.Pods("app=gone")) == 0 })
	c.Install(strings.Replace(noHistory, "example.com/web:1", "example.com/web:2", 1))
	c.Eventually("the old ReplicaSet is gone", func() bool {
		sets, err := c.Kube.AppsV1().ReplicaSets("shop").List(t.Context(), metav1.ListOptions{})
		return err == nil && len(sets.Items) == 1 && strings.HasSuffix(sets.Items[0].Spec.Template.Spec.Containers[0].Image, ":2")
	})
	require.Len(t, c.Pods(released), 1)

	other := restarting("b")
	other.Paused = true
	require.NoError(t, c.ApplyRoll(other))
	c.requireOwned(1)
	require.Equal(t, "example.com/web:2", c.Pods("app=web")[0].Spec.Containers[0].Image)
}
