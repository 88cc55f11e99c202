//go:build karpenter

package karpenter

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const (
	benchNodes, benchRuns = 10, 3

	benchRoll = `
resource "kubecycle_node_rollout" "this" {
  method           = "karpenter"
  node_claim_drift = true
  soak             = "0s"
}`
)

// timing is one roll's.
type timing struct{ seconds, podSeconds float64 }

// BenchmarkAgainstDrift rolls ten full nodes onto a changed template under the default budget, which allows one at a time. Pods start
// in 1 s. Each run has a cluster for Karpenter's own drift and one for Terraform, and all go side by side, since they mostly wait.
func BenchmarkAgainstDrift(b *testing.B) {
	for _, boot := range []time.Duration{10 * time.Second, time.Minute} {
		b.Run(fmt.Sprint("boot ", boot), func(b *testing.B) {
			var rolls sync.WaitGroup
			var starts []func()
			drift, ours := make([]timing, benchRuns), make([]timing, benchRuns)
			for run := range benchRuns {
				theirs, own := benchPool(b, boot), benchPool(b, boot)
				tf := own.Terraform(benchRoll)
				starts = append(starts,
					func() { drift[run] = theirs.timeRoll(`{nodes: "10%"}`, func() {}) },
					func() {
						ours[run] = own.timeRoll("", func() {
							code, output := tf.Background("apply", "-auto-approve").Wait()
							assert.Zero(b, code, output)
						})
					})
			}
			for _, start := range starts {
				rolls.Go(start)
			}
			rolls.Wait()
			b.Log("drift", drift, "ours", ours)
			seconds, lost := func(t timing) float64 { return t.seconds }, func(t timing) float64 { return t.podSeconds }
			b.ReportMetric(median(drift, seconds), "drift-s")
			b.ReportMetric(median(ours, seconds)/median(drift, seconds), "time/drift")
			b.ReportMetric(median(drift, lost), "drift-pod-s")
			b.ReportMetric(median(ours, lost), "pod-s")
		})
	}
}

func benchPool(b *testing.B, boot time.Duration) cluster {
	started, err := lab.Start(b.Context(), lab.Options{})
	require.NoError(b, err)
	b.Cleanup(started.Stop)
	c := cluster{labtest.Adopt(b, started)}.fill(benchNodes, time.Second)
	c.Install(lab.KwokNodeClass(boot))
	c.Nodes.SetPodTimes(time.Second, 0)
	return c
}

// timeRoll ends when the last old node is gone, and roll has returned.
func (c cluster) timeRoll(budgets string, roll func()) timing {
	watcher, began := c.WatchDowntime(), time.Now()
	c.change(pool{Image: lab.Containerd2, Budgets: budgets})
	roll()
	for c.Runtimes()[lab.Containerd.Runtime] > 0 && assert.Less(c.T, time.Since(began), 30*time.Minute) {
		time.Sleep(500 * time.Millisecond)
	}
	took := time.Since(began).Seconds()
	c.Settled(benchNodes)
	return timing{took, watcher.Report().PodSeconds()}
}

func median(runs []timing, of func(timing) float64) float64 {
	var values []float64
	for _, run := range runs {
		values = append(values, of(run))
	}
	slices.Sort(values)
	return values[len(values)/2]
}
