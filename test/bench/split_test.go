package bench

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func BenchmarkSplit(b *testing.B) {
	cluster := newCluster(b).Cluster
	var perNode float64
	for _, size := range []int{100, 1000} {
		c := labtest.Adopt(b, cluster)
		addHeavyNodes(c, 0, size)
		c.Install(lab.CNI)
		c.Settled(size)
		before, twins := c.PodNames(labtest.CNISelector), 0
		tf := c.Terraform(cni)

		started := time.Now()
		apply := tf.Background("apply", "-auto-approve")
		for ; apply.Err() == nil; time.Sleep(200 * time.Millisecond) {
			pending, err := c.Kube.Pods(b.Context(), "", metav1.ListOptions{FieldSelector: kube.OnNode("")})
			c.Must(err)
			twins = max(twins, len(pending))
		}
		seconds := time.Since(started).Seconds()

		require.Contains(b, apply.Output(), "Apply complete")
		require.Equal(b, before, c.PodNames(labtest.CNISelector), "a pod restarted")
		perNode = cmp.Or(perNode, seconds/float64(size))
		b.ReportMetric(seconds, fmt.Sprint("s@", size))
		b.ReportMetric(float64(twins), fmt.Sprint("twins@", size))
		b.ReportMetric(seconds/float64(size)/perNode, "x-time/node")
	}
}
