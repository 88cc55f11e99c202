//go:build cluster

package groups_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// BenchmarkDeregistration times a node from its cordon to its termination, at a tenth of a drain of 200 s and a delay of 300 s.
func BenchmarkDeregistration(b *testing.B) {
	const drain, delay = 20 * time.Second, 30 * time.Second
	started, err := lab.Start(b.Context(), lab.Options{})
	require.NoError(b, err)
	b.Cleanup(started.Stop)
	c := cluster{Cluster: labtest.Adopt(b, started)}
	c.Must(c.StartAWS(b.Context()))
	c.network = c.Network("prod")
	c.launch(awsproxy.Shape{Desired: 1, Max: 2})
	c.Must(c.RunBindingController(b.Context()))
	arn := c.targetGroup("instance")
	c.Install(lab.Workload("web", 1, 0), labtest.NodePortService("web", "Cluster"), lab.Binding("web", arn, "instance"))
	c.Settled(1)
	traffic := c.Traffic(arn, lab.Forwarded, 1)

	timeNode := func(drain, delay time.Duration) (took float64) {
		c.setImage(lab.Containerd2)
		c.AWS.Targets.SetTimes(awsproxy.Linger, delay)
		c.Nodes.SetPodTimes(0, drain)
		var cordoned time.Time
		engine := c.Engine(replacing())
		engine.Progress = func(event rollout.Event) {
			switch event.Doing {
			case "draining":
				cordoned = time.Now()
			case "being terminated":
				took = time.Since(cordoned).Seconds()
			}
		}
		require.NoError(b, c.RunEngine(b.Context(), engine, rollout.AnyNode))
		return took
	}
	for b.Loop() {
		onlyDrain, onlyDelay, both := timeNode(drain, 0), timeNode(0, delay), timeNode(drain, delay)
		b.ReportMetric(onlyDrain, "s/drain")
		b.ReportMetric(onlyDelay, "s/delay")
		b.ReportMetric(both, "s/both")
		b.ReportMetric(both/max(onlyDrain, onlyDelay), "of-the-longer")
		b.ReportMetric(both/(onlyDrain+onlyDelay), "of-the-sum")
	}
	c.RequireNoneLost(traffic)
}
