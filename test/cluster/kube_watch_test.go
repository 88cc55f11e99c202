//go:build cluster

package cluster_test

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func watched(c *labtest.Cluster, watch *kube.Client) (names []string) {
	nodes, err := watch.FollowNodes(c.T.Context())
	c.Must(err)
	for _, node := range nodes {
		require.Empty(c.T, node.ManagedFields)
		names = append(names, node.Name)
	}
	return names
}

func TestNodesAreListedOnceAndThenWatched(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "c", "b")
	var lists, watches atomic.Int32
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		query := r.URL.Query()
		switch {
		case query.Has("watch"):
			if watches.Add(1); query.Get("timeoutSeconds") != "50" {
				t.Errorf("the client's timeout would break this watch: %s", query)
			}
			query.Set("timeoutSeconds", "2")
		case !query.Has("continue"):
			lists.Add(1)
			query.Set("limit", "1")
		}
		r.URL.RawQuery = query.Encode()
		next.ServeHTTP(w, r)
	})
	watch := c.Client.Watching(t.Context())
	require.Equal(t, []string{"b", "c"}, watched(c, watch))

	c.Eventually("the watch is resumed", func() bool { return watches.Load() > 1 })
	c.AddNodes(lab.Docker, "a")
	c.Must(c.Kube.CoreV1().Nodes().Delete(t.Context(), "c", metav1.DeleteOptions{}))
	c.Eventually("it has both changes", func() bool { return slices.Equal(watched(c, watch), []string{"a", "b"}) })
	require.EqualValues(t, 1, lists.Load())
}

func TestAWatchOrAListThatIsDeniedIsTheError(t *testing.T) {
	c := labtest.New(t)
	for user, verb := range map[lab.User]string{lab.Planner: "watch", lab.Nobody: "list"} {
		_, err := clientOf(c, user).Watching(t.Context()).FollowNodes(t.Context())
		require.True(t, wait.IsDenial(err), err)
		require.ErrorContains(t, err, "cannot "+verb)
	}
}

func TestABrokenWatchServesNoOldNodes(t *testing.T) {
	c := labtest.New(t)
	watch := c.Client.Watching(t.Context())
	require.Empty(t, watched(c, watch))
	c.Gateway.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		lab.Refuse(w, http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable)
	})
	c.Gateway.CloseClientConnections()
	c.Eventually("the outage shows", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := watch.FollowNodes(ctx)
		return err != nil
	})
	c.AddNodes(lab.Docker, "a")
	c.Gateway.Reset()
	require.Equal(t, []string{"a"}, watched(c, watch))
	c.Eventually("it watches again", func() bool {
		c.Gateway.Reset()
		return len(watched(c, watch)) == 1 && len(c.Gateway.Requests()) == 0
	})
}

func TestAWatchThatLagsNeverShowsLessThanTheClientHasSeen(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	watch := c.Client.Watching(t.Context())
	watched(c, watch)
	for _, lag := range []time.Duration{200 * time.Millisecond, time.Minute} {
		c.Gateway.Lag(map[string]time.Duration{"nodes": lag})
		c.Must(watch.EditNode(t.Context(), kube.RefTo(c.Node("a")), func(node *corev1.Node) { node.Labels["lag"] = lag.String() }))
		nodes, err := watch.FollowNodes(t.Context())
		c.Must(err)
		require.Equal(t, lag.String(), nodes[0].Labels["lag"])
	}
}

func TestAWatchSignalsNodesThatComeGoOrChangeTheirTaintsAndNoOtherChange(t *testing.T) {
	c := labtest.New(t)
	watch := c.Client.Watching(t.Context())
	signalled := func() bool {
		_, err := watch.FollowNodes(t.Context()) // it waits for the client's own last write
		c.Must(err)
		select {
		case <-watch.NodesChanged():
			return true
		default:
			return false
		}
	}
	require.False(t, signalled())
	c.AddNodes(lab.Containerd, "a")
	c.Eventually("a node that joins is signalled", signalled)
	c.Eventually("it has no taint", func() bool { return len(c.Node("a").Spec.Taints) == 0 })

	edit := func(change func(*corev1.Node)) bool {
		c.Must(watch.EditNode(t.Context(), kube.RefTo(c.Node("a")), change))
		return signalled()
	}
	edit(func(node *corev1.Node) { node.Labels["step"] = "1" })
	require.False(t, edit(func(node *corev1.Node) { node.Labels["step"] = "2" }))
	require.True(t, edit(func(node *corev1.Node) {
		node.Spec.Taints = []corev1.Taint{{Key: "new", Effect: corev1.TaintEffectNoSchedule}}
	}))
	c.Must(c.Nodes.Remove(t.Context(), "a"))
	c.Eventually("a node that goes is signalled", signalled)
}
