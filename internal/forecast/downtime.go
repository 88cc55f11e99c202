package forecast

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	addReplica  = "To keep a workload up, give it a second replica, and no budget or one that keeps a pod."
	startFirst  = "Without drain.start_replacements_first = false, a Deployment's new pod starts before its old one is evicted."
	surgeOrRoom = `So that no pod waits, add capacity first, or surge with max_surge. drain.capacity_check = "strict" refuses it.`
)

// foreseeDowntime gives one line for each workload that the drains take down, in whole or in part.
func (in *inspection) foreseeDowntime(ctx context.Context) error {
	if in.Window == 0 {
		return nil
	}
	ready := map[drain.Workload][]*pod{}
	for _, node := range in.allNodes {
		for _, p := range in.podsOn[node.Name] {
			if p.ready && !p.Daemon && !p.released && p.Priority >= 0 && p.workload.Kind != drain.Job {
				workload := cmp.Or(p.workload, drain.Workload{Kind: "Pod", Namespace: p.Namespace, Name: p.Name})
				ready[workload] = append(ready[workload], p)
			}
		}
	}
	var down []*pod
	for _, workload := range slices.SortedFunc(maps.Keys(ready), func(a, b drain.Workload) int { return cmp.Compare(a.String(), b.String()) }) {
		if problem := in.downtimeOf(ready[workload]); problem.Code != "" {
			problem.Object, problem.Workload = workload.String(), workload.String()
			in.Downtime, down = append(in.Downtime, problem), append(down, ready[workload]...)
		}
	}
	return in.foreseeDarkBalancers(ctx, down)
}

// ends reports a pod that the drains, or the end of its node, take away with no replacement running yet.
func (in *inspection) ends(p *pod) bool {
	node, drained := in.nodes[p.Node]
	rule := in.Drain.RuleFor(p.Namespace, p.Labels)
	return drained && !in.Plan.StartFirst.Has(p.uid) && (rule.Evicts() || rule.Action == drain.Leave && node.Fate != placement.Returns)
}

// downtimeOf takes a workload's Ready pods. It returns the zero Problem when they stay up, or only drop within their budget.
func (in *inspection) downtimeOf(pods []*pod) wait.Problem {
	ending := slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !in.ends(p) })
	if len(ending) == 0 {
		return wait.Problem{}
	}
	first, rule := ending[0], in.Drain.RuleFor(ending[0].Namespace, ending[0].Labels)
	if first.workload == (drain.Workload{}) {
		if !ptr.Deref(rule.EvictUnmanagedPods, in.Drain.EvictUnmanagedPods || first.safeToEvict) && rule.Action != drain.Leave {
			return wait.Problem{} // it is refused
		}
		return wait.Problem{Code: "pod_gone_for_good", Cause: "will be gone for good, since it has no controller"}
	}
	if problem := in.waitOf(ending, len(pods)); problem.Code != "" {
		return problem
	}
	keepsOne := in.budgets.KeepOneReady(first.Namespace, first.Labels) ||
		len(pods) > 1 && !in.budgets.Cover(first.Namespace, first.Labels) && rule.Action != drain.Evict && !rule.AllowStranded
	if len(ending) < len(pods) || keepsOne && rule.ForceAfter == 0 && rule.Action != drain.Leave {
		if why := in.whyNotFirst(first); why != "" && len(pods) > 1 {
			in.Notices = append(in.Notices, wait.Problem{
				Code: "evicted_before_replaced", Object: first.workload.String(), Workload: first.workload.String(),
				Cause: "will have fewer Ready pods for a while" + why,
			})
		}
		return wait.Problem{}
	}
	remedy := addReplica
	if first.workload.Kind == drain.Deployment && len(first.Claims) == 0 && !in.Drain.StartsFirst() {
		remedy = startFirst
	}
	nodes, reach := sets.New[string](), in.Window
	for _, p := range pods {
		if nodes.Insert(p.Node); in.nodes[p.Node].Fate != placement.Surged && len(in.Turns) > 1 {
			reach = in.Window + 1 // a pod that moves may join another on a node that is still to come
		}
	}
	switch {
	case len(pods) == 1:
		return wait.Problem{Code: "only_pod_evicted", Cause: "will be down until its only Ready pod has started again" + in.whyNotFirst(first), Remedy: remedy}
	case nodes.Len() == 1:
		cause := fmt.Sprintf("will be down, since all %d of its Ready pods are on node %s and no budget holds one back", len(pods), first.Node)
		return wait.Problem{Code: "all_pods_evicted", Cause: cause, Remedy: remedy}
	case nodes.Len() <= reach:
		cause := fmt.Sprintf("may be down, since no budget keeps its %d Ready pods from being evicted at the same time", len(pods))
		return wait.Problem{Code: "all_pods_evicted", Cause: cause, Remedy: remedy}
	}
	return wait.Problem{}
}

// waitOf is for pods that find no node at once, and that the check lets go all the same.
func (in *inspection) waitOf(ending []*pod, total int) wait.Problem {
	check := in.Drain.CapacityCheck
	var waiting, stranded []placement.Verdict
	waitingIn := map[int]int{}
	for _, p := range ending {
		verdict, allowed := in.verdicts[p.Pod], in.Drain.RuleFor(p.Namespace, p.Labels).AllowStranded
		switch {
		case check == drain.Off:
		case verdict.Outcome == placement.Stranded && allowed:
			stranded = append(stranded, verdict)
		case verdict.Outcome != placement.Waits && !verdict.MayWait:
		case allowed, check != drain.Strict && (check != drain.Required || verdict.Fits):
			waiting = append(waiting, verdict)
			waitingIn[in.turnOf[p.Node]]++
		}
	}
	say := func(verdicts []placement.Verdict, how string) string {
		will := "will"
		if !slices.ContainsFunc(verdicts, func(v placement.Verdict) bool { return !v.Contested && !v.MayWait }) {
			will = "may"
		}
		if total == 1 {
			return fmt.Sprintf("%s be down %s: %s", will, how, verdicts[0].Reason)
		}
		return fmt.Sprintf("%s have %d of its %d pods down %s: %s", will, len(verdicts), total, how, verdicts[0].Reason)
	}
	switch {
	case len(stranded) > 0:
		return wait.Problem{Code: "pods_left_pending", Cause: say(stranded, "for good, as allow_stranded permits")}
	case len(waitingIn) > 1:
		how := fmt.Sprintf("in turn, up to %d at a time, each until a node is back or has joined", slices.Max(slices.Collect(maps.Values(waitingIn))))
		return wait.Problem{Code: "pods_wait_for_node", Cause: say(waiting, how), Remedy: surgeOrRoom}
	case len(waiting) > 0:
		return wait.Problem{Code: "pods_wait_for_node", Cause: say(waiting, "until a node is back or has joined"), Remedy: surgeOrRoom}
	}
	return wait.Problem{}
}

// foreseeDarkBalancers names the Local load balancers whose only pod is evicted.
func (in *inspection) foreseeDarkBalancers(ctx context.Context, down []*pod) error {
	if len(down) == 0 {
		return nil
	}
	err := kube.Visit(ctx, "Services", in.client.CoreV1().Services("").List, metav1.ListOptions{}, func(service *corev1.Service) {
		serves := func(p *pod) bool {
			return p.ready && p.Namespace == service.Namespace && labels.ValidatedSetSelector(service.Spec.Selector).Matches(p.Labels)
		}
		if !kube.BalancesLocally(service) || !slices.ContainsFunc(down, serves) {
			return
		}
		endpoints := 0
		for _, pods := range in.podsOn {
			endpoints += len(slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !serves(p) }))
		}
		if endpoints == 1 {
			in.Downtime = append(in.Downtime, wait.Problem{
				Code: "load_balancer_gap", Object: "The load balancer of Service " + kube.Key(service),
				Cause: "will have no healthy target until its only pod is Ready on another node", Remedy: addReplica,
			})
		}
	})
	return err
}
