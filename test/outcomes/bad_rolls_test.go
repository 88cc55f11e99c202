//go:build cluster

package outcomes_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

type moment string

const (
	atOnce       moment = "at once"
	secondsLater moment = "seconds after it was Ready"
	afterPassing moment = "after the node has passed"
)

// fault is what breaks on the new image, and what the error must then say.
type fault struct {
	name, cause string
	// install plays it from the moment that began gives, which is zero until then. Runs is how long a thing works before it breaks.
	install func(c *cluster, began func() time.Time, runs time.Duration)
}

var faults = []fault{
	{"the node", `is not Ready: container runtime is down|no other node is Ready`, breakNodes},
	{"a DaemonSet", `agent.*exited with code 3`, crash("daemon", "agent")},
	{"a Deployment", `shop/web.*exited with code 3`, crash("app", "web")},
	{"a StatefulSet", `shop/db.*exited with code 3`, crash("app", "db")},
	{"an operator's pods", `shop/cache.*exited with code 3`, crash("app", "cache")},
	{"the creation of pods", `failed calling webhook "policy.example.com"`, refusePods},
	{"the start of pods", `FailedCreatePodSandBox: failed to assign an IP address`, stallPods},
}

func crash(label, value string) func(*cluster, func() time.Time, time.Duration) {
	return func(c *cluster, began func() time.Time, runs time.Duration) {
		c.setBehaviour(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
			if since := began(); pod.Labels[label] == value && isRenewed(machine) && !since.IsZero() {
				lab.Crash(status, since, runs)
			}
		})
	}
}

func breakNodes(c *cluster, began func() time.Time, runs time.Duration) {
	broken := sets.New[string]()
	c.Meanwhile(func(ctx context.Context) error {
		c.mu.Lock()
		renewedAt := maps.Clone(c.renewedAt)
		c.mu.Unlock()
		for name, at := range renewedAt {
			if since := began(); !broken.Has(name) && !since.IsZero() && time.Since(at) >= runs && time.Since(since) >= runs {
				broken.Insert(name)
				return c.Nodes.Change(ctx, name, func(machine *lab.Machine) { machine.Image.NeverReady = true })
			}
		}
		return nil
	})
}

func refusePods(c *cluster, began func() time.Time, runs time.Duration) {
	var once sync.Once
	refuse := func(ctx context.Context) (err error) {
		if since := began(); !since.IsZero() && time.Since(since) >= runs {
			once.Do(func() { err = c.Apply(ctx, webhook("https://127.0.0.1:1", nil)) })
		}
		return err
	}
	c.Must(refuse(c.T.Context()))
	c.Meanwhile(refuse)
}

func stallPods(c *cluster, began func() time.Time, runs time.Duration) {
	c.setBehaviour(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		since := began()
		if pod.Namespace == "shop" && isRenewed(machine) && !since.IsZero() && time.Since(since) >= runs && pod.Status.Phase == corev1.PodPending {
			lab.NeverStart(status, "ContainerCreating")
			c.Nodes.Warn(c.T.Context(), pod, "FailedCreatePodSandBox", "failed to assign an IP address to container")
		}
	})
}

func TestBadRolls(t *testing.T) {
	for i, by := range methods {
		for j, what := range faults {
			for k, when := range []moment{atOnce, secondsLater, afterPassing} {
				if *everyCell || i == j%len(methods) && k == j%3 {
					t.Run(fmt.Sprintf("%s/%s/%s", by, what.name, when), func(t *testing.T) { playBadRoll(t, by, what, when) })
				}
			}
		}
	}
}

func playBadRoll(t *testing.T, by method, what fault, when moment) {
	c := newCluster(t, by, 4)
	c.timeout, c.soak = 12*time.Second, 6*time.Second
	c.Install(deployment("web", 4, oneOnEachNode("web")), statefulSet("db", 4, oneOnEachNode("db")))
	c.runOperator("cache", 4, oneOnEachNode("cache"))
	c.Settled(4)
	c.injectFault(what, when)
	c.putOutOfDate()
	taken, downtime := c.watchTakenNodes(), c.WatchDowntime()

	err := c.apply()
	require.Error(t, err)
	t.Log(err)
	require.Regexp(t, what.cause, err.Error())
	first := taken()
	if when == atOnce { // one that has no surge is emptied first, and it takes the next node's pods to show that it runs none
		require.LessOrEqual(t, first.Len(), map[bool]int{true: 1, false: 2}[by == surge || by == guard || by == karpenter])
	}
	c.timeout = 8 * time.Second
	for retry := range 2 {
		err := c.apply()
		require.Error(t, err, "retry %d", retry+1)
		t.Log(err)
		require.Equal(t, first, taken(), "retry %d", retry+1)
	}

	web := downtime.Report().Workloads["shop/web"]
	require.Positive(t, web.Fewest)
	if lateCrash := when != atOnce && what.name == "a Deployment"; !lateCrash && what.name != "the node" {
		require.Zero(t, web.PodSeconds)
	}
	c.awaitReady("web", 4)
	require.Empty(t, c.Pods("kubecycle.io/pod-template-hash"))
}

func (c *cluster) injectFault(what fault, when moment) {
	var began atomic.Pointer[time.Time]
	began.Store(&time.Time{})
	begin := sync.OnceFunc(func() { began.Store(new(time.Now())) })
	runs := time.Duration(0)
	switch when {
	case atOnce:
		begin()
	case secondsLater:
		runs = 2 * time.Second
	case afterPassing:
	}
	c.onProgress = func(line string) {
		if strings.HasSuffix(line, ": done") || when == secondsLater && strings.Contains(line, ": draining") {
			begin()
		}
	}
	what.install(c, func() time.Time { return *began.Load() }, runs)
}

// watchTakenNodes returns a function that names the old nodes which have been detached, changed or terminated, or whose pods were touched.
func (c *cluster) watchTakenNodes() func() sets.Set[string] {
	taken := sets.New[string]()
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if path, isPod := strings.CutPrefix(r.URL.Path, "/api/v1/namespaces/shop/pods/"); isPod && r.Method != http.MethodGet {
			pod, _ := c.API.CoreV1().Pods("shop").Get(r.Context(), strings.TrimSuffix(path, "/eviction"), metav1.GetOptions{})
			c.mu.Lock()
			taken.Insert(pod.Spec.NodeName)
			c.mu.Unlock()
		}
		next.ServeHTTP(w, r)
	})
	return func() sets.Set[string] {
		left := sets.New(c.old...).Delete(c.inService()...)
		c.mu.Lock()
		defer c.mu.Unlock()
		return left.Union(taken).Union(sets.KeySet(c.renewedAt)).Intersection(sets.New(c.old...))
	}
}

// inService names the nodes that their group or NodePool has not let go.
func (c *cluster) inService() (nodes []string) {
	if c.method == karpenter {
		return c.NodeNames()
	}
	onlyBlue := &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{blue}}
	groups, err := c.AWS.Moto.AutoScaling.DescribeAutoScalingGroups(c.T.Context(), onlyBlue)
	c.Must(err)
	for _, instance := range groups.AutoScalingGroups[0].Instances {
		nodes = append(nodes, c.NodeOf(*instance.InstanceId))
	}
	return nodes
}
