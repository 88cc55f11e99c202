//go:build cluster

package bench

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubectl/pkg/drain"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const variedNodes, window = 200, 10

// varied is how long a node's pods take to stop, and its replacement to boot.
type varied struct {
	name        string
	drain, boot time.Duration
}

func variedTimes() (nodes []varied) {
	random := rand.New(rand.NewPCG(1, 2))
	between := func(least, most time.Duration) time.Duration {
		return least + time.Duration(random.Int64N(int64(most-least)))
	}
	for i := range variedNodes {
		nodes = append(nodes, varied{nodeName(i), between(time.Second, 6*time.Second), between(3*time.Second, 15*time.Second)})
	}
	return nodes
}

// variedCluster has two pods a node.
func variedCluster(b *testing.B, cluster *lab.Cluster, nodes []varied) *labtest.Cluster {
	c := labtest.Adopt(b, cluster)
	for _, node := range nodes {
		c.Must(c.Nodes.Add(b.Context(), lab.Machine{Name: node.name, Image: lab.Docker, StopTime: node.drain}))
	}
	c.Settled(len(nodes))
	for i := range len(nodes) / 10 {
		c.Install(strings.Replace(lab.Workload(fmt.Sprint("app-", i), 20, 10), `"}]`, `", resources: {requests: {cpu: 2}}}]`, 1))
	}
	c.Settled(len(nodes))
	for _, node := range nodes {
		c.PodOn(node.name, "app") // or its drain would take no time
	}
	return c
}

// replace ends a drained machine, and returns once its successor has joined.
func (v varied) replace(ctx context.Context, c *labtest.Cluster) error {
	if err := c.Nodes.Remove(ctx, v.name); err != nil {
		return err
	}
	if err := wait.Sleep(ctx, v.boot); err != nil {
		return err
	}
	return c.Nodes.Add(ctx, lab.Machine{Name: "new-" + v.name, Image: lab.Containerd})
}

// rollInAWindow replaces each node when the provider's Event says that it is drained.
func rollInAWindow(c *labtest.Cluster, nodes []varied) float64 {
	ctx, stop := context.WithCancel(c.T.Context())
	defer stop()
	var replaced sync.Map
	events := informers.NewSharedInformerFactory(c.Kube, 0).Core().V1().Events().Informer()
	_, err := events.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		event := object.(*corev1.Event)
		i := slices.IndexFunc(nodes, func(node varied) bool { return event.Reason == "Drained" && node.name == event.InvolvedObject.Name })
		if _, begun := replaced.LoadOrStore(i, true); i >= 0 && !begun {
			go func() { _ = nodes[i].replace(ctx, c) }() // a failure shows in the apply
		}
	}})
	c.Must(err)
	go events.RunWithContext(ctx)
	configuration := strings.Replace(migration, "  drain", fmt.Sprintf("  max_unavailable = %d\n  drain", window), 1)
	return terraform(c, c.Terraform(configuration), "apply", "-auto-approve").seconds
}

// rollByKubectl drains the next node as soon as a replacement has joined. It has no canary and no gate.
func rollByKubectl(c *labtest.Cluster, nodes []varied) float64 {
	config := c.REST(c.Gateway.URL, lab.Admin)
	config.QPS, config.Burst = kube.DefaultQPS, kube.DefaultBurst
	client, err := kubernetes.NewForConfig(config)
	c.Must(err)
	helper := &drain.Helper{Ctx: c.T.Context(), Client: client, GracePeriodSeconds: -1, IgnoreAllDaemonSets: true, Out: io.Discard, ErrOut: io.Discard}
	started := time.Now()
	var slots errgroup.Group
	slots.SetLimit(window)
	for _, node := range nodes {
		slots.Go(func() error {
			old, err := client.CoreV1().Nodes().Get(helper.Ctx, node.name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if err := drain.RunCordonOrUncordon(helper, old, true); err != nil {
				return err
			}
			if err := drain.RunNodeDrain(helper, node.name); err != nil {
				return err
			}
			return node.replace(helper.Ctx, c)
		})
	}
	c.Must(slots.Wait())
	return time.Since(started).Seconds()
}

// No schedule with a canary can beat the first node alone, and then a window that is never idle.
func bestSchedule(nodes []varied) float64 {
	total := (nodes[0].drain + nodes[0].boot) * window
	for _, node := range nodes[1:] {
		total += node.drain + node.boot
	}
	return total.Seconds() / window
}

func BenchmarkWindow(b *testing.B) {
	cluster, nodes := newCluster(b).Cluster, variedTimes()
	c := variedCluster(b, cluster, nodes)
	watcher := c.WatchDowntime()
	ours := rollInAWindow(c, nodes)
	c.Settled(variedNodes)
	b.ReportMetric(watcher.Report().PodSeconds(), "pod-s-lost")
	require.Equal(b, map[string]int{lab.Containerd.Runtime: variedNodes}, c.Runtimes())

	c = variedCluster(b, cluster, nodes)
	watcher = c.WatchDowntime()
	theirs := rollByKubectl(c, nodes)
	c.Settled(variedNodes)
	b.ReportMetric(watcher.Report().PodSeconds(), "pod-s-lost-by-kubectl")

	b.ReportMetric(ours, "s/window")
	b.ReportMetric(ours/bestSchedule(nodes), "of-best")
	b.ReportMetric(ours/theirs, "of-kubectl")
}
