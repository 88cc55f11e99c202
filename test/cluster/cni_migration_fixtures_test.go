//go:build slow

package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cnimigration"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const cniPods = "k8s-app in (aws-node, cilium, calico-node)"

// migrationCluster runs the old CNI. Its nodes have every socket, so that any release starts on them.
type migrationCluster struct {
	*labtest.Cluster
	forward, back cnimigration.Migration
	newCNI        *unstructured.Unstructured
	// want gives the DaemonSet whose pod each node is to have.
	want map[string]string
}

func object(t *testing.T, manifest string) *unstructured.Unstructured {
	objects, err := lab.Objects(manifest)
	require.NoError(t, err)
	return objects[0]
}

func onFixtures(t *testing.T, nodes ...string) *migrationCluster {
	return between(t, object(t, lab.CNI), object(t, lab.OtherCNI), nodes...)
}

func between(t *testing.T, oldCNI, newCNI *unstructured.Unstructured, nodes ...string) *migrationCluster {
	c := &migrationCluster{Cluster: labtest.New(t), newCNI: newCNI, want: map[string]string{}}
	c.forward.From = types.NamespacedName{Namespace: oldCNI.GetNamespace(), Name: oldCNI.GetName()}
	c.forward.To = types.NamespacedName{Namespace: newCNI.GetNamespace(), Name: newCNI.GetName()}
	c.back = cnimigration.Migration{Confinement: daemonset.Confinement{From: c.forward.To, To: c.forward.From}, Applied: c.forward.Confinement}
	c.Must(c.ApplyObject(t.Context(), oldCNI.DeepCopy()))
	for _, node := range nodes {
		c.join(node, c.forward.From)
	}
	c.requirePlacement()
	return c
}

func (c *migrationCluster) add(node string) error {
	image := lab.Docker
	image.Sockets = slices.Concat(image.Sockets, lab.Containerd.Sockets)
	return c.Nodes.Add(c.T.Context(), lab.Machine{Name: node, Image: image})
}

func (c *migrationCluster) join(node string, cni types.NamespacedName) {
	c.Must(c.add(node))
	c.want[node] = cni.Name
}

// installNewCNI does what a chart does with node_affinity.
func (c *migrationCluster) installNewCNI() {
	var affinity map[string]any
	text, err := json.Marshal(c.forward.NodeAffinity(c.forward.To))
	c.Must(err)
	c.Must(json.Unmarshal(text, &affinity))
	confined := c.newCNI.DeepCopy()
	c.Must(unstructured.SetNestedMap(confined.Object, affinity, "spec", "template", "spec", "affinity", "nodeAffinity"))
	c.Must(c.ApplyObject(c.T.Context(), confined))
}

// halfWay has the nodes old and new, each on its CNI.
func halfWay(t *testing.T) *migrationCluster {
	c := onFixtures(t, "old")
	c.apply(c.forward)
	c.forward.Applied = c.forward.Confinement
	c.installNewCNI()
	c.join("new", c.forward.To)
	c.requirePlacement()
	return c
}

func (c *migrationCluster) try(m cnimigration.Migration) error {
	ctx, cancel := context.WithTimeout(c.T.Context(), labtest.Patience)
	defer cancel()
	return c.Client.WithLease(ctx, "test", nil, func(ctx context.Context, lease *kube.Lease) error {
		_, err := cnimigration.Apply(ctx, lease, m)
		return err
	})
}

// apply also requires that nothing but the confinement is left of it.
func (c *migrationCluster) apply(m cnimigration.Migration) {
	c.T.Helper()
	require.NoError(c.T, c.try(m))
	require.Empty(c.T, c.plan(m).Pending())
	for name, ds := range c.DaemonSets() {
		require.NotContains(c.T, name, "kubecycle")
		require.Empty(c.T, ds.Spec.Template.Spec.TopologySpreadConstraints, name)
	}
	for _, node := range c.AllNodes() {
		require.NotContains(c.T, node.Labels, "kubecycle.io/cni-probe")
	}
}

func (c *migrationCluster) plan(m cnimigration.Migration) *cnimigration.Plan {
	plan, err := cnimigration.NewPlan(c.T.Context(), c.Client, m)
	c.Must(err)
	return plan
}

func (c *migrationCluster) watch() *labtest.Watcher {
	return c.Watch(labtest.Promises{CNI: cniPods, StartingCNI: true})
}

func (c *migrationCluster) placement() map[string]string {
	have := map[string]string{}
	for _, pod := range c.Pods(cniPods) {
		if kube.PodReady(pod) {
			have[pod.Spec.NodeName] += pod.Labels["k8s-app"]
		}
	}
	return have
}

func (c *migrationCluster) requirePlacement() {
	c.T.Helper()
	c.Eventually(fmt.Sprint("the nodes run ", c.want), func() bool { return fmt.Sprint(c.placement()) == fmt.Sprint(c.want) })
}

// requireOneCNIEach is for nodes that joined during an apply, which may get either.
func (c *migrationCluster) requireOneCNIEach() {
	c.T.Helper()
	c.Eventually("every node has a CNI", func() bool { return len(c.placement()) == len(c.AllNodes()) })
	for node, cni := range c.placement() {
		require.Contains(c.T, []string{c.forward.From.Name, c.forward.To.Name}, cni, node)
	}
}

func (c *migrationCluster) strategy(key types.NamespacedName) appsv1.DaemonSetUpdateStrategyType {
	return c.DaemonSets()[key.Name].Spec.UpdateStrategy.Type
}

func (c *migrationCluster) label(node, value string) {
	c.EditNode(node, func(node *corev1.Node) { node.Labels[daemonset.CNILabel] = value })
}

func (c *migrationCluster) refuses(m cnimigration.Migration, want string) {
	c.T.Helper()
	c.Gateway.Reset()
	require.ErrorContains(c.T, c.try(m), want)
	require.Empty(c.T, c.Changes())
}
