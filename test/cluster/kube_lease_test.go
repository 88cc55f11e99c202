//go:build cluster

package cluster_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func storedLease(c *labtest.Cluster) *coordinationv1.Lease {
	lease, err := c.Kube.CoordinationV1().Leases("kube-system").Get(c.T.Context(), kube.Name, metav1.GetOptions{})
	c.Must(err)
	return lease
}

func patchLease(c *labtest.Cluster, patch string) {
	leases := c.Kube.CoordinationV1().Leases("kube-system")
	_, err := leases.Patch(c.T.Context(), kube.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	c.Must(err)
}

func idle(context.Context, *kube.Lease) error { return nil }

// runReleased stands for the Lease as released versions do, until stop.
func runReleased(c *labtest.Cluster) (elector *leaderelection.LeaderElector, stop func()) {
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: kube.Name}, Client: c.Client.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: "released"},
		},
		LeaseDuration: 45 * time.Second, RenewDeadline: 30 * time.Second, RetryPeriod: time.Second, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
	})
	c.Must(err)
	ctx, cancel := context.WithCancel(logr.NewContext(c.T.Context(), logr.Discard()))
	ended := make(chan struct{})
	go func() { defer close(ended); elector.Run(ctx) }()
	return elector, func() { cancel(); <-ended }
}

func TestTheReleasedVersionExcludesAndIsExcluded(t *testing.T) {
	c := labtest.New(t)
	_, _, release := c.HoldLease(c.Client, "rollout")
	elector, stop := runReleased(c)
	c.Eventually("it has seen the Lease", func() bool { return elector.GetLeader() != "" })
	host, _ := os.Hostname()
	require.Contains(t, elector.GetLeader(), "rollout on "+host)
	require.EqualValues(t, 45, *storedLease(c).Spec.LeaseDurationSeconds)
	c.Must(release())
	c.Eventually("it leads", elector.IsLeader)

	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	var told []string
	err := c.Client.WithLease(ctx, "rollout", func(holder string) { told = append(told, holder); time.AfterFunc(2*time.Second, giveUp) }, idle)
	require.Equal(t, []string{"released"}, told)
	require.True(t, wait.Explain(err).Has(kube.LeaseHeld), err)
	require.ErrorContains(t, err, `is held by "released"`)

	stop()
	c.Must(c.Client.WithLease(t.Context(), "rollout", func(string) { t.Error("waited for a free Lease") }, idle))
}

func TestTheStopAnnotationIsSeenAndKept(t *testing.T) {
	c := labtest.New(t)
	_, lease, release := c.HoldLease(c.Client, "first")
	requested := lease.StopRequest().Requested()
	require.False(t, requested)
	patchLease(c, `{"metadata":{"annotations":{"kubecycle.io/stop":"incident"}}}`)
	c.Eventually("the run sees it", func() bool { return lease.StopRequest().Requested() })
	c.Must(release())
	require.Empty(t, *storedLease(c).Spec.HolderIdentity)

	_, lease = c.Lease()
	note := lease.StopRequest().Note
	require.Equal(t, "incident", note)
}

func TestARunWhoseLeaseWasTakenEndsAndWritesNothing(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	ctx, lease, release := c.HoldLease(c.Client, "first")
	c.Gateway.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		lab.Refuse(w, http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable)
	})
	c.Must(c.Kube.WithLease(t.Context(), "second", func(string) {
		c.Eventually("a renewal has failed", func() bool { return time.Since(storedLease(c).Spec.RenewTime.Time) > 2*time.Second })
		patchLease(c, `{"spec":{"leaseDurationSeconds":1}}`)
	}, idle))
	c.Gateway.Reset()
	c.Eventually("the work is stopped", func() bool { return ctx.Err() != nil })

	cleanup := context.WithoutCancel(ctx)
	err := lease.EditNode(cleanup, kube.RefTo(c.Node("a")), func(node *corev1.Node) { node.Spec.Unschedulable = true })
	require.True(t, wait.Explain(err).Has(kube.LeaseLost), err)
	lease.Event(cleanup, kube.RefTo(c.Node("a")).Object(), corev1.EventTypeWarning, "Failed", "")
	require.ErrorContains(t, release(), "was taken and released by another run")
	require.Empty(t, c.Gateway.Writes())
}

func TestADeletedLeaseIsLost(t *testing.T) {
	c := labtest.New(t)
	ctx, _, release := c.HoldLease(c.Client, "first")
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut { // an update could create it again
			_ = c.Kube.CoordinationV1().Leases("kube-system").Delete(r.Context(), kube.Name, metav1.DeleteOptions{})
		}
		next.ServeHTTP(w, r)
	})
	c.Eventually("the work is stopped", func() bool { return ctx.Err() != nil })
	require.ErrorContains(t, release(), "was deleted")
}

func TestLostRepliesDoNotLoseTheLease(t *testing.T) {
	c := labtest.New(t)
	var writes atomic.Int32
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodGet && writes.Add(1) != 2 {
			next.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
	_, _, release := c.HoldLease(c.Client, "first")
	c.Eventually("it has renewed twice", func() bool { return writes.Load() >= 4 })
	c.Must(release())
	require.Empty(t, *storedLease(c).Spec.HolderIdentity)
}

func TestADenialEndsTheRun(t *testing.T) {
	c := labtest.New(t)
	err := clientOf(c, lab.Planner).WithLease(t.Context(), "plan", nil, idle)
	require.True(t, wait.Explain(err).Has(wait.Denied), err)

	err = c.Client.WithLease(t.Context(), "rollout", nil, func(ctx context.Context, _ *kube.Lease) error {
		c.Gateway.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			lab.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
		})
		return wait.Sleep(ctx, labtest.Patience)
	})
	require.ErrorContains(t, err, "renew the Lease")
}

func clientOf(c *labtest.Cluster, user lab.User) *kube.Client {
	client, err := kube.NewClient(c.REST(c.Gateway.URL, user))
	c.Must(err)
	return client
}
