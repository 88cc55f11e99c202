//go:build cluster

package cluster_test

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func (c rollCluster) replaceWith(image lab.Image) func(context.Context, string) error {
	return func(ctx context.Context, node string) error {
		return errors.Join(c.Nodes.Remove(ctx, node), c.Nodes.Add(ctx, lab.Machine{Name: node + "-new", Image: image, NeedsCNI: true}))
	}
}

func TestExternalWithNodesReplacedAndUpgradedInPlace(t *testing.T) {
	c, o := onMetal(t, "a", "b", "c"), migration(external)
	watcher := c.Watch(labtest.Promises{CNI: labtest.CNISelector, Budgets: map[string]int{"web": 2}, MinInService: 2})
	c.WhenDrained(func(ctx context.Context, node string) error {
		if node == "b" {
			return c.Nodes.Change(ctx, node, func(m *lab.Machine) { m.Image = lab.Containerd })
		}
		return c.replaceWith(lab.Containerd)(ctx, node)
	})
	require.NoError(t, c.ApplyRoll(o))
	require.Equal(t, []string{"a-new", "b", "c-new"}, c.NodeNames())
	c.requireMigrated(o, 3)
	watcher.Kept()
}

func TestExternalStopsAtAReplacementOnDocker(t *testing.T) {
	c, o := onMetal(t, "a", "b"), migration(external)
	c.WhenDrained(c.replaceWith(lab.Docker))
	for range 2 {
		c.FailAt(o, "The replacement a-new is out of date too")
		require.Equal(t, []string{"a-new", "b"}, c.NodeNames())
	}
}

func TestExternalWithCapacityAddedBeforehand(t *testing.T) {
	c, o := onMetal(t, "a", "b"), migration(external)
	c.AddNodes(lab.Containerd, "green")
	c.WhenDrained(c.Nodes.Remove)
	o.NoReplacement = true
	require.NoError(t, c.ApplyRoll(o))
	c.requireMigrated(o, 1)
}

func TestAnInterruptUndoesOnlyItsOwnCordon(t *testing.T) {
	c, o := onMetal(t, "a", "b", "c"), migration(external)
	c.EditNode("c", func(node *corev1.Node) { node.Spec.Unschedulable = true })
	o.Selector = labels.Set{corev1.LabelHostname: "a"}
	require.ErrorContains(t, c.runUntil(o, "a is drained", func() bool { return c.announced("Drained", "a") }), "was interrupted")
	o.Selector = labels.Set{corev1.LabelHostname: "c"}
	require.Error(t, c.runUntil(o, "c is drained", func() bool { return c.announced("Drained", "c") }))

	require.False(t, c.Node("a").Spec.Unschedulable)
	require.True(t, c.Node("c").Spec.Unschedulable)
	require.False(t, c.leaseHeld())
}

func TestTwoRunsAtOnceTakeOneNodeAtATime(t *testing.T) {
	c := onMetal(t, "a", "b", "c")
	watcher := c.Watch(labtest.Promises{MinInService: 2})
	c.WhenDrained(c.replaceWith(lab.Containerd))
	results := make(chan error)
	for _, node := range []string{"a", "b"} {
		o := migration(external)
		go func() {
			results <- c.RunEngine(t.Context(), c.Engine(o), func(name string) bool { return name == node })
		}()
	}
	require.NoError(t, errors.Join(<-results, <-results))
	require.Equal(t, []string{"a-new", "b-new", "c"}, c.NodeNames())
	watcher.Kept()
}

func TestControlARollingUpdateRestartsCNIPodsByItself(t *testing.T) {
	c := rollCluster{labtest.New(t)}
	c.AddNodes(lab.Docker, "a")
	c.Install(lab.CNI)
	c.Settled(1)
	watcher := c.Watch(labtest.Promises{CNI: labtest.CNISelector})
	c.Install(strings.Replace(lab.CNI, "cni:v1.11.4", "cni:v1.11.5", 1))
	c.Eventually("the pod has the new image", func() bool {
		return c.PodOn("a", labtest.CNISelector).Spec.Containers[0].Image == "example.com/cni:v1.11.5"
	})
	require.NotEmpty(t, watcher.Broken())
}

func TestRestartPodsUpgradesEachVendorsCNIOneNodeAtATime(t *testing.T) {
	for name, object := range labtest.VendorDaemonSets(t) {
		if !regexp.MustCompile(`calico|weave|cilium|overlay|policy`).MatchString(name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			c := rollCluster{labtest.New(t)}
			c.AddNodes(lab.Docker, "a", "b")
			c.Must(c.ApplyObject(t.Context(), object))
			c.Settled(2)
			key, ds := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}, c.DaemonSets()[object.GetName()]
			selector := metav1.FormatLabelSelector(ds.Spec.Selector)
			watcher := c.Watch(labtest.Promises{CNI: selector})
			_, err := labtest.ApplyDaemonSet(t.Context(), c.Client, key, daemonset.Spec{
				Strategy: appsv1.OnDeleteDaemonSetStrategyType, Images: map[string]string{ds.Spec.Template.Spec.Containers[0].Name: "example.com/cni:next"},
			})
			require.NoError(t, err)
			o := labtest.RollBy(restartPods, selection.StalePods{DaemonSets: []types.NamespacedName{key}})
			require.Equal(t, map[string]string{"a": "stale pod of " + key.String(), "b": "stale pod of " + key.String()}, c.pending(o))
			watcher.Kept()

			watcher, o.MaxNodes = c.Watch(labtest.Promises{MinInService: 1}), 1
			kept := c.PodOn("b", selector).Name
			require.NoError(t, c.ApplyRoll(o))
			require.Equal(t, kept, c.PodOn("b", selector).Name)
			require.NoError(t, c.ApplyRoll(o))
			for _, pod := range c.Pods(selector) {
				require.Equal(t, "example.com/cni:next", pod.Spec.Containers[0].Image)
			}
			require.Empty(t, c.pending(o))
			c.RequireUnmarked()
			watcher.Kept()
		})
	}
}

func TestABrokenCNIStopsAtOneNodeWhichStaysCordoned(t *testing.T) {
	c := onMetal(t, "a", "b")
	setImage := func(image string) {
		spec := daemonset.Spec{Strategy: appsv1.OnDeleteDaemonSetStrategyType, Images: map[string]string{"aws-node": image}}
		_, err := labtest.ApplyDaemonSet(t.Context(), c.Client, awsNode, spec)
		require.NoError(t, err)
	}
	o := labtest.RollBy(restartPods, selection.StalePods{DaemonSets: []types.NamespacedName{awsNode}})
	setImage("example.com/cni" + lab.BrokenTag)
	c.FailAt(o, "DaemonSet kube-system/aws-node is not Ready on node a")
	require.True(t, c.Node("a").Spec.Unschedulable)
	require.True(t, kube.PodReady(c.PodOn("b", labtest.CNISelector)))

	setImage("example.com/cni:fixed")
	require.NoError(t, c.ApplyRoll(o))
	c.RequireUnmarked()
}

func TestCriteriaSelectionAndAnnotate(t *testing.T) {
	c := rollCluster{labtest.New(t)}
	c.AddNodes(lab.Docker, "al2")
	c.AddNodes(lab.Containerd, "al2023", "marked")
	c.Must(c.Nodes.Add(t.Context(), lab.Machine{Name: "fargate", Image: lab.Docker, Labels: map[string]string{"eks.amazonaws.com/compute-type": "fargate"}}))
	c.EditNode("marked", func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, "kops.k8s.io/needs-update", "")
	})
	constraint, err := cri.ParseConstraint(">= 1.33")
	require.NoError(t, err)
	criteria := []selection.Criterion{selection.OSImage{Want: regexp.MustCompile("^Amazon Linux 2023")}, selection.KubeletVersion{Want: constraint}}
	const reason = "OS image Amazon Linux 2, want ^Amazon Linux 2023; kubelet v1.32.9-eks-113cf36, want >= 1.33"

	require.Equal(t, map[string]string{"al2": reason, "marked": "marked by kops.k8s.io/needs-update"}, c.pending(labtest.RollBy(external, criteria...)))
	require.Len(t, c.pending(labtest.RollBy(external, selection.CreatedBefore{Cutoff: time.Now().Add(time.Second)})), 3)
	require.Len(t, c.pending(labtest.RollBy(external, selection.CreatedBefore{Cutoff: time.Now().Add(-time.Hour)})), 1)
	require.ErrorContains(t, c.ApplyRoll(labtest.RollBy(external, selection.CreatedBefore{Cutoff: time.Now().Add(time.Hour)})), "created_before is in the future")

	o := labtest.RollBy(annotate, criteria...)
	require.Equal(t, map[string]string{"al2": reason}, c.pending(o))
	require.NoError(t, c.ApplyRoll(o))
	require.Equal(t, []lab.Request{{Method: "PATCH", Path: "/api/v1/nodes/al2"}}, slices.Compact(c.Changes())) // a conflict repeats the patch
	require.Empty(t, c.pending(o))
}

func TestNoNodeIsSaidToBeDrainedWhileItServes(t *testing.T) {
	c, o := onMetal(t, "a", "b", "c"), migration(external)
	o.MaxUnavailable = new(intstr.FromInt32(2))
	c.WhenDrained(func(ctx context.Context, node string) error {
		if node != "a" { // the canary passes, and the two that follow time out
			return nil
		}
		return c.replaceWith(lab.Containerd)(ctx, node)
	})
	c.Meanwhile(func(ctx context.Context) error {
		nodes, err := c.Kube.Nodes(ctx, labels.Everything())
		for _, node := range nodes {
			assert.True(t, node.Spec.Unschedulable || node.Annotations[drain.DrainedAnnotation] == "", "%s is drained and not cordoned", node.Name)
		}
		return err
	})
	c.FailAt(o, "is still out of date")
	for _, node := range c.AllNodes() {
		require.NotContains(t, node.Annotations, drain.DrainedAnnotation)
	}
}
