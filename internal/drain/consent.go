package drain

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// The annotations by which a pod says what it can lose.
const (
	SafeToEvict        = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeToEvictVolumes = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	istioStatus        = "sidecar.istio.io/status"
)

// IsSafeToEvict reports a pod that tells the cluster autoscaler that nothing is lost with it.
func IsSafeToEvict(pod *corev1.Pod) bool {
	return strings.EqualFold(strings.TrimSpace(pod.Annotations[SafeToEvict]), "true")
}

// needsConsent names what would be lost for good with the pod. Its rule has the last word, and else the pod may consent itself.
func (o Options) needsConsent(pod *corev1.Pod, rule Rule) wait.Problems {
	safe := IsSafeToEvict(pod)
	if WorkloadOf(pod) == (Workload{}) && !ptr.Deref(rule.EvictUnmanagedPods, o.EvictUnmanagedPods || safe) {
		return podProblem("pod_unmanaged", pod, "has no controller, so nothing would recreate it",
			"Delete such pods, or set drain.evict_unmanaged_pods = true, for all pods or in one of drain.rules.")
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.EmptyDir != nil && !ptr.Deref(rule.DeleteEmptyDirData, o.DeleteEmptyDirData || safe || isScratch(pod, volume)) {
			return podProblem("pod_emptydir_data", pod, "would lose the data in its emptyDir volume "+volume.Name,
				"Set drain.delete_emptydir_data = true if emptyDir data may be lost, for all pods or in one of drain.rules.")
		}
	}
	return nil
}

// isScratch reports an emptyDir that is in memory, that the pod lists as safe to lose, or that Istio added for its sidecar.
func isScratch(pod *corev1.Pod, volume corev1.Volume) bool {
	if volume.EmptyDir.Medium != corev1.StorageMediumDefault {
		return true
	}
	for name := range strings.SplitSeq(pod.Annotations[safeToEvictVolumes], ",") {
		if strings.TrimSpace(name) == volume.Name {
			return true
		}
	}
	var injected struct {
		Volumes []string `json:"volumes"`
	}
	return json.Unmarshal([]byte(pod.Annotations[istioStatus]), &injected) == nil && slices.Contains(injected.Volumes, volume.Name)
}
