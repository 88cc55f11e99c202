// Package vpccni stops, restores and removes the AWS VPC CNI: its EKS add-on, its DaemonSet
// and the objects around that.
package vpccni

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Name is that of the DaemonSet in kube-system, and of its ServiceAccount, role and binding.
const Name = "aws-node"

// Key is that of the DaemonSet.
var Key = types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: Name}

// Is reports aws-node or one of its variants.
func Is(set *appsv1.DaemonSet) bool { return daemonset.OriginalOf(set) == Key }

// Stopper is a node label that no node has. A DaemonSet that selects it runs no pod, and is
// exactly as it was once the label is removed. Each purpose has its own, and removes no other.
type Stopper string

// Holds reports whether the DaemonSet selects this label.
func (s Stopper) Holds(set *appsv1.DaemonSet) bool {
	return set.Spec.Template.Spec.NodeSelector[string(s)] != ""
}

// Stop makes the DaemonSets that pick accepts select the label, and waits until their pods are gone, or abandon accepts them.
func (s Stopper) Stop(ctx context.Context, client *kube.Client, pick func(*appsv1.DaemonSet) bool, abandon func(*corev1.Pod) bool) error {
	return wait.Until(ctx, 0, func(ctx context.Context) (wait.Problems, error) {
		picked, err := client.DaemonSets(ctx, pick)
		if err != nil {
			return nil, err
		}
		problems, err := wait.Gather(ctx, picked, func(ctx context.Context, set *appsv1.DaemonSet) (wait.Problems, error) {
			running := wait.Problems{{
				Code:   "daemonset_not_stopped",
				Object: "DaemonSet " + kube.Key(set), Cause: "has not stopped yet", Remedy: "Suspend whatever undoes changes to it, then run again.",
			}}
			switch {
			case !s.Holds(set):
				return running, s.patch(ctx, client, set, `"true"`)
			case set.Status.ObservedGeneration < set.Generation:
				return running, nil
			}
			return nil, nil
		})
		if err != nil || len(problems) > 0 {
			return problems, err
		}
		pods, err := livePods(ctx, client, picked)
		for _, pod := range slices.DeleteFunc(pods, abandon) {
			problems = append(problems, wait.Problem{
				Code: "pod_not_stopped", Object: "Pod " + kube.Key(pod) + " on node " + pod.Spec.NodeName, Cause: "has not stopped yet",
				Remedy: "Check the node's kubelet and the pod's finalizers, or raise the timeout, then run again.",
			})
		}
		return problems, err
	})
}

// Release removes the label from the DaemonSets that pick accepts.
func (s Stopper) Release(ctx context.Context, client *kube.Client, pick func(*appsv1.DaemonSet) bool) error {
	return wait.Retry(ctx, func(ctx context.Context) error {
		held, err := client.DaemonSets(ctx, func(set *appsv1.DaemonSet) bool { return s.Holds(set) && pick(set) })
		if err != nil {
			return err
		}
		return wait.Each(ctx, held, func(ctx context.Context, set *appsv1.DaemonSet) error { return s.patch(ctx, client, set, "null") })
	})
}

func (s Stopper) patch(ctx context.Context, client *kube.Client, set *appsv1.DaemonSet, value string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"template":{"spec":{"nodeSelector":{%q:%s}}}}}`, set.UID, s, value)
	_, err := client.AppsV1().DaemonSets(set.Namespace).Patch(ctx, set.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return kube.DeadWebhook("DaemonSet "+kube.Key(set), kube.IgnoreNotFound("update DaemonSet "+kube.Key(set), err))
}

// livePods returns the DaemonSets' pods, less those on a node whose kubelet is gone, which neither start nor stop.
func livePods(ctx context.Context, client *kube.Client, owners []*appsv1.DaemonSet) ([]*corev1.Pod, error) {
	nodes, err := client.Nodes(ctx, labels.Everything())
	if err != nil {
		return nil, err
	}
	alive := sets.New[string]()
	for _, node := range nodes {
		if !kube.NodeSilent(node) {
			alive.Insert(node.Name)
		}
	}
	var live []*corev1.Pod
	for _, set := range owners {
		pods, err := client.Pods(ctx, set.Namespace, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)})
		if err != nil {
			return nil, err
		}
		live = append(live, slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !metav1.IsControlledBy(pod, set) || !alive.Has(pod.Spec.NodeName) })...)
	}
	return live, nil
}
