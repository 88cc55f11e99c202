//go:build slow

package cluster_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cnimigration"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const lag = 2 * time.Second

// pairs gives the fixtures, and each of three vendors' CNIs once as the old one and once as the new.
func pairs(t *testing.T) map[string][2]*unstructured.Unstructured {
	found := map[string][2]*unstructured.Unstructured{"fixtures": {object(t, lab.CNI), object(t, lab.OtherCNI)}}
	vendors, last := map[string]*unstructured.Unstructured{}, map[string]string{}
	for file, ds := range labtest.VendorDaemonSets(t) {
		if name := ds.GetName(); file > last[name] {
			vendors[name], last[name] = ds, file
		}
	}
	for from, to := range map[string]string{"aws-node": "cilium", "cilium": "calico-node", "calico-node": "aws-node"} {
		if vendors[from] != nil && vendors[to] != nil {
			found[from+" to "+to] = [2]*unstructured.Unstructured{vendors[from], vendors[to]}
		}
	}
	return found
}

func TestASwitchAndARollbackGiveEachNodeOneCNI(t *testing.T) {
	for name, pair := range pairs(t) {
		t.Run(name, func(t *testing.T) {
			c := between(t, pair[0], pair[1], "a", "b")
			from, to, strategy, watcher := c.forward.From, c.forward.To, c.strategy(c.forward.From), c.watch()
			c.Controllers.Lag(map[string]time.Duration{"nodes": lag})

			c.apply(c.forward)
			c.join("before-install", to)
			c.installNewCNI()
			c.Must(c.Nodes.Remove(t.Context(), "a"))
			delete(c.want, "a")
			c.join("canary", to)
			c.requirePlacement()
			require.Empty(t, c.plan(c.forward).Pending())
			require.Equal(t, map[string]string{"b": from.String(), "before-install": to.String(), "canary": to.String()}, c.plan(c.forward).Nodes())

			c.apply(c.back)
			c.join("after-rollback", from)
			c.requirePlacement()

			c.apply(c.forward)
			c.join("second-attempt", to)
			for _, node := range []string{"b", "after-rollback"} {
				c.Must(c.Nodes.Remove(t.Context(), node))
				delete(c.want, node)
			}
			c.DrainLag()
			require.Equal(t, strategy, c.strategy(from))
			c.Must(c.Kube.AppsV1().DaemonSets(from.Namespace).Delete(t.Context(), from.Name, metav1.DeleteOptions{}))
			c.requirePlacement()
			require.Empty(t, c.plan(c.forward).Pending())
			require.Empty(t, c.plan(c.forward).Stage())
			watcher.Kept()
		})
	}
}

// joinAtEachWrite holds each of the provider's writes back until a further node has joined, and the controller has had a
// moment for it. That makes the write conflict, so its retry goes through.
func (c *migrationCluster) joinAtEachWrite(prefix string) {
	var mu sync.Mutex
	var last lab.Request
	joined := 0
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if write := (lab.RequestOf(r)); labtest.IsWork(write) {
			mu.Lock()
			if write != last && !strings.Contains(write.Path, "/pods/") {
				joined++
				assert.NoError(c.T, c.add(fmt.Sprint(prefix, joined)))
				time.Sleep(150 * time.Millisecond)
			}
			last = write
			mu.Unlock()
		}
		next.ServeHTTP(w, r)
	})
}

func TestANodeMayJoinAtEachWriteWhileWatchesLag(t *testing.T) {
	for _, lagging := range []string{"", "pods", "nodes", "daemonsets"} {
		t.Run("lag of "+lagging, func(t *testing.T) {
			c := onFixtures(t, "a")
			watcher := c.watch()
			c.Controllers.Lag(map[string]time.Duration{lagging: lag})

			// The controller may still be making pods for the nodes of the last test, so these have other names.
			c.joinAtEachWrite("forward-" + lagging)
			c.apply(c.forward)
			c.installNewCNI()
			c.requireOneCNIEach()
			c.joinAtEachWrite("back-" + lagging)
			c.apply(c.back)

			c.DrainLag()
			c.requireOneCNIEach()
			watcher.Kept()
		})
	}
}

// killed stops an apply after some writes, lets a node join, and reports whether the apply had more to write.
func (c *migrationCluster) killed(m cnimigration.Migration, writes int) bool {
	resume := c.StopAfter(writes)
	err := c.try(m)
	stopped := resume()
	require.Equal(c.T, stopped, err != nil, "after %d writes: %v", writes, err)
	c.Must(c.add(fmt.Sprint("joined-", writes)))
	return stopped
}

const writesOfAFirstApply = 12

func TestTheFirstApplySurvivesAKillAtEachWrite(t *testing.T) {
	for writes := range writesOfAFirstApply + 1 {
		t.Run(fmt.Sprint(writes), func(t *testing.T) {
			c := onFixtures(t, "a")
			watcher := c.watch()
			require.Equal(t, writes < writesOfAFirstApply, c.killed(c.forward, writes))
			c.apply(c.forward)
			c.installNewCNI()
			c.requireOneCNIEach()
			require.Equal(t, appsv1.RollingUpdateDaemonSetStrategyType, c.strategy(c.forward.From))
			watcher.Kept()
		})
	}
}

// passDeadlines stands for the minutes that go by after a kill.
func (c *migrationCluster) passDeadlines() {
	jobs := c.Kube.BatchV1().Jobs(c.forward.From.Namespace)
	list, err := jobs.List(c.T.Context(), metav1.ListOptions{})
	c.Must(err)
	for _, job := range list.Items {
		_, err := jobs.Patch(c.T.Context(), job.Name, types.MergePatchType, []byte(`{"spec":{"activeDeadlineSeconds":0}}`), metav1.PatchOptions{})
		c.Must(err)
	}
	c.Eventually("the Job has ended", func() bool { return len(c.Pods(kube.FallbackDelayLabel)) == 0 })
}

func TestAfterAKillAtEachWriteOfTheFirstApplyJoinersGetTheOldCNI(t *testing.T) {
	for writes := range writesOfAFirstApply {
		t.Run(fmt.Sprint(writes), func(t *testing.T) {
			c := onFixtures(t, "a")
			before := c.PodOn("a", cniPods)
			resume := c.StopAfter(writes)
			require.Error(t, c.try(c.forward))
			require.True(t, resume())
			c.passDeadlines()
			c.joinWithoutCNI("late")
			c.requirePlacement()

			c.apply(c.forward)
			require.NotContains(t, c.PodOn("late", cniPods).Labels, daemonset.FallbackLabel)
			c.installNewCNI()
			c.join("new", c.forward.To)
			c.requirePlacement()
			require.Equal(t, before.UID, c.PodOn("a", cniPods).UID)
		})
	}
}

func TestARollbackSurvivesAKillAtEachWrite(t *testing.T) {
	for _, goesOn := range []bool{true, false} {
		t.Run(fmt.Sprint("goes on: ", goesOn), func(t *testing.T) {
			c := halfWay(t)
			watcher, resumed := c.watch(), map[bool]cnimigration.Migration{true: c.back, false: c.forward}[goesOn]
			writes := 0
			for stopped := true; stopped; writes++ {
				stopped = c.killed(c.back, writes)
				c.apply(resumed)
				c.requireOneCNIEach()
				c.Must(c.Nodes.Remove(t.Context(), fmt.Sprint("joined-", writes)))
				c.apply(c.forward)
			}
			require.Greater(t, writes, 10)
			c.requirePlacement()
			require.Equal(t, appsv1.RollingUpdateDaemonSetStrategyType, c.strategy(c.forward.From))
			require.Equal(t, appsv1.RollingUpdateDaemonSetStrategyType, c.strategy(c.forward.To))
			watcher.Kept()
		})
	}
}

func TestASplitCNIMigratesWithItsVariantAndNeitherDriftsTheOther(t *testing.T) {
	c := onFixtures(t, "a")
	split := daemonset.Spec{Strategy: appsv1.RollingUpdateDaemonSetStrategyType, Runtime: cri.Containerd}
	before, err := labtest.ApplyDaemonSet(t.Context(), c.Client, c.forward.From, split)
	c.Must(err)
	c.AddNodes(lab.Containerd, "b")
	c.want["b"] = "aws-node"
	c.requirePlacement()
	watcher := c.watch()

	c.apply(c.forward)
	c.installNewCNI()
	c.join("new", c.forward.To)
	c.requirePlacement()
	c.Gateway.Reset()
	after, err := labtest.ApplyDaemonSet(t.Context(), c.Client, c.forward.From, split)
	c.Must(err)
	require.Empty(t, c.Changes())
	require.Equal(t, before.Ref(), after.Ref())

	_, err = labtest.ApplyDaemonSet(t.Context(), c.Client, c.forward.From, daemonset.Spec{Strategy: split.Strategy, Runtime: cri.Docker})
	c.Must(err)
	require.Empty(t, c.plan(c.forward).Pending())
	c.requirePlacement()
	watcher.Kept()
}

func TestAPodThatADeadNodeLeavesTerminatingHoldsNothingUp(t *testing.T) {
	c := onFixtures(t, "a", "dead")
	c.Must(c.Nodes.Change(t.Context(), "dead", func(m *lab.Machine) { m.Dead = true }))
	c.Must(c.Kube.DeletePod(t.Context(), c.PodOn("dead", cniPods)))
	c.apply(c.forward)
	require.Contains(t, c.Node("dead").Labels, daemonset.CNILabel)
}

func TestWithNoNodesTheNewCNIGetsAll(t *testing.T) {
	c := onFixtures(t)
	c.apply(c.forward)
	c.installNewCNI()
	c.join("first", c.forward.To)
	c.requirePlacement()
}

// joinWithoutCNI adds a node that stays NotReady until a CNI serves it.
func (c *migrationCluster) joinWithoutCNI(node string) {
	c.Must(c.Nodes.Add(c.T.Context(), lab.Machine{Name: node, Image: lab.Docker, NeedsCNI: true}))
	c.want[node] = c.forward.From.Name
}

func TestAFirstApplyThatFailsAtAnyWriteLeavesJoinersTheOldCNI(t *testing.T) {
	c := onFixtures(t, "a")
	watcher := c.watch()
	for failing := int64(1); ; failing++ {
		var writes atomic.Int64
		c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if labtest.IsWork(lab.RequestOf(r)) && writes.Add(1) == failing {
				lab.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
				return
			}
			next.ServeHTTP(w, r)
		})
		if c.try(c.forward) == nil {
			break
		}
		c.joinWithoutCNI(fmt.Sprint("joined-", failing))
		c.requirePlacement()
		c.Must(c.Nodes.Remove(t.Context(), fmt.Sprint("joined-", failing)))
		delete(c.want, fmt.Sprint("joined-", failing))
	}
	watcher.Kept()
}

func TestOnlyAMigrationWithNoOtherCNIIsAbandoned(t *testing.T) {
	abandon := func(c *migrationCluster) {
		ctx, lease := c.Lease()
		require.NoError(c.T, cnimigration.Abandon(ctx, lease, c.forward))
	}
	t.Run("the new CNI never came", func(t *testing.T) {
		c := onFixtures(t, "a")
		watcher, before := c.watch(), c.DaemonSets()["aws-node"].Spec
		c.apply(c.forward)
		c.joinWithoutCNI("waiting")
		abandon(c)
		c.requirePlacement()
		require.Equal(t, before, c.DaemonSets()["aws-node"].Spec)
		watcher.Kept()
	})
	t.Run("it serves a node under another name", func(t *testing.T) {
		c := onFixtures(t, "a")
		c.apply(c.forward)
		c.Must(c.add("ready"))
		abandon(c)
		require.Empty(t, c.plan(c.forward).Pending())
	})
}
