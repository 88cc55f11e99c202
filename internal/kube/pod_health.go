package kube

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
)

// startTime is how long a pod that shows no fault counts as starting.
const startTime = 2 * time.Minute

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// PodReady reports whether the pod serves and is not on its way out.
func PodReady(pod *corev1.Pod) bool {
	return PodActive(pod) && podCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// PodAvailable is PodReady for as long as its workload's minReadySeconds ask.
func PodAvailable(pod *corev1.Pod, minReady time.Duration, now time.Time) bool {
	return PodReady(pod) && (minReady == 0 || now.Sub(ReadyChanged(pod)) >= minReady)
}

// PodReadyOn is PodReady for a pod whose node may have changed its runtime. A kubelet reports its node before its pods,
// so a pod may still have the status of containers that are gone.
func PodReadyOn(pod *corev1.Pod, node *corev1.Node) bool {
	return PodReady(pod) && formerRuntime(pod, node) == ""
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

// UnschedulableSince says since when the scheduler has found no node for the pod.
func UnschedulableSince(pod *corev1.Pod) (since time.Time, unschedulable bool) {
	condition := podCondition(pod, corev1.PodScheduled)
	return condition.LastTransitionTime.Time, pod.Spec.NodeName == "" && condition.Reason == corev1.PodReasonUnschedulable
}

// PodStarted reports that one of the pod's containers has run.
func PodStarted(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning || slices.ContainsFunc(ContainerStatuses(pod), func(status corev1.ContainerStatus) bool {
		return status.State.Running != nil || status.State.Terminated != nil || status.RestartCount > 0
	})
}

// PodCrashing reports a pod that is not Ready, with a container that has restarted or cannot be started.
func PodCrashing(pod *corev1.Pod) bool {
	return PodActive(pod) && !PodReady(pod) && slices.ContainsFunc(ContainerStatuses(pod), func(status corev1.ContainerStatus) bool {
		return status.RestartCount > 0 || status.State.Waiting != nil && !isCreating(status)
	})
}

// PodFailing reports a pod that is not Ready, and is not merely starting.
func PodFailing(pod *corev1.Pod, now time.Time) bool { return PodFailingAfter(startTime, pod, now) }

// PodFailingAfter is PodFailing for a caller that gives a pod another time to start.
func PodFailingAfter(patience time.Duration, pod *corev1.Pod, now time.Time) bool {
	if !PodActive(pod) || PodReady(pod) {
		return false
	}
	if pod.Status.StartTime == nil {
		return PodCrashing(pod)
	}
	// A kubelet reports a new pod as not Ready when it takes it on, so a later change is a fall from Ready.
	wasReady := ReadyChanged(pod).Sub(pod.Status.StartTime.Time) > time.Second
	return wasReady || PodCrashing(pod) || now.Sub(pod.Status.StartTime.Time) > patience
}

// ReadyChanged says when the pod last became Ready, or stopped being so.
func ReadyChanged(pod *corev1.Pod) time.Time {
	return podCondition(pod, corev1.PodReady).LastTransitionTime.Time
}

// PodUnsteady reports a pod that is long past its start, and whose readiness has changed in the last minute.
func PodUnsteady(pod *corev1.Pod, now time.Time) bool {
	changed := ReadyChanged(pod)
	return PodActive(pod) && pod.Status.StartTime != nil && changed.Sub(pod.Status.StartTime.Time) > startTime && now.Sub(changed) < time.Minute
}

// EndedByKubelet says when a kubelet evicted or turned away a pod that should run for ever. A shutdown of its node does not count.
func EndedByKubelet(pod *corev1.Pod) (at time.Time, ended bool) {
	ended = pod.Status.Phase == corev1.PodFailed && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways &&
		!slices.Contains([]string{"", "Terminated", "NodeShutdown"}, pod.Status.Reason)
	if at = ReadyChanged(pod); at.IsZero() {
		at = pod.CreationTimestamp.Time
	}
	return at, ended
}

// Revision is the same for the pods that one controller has made from one template. It is empty for a pod with no controller.
func Revision(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return ""
	}
	return string(owner.UID) + pod.Labels[appsv1.ControllerRevisionHashLabelKey]
}

func isCreating(status corev1.ContainerStatus) bool {
	waiting := status.State.Waiting
	return waiting != nil && slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason)
}
