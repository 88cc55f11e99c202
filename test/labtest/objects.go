package labtest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// Must fails the test on an error. A helper in the background that the end of the test has cut off only ends.
func (c *Cluster) Must(err error) {
	c.T.Helper()
	wasCutOff := errors.Is(err, context.Canceled) || wait.Explain(err).Has(wait.Interrupted)
	if wasCutOff && c.T.Context().Err() != nil {
		runtime.Goexit()
	}
	require.NoError(c.T, err)
}

// Install applies manifests.
func (c *Cluster) Install(manifests ...string) {
	c.T.Helper()
	for _, manifest := range manifests {
		c.Must(c.Apply(c.T.Context(), manifest))
	}
}

// AddNodes adds nodes that belong to no instance.
func (c *Cluster) AddNodes(image lab.Image, names ...string) {
	c.T.Helper()
	for _, name := range names {
		c.Must(c.Nodes.Add(c.T.Context(), lab.Machine{Name: name, Image: image}))
	}
}

// Settled waits for this many Ready nodes and for every workload.
func (c *Cluster) Settled(nodes int) {
	c.T.Helper()
	c.Must(c.Settle(c.T.Context(), nodes))
}

// Eventually waits for a condition.
func (c *Cluster) Eventually(what string, holds func() bool) {
	c.T.Helper()
	c.Must(wait.Until(c.T.Context(), Patience, func(context.Context) (wait.Problems, error) {
		if holds() {
			return nil, nil
		}
		return wait.Problems{{Object: "Never saw that", Cause: what}}, nil
	}))
}

// AllNodes returns the nodes in order of name.
func (c *Cluster) AllNodes() []*corev1.Node {
	c.T.Helper()
	nodes, err := c.Kube.Nodes(c.T.Context(), labels.Everything())
	c.Must(err)
	return nodes
}

// Node returns a node that must exist.
func (c *Cluster) Node(name string) *corev1.Node {
	c.T.Helper()
	node, err := c.Kube.CoreV1().Nodes().Get(c.T.Context(), name, metav1.GetOptions{})
	c.Must(err)
	return node
}

// EditNode changes a node as an administrator would.
func (c *Cluster) EditNode(name string, change func(*corev1.Node)) {
	c.T.Helper()
	c.Must(c.Kube.EditNode(c.T.Context(), kube.RefTo(c.Node(name)), change))
}

// Pods returns the matching pods that are bound to a node that exists and are not being deleted.
func (c *Cluster) Pods(selector string) []*corev1.Pod {
	c.T.Helper()
	pods, err := c.Kube.Pods(c.T.Context(), "", metav1.ListOptions{LabelSelector: selector})
	c.Must(err)
	nodes := c.AllNodes()
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return !kube.PodActive(pod) || !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return node.Name == pod.Spec.NodeName })
	})
}

// PodOn waits for a matching pod on the node that a kubelet has reported on.
func (c *Cluster) PodOn(node, selector string) *corev1.Pod {
	c.T.Helper()
	var found *corev1.Pod
	c.Eventually("a pod "+selector+" runs on "+node, func() bool {
		for _, pod := range c.Pods(selector) {
			if pod.Spec.NodeName == node && pod.Status.StartTime != nil {
				found = pod
			}
		}
		return found != nil
	})
	return found
}

// PodNames identifies the matching pods, to show later that none was replaced.
func (c *Cluster) PodNames(selector string) []string {
	c.T.Helper()
	var names []string
	for _, pod := range c.Pods(selector) {
		names = append(names, pod.Name)
	}
	return names
}

// DaemonSets returns all of them by name.
func (c *Cluster) DaemonSets() map[string]*appsv1.DaemonSet {
	c.T.Helper()
	found := map[string]*appsv1.DaemonSet{}
	c.Must(kube.Visit(c.T.Context(), "DaemonSets", c.Kube.AppsV1().DaemonSets("").List, metav1.ListOptions{}, func(d *appsv1.DaemonSet) { found[d.Name] = d }))
	return found
}

// DrainLag returns once the DaemonSet controller has seen every earlier change to nodes, pods and DaemonSets.
func (c *Cluster) DrainLag() {
	c.T.Helper()
	name := "probe-" + rand.String(5)
	c.Install(fmt.Sprintf(`---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: %[1]s, namespace: default}
spec:
  selector: {matchLabels: {name: %[1]s}}
  template:
    metadata: {labels: {name: %[1]s}}
    spec: {nodeSelector: {probe: %[1]s}, containers: [{name: probe, image: probe}]}`, name))
	c.EditNode(c.AllNodes()[0].Name, func(node *corev1.Node) { node.Labels["probe"] = name })
	c.Eventually("the probe is Ready", func() bool { return c.DaemonSets()[name].Status.NumberReady == 1 })
	c.Must(c.Kube.AppsV1().DaemonSets(metav1.NamespaceDefault).Delete(c.T.Context(), name, metav1.DeleteOptions{}))
}
