package forecast

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func podProblem(code wait.Code, pod *corev1.Pod, cause, remedy string) wait.Problem {
	return drain.PodProblem(code, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, pod.Spec.NodeName, drain.WorkloadOf(pod), cause, remedy)
}

func (p *pod) problem(code wait.Code, cause, remedy string) wait.Problem {
	return drain.PodProblem(code, types.NamespacedName{Namespace: p.Namespace, Name: p.Name}, p.Node, p.workload, cause, remedy)
}

const letFinish = `To let such pods finish first, add a rule with action = "wait" to drain.rules.`

// seePod finds what the pod alone shows.
func (in *inspection) seePod(pod *corev1.Pod) {
	node, drained := in.nodes[pod.Spec.NodeName]
	if !drained {
		return
	}
	if in.losesDisks(node) {
		in.checkHostPaths(pod)
	}
	if !kube.PodActive(pod) {
		return
	}
	if in.Only != nil && !slices.ContainsFunc(in.Only, func(w drain.Workload) bool { return w.Owns(pod) }) {
		in.staying.Insert(pod.UID)
		return
	}
	if in.NoDrain {
		in.evicts = in.evicts || drain.Evictable(pod)
		return
	}
	notice := func(code wait.Code, cause, remedy string) {
		in.Notices = append(in.Notices, podProblem(code, pod, cause, remedy))
	}
	if !drain.Evictable(pod) {
		if node.Fate != placement.Returns && drain.Protected(pod) {
			notice("daemon_pod_do_not_disrupt", "has the annotation "+drain.DoNotDisrupt+", but is never evicted, and will stop with its node",
				"To keep a node, put "+drain.DoNotDisrupt+" on the node itself.")
		}
		return
	}
	in.evicts = true
	in.Refusals = append(in.Refusals, in.Drain.Refusals(pod, in.budgets)...)
	if len(in.Drain.Delays(pod, in.budgets, false)) > 0 {
		in.held = append(in.held, pod)
	}
	rule := in.Drain.RuleFor(pod.Namespace, pod.Labels)
	if !in.Drain.IgnoreBudgets && in.runner.is(pod) {
		in.noteRunner(pod, rule)
	}
	in.noteMoving(pod, rule, node)
	switch {
	case rule.Action != "" || drain.Protected(pod) || drain.WorkloadOf(pod).Kind == drain.Job:
	case strings.EqualFold(strings.TrimSpace(pod.Annotations[drain.SafeToEvict]), "false"):
		notice("pod_not_safe_to_evict", "has the annotation "+drain.SafeToEvict+`: "false", and will be evicted`, letFinish)
	}
}

// noteMoving keeps what the later checks need of a pod's whole spec.
func (in *inspection) noteMoving(pod *corev1.Pod, rule drain.Rule, node Node) {
	if kube.PodReady(pod) && in.Drain.MustRecover(pod) {
		in.Occupied.Insert(node.Name)
	}
	if in.Drain.MayStartFirst(pod, in.budgets) {
		in.canRunTwice.Insert(pod.UID)
	}
	// A pod whose node is down loses nothing by its eviction, and nor does one that is not running, unless its Job counts that.
	isJob := drain.WorkloadOf(pod).Kind == drain.Job
	idle := pod.Status.Phase == corev1.PodPending && (!isJob || kube.PodCrashing(pod))
	if rule.Action == drain.Evict || !rule.Evicts() || idle || !kube.NodeReady(node.Node) {
		return
	}
	if isJob && rule.Action != drain.Wait {
		in.jobPods = append(in.jobPods, pod)
	}
	if revision := kube.Revision(pod); revision != "" && in.samples[revision] == nil && (isJob || kube.PodReady(pod)) {
		in.samples[revision] = pod
	}
}

func (in *inspection) noteDelays() {
	for _, pod := range in.held {
		if delays := in.Drain.Delays(pod, in.budgets, in.Plan.StartFirst.Has(pod.UID) || drain.Released(pod)); len(delays) > 0 {
			in.Delays = append(in.Delays, delays...)
			in.Delayed.Insert(pod.Spec.NodeName)
		}
	}
}
