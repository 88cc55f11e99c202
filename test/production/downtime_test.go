//go:build cluster

package production_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const localService = `
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: {app: web}, ports: [{port: 80}]}
`

func TestTheWatcherCountsDowntime(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	c.Install(lab.Workload("web", 3, 0), lab.Workload("single", 1, 0), localService)
	c.Settled(1)
	watcher := c.WatchDowntime()

	scaleTo(c, "shop", "web", 4)
	c.Settled(1)
	require.Equal(t, labtest.Downtime{
		Workloads: map[string]labtest.WorkloadDowntime{"shop/web": {Ready: 3, Fewest: 3}, "shop/single": {Ready: 1, Fewest: 1}},
		Dark:      map[string]float64{"shop/web": 0},
	}, watcher.Report(), "a pod more is no downtime")

	// Two shortfalls and a dark Service last side by side, so they can be compared with each other and not with a clock.
	scaleTo(c, "shop", "web", 1)
	scaleTo(c, "shop", "single", 0)
	c.Eventually("the pods are being deleted", func() bool { return len(c.Pods("app")) == 1 })
	require.Zero(t, watcher.Report().Dark["shop/web"], "one pod is enough for the Service")
	c.EditNode("a", func(node *corev1.Node) { node.Labels[corev1.LabelNodeExcludeBalancers] = "" })
	first, second := watcher.Report(), watcher.Report()
	down := func(name string) float64 { return second.Workloads[name].PodSeconds - first.Workloads[name].PodSeconds }
	require.Positive(t, down("shop/single"))
	require.InEpsilon(t, 2*down("shop/single"), down("shop/web"), 1e-6)
	require.InEpsilon(t, down("shop/single"), second.Dark["shop/web"]-first.Dark["shop/web"], 1e-6)
	require.Equal(t, []string{"shop/single"}, second.Outages())
	require.Regexp(t, `shop/web +3 +1 +\d`, second.String())

	scaleTo(c, "shop", "web", 3)
	scaleTo(c, "shop", "single", 1)
	c.EditNode("a", func(node *corev1.Node) { delete(node.Labels, corev1.LabelNodeExcludeBalancers) })
	c.Settled(1)
	recovered := watcher.Report()
	require.Equal(t, recovered, watcher.Report(), "nothing is added after the recovery")
}

func TestTheWatcherCountsAPodThatLingersAsDown(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	c.Install(lab.Workload("web", 1, 0))
	c.Settled(1)
	watcher := c.WatchDowntime()
	c.Nodes.SetPodTimes(labtest.Patience, labtest.Patience)
	c.Must(c.Kube.DeletePod(t.Context(), c.Pods("app=web")[0]))
	require.Equal(t, []string{"shop/web"}, watcher.Report().Outages())
}
