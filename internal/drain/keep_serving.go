package drain

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// The waits that keep a workload serving.
const (
	lastReadyPod     wait.Code = "last_ready_pod"
	statefulSetShort wait.Code = "statefulset_short"
)

const (
	// noRoomAfter is how long a pod must have been unschedulable to prove wrong the forecast that it fits.
	noRoomAfter = 15 * time.Second
	// autoscalerTime is how long an autoscaler gets to add a node, before a pod is taken to wait for the drained one.
	autoscalerTime = 5 * time.Minute
)

// eviction is all that decides whether a workload can spare one of its Ready pods.
type eviction struct {
	WorkloadStatus
	pod       *corev1.Pod
	hasBudget bool
	// rollsBack is as in Options.
	rollsBack bool
	// mayWait means that the pod is not known to find a node. Waiting is as Drainer.Waiting says.
	mayWait bool
	waiting int
	now     time.Time
}

// objection is empty when the pod may go. With a budget, only a pod that would not be made again stays.
func (e eviction) objection() (wait.Code, string) {
	serving := count(e.Released, kube.PodReady) + count(e.Pods, func(pod *corev1.Pod) bool {
		return pod.Name == e.pod.Name || kube.PodAvailable(pod, e.MinReady, e.now)
	})
	if !e.isNoTarget(e.pod) {
		serving -= e.lacking()
	}
	down := e.needed() - serving - e.waiting
	switch {
	case e.statefulSet != nil && e.waiting == 0 && e.lowerOrdinalDown():
		return statefulSetShort, "would not be created again, since a lower ordinal of " + e.String() + " is not Ready"
	case e.hasBudget && e.lacking() == 0, e.Desired <= 1: // a budget counts a Ready pod that gets no requests
	case e.statefulSet != nil && down > 0:
		return statefulSetShort, fmt.Sprintf("is kept while %s has only %d of its %d pods Ready", e.String(), serving, e.Desired)
	case serving > 1:
	case e.waiting > 0 && serving+e.waiting >= min(e.Workload.Ready, e.Desired):
	case e.Workload.Ready <= 1 && (e.mayWait || e.othersStandBy()): // it is as good as a single replica
	default:
		return lastReadyPod, "is the last Ready pod of " + e.String() + ", and is kept until another is Ready"
	}
	return "", ""
}

// needed is how many pods must serve. A rollback waits only for those that are on their way.
func (e eviction) needed() int {
	onItsWay := len(e.Pods) < e.Desired || slices.ContainsFunc(e.Pods, func(pod *corev1.Pod) bool { return isStarting(pod, e.WorkloadStatus) })
	if e.rollsBack && !onItsWay {
		return min(e.Desired, e.Workload.Ready)
	}
	return e.Desired
}

func (e eviction) lowerOrdinalDown() bool {
	spec := e.statefulSet.Spec
	if spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return false
	}
	lower := Ordinal(e.pod)
	if spec.Ordinals != nil {
		lower -= int(spec.Ordinals.Start)
	}
	return count(e.Pods, func(pod *corev1.Pod) bool { return Ordinal(pod) < Ordinal(e.pod) && kube.PodReady(pod) }) < min(lower, e.Desired)
}

// Ordinal is that of a StatefulSet's pod.
func Ordinal(pod *corev1.Pod) int {
	ordinal, _ := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:]) // any other kind of pod has none
	return ordinal
}

// othersStandBy reports that the pods which are not Ready all run with no fault, as those do that are Ready only while they lead.
func (s WorkloadStatus) othersStandBy() bool {
	unready := s.Unready()
	return len(unready) > 0 && !slices.ContainsFunc(unready, func(pod *corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodRunning || kube.PodCrashing(pod)
	})
}

// keepServing says why the workload cannot spare a Ready pod yet.
func (d *Drainer) keepServing(pod *corev1.Pod, group *group, status WorkloadStatus, budgets Budgets) wait.Problems {
	e := eviction{
		WorkloadStatus: status, pod: pod, hasBudget: len(budgets.covering(pod)) > 0, mayWait: d.plan.MayWait.Has(pod.UID),
		waiting: d.Waiting(status, pod.Spec.NodeName), now: time.Now(), rollsBack: d.options.RollsBack,
	}
	if since, _ := longestUnschedulable(status); d.plan.Autoscaler && time.Since(since) < min(autoscalerTime, d.options.Timeout/2) {
		e.waiting = 0
	}
	code, cause := e.objection()
	if e.statefulSet != nil && e.lowerOrdinalDown() { // it is those that the problem should name
		status.Pods = slices.DeleteFunc(slices.Clone(status.Pods), func(other *corev1.Pod) bool { return !kube.PodReady(other) && Ordinal(other) > Ordinal(pod) })
	}
	switch {
	case code == "":
		return nil
	case !group.awaitsSuccessor(status):
	case d.elapsed()-group.evictedAt < d.options.StartTimeout+status.MinReady:
		return withTrouble(status, podProblem(Starting, pod, cause, fixWorkload))
	default:
		cause = "was kept, since the one that left before it was not available again within " + wait.Brief(d.options.StartTimeout)
		return withTrouble(status, podProblem(NotAvailable, pod, cause, fixWorkload))
	}
	return d.heldUpBy(status, podProblem(code, pod, cause,
		`Fix the workload's other pods, then apply again to continue. To evict it regardless, give it a rule with action = "evict" in drain.rules.`))
}

// Waiting counts the pods that have left the node, and whose successors can only wait for it, or for its replacement.
func (d *Drainer) Waiting(status WorkloadStatus, node string) int {
	since, unschedulable := longestUnschedulable(status)
	_, foreseen := d.mayWait.Load(status.Identity())
	if unschedulable == 0 || !foreseen && (!d.plan.nodeFollows() || time.Since(since) < noRoomAfter) {
		return 0
	}
	if status.statefulSet != nil { // it makes no pod behind one that is Pending
		unschedulable += max(0, status.Desired-len(status.Pods))
	}
	return max(0, min(unschedulable, status.Here-status.readyOn(node)))
}

func longestUnschedulable(status WorkloadStatus) (longest time.Time, pods int) {
	for _, pod := range status.Pods {
		since, unschedulable := kube.UnschedulableSince(pod)
		if !unschedulable {
			continue
		}
		if pods == 0 || since.Before(longest) {
			longest = since
		}
		pods++
	}
	return longest, pods
}

// withTrouble adds to a pod's problem why its workload is short.
func withTrouble(status WorkloadStatus, problems wait.Problems) wait.Problems {
	trouble, source := status.Trouble("", time.Now())
	problems[0].Cause += trouble
	problems[0].Source = source
	return problems
}

// heldUpBy is withTrouble for an eviction that must wait. It names a node as the source only where a pod fails that the
// workload did not lack before, since a drain that is merely blocked or slow blames none.
func (d *Drainer) heldUpBy(status WorkloadStatus, problems wait.Problems) wait.Problems {
	problems = withTrouble(status, problems)
	unready := status.Unready()
	short := status.Ready()+count(status.Released, kube.PodReady) < min(status.Workload.Ready, status.Desired)
	if !short || len(unready) == 0 || !kube.PodFailingAfter(d.options.Timeout/2, unready[0], time.Now()) {
		problems[0].Source.Node = ""
	}
	return problems
}
