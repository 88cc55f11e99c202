// Package labtest lends local clusters to tests, and watches them for broken promises.
package labtest

import (
	"context"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// Patience bounds every wait for something that should happen. No test measures time.
const Patience = 2 * time.Minute

var pool struct {
	free    chan *lab.Cluster // nil stands for one not started yet
	mu      sync.Mutex
	started []*lab.Cluster
}

// Main is a package's TestMain. Its tests run side by side on up to this many clusters.
func Main(m *testing.M, clusters int) {
	Isolate()
	debug.SetGCPercent(400)
	pool.free = make(chan *lab.Cluster, clusters)
	for range clusters {
		pool.free <- nil
	}
	code := m.Run()
	for _, cluster := range pool.started {
		cluster.Stop()
	}
	os.Exit(code)
}

// Isolate takes real credentials and clusters out of this process's reach.
func Isolate() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "KUBE") && name != ManifestsVariable {
			_ = os.Unsetenv(name)
		}
	}
	for _, variable := range lab.Environment() {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value)
	}
}

// Cluster is an empty cluster that belongs to one test. Its helpers fail the test on an error.
type Cluster struct {
	*lab.Cluster
	T testing.TB
	// Client is the provider's view: the Applier, through the gateway.
	Client *kube.Client
	// Kube is an administrator's, with no gateway.
	Kube *kube.Client
	// Cloud is the provider's view of AWS, once that is started. A call that the shipped IAM policies do not allow fails the test.
	Cloud *cloud.Client

	mayBeDenied []string
}

// New marks the test as parallel and waits for a free cluster.
func New(t *testing.T) *Cluster {
	t.Helper()
	t.Parallel()
	cluster := <-pool.free
	t.Cleanup(func() { pool.free <- cluster })
	if cluster == nil {
		started, err := lab.Start(context.Background(), lab.Options{})
		require.NoError(t, err)
		cluster = started
		pool.mu.Lock()
		pool.started = append(pool.started, cluster)
		pool.mu.Unlock()
	}
	return Adopt(t, cluster)
}

// Adopt empties a running cluster and hands it to a test, a subtest or a benchmark.
func Adopt(t testing.TB, cluster *lab.Cluster) *Cluster {
	t.Helper()
	require.NoError(t, cluster.Reset(t.Context()))
	require.NoError(t, cluster.GrantRoles(t.Context()))
	client, err := kube.NewClient(cluster.REST(cluster.Gateway.URL, lab.Applier))
	require.NoError(t, err)
	admin, err := kube.NewClient(cluster.REST(cluster.URL, lab.Admin))
	require.NoError(t, err)
	c := &Cluster{Cluster: cluster, T: t, Client: client, Kube: admin}
	if cluster.AWS != nil {
		c.Must(c.StartAWS(t.Context()))
	}
	t.Cleanup(c.requireNoDenial)
	return c
}
