//go:build cluster

package outcomes_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

func TestADeployThatIsStuckOnTheNewNodeKeepsItsOldPod(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.timeout = brief
	c.prepare(deployment("web", 1, ""))
	deploy := sync.OnceFunc(func() { c.Install(strings.Replace(deployment("web", 1, ""), "web:1", "web:2", 1)) })
	c.onRenewed("web", func(_ *corev1.Pod, status *corev1.PodStatus) {
		deploy()
		lab.Crash(status, time.Time{}, 0)
	})
	downtime := c.WatchDowntime()

	require.ErrorContains(t, c.apply(), "exited with code 3")
	require.Zero(t, downtime.Report().PodSeconds())
}

func TestPodsThatLeaveOneByOneEachGetTheirTime(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.prepare(statefulSet("db", 5, ""))
	c.Nodes.SetPodTimes(2*time.Second, 0)
	roll := c.roll()
	roll.Drain.Timeout = 6 * time.Second

	require.NoError(t, c.ApplyRoll(roll))
}

func TestAPodThatDiesWithinItsMinReadySecondsLetsNoOtherGo(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.timeout = brief
	c.prepare(workload("StatefulSet", "db", 2, "minReadySeconds: 15\n  podManagementPolicy: Parallel", ""))
	c.onRenewed("db", crashing(3*time.Second))
	roll, downtime := c.roll(), c.WatchDowntime()
	roll.Drain.Timeout = time.Hour

	require.ErrorContains(t, c.ApplyRoll(roll), "the one that left before it was not available again")
	require.Equal(t, 1, downtime.Report().Workloads["shop/db"].Fewest)
}

func TestAnIgnoredWorkloadHoldsUpNoDrain(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.timeout = 2 * brief
	c.prepare(deployment("web", 2, ""), statefulSet("db", 2, ""))
	c.setBehaviour(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if pod.Namespace == "shop" && isRenewed(machine) {
			lab.Crash(status, time.Time{}, 0)
		}
	})
	roll := c.roll()
	roll.Health.Ignore = health.Ignored{"shop/web", "shop/db"}

	require.NoError(t, c.ApplyRoll(roll))
}

func TestAGuardHoldsTheNodeThatFailedUntilItsNextRun(t *testing.T) {
	c := newCluster(t, guard, 1)
	c.timeout = 2 * brief
	c.prepare(statefulSet("db", 1, ""))
	c.onRenewed("db", crashing(0))

	require.ErrorContains(t, c.apply(), "exited with code 3")
	require.Len(t, c.Held(), 1)
	c.setBehaviour(nil)
	require.NoError(t, c.apply())
	require.Empty(t, c.Held())
}

func TestAnErrorNamesEachWorkloadThatHasLostAPod(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.timeout = brief
	c.prepare(statefulSet("db", 1, ""), deployment("web", 1, ""))
	c.Install(webhook("https://127.0.0.1:1", nil))
	roll := c.roll()
	roll.Drain.Rules = []drain.Rule{{Selector: labels.SelectorFromSet(labels.Set{"app": "db"}), Action: drain.Evict}}

	require.ErrorContains(t, c.ApplyRoll(roll), "StatefulSet shop/db has only 0 of its 1 pods")
}
