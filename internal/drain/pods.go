package drain

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// DoNotDisrupt is the annotation by which a pod or a node asks to be left alone.
const DoNotDisrupt = "karpenter.sh/do-not-disrupt"

// Evictable reports whether a drain moves the pod.
func Evictable(pod *corev1.Pod) bool { return !kube.PodFinished(pod) && !BelongsToNode(pod) }

// BelongsToNode reports a daemon or static pod, or one of the provider's own. Those stay with their node.
func BelongsToNode(pod *corev1.Pod) bool {
	return kube.IsOwnPod(pod.Labels) || kube.IsDaemonPod(pod) || metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
}

// isService reports a pod that is meant to run for good, unlike a Job's.
func isService(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy != corev1.RestartPolicyNever && pod.Spec.RestartPolicy != corev1.RestartPolicyOnFailure
}

// MustRecover reports a pod whose controller is expected to have another running after the drain. One of negative priority
// only reserves room.
func (o Options) MustRecover(pod *corev1.Pod) bool {
	if metav1.GetControllerOfNoCopy(pod) == nil || !Evictable(pod) || !isService(pod) || ptr.Deref(pod.Spec.Priority, 0) < 0 {
		return false
	}
	rule := o.RuleFor(pod.Namespace, pod.Labels)
	return !rule.AllowStranded && rule.Action != Leave
}

func toleratesCordon(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
}

// PodProblem is about one pod of a drain, and its workload if it has one.
func PodProblem(code wait.Code, pod types.NamespacedName, node string, workload Workload, cause, remedy string) wait.Problem {
	problem := wait.Problem{Code: code, Object: "Pod " + pod.String() + " on node " + node, Cause: cause, Remedy: remedy, Node: node}
	problem.Workload = cmp.Or(workload, Workload{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}).String()
	return problem
}

func podProblem(code wait.Code, pod *corev1.Pod, cause, remedy string) wait.Problems {
	return wait.Problems{PodProblem(code, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, pod.Spec.NodeName, WorkloadOf(pod), cause, remedy)}
}

// ProtectedNode refuses a node that asks to be left alone, unless a roll has put that there itself.
func ProtectedNode(node *corev1.Node) wait.Problems {
	if !strings.EqualFold(strings.TrimSpace(node.Annotations[DoNotDisrupt]), "true") || slices.Contains(RolloutMarker.On(node), KeepFromKarpenter) {
		return nil
	}
	return wait.Problems{{
		Code: "node_do_not_disrupt", Object: "Node " + node.Name, Cause: "has the annotation " + DoNotDisrupt, Node: node.Name,
		Remedy: "Remove the annotation. A rollout can also leave the node out with node_selector.",
	}}
}

// Refusals says why a drain would evict nothing from the pod's node.
func (o Options) Refusals(pod *corev1.Pod, budgets Budgets) wait.Problems {
	switch rule := o.RuleFor(pod.Namespace, pod.Labels); {
	case !rule.Evicts():
		return nil
	case rule.ForceAfter > 0:
		return o.needsConsent(pod, rule)
	default:
		return slices.Concat(o.needsConsent(pod, rule), budgets.overlap(pod))
	}
}

// Delays says what a drain would wait for. StartsFirst means that the pod's replacement will make room in its budget.
func (o Options) Delays(pod *corev1.Pod, budgets Budgets, startsFirst bool) wait.Problems {
	switch rule := o.RuleFor(pod.Namespace, pod.Labels); {
	case rule.Action == Leave:
		return nil
	case rule.Action == Wait:
		return stillRunning(pod)
	case startsFirst, rule.ForceAfter > 0, o.RollsBack && mayBeDeleted(pod):
		return protected(pod, time.Now())
	default:
		return slices.Concat(protected(pod, time.Now()), budgets.block(pod))
	}
}

// Protected reports a pod that asks to be left alone now.
func Protected(pod *corev1.Pod) bool { return protected(pod, time.Now()) != nil }

const doNotDisrupt wait.Code = "pod_do_not_disrupt"

// protected honours do-not-disrupt, which is "true" or a duration counted from the pod's start.
func protected(pod *corev1.Pod, now time.Time) wait.Problems {
	const remedy = "Let the pod finish or remove its " + DoNotDisrupt + " annotation, or raise drain.timeout."
	value := strings.ToLower(strings.TrimSpace(pod.Annotations[DoNotDisrupt]))
	if value == "true" {
		return podProblem(doNotDisrupt, pod, "cannot be evicted while it has the annotation "+DoNotDisrupt, remedy)
	}
	duration, _ := time.ParseDuration(value) // any other value protects for no time, as in Karpenter
	if duration <= 0 {
		return nil
	}
	until := now.Add(duration)
	if pod.Status.StartTime != nil {
		until = pod.Status.StartTime.Add(duration)
	}
	if !now.Before(until) {
		return nil
	}
	cause := "cannot be evicted yet: " + DoNotDisrupt + " protects it until " + until.UTC().Format(time.RFC3339)
	return podProblem(doNotDisrupt, pod, cause, remedy)
}

func stillTerminating(pod *corev1.Pod) wait.Problems {
	if len(pod.Finalizers) > 0 {
		return podProblem("pod_terminating", pod, "is still terminating, held by finalizer "+strings.Join(pod.Finalizers, ", "),
			"Check the controller that owns the finalizer, then apply again to continue.")
	}
	return podProblem("pod_terminating", pod, "is still terminating",
		"Raise drain.timeout above the pod's grace period, then apply again to continue.")
}

// StillRunning is the code of a wait for a pod to end by itself.
const StillRunning wait.Code = "pod_still_running"

func stillRunning(pod *corev1.Pod) wait.Problems {
	return podProblem(StillRunning, pod, "is still running, and its rule says to wait until it ends"+ofJob(pod),
		"Raise drain.timeout above the time that it needs, or give its rule a force_after.")
}

func ofJob(pod *corev1.Pod) string {
	if workload := WorkloadOf(pod); workload.Kind == Job {
		return ". It belongs to " + workload.String()
	}
	return ""
}

// JobWouldFail is the wait for a pod that its Job would not run again.
func JobWouldFail(pod *corev1.Pod) wait.Problems {
	return podProblem(StillRunning, pod, "is still running, and is waited for, since "+WorkloadOf(pod).String()+" would not get over its eviction",
		`Raise drain.timeout above the time that it needs, or give it a rule with action = "evict" in drain.rules.`)
}
