package vpccni

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// uncovered refuses to leave a node with no CNI. A replacement must select every node of the VPC CNI that has pods or can get
// some. With none named, it is enough that any CNI selects the nodes that have pods: a new cluster's empty nodes wait for theirs.
func (r Removal) uncovered(ctx context.Context, stopped []*appsv1.DaemonSet) (wait.Problems, error) {
	if r.AllowNodesWithoutCNI {
		return nil, nil
	}
	named := r.Replacement.Name != ""
	successors, err := r.Kube.DaemonSets(ctx, func(set *appsv1.DaemonSet) bool {
		return !Is(set) && !daemonset.IsVariant(set) && (named && daemonset.OriginalOf(set) == r.Replacement || !named && daemonset.ConfiguresCNI(set))
	})
	if err != nil || named && len(successors) == 0 { // ReplacementProblems reports that
		return nil, err
	}
	nodes, err := r.Kube.Nodes(ctx, labels.Everything())
	if err != nil {
		return nil, err
	}
	nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool {
		runsThere := func(set *appsv1.DaemonSet) bool { return daemonset.RunsOn(set, node) }
		return kube.NodeSilent(node) || !slices.ContainsFunc(stopped, runsThere) || slices.ContainsFunc(successors, runsThere)
	})
	if len(nodes) == 0 {
		return nil, nil
	}
	serving, err := r.servingNodes(ctx)
	var left []string
	for _, node := range nodes {
		if serving.Has(node.Name) || named && !node.Spec.Unschedulable {
			left = append(left, node.Name)
		}
	}
	if err != nil || len(left) == 0 {
		return nil, err
	}
	object := "No other CNI selects"
	if named {
		object = "The replacement, DaemonSet " + r.Replacement.String() + ", does not select"
	}
	return wait.Problems{{
		Code: "nodes_without_cni", Object: object, Cause: wait.Count(len(left), "node") + " that the VPC CNI serves: " + wait.Names(left),
		Remedy: "Replace those nodes first, as kubecycle_cni_migration and a rollout do, or let the new CNI select them. " +
			"To leave them with no CNI, set allow_nodes_without_cni = true.",
	}}, nil
}

// servingNodes names the nodes with a pod on the pod network, other than a DaemonSet's, which every node has.
func (r Removal) servingNodes(ctx context.Context) (sets.Set[string], error) {
	serving := sets.New[string]()
	err := r.Kube.VisitPods(ctx, "", "", func(pod *corev1.Pod) {
		if kube.PodActive(pod) && !pod.Spec.HostNetwork && !kube.IsDaemonPod(pod) {
			serving.Insert(pod.Spec.NodeName)
		}
	})
	return serving, err
}
