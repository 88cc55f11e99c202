package health

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// lately is twice the kubelet's longest pause between restarts, and how long it takes to forget them.
const lately = 10 * time.Minute

// Crashing names the pod's containers that are in a crash loop, or were a moment ago, each as CrashKey does.
func Crashing(pod *corev1.Pod, now time.Time) (keys []string) {
	for _, status := range kube.ContainerStatuses(pod) {
		waiting, last := status.State.Waiting, status.LastTerminationState.Terminated
		if waiting != nil && waiting.Reason == "CrashLoopBackOff" ||
			status.RestartCount > 1 && (status.State.Terminated != nil && !status.Ready || last != nil && now.Sub(last.FinishedAt.Time) < lately) {
			keys = append(keys, CrashKey(pod, status.Name, pod.Spec.NodeName))
		}
	}
	return keys
}

// CrashKey is the same for a container and for its successor in the next pod of its workload. A DaemonSet's pod has a
// successor only on the node that replaces its own, so its key names the old node.
func CrashKey(pod *corev1.Pod, container, oldNode string) string {
	switch workload := drain.WorkloadOf(pod); workload.Kind {
	case "", "Node":
		return "Pod " + kube.Key(pod) + "/" + container
	case "DaemonSet":
		return workload.String() + "/" + container + " on " + oldNode
	default:
		return workload.String() + "/" + container
	}
}
