//go:build cluster

package cluster_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestControlWithoutTheProviderOneRuntimeAlwaysBreaks(t *testing.T) {
	c := onDocker(t, "old")
	c.AddNodes(lab.Containerd, "new")
	require.False(t, kube.PodReady(c.PodOn("new", cni)))

	c.Install(strings.NewReplacer("{path: "+dockershim, "{path: "+containerd, "type: RollingUpdate", "type: OnDelete").Replace(lab.CNI))
	c.Eventually("the controller has the new template", func() bool { return c.DaemonSets()["aws-node"].Status.ObservedGeneration == 2 })
	require.True(t, kube.PodReady(c.recreate("new", cni)))
	require.False(t, kube.PodReady(c.recreate("old", cni)))
}

func TestSplitKeepsEveryPodAndServesBothRuntimes(t *testing.T) {
	c := onDocker(t, "a", "b")
	before, watcher := c.PodNames(cni), c.watchCNI()

	plan := c.apply(toContainerd)

	require.Equal(t, before, c.PodNames(cni))
	require.Equal(t, map[string]string{"a": "aws-node-docker", "b": "aws-node-docker"}, c.owners())
	require.Equal(t, containerd, plan.Socket())
	require.Empty(t, plan.StaleNodes())
	require.Equal(t, corev1.HostPathSocket, *plan.Original.Spec.Template.Spec.Volumes[1].HostPath.Type)
	require.Equal(t, dockershim, plan.Original.Spec.Template.Spec.Containers[0].VolumeMounts[1].MountPath)
	c.AddNodes(lab.Containerd, "new")
	require.True(t, kube.PodReady(c.PodOn("new", cni)))
	watcher.Kept()
	c.requireSelfHeals("a", "new")

	c.Must(c.Nodes.Remove(t.Context(), "a"))
	c.Must(c.Nodes.Remove(t.Context(), "b"))
	c.settle()
	require.Len(t, c.DaemonSets(), 1)
	require.Equal(t, plan.Ref(), c.plan(toContainerd).Ref())
	require.Empty(t, c.pending(toContainerd))
}

func TestAHostnameLabelThatAKilledDrainRemovedIsBackBeforeTheHandOver(t *testing.T) {
	c := onDocker(t, "a")
	c.EditNode("a", kube.RemoveHostname)
	before, watcher := c.PodNames(cni), c.watchCNI()
	c.apply(toContainerd)
	require.Equal(t, before, c.PodNames(cni))
	watcher.Kept()
}

func TestHandOverKeepsEveryPodWhenWatchesLag(t *testing.T) {
	for _, lagging := range [][]string{{"pods"}, {"nodes"}, {"daemonsets"}, {"pods", "nodes", "daemonsets"}} {
		t.Run(strings.Join(lagging, "+"), func(t *testing.T) {
			c := onDocker(t, "a", "b")
			before, watcher := c.PodNames(cni), c.watchCNI()
			lag := map[string]time.Duration{}
			for _, resource := range lagging {
				lag[resource] = 2 * time.Second
			}
			c.Controllers.Lag(lag)

			// RollingUpdate would also restart a pod whose stamp the controller has not seen.
			c.apply(daemonset.Spec{Strategy: rolling, Runtime: cri.Containerd})
			if len(lagging) == 1 {
				c.apply(daemonset.Spec{Strategy: rolling, Runtime: cri.Docker})
			}

			c.DrainLag()
			require.Equal(t, before, c.PodNames(cni))
			watcher.Kept()
		})
	}
}

func TestStampsPodsBeforeARollingUpdateMayStart(t *testing.T) {
	c := daemonSetCluster{labtest.New(t)}
	c.AddNodes(lab.Containerd, "a", "b")
	c.Install(strings.Replace(lab.CNI, "{path: "+dockershim, "{path: "+containerd, 1))
	c.Settled(2)
	// Its pod is healthy and stays current, so that nothing else waits for the controller's view of pods.
	sharing := lab.Docker
	sharing.Sockets = lab.Containerd.Sockets
	c.AddNodes(sharing, "late")
	c.Settled(3)
	watcher := c.watchCNI()
	c.Controllers.Lag(map[string]time.Duration{"pods": 2 * time.Second})

	c.apply(daemonset.Spec{Strategy: rolling, Runtime: cri.Containerd, Sockets: map[cri.Runtime]string{cri.Docker: containerd}})

	c.DrainLag()
	watcher.Kept()
	require.True(t, kube.PodReady(c.PodOn("late", cni)))
	require.Equal(t, rolling, c.DaemonSets()["aws-node-docker"].Spec.UpdateStrategy.Type)
}

func TestSurvivesAStopAfterAnyWrite(t *testing.T) {
	forward, back := daemonset.Spec{Strategy: rolling, Runtime: cri.Containerd}, daemonset.Spec{Strategy: rolling, Runtime: cri.Docker}
	for name, resumed := range map[string]daemonset.Spec{"and goes on": forward, "and turns back": back} {
		t.Run(name, func(t *testing.T) {
			c := onDocker(t, "a")
			before, watcher := c.PodNames(cni), c.watchCNI()
			stops := 0
			for _, start := range []daemonset.Spec{forward, back} {
				for writes, stopped := 0, true; stopped; writes++ {
					c.apply(map[cri.Runtime]daemonset.Spec{cri.Containerd: back, cri.Docker: forward}[start.Runtime])
					resume := c.StopAfter(writes)
					_, err := c.try(awsNode, start)
					if stopped = resume(); stopped {
						stops++
					}
					require.Equal(t, stopped, err != nil, "after %d writes: %v", writes, err)
					require.Empty(t, c.apply(resumed).StaleNodes())
				}
			}
			require.Greater(t, stops, 12)
			require.Equal(t, before, c.PodNames(cni))
			watcher.Kept()
		})
	}
}

func TestAPodThatIsReplacedDuringTheHandOverIsHandedOverToo(t *testing.T) {
	c := onDocker(t, "a")
	var once sync.Once
	var successor *corev1.Pod
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/api/v1/nodes/a" {
			once.Do(func() { successor = c.recreate("a", cni) })
		}
		next.ServeHTTP(w, r)
	})
	c.apply(toContainerd)
	require.Equal(t, []string{successor.Name}, c.PodNames(cni))
	require.Equal(t, map[string]string{"a": "aws-node-docker"}, c.owners())
}

func TestRollbackAndAThirdRuntime(t *testing.T) {
	c := onDocker(t, "docker")
	c.apply(toContainerd)
	c.AddNodes(lab.Containerd, "containerd")
	c.Settled(2)
	before, watcher := c.PodNames(cni), c.watchCNI()

	require.Equal(t, "/var/run/crio/crio.sock", c.apply(daemonset.Spec{Strategy: onDelete, Runtime: cri.CRIO}).Socket())
	require.Equal(t, map[string]string{"docker": "aws-node-docker", "containerd": "aws-node-containerd"}, c.owners())

	require.Equal(t, dockershim, c.apply(daemonset.Spec{Strategy: onDelete, Runtime: cri.Docker}).Socket())
	require.Equal(t, map[string]string{"docker": "aws-node", "containerd": "aws-node-containerd"}, c.owners())
	require.NotContains(t, c.DaemonSets(), "aws-node-docker")
	require.NotContains(t, c.Node("docker").Labels, nodeLabel)
	require.Equal(t, before, c.PodNames(cni))
	watcher.Kept()
	c.requireSelfHeals("docker", "containerd")
}

func TestLateOldNodeIsDriftAndGetsAWorkingPod(t *testing.T) {
	c := onDocker(t)
	c.apply(toContainerd)
	c.AddNodes(lab.Docker, "late")
	broken := c.PodOn("late", cni)
	require.Contains(t, kube.WhyNotReady(broken), "check that the node has the socket "+containerd)

	pending := c.pending(toContainerd)
	require.Equal(t, "runs docker://20.10.24: hand its pod to aws-node-docker", pending["node/late"])
	require.Contains(t, pending["pod/"+broken.Name], "is failing on "+containerd)
	c.apply(toContainerd)
	require.True(t, kube.PodReady(c.PodOn("late", cni)))

	c.Must(c.Nodes.Add(t.Context(), lab.Machine{Name: "labelled", Image: lab.Docker, Labels: map[string]string{nodeLabel: "docker"}}))
	require.True(t, kube.PodReady(c.PodOn("labelled", cni)))
	require.Empty(t, c.pending(toContainerd))
}

func TestNodesUpgradedInPlace(t *testing.T) {
	c := onDocker(t, "a", "b")
	c.apply(toContainerd)
	for node, image := range map[string]lab.Image{"a": lab.Containerd, "b": lab.CRIO} {
		c.Must(c.Nodes.Change(t.Context(), node, func(m *lab.Machine) { m.Image = image }))
		c.Eventually("the old pod fails", func() bool { return !kube.PodReady(c.PodOn(node, cni)) })
	}
	c.settle()
	require.Equal(t, map[string]string{"a": "aws-node", "b": "aws-node-cri-o"}, c.owners())
	require.NotContains(t, c.DaemonSets(), "aws-node-docker")
	c.Settled(2)
}

func TestNodesLabelledBeforeTheFirstSplitKeepTheirPods(t *testing.T) {
	c := onDocker(t, "a", "b")
	c.EditNode("a", func(node *corev1.Node) { node.Labels[nodeLabel] = "docker" })
	before, watcher := c.PodNames(cni), c.watchCNI()
	c.apply(toContainerd)
	require.Equal(t, map[string]string{"a": "aws-node-docker", "b": "aws-node-docker"}, c.owners())
	require.Equal(t, before, c.PodNames(cni))
	watcher.Kept()
}

func TestMendsARewriteAndADeletedVariant(t *testing.T) {
	c := onDocker(t, "a")
	c.apply(toContainerd)
	kept := c.PodOn("a", cni)

	c.Install(lab.CNI)
	require.Contains(t, c.pending(toContainerd), "daemonset/aws-node")
	require.Equal(t, containerd, c.apply(toContainerd).Socket())
	c.Eventually("only the first pod is left", func() bool { names := c.PodNames(cni); return len(names) == 1 && names[0] == kept.Name })

	c.Must(c.Kube.AppsV1().DaemonSets("kube-system").Delete(t.Context(), "aws-node-docker", metav1.DeleteOptions{}))
	require.Contains(t, c.pending(toContainerd)["daemonset/aws-node-docker"], "create it")
	c.apply(toContainerd)
	c.Settled(1)
}
