//go:build slow

package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

type workloadCluster struct {
	*labtest.Cluster
	agents int
}

// inGroup has a group of nodes that are out of date by replacing().
func inGroup(t *testing.T, size int32) *workloadCluster {
	c := &workloadCluster{Cluster: labtest.NewWithAWS(t)}
	c.Must(c.CreateGroup(t.Context(), lab.Group{Name: labtest.Workers, Size: size, Image: lab.Docker}))
	c.Must(c.SetImage(t.Context(), labtest.Workers, lab.Containerd))
	c.Settled(int(size))
	return c
}

func withoutAWS(t *testing.T, nodes ...string) *workloadCluster {
	c := &workloadCluster{Cluster: labtest.New(t)}
	c.AddNodes(lab.Containerd, nodes...)
	c.newAgent()
	c.Settled(len(nodes))
	return c
}

// newAgent makes every node out of date by restarting().
func (c *workloadCluster) newAgent() {
	c.agents++
	c.Install(fmt.Sprintf(`
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: kube-system}
spec:
  selector: {matchLabels: {daemon: agent}}
  updateStrategy: {type: OnDelete}
  template:
    metadata: {labels: {daemon: agent}}
    spec: {containers: [{name: main, image: "example.com/agent:%d"}]}
`, c.agents))
	c.Eventually("the controller has seen the image", func() bool {
		set := c.DaemonSets()["agent"]
		return set.Status.ObservedGeneration == set.Generation
	})
}

func replacing() labtest.Roll { return labtest.RollBy("auto_scaling", selection.TemplateDrift{}) }

// restarting takes one node, or all.
func restarting(node ...string) labtest.Roll {
	o := labtest.RollBy("restart_pods", selection.StalePods{DaemonSets: []types.NamespacedName{{Namespace: "kube-system", Name: "agent"}}})
	if len(node) > 0 {
		o.Selector = labels.Set{corev1.LabelHostname: node[0]}
	}
	return o
}

// requireRefused shows that plan and apply say the same, and that apply changes nothing.
func (c *workloadCluster) requireRefused(o labtest.Roll, want string) {
	c.T.Helper()
	require.Regexp(c.T, want, c.PlanRoll(o).Findings.Refusals().Error())
	c.Gateway.Reset()
	err := c.ApplyRoll(o)
	require.Error(c.T, err)
	require.Regexp(c.T, want, err.Error())
	require.Empty(c.T, c.Changes())
}

// shaped is lab.Workload with more in its pods' spec.
func shaped(name string, replicas, minAvailable int, spec string) string {
	return strings.Replace(lab.Workload(name, replicas, minAvailable), "      containers:", "      "+spec+"\n      containers:", 1)
}

func spreadByHostname(name string) string {
	return "topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, " +
		"labelSelector: {matchLabels: {app: " + name + "}}}]"
}

// installOn puts all the pods of some manifests on one node, with nothing that would keep them there.
func (c *workloadCluster) installOn(node string, manifests ...string) {
	others := slices.DeleteFunc(c.NodeNames(), func(name string) bool { return name == node })
	setCordons := func(on bool) {
		for _, name := range others {
			c.EditNode(name, func(node *corev1.Node) { node.Spec.Unschedulable = on })
		}
		c.Eventually("the taints have followed", func() bool {
			return !slices.ContainsFunc(others, func(name string) bool { return len(c.Node(name).Spec.Taints) > 0 != on })
		})
	}
	setCordons(true)
	c.Install(manifests...)
	c.Settled(len(others) + 1)
	setCordons(false)
}

func rule(selector string, r drain.Rule) drain.Rule {
	r.Selector, _ = labels.Parse(selector)
	return r
}

const mountsData = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"

func (c *workloadCluster) awaitBound(name string) {
	c.Eventually("the volume is bound", func() bool {
		volume, err := c.Kube.CoreV1().PersistentVolumes().Get(c.T.Context(), name, metav1.GetOptions{})
		return err == nil && volume.Status.Phase == corev1.VolumeBound
	})
}
