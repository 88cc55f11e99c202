//go:build cluster

package outcomes_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

const diskIsFull = "The node was low on resource: ephemeral-storage"

// flapping fails a pod's probe for one second in every three, while the pod is younger than until.
func flapping(until time.Duration) func(*corev1.Pod, *corev1.PodStatus) {
	return func(_ *corev1.Pod, status *corev1.PodStatus) {
		if age := time.Since(status.StartTime.Time); age < until && age%(3*time.Second) > 2*time.Second {
			lab.FailProbe(status)
		}
	}
}

func (c *cluster) evictByKubelet(pod *corev1.Pod, status *corev1.PodStatus) {
	if time.Since(status.StartTime.Time) > 3*time.Second {
		c.Nodes.Evict(c.T.Context(), pod, status, diskIsFull)
	}
}

func TestPodsThatAreReadyOnlyNowAndThenStopAtTheCanary(t *testing.T) {
	for name, test := range map[string]struct {
		workload, cause string
		evicted         bool
	}{
		"a probe flaps":                      {workload: deployment("web", 1, ""), cause: "stopped being Ready"},
		"the kubelet evicts a Deployment's":  {workload: deployment("web", 1, ""), cause: diskIsFull, evicted: true},
		"the kubelet evicts a StatefulSet's": {workload: statefulSet("web", 1, ""), cause: diskIsFull, evicted: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, surge, 1)
			c.soak = 4 * time.Second
			c.prepare(test.workload)
			c.onRenewed("web", flapping(time.Hour))
			if test.evicted {
				c.onRenewed("web", c.evictByKubelet)
			}

			require.ErrorContains(t, c.apply(), test.cause)
			require.Subset(t, c.NodeNames(), c.old)
		})
	}
}

func TestAKubeletThatKeepsEvictingAfterItsNodeHasPassedStopsEveryApply(t *testing.T) {
	c := newCluster(t, surge, 4)
	c.timeout = 10 * time.Second
	c.Nodes.SetPodTimes(time.Second, 2*time.Second)
	c.prepare(deployment("web", 4, oneOnEachNode("web")))
	var passed atomic.Bool
	c.onProgress = func(line string) { passed.CompareAndSwap(false, strings.HasSuffix(line, ": done")) }
	c.onRenewed("web", func(pod *corev1.Pod, status *corev1.PodStatus) {
		if passed.Load() {
			c.evictByKubelet(pod, status)
		}
	})
	taken := c.watchTakenNodes()

	require.ErrorContains(t, c.apply(), diskIsFull)
	first := taken()
	require.Less(t, first.Len(), 4)
	require.ErrorContains(t, c.apply(), diskIsFull)
	require.Equal(t, first, taken())
}

func TestAPodThatIsUnsteadyAsItWarmsUpOrWasSoBeforeStopsNothing(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.soak = 3 * time.Second
	c.prepare(deployment("cold", 1, ""), deployment("flaky", 1, ""))
	longAgo := metav1.NewTime(time.Now().Add(-time.Hour)).Rfc3339Copy()
	c.setBehaviour(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if pod.Labels["app"] == "flaky" && !isRenewed(machine) {
			status.StartTime = &longAgo
		}
		flapping(map[string]time.Duration{"cold": 7 * time.Second, "flaky": 2 * time.Hour}[pod.Labels["app"]])(pod, status)
	})
	c.awaitReady("flaky", 0)
	c.awaitReady("flaky", 1)

	require.NoError(t, c.apply())
}
