package daemonset

import (
	"cmp"
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Pods holds, by node, the pods that match a family's selector and are neither finished nor terminating.
type Pods map[string][]*corev1.Pod

// Pods lists the pods of all nodes, bound or not.
func (f *Family) Pods(ctx context.Context) (Pods, error) { return f.list(ctx, "", kube.PodActive) }

// PodsOn lists the pods that are bound to one node.
func (f *Family) PodsOn(ctx context.Context, node string) (Pods, error) {
	return f.list(ctx, kube.OnNode(node), kube.PodActive)
}

func (f *Family) list(ctx context.Context, fieldSelector string, keep func(*corev1.Pod) bool) (Pods, error) {
	pods := Pods{}
	err := kube.Visit(ctx, "pods", f.client.CoreV1().Pods(f.Original.Namespace).List, f.selecting(fieldSelector), func(pod *corev1.Pod) {
		if node := TargetNode(pod); keep(pod) {
			// There is one a node, and these are most of its size.
			pod.ManagedFields, pod.Spec.Containers, pod.Spec.InitContainers, pod.Spec.Tolerations = nil, nil, nil, nil
			pods[node] = append(pods[node], pod)
		}
	})
	return pods, err
}

// TargetNode also knows the node of a daemon pod that is not scheduled yet.
func TargetNode(pod *corev1.Pod) string {
	for _, term := range requiredTerms(&pod.Spec) {
		for _, field := range term.MatchFields {
			if pod.Spec.NodeName == "" && field.Key == metav1.ObjectNameField && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return pod.Spec.NodeName
}

// running returns the family's pods that are bound to the node.
func (f *Family) running(pods Pods, node string) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods[node]), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" || f.ownerOf(pod) == nil })
}

// stamped is the controller's own test of an up-to-date pod.
func (f *Family) stamped(pod *corev1.Pod) bool {
	owner := f.ownerOf(pod)
	return f.sameGeneration(pod) || pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] == f.hashes[owner.UID]
}

func (f *Family) sameGeneration(pod *corev1.Pod) bool {
	generation := pod.Labels[generationLabel]
	return generation != "" && generation == f.ownerOf(pod).Annotations[appsv1.DeprecatedTemplateGeneration]
}

// contentOf is empty for a pod whose revision is gone.
func (f *Family) contentOf(pod *corev1.Pod) string {
	if f.sameGeneration(pod) {
		return f.contents[f.ownerOf(pod).UID]
	}
	return f.revisions[pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]]
}

func (f *Family) isStale(pod *corev1.Pod) bool {
	return f.contentOf(pod) != f.contents[f.ownerOf(pod).UID]
}

// Stale returns the node's pods that differ from their template in more than placement.
func (f *Family) Stale(pods Pods, node string) []*corev1.Pod {
	return slices.DeleteFunc(f.running(pods, node), func(pod *corev1.Pod) bool { return !f.isStale(pod) })
}

// RevisionOn tells what the node's pod was made from, apart from its placement. It is empty for a node with no pod.
func (f *Family) RevisionOn(pods Pods, node string) string {
	for _, pod := range f.running(pods, node) {
		return cmp.Or(f.contentOf(pod), "gone")
	}
	return ""
}

// IsReverted reports that there are stale pods, and that each is of a later revision than the template. The controller reuses an
// earlier revision, so that keeps its age.
func (f *Family) IsReverted(ctx context.Context) (bool, error) {
	current, seen := f.firstSeen[f.contents[f.Original.UID]]
	if !seen || !slices.ContainsFunc(slices.Collect(maps.Values(f.firstSeen)), current.Before) {
		return false, nil
	}
	pods, err := f.Pods(ctx)
	var stale []*corev1.Pod
	for node := range pods {
		stale = append(stale, f.Stale(pods, node)...)
	}
	isNoLater := func(pod *corev1.Pod) bool { return !f.firstSeen[f.contentOf(pod)].After(current) }
	return len(stale) > 0 && !slices.ContainsFunc(stale, isNoLater), err
}

// IsCurrent reports a revision whose pods are not stale.
func (f *Family) IsCurrent(revision string) bool {
	return slices.Contains(slices.Collect(maps.Values(f.contents)), revision)
}

// NotReadyOn says why the node lacks a Ready pod of the family, if it should have one. A
// start-up taint that the DaemonSet does not tolerate is the node's problem, not reported here.
func (f *Family) NotReadyOn(pods Pods, node *corev1.Node) wait.Problems {
	running := f.running(pods, node.Name)
	ready := func(pod *corev1.Pod) bool { return kube.PodReadyOn(pod, node) }
	if slices.ContainsFunc(running, ready) || (len(running) == 0 && !f.fit.runsOn(node)) {
		return nil
	}
	problem := f.problem("daemonset_not_ready", "has no pod on node "+node.Name, "Fix that pod, or the node's image, then apply again to continue.")
	problem.Source = wait.Source{Kind: "DaemonSet", Namespace: f.Key().Namespace, Name: f.Key().Name}
	for _, pod := range running {
		problem.Cause = "is not Ready on node " + node.Name + ": pod " + pod.Name + ": " + kube.WhyNotReadyOn(pod, node)
		problem.Source = kube.SourceOf(pod)
	}
	return wait.Problems{problem}
}

// NotRecreatedOn says why a pod of the family that is deleted from the node would not come back.
func (f *Family) NotRecreatedOn(node *corev1.Node) wait.Problems {
	taint, barred := f.fit.barredBy(node)
	if !barred {
		return nil
	}
	problem := f.problem("daemon_pod_not_recreated",
		"does not tolerate the taint "+taint.ToString()+" of node "+node.Name+", so its pod there would not come back",
		"Remove the taint, let the DaemonSet tolerate it, or leave the node out with node_selector.")
	problem.Node = node.Name
	return wait.Problems{problem}
}

// setOwner makes the pod what member would have created, as far as the controller can tell.
func (f *Family) setOwner(pod *corev1.Pod, member *Member) {
	if f.contentOf(pod) == f.contents[member.UID] {
		pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] = f.hashes[member.UID]
	}
	delete(pod.Labels, generationLabel) // it counts another DaemonSet's generations
	delete(pod.Labels, variantLabel)
	if member != f.Original {
		pod.Labels[variantLabel] = member.Spec.Template.Labels[variantLabel]
	}
	pod.OwnerReferences = slices.DeleteFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Controller != nil && *owner.Controller })
	pod.OwnerReferences = append(pod.OwnerReferences, *metav1.NewControllerRef(member, appsv1.SchemeGroupVersion.WithKind("DaemonSet")))
}

// give patches this very version of the pod, so it never reaches a successor of the same name.
func (f *Family) give(ctx context.Context, pod *corev1.Pod, member *Member) error {
	patch, err := kube.PatchFor(pod, func(pod *corev1.Pod) { f.setOwner(pod, member) })
	if patch == nil {
		return err
	}
	_, err = f.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return kube.IgnoreNotFound("update pod "+kube.Key(pod), err)
}
