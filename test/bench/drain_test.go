package bench

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// The provider's side is a whole apply: Terraform's start, the plan, the Lease, the drain and the gates.
func BenchmarkDrain(b *testing.B) {
	cluster := newCluster(b).Cluster
	crowded := func() *labtest.Cluster {
		c := labtest.Adopt(b, cluster)
		c.AddNodes(lab.Docker, nodeName(0))
		addPods(c, 0, 1, 100)
		c.Eventually("the pods run", func() bool {
			return !slices.ContainsFunc(c.Pods(""), func(pod *corev1.Pod) bool { return !kube.PodReady(pod) })
		})
		return c
	}
	c := crowded()
	reference := kubectl(c, "drain", nodeName(0), "--force")

	c = crowded()
	tf := c.Terraform(migration)
	c.WhenDrained(func(ctx context.Context, node string) error {
		return c.Nodes.Change(ctx, node, func(m *lab.Machine) { m.Image = lab.Containerd })
	})
	ours := terraform(c, tf, "apply", "-auto-approve")
	require.Empty(b, c.Pods(""))
	b.ReportMetric(ours.seconds, "s/apply")
	b.ReportMetric(reference.seconds, "s/kubectl")
	b.ReportMetric(ours.seconds/reference.seconds, "of-kubectl")
}

// serverTime adds up the time during which at least one request is being served.
type serverTime struct {
	mu    sync.Mutex
	open  int
	since time.Time
	total time.Duration
}

func (s *serverTime) serve() (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open++; s.open == 1 {
		s.since = time.Now()
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.open--; s.open == 0 {
			s.total += time.Since(s.since)
		}
	}
}

// Own time is all of the apply in which neither the API server nor AWS was serving a request.
func BenchmarkRoll(b *testing.B) {
	const size = 100
	cluster := newCluster(b).Cluster
	require.NoError(b, cluster.StartAWS(b.Context()))
	var serial float64
	for _, surge := range []int{1, 10} {
		c := labtest.Adopt(b, cluster)
		c.Must(c.CreateGroup(b.Context(), lab.Group{Name: lab.Workers, Size: size, Image: lab.Docker}))
		c.Must(c.SetImage(b.Context(), lab.Workers, lab.Containerd))
		c.Settled(size)
		tf := c.Terraform(strings.Replace(migration, `"external"`, fmt.Sprintf("\"auto_scaling\"\n  max_surge = %d", surge), 1))
		var busy serverTime
		c.AWS.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
			defer busy.serve()()
			return next(call)
		})
		c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			defer busy.serve()()
			next.ServeHTTP(w, r)
		})

		started := time.Now()
		code, output := tf.Background("apply", "-auto-approve").Wait()
		elapsed := time.Since(started)

		require.Zero(b, code, output)
		require.Equal(b, map[string]int{lab.Containerd.Runtime: size}, c.Runtimes())
		serial = cmp.Or(serial, elapsed.Seconds())
		b.ReportMetric(elapsed.Seconds(), fmt.Sprint("s@surge", surge))
		b.ReportMetric((elapsed-busy.total).Seconds()/size, fmt.Sprint("own-s/node@surge", surge))
		b.ReportMetric(serial/elapsed.Seconds(), "x-faster@surge10")
	}
}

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
