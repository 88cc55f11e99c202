package labtest

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// IsWork reports a write other than to the Lease, the history or an Event.
func IsWork(r lab.Request) bool {
	return r.IsWrite() && !r.History && !strings.Contains(r.Path, "/leases") && !strings.HasSuffix(r.Path, "/events")
}

// Changes lists the provider's writes to the cluster since the gateway's last Reset, as far as they are work.
func (c *Cluster) Changes() []lab.Request {
	return slices.DeleteFunc(c.Gateway.Requests(), func(r lab.Request) bool { return !IsWork(r) })
}

// Evictions counts those among the Changes.
func (c *Cluster) Evictions() int {
	return len(slices.DeleteFunc(c.Changes(), func(r lab.Request) bool { return !strings.HasSuffix(r.Path, "/eviction") }))
}

// StopAfter lets n more writes to Kubernetes and AWS through and refuses the rest, clean-up
// included, as if the provider had been killed. The returned function lifts that, and
// reports whether a write was refused.
func (c *Cluster) StopAfter(n int) (resume func() bool) {
	var writes atomic.Int64
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		// The question about a permission is refused too, or the provider would take a refused eviction for a webhook's answer.
		asksWhy := strings.HasSuffix(r.URL.Path, "/selfsubjectaccessreviews") && writes.Load() > int64(n)
		if asksWhy || IsWork(lab.RequestOf(r)) && writes.Add(1) > int64(n) {
			lab.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
	if c.AWS != nil {
		c.AWS.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
			if call.IsWrite() && writes.Add(1) > int64(n) {
				return call.Fail(http.StatusForbidden, "AccessDenied", "Forbidden")
			}
			return next(call)
		})
	}
	return func() bool {
		c.Gateway.Intercept(nil)
		if c.AWS != nil {
			c.AWS.Intercept(nil)
		}
		return writes.Load() > int64(n)
	}
}

// ExpireLease spares the test the wait for a killed run's Lease to run out.
func (c *Cluster) ExpireLease() {
	c.T.Helper()
	patch := []byte(`{"spec":{"leaseDurationSeconds":1}}`)
	_, err := c.Kube.CoordinationV1().Leases("kube-system").Patch(c.T.Context(), "kubecycle", "application/merge-patch+json", patch, metav1.PatchOptions{})
	c.Must(err)
}
