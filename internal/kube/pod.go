package kube

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// CheckLabel is on the Jobs and pods of the user's checks. It is stored in clusters, so it never changes.
const CheckLabel = "kubecycle.io/check"

// InPlaceLabel is the same for the pod that takes a command to its host.
const InPlaceLabel = "kubecycle.io/in-place"

// FallbackDelayLabel is the same for the Job that keeps a CNI migration's fallback Pending.
const FallbackDelayLabel = "kubecycle.io/cni-fallback-delay"

// PlaceholderLabel is the same for the pod that keeps pods which tolerate a cordon off its node.
const PlaceholderLabel = "kubecycle.io/placeholder"

// IsOwnPod tells from its labels a pod that the provider has put on a node for a while.
func IsOwnPod(podLabels map[string]string) bool {
	return podLabels[CheckLabel] != "" || podLabels[InPlaceLabel] != "" || podLabels[FallbackDelayLabel] != "" || podLabels[PlaceholderLabel] != ""
}

// Literal keeps a container's argument or variable as it is. Kubernetes would expand $(NAME), and reads $$ as one dollar.
func Literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// Key is namespace/name.
func Key(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

// IsDaemonPod reports a pod of a DaemonSet.
func IsDaemonPod(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

// IsCritical reports a pod of one of the two system priority classes.
func IsCritical(pod *corev1.Pod) bool {
	return pod.Spec.PriorityClassName == "system-cluster-critical" || pod.Spec.PriorityClassName == "system-node-critical"
}

// PodFinished reports whether all of the pod's containers have ended for good.
func PodFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// PodActive reports whether the pod is neither finished nor being deleted.
func PodActive(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !PodFinished(pod) }

// ContainerStatuses covers init containers too.
func ContainerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// DeletePod deletes this very pod, never a successor of the same name. It does not ask budgets.
func (c *Client) DeletePod(ctx context.Context, pod *corev1.Pod) error {
	return wait.Retry(ctx, func(ctx context.Context) error {
		err := c.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		if apierrors.IsConflict(err) {
			return nil
		}
		return IgnoreNotFound("delete pod "+Key(pod), err)
	})
}

// Overdue reports a pod that is still there this long after its grace period has ended.
func Overdue(pod *corev1.Pod, patience time.Duration) bool {
	return pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > patience
}

// IsClusterAutoscaler goes by the image's name, which mirrors and charts keep.
func IsClusterAutoscaler(container corev1.Container) bool {
	return strings.HasPrefix(path.Base(container.Image), "cluster-autoscaler")
}
