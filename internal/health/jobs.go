package health

import (
	"cmp"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// tasks holds how the pods of each Job, or of each index of one, have fared. Jobs fail for many reasons, so one counts against
// a node only if the same task ran on an old node, and has done nothing but fail on the new ones.
type tasks map[string]*task

type task struct {
	// failures counts the attempts on new nodes, and latest is the pod of the last.
	failures int
	latest   *corev1.Pod
	// excused means that it has failed on an old node too, or works on a new one.
	excused bool
}

func taskOf(pod *corev1.Pod) string {
	if drain.WorkloadOf(pod).Kind != drain.Job || kube.IsOwnPod(pod.Labels) {
		return ""
	}
	return "task " + kube.Revision(pod) + " " + pod.Annotations[batchv1.JobCompletionIndexAnnotation]
}

// failedAttempts leaves out a pod that someone else has ended.
func failedAttempts(pod *corev1.Pod) (attempts int) {
	disrupted := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget })
	if disrupted || pod.DeletionTimestamp != nil {
		return 0
	}
	for _, status := range kube.ContainerStatuses(pod) {
		attempts = max(attempts, int(status.RestartCount))
	}
	if pod.Status.Phase == corev1.PodFailed || kube.PodCrashing(pod) {
		attempts++
	}
	return attempts
}

func (w *Watch) seeTask(key string, pod *corev1.Pod) {
	if w.tasks[key] == nil {
		w.tasks[key] = &task{}
	}
	t, attempts := w.tasks[key], failedAttempts(pod)
	steady := kube.PodReady(pod) && justRestarted(pod, w.Now) == "" && (attempts > 0 || w.Now.Sub(kube.ReadyChanged(pod)) > settling)
	switch old := w.oldServing.Has(pod.Spec.NodeName) || w.Leaving.Has(pod.Spec.NodeName); {
	case old && attempts > 0:
		t.excused = true
	case old:
		if kube.PodReady(pod) {
			w.Worked.Insert(key)
		}
	case steady, pod.Status.Phase == corev1.PodSucceeded:
		t.excused = true
	case attempts > 0:
		t.failures += attempts
		if t.latest == nil || t.latest.CreationTimestamp.Before(&pod.CreationTimestamp) {
			t.latest = pod
		}
	}
}

// failingTasks returns the latest pod of each task that has failed twice, where that is on the node.
func (w *Watch) failingTasks(node *corev1.Node) (pods []*corev1.Pod) {
	for key, t := range w.tasks {
		if t.failures > 1 && !t.excused && w.Worked.Has(key) && t.latest.Spec.NodeName == node.Name {
			pods = append(pods, t.latest)
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(kube.Key(a), kube.Key(b)) })
	return pods
}
