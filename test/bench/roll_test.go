//go:build cluster

package bench

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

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

// rollTimes is one roll, and where its time went.
type rollTimes struct {
	// In own, neither the API server nor AWS was serving a request.
	total, own, inAWS time.Duration
	requests          int
}

type rollSetup struct {
	size, surge, qps int
	boot             time.Duration
}

func roll(b *testing.B, cluster *lab.Cluster, setup rollSetup) rollTimes {
	require.NoError(b, cluster.StartAWS(b.Context()))
	c := labtest.Adopt(b, cluster)
	c.Must(c.CreateGroup(b.Context(), lab.Group{Name: lab.Workers, Size: int32(setup.size), Image: lab.Docker}))
	c.Must(c.SetImage(b.Context(), lab.Workers, lab.Containerd))
	c.Settled(setup.size)
	c.SetBootTime(setup.boot)
	tf := c.Terraform(fmt.Sprintf(`provider "kubecycle" { qps = %d }`, setup.qps) +
		strings.Replace(migration, `"external"`, fmt.Sprintf("\"auto_scaling\"\n  max_surge = %d", setup.surge), 1))
	var busy, inAWS serverTime
	c.AWS.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
		defer busy.serve()()
		defer inAWS.serve()()
		return next(call)
	})
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Get("watch") != "true" { // a watch is open all the time
			defer busy.serve()()
		}
		next.ServeHTTP(w, r)
	})

	started := time.Now()
	tf.Apply()
	total := time.Since(started)

	require.Equal(b, map[string]int{lab.Containerd.Runtime: setup.size}, c.Runtimes())
	return rollTimes{total: total, own: total - busy.total, inAWS: inAWS.total, requests: len(c.Gateway.Requests())}
}

func BenchmarkRollOfInstantNodes(b *testing.B) {
	const size = 100
	cluster := newCluster(b).Cluster
	var serial time.Duration
	for _, setup := range []rollSetup{{surge: 1}, {surge: 5}, {surge: 10}, {surge: 10, qps: 10 * kube.DefaultQPS}} {
		setup.size, setup.qps = size, cmp.Or(setup.qps, kube.DefaultQPS)
		times, at := roll(b, cluster, setup), fmt.Sprintf("@surge%d,qps%d", setup.surge, setup.qps)
		serial = cmp.Or(serial, times.total)
		b.ReportMetric(times.total.Seconds(), "s"+at)
		b.ReportMetric(serial.Seconds()/times.total.Seconds(), "x-faster"+at)
		b.ReportMetric(times.own.Seconds()/size, "own-s/node"+at)
		b.ReportMetric(times.inAWS.Seconds(), "moto-s"+at)
		b.ReportMetric(float64(times.requests)/size, "requests/node"+at)
	}
}

// After the canary, 20 nodes fill a whole number of windows at each surge.
func BenchmarkRollOfBootingNodes(b *testing.B) {
	const size = 21
	cluster := newCluster(b).Cluster
	var serial float64
	for _, surge := range []int{1, 5, 10} {
		setup := rollSetup{size: size, surge: surge, qps: kube.DefaultQPS, boot: 10 * time.Second}
		seconds, at := roll(b, cluster, setup).total.Seconds(), fmt.Sprint("@surge", surge)
		perWindow := seconds / float64(1+(size-1)/surge)
		serial = cmp.Or(serial, perWindow)
		b.ReportMetric(seconds, "s"+at)
		b.ReportMetric(perWindow/serial, "x-time/window"+at)
	}
}
