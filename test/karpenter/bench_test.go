//go:build karpenter

package karpenter

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// BenchmarkAgainstDrift rolls three full nodes onto a changed template, one at a time. Machines boot in 10 s, and pods start in 1 s.
func BenchmarkAgainstDrift(b *testing.B) {
	started, err := lab.Start(b.Context(), lab.Options{})
	require.NoError(b, err)
	defer started.Stop()
	measure := func(budgets string, roll func(cluster)) (seconds, podSeconds float64) {
		c := cluster{labtest.Adopt(b, started)}.fill(3, 10*time.Second)
		c.Nodes.SetPodTimes(time.Second, 0)
		watcher, began := c.WatchDowntime(), time.Now()
		c.Install(pool{image: lab.Containerd2, budgets: budgets}.manifest())
		roll(c)
		for c.Runtimes()[lab.Containerd.Runtime] > 0 {
			require.Less(b, time.Since(began), 10*time.Minute)
			time.Sleep(100 * time.Millisecond)
		}
		c.Settled(3)
		return time.Since(began).Seconds(), watcher.Report().PodSeconds()
	}
	ours := func(change func(*labtest.Roll)) func(cluster) {
		return func(c cluster) {
			o := rollOff(lab.Containerd)
			change(&o)
			engine := c.Engine(o)
			engine.Progress = func(rollout.Event) {}
			require.NoError(b, c.RunEngine(b.Context(), engine, rollout.AnyNode))
		}
	}
	const oneAtATime = `{nodes: "1"}`
	driftTook, driftLost := measure(oneAtATime, func(cluster) {})
	b.ReportMetric(driftTook, "drift-s")
	b.ReportMetric(driftLost, "drift-pod-s")
	for name, change := range map[string]func(*labtest.Roll){
		"default":     func(*labtest.Roll) {},
		"evict-first": func(o *labtest.Roll) { o.Drain.StartReplacementsFirst = new(false) },
		"no-surge":    func(o *labtest.Roll) { o.MaxSurge = new(intstr.FromInt32(0)) },
	} {
		took, lost := measure(oneAtATime+", "+leaveItToUs, ours(change))
		b.ReportMetric(took/driftTook, name+"-time/drift")
		b.ReportMetric(lost/driftLost, name+"-lost/drift")
	}
}
