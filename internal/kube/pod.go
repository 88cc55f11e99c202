package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// CheckLabel is on the Jobs and pods of the user's checks. It is stored in clusters, so it never changes.
const CheckLabel = "kubecycle.io/check"

// InPlaceLabel is the same for the pod that takes a command to its host.
const InPlaceLabel = "kubecycle.io/in-place"

// FallbackDelayLabel is the same for the Job that keeps a CNI migration's fallback Pending.
const FallbackDelayLabel = "kubecycle.io/cni-fallback-delay"

// IsOwnPod tells from its labels a pod that the provider has put on a node for a while.
func IsOwnPod(podLabels map[string]string) bool {
	return podLabels[CheckLabel] != "" || podLabels[InPlaceLabel] != "" || podLabels[FallbackDelayLabel] != ""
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

// PodReady reports whether the pod serves and is not on its way out.
func PodReady(pod *corev1.Pod) bool {
	return PodActive(pod) && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// PodReadyOn is PodReady for a pod whose node may have changed its runtime. A kubelet reports its node before its pods,
// so a pod may still have the status of containers that are gone.
func PodReadyOn(pod *corev1.Pod, node *corev1.Node) bool {
	return PodReady(pod) && formerRuntime(pod, node) == ""
}

// WhyNotReadyOn is WhyNotReady for a pod that fails PodReadyOn.
func WhyNotReadyOn(pod *corev1.Pod, node *corev1.Node) string {
	if former := formerRuntime(pod, node); former != "" && PodReady(pod) {
		return "its status is still that of its containers on " + string(former)
	}
	return WhyNotReady(pod)
}

// formerRuntime returns the runtime of the pod's containers, if the node reports another.
func formerRuntime(pod *corev1.Pod, node *corev1.Node) cri.Runtime {
	current, _ := cri.Reported(node.Status.NodeInfo.ContainerRuntimeVersion)
	for _, status := range pod.Status.ContainerStatuses {
		// A container's ID begins as the node's runtime version does.
		if runtime, _ := cri.Reported(status.ContainerID); current != "" && runtime != "" && runtime != current {
			return runtime
		}
	}
	return ""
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

// WhyNotReady gives the most telling thing that the pod's status says.
func WhyNotReady(pod *corev1.Pod) string {
	// A failed mount shows only in Events, and the status just says that nothing has started.
	for _, volume := range pod.Spec.Volumes {
		if host := volume.HostPath; host != nil && host.Type != nil && *host.Type == corev1.HostPathSocket && nothingStarted(pod) {
			return "no container has started; check that the node has the socket " + host.Path
		}
	}
	for _, status := range ContainerStatuses(pod) {
		if waiting := status.State.Waiting; waiting != nil && waiting.Reason != "PodInitializing" {
			return strings.TrimSuffix(fmt.Sprintf("container %s is in %s: %s", status.Name, waiting.Reason, waiting.Message), ": ")
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Status != corev1.ConditionTrue && condition.Message != "" {
			return condition.Message
		}
	}
	return "it is " + string(pod.Status.Phase)
}

func nothingStarted(pod *corev1.Pod) bool {
	statuses := ContainerStatuses(pod)
	return len(statuses) > 0 && !slices.ContainsFunc(statuses, func(status corev1.ContainerStatus) bool {
		waiting := status.State.Waiting
		return waiting == nil || (waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing")
	})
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
