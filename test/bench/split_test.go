//go:build cluster

package bench

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func BenchmarkSplit(b *testing.B) {
	cluster := newCluster(b).Cluster
	var firstPerNode float64
	for _, size := range []int{100, 1000} {
		c := labtest.Adopt(b, cluster)
		addHeavyNodes(c, lab.Docker, 0, size)
		c.Install(lab.CNI)
		c.Settled(size)
		before, watcher := c.PodNames(labtest.CNISelector), c.Watch(labtest.Promises{CNI: labtest.CNISelector})

		split := terraform(c, c.Terraform(cni), "apply", "-auto-approve")

		watcher.Kept()
		require.Equal(b, before, c.PodNames(labtest.CNISelector), "a pod restarted")
		perNode := split.seconds / float64(size)
		firstPerNode = cmp.Or(firstPerNode, perNode)
		b.ReportMetric(split.seconds, fmt.Sprint("s@", size))
		b.ReportMetric(float64(watcher.MostTwins()), fmt.Sprint("twins@", size))
		b.ReportMetric(float64(split.requests)/float64(size), fmt.Sprint("requests/node@", size))
		b.ReportMetric(perNode/firstPerNode, "x-time/node")
	}
}
