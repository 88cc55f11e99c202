package forecast

import (
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
)

// checkJobs has the drains wait for the pods of the Jobs that are lost, or that their evictions would fail. It names the others.
func (in *inspection) checkJobs(jobs map[drain.Workload]*batchv1.Job, lost sets.Set[drain.Workload]) {
	evictions := map[drain.Workload]int{}
	for _, pod := range in.jobPods {
		evictions[drain.WorkloadOf(pod)]++
	}
	for _, pod := range in.jobPods {
		workload := drain.WorkloadOf(pod)
		switch job := jobs[workload]; {
		case lost.Has(workload) || job != nil && evictionFails(job, pod, evictions[workload]):
			in.Plan.Finish.Insert(pod.UID)
			in.Delayed.Insert(pod.Spec.NodeName)
			in.Delays = append(in.Delays, drain.JobWouldFail(pod)...)
		case !drain.Protected(pod) && in.Drain.RuleFor(pod.Namespace, pod.Labels).Action == "":
			in.Notices = append(in.Notices, podProblem("job_interrupted", pod,
				"is a running pod of "+workload.String()+", and will be evicted", letFinish))
		}
	}
}

// evictionFails reports whether the Job, or the pod's index, would fail for good if this many of its pods were evicted.
func evictionFails(job *batchv1.Job, pod *corev1.Pod, evictions int) bool {
	action := batchv1.PodFailurePolicyActionCount
	if policy := job.Spec.PodFailurePolicy; policy != nil {
		if i := slices.IndexFunc(policy.Rules, matchesEviction); i >= 0 {
			action = policy.Rules[i].Action
		}
	}
	if action != batchv1.PodFailurePolicyActionCount {
		return action != batchv1.PodFailurePolicyActionIgnore
	}
	failures, _ := strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation]) // a first try may have none
	if limit := job.Spec.BackoffLimitPerIndex; limit != nil && failures >= int(*limit) {
		return true
	}
	return job.Spec.BackoffLimit != nil && int(job.Status.Failed)+evictions > int(*job.Spec.BackoffLimit)
}

// matchesEviction takes the containers to end by SIGTERM or SIGKILL. A rule that would ignore the pod must match both.
func matchesEviction(rule batchv1.PodFailurePolicyRule) bool {
	if codes := rule.OnExitCodes; codes != nil {
		matches := func(code int32) bool {
			return slices.Contains(codes.Values, code) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
		}
		const killed, terminated = 137, 143
		if rule.Action == batchv1.PodFailurePolicyActionIgnore {
			return matches(killed) && matches(terminated)
		}
		return matches(killed) || matches(terminated)
	}
	return slices.ContainsFunc(rule.OnPodConditions, func(pattern batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
		return pattern.Type == corev1.DisruptionTarget && pattern.Status != corev1.ConditionFalse
	})
}
