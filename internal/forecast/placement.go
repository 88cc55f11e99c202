package forecast

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// checkPlacement judges each turn, and decides which replacements start first.
func (in *inspection) checkPlacement(ctx context.Context) error {
	check := in.Drain.CapacityCheck
	if !in.evicts {
		return nil
	}
	in.MayWait = check == drain.Off // nothing will show that the pods fit
	if err := in.pickWithoutHostname(ctx); err != nil {
		return err
	}
	mayStartFirst := in.mayStartFirst()
	in.Plan.Autoscaler, in.fixed = in.autoscalers.growth(in.allNodes, in.Groups)
	withoutHostname := in.alreadyWithoutHostname()
	for _, turn := range in.Turns {
		in.judgeTurn(in.drainOf(turn, withoutHostname), turn, mayStartFirst)
	}
	return nil
}

// moves reports a pod that the drain evicts, and that needs a node afterwards.
func (in *inspection) moves(p *pod) bool {
	return !p.Daemon && !p.released && !kube.IsOwnPod(p.Labels) && p.Priority >= 0 && p.workload != drain.Workload{} &&
		in.Drain.RuleFor(p.Namespace, p.Labels).Evicts() && !in.staying.Has(p.uid) && !in.Plan.Finish.Has(p.uid)
}

func (in *inspection) anyMoving(is func(*pod) bool) bool {
	for name := range in.nodes {
		if slices.ContainsFunc(in.podsOn[name], func(p *pod) bool { return is(p) && in.moves(p) }) {
			return true
		}
	}
	return false
}

func (in *inspection) drainOf(turn []Node, withoutHostname sets.Set[string]) placement.Drain {
	d := placement.Drain{
		Lingering: sets.New[*placement.Pod](), WithoutHostname: withoutHostname.Clone(), FreshClaims: sets.New[types.NamespacedName](),
		Autoscaler: in.Plan.Autoscaler, Fixed: in.fixed,
	}
	for _, node := range slices.Concat(in.InFlight, turn) {
		if in.withoutHostname.Has(node.Name) {
			d.WithoutHostname.Insert(node.Name)
		}
		d.Departures = append(d.Departures, placement.Departure{Node: node.Name, Fate: node.Fate, TemplateLabels: node.TemplateLabels, Zone: node.OtherZone})
		for _, p := range in.podsOn[node.Name] {
			switch rule := in.Drain.RuleFor(p.Namespace, p.Labels); {
			case node.Fate == placement.Held:
			case rule.Action == drain.Leave || in.staying.Has(p.uid):
				d.Lingering.Insert(p.Pod)
			case in.moves(p):
				d.Pods = append(d.Pods, p.Pod)
				d.FreshClaims.Insert(in.freshClaims(p, node)...)
			}
		}
	}
	return d
}

// freshClaims are the pod's local ones that will not hold it to its node: those that are deleted and made again, and those
// that nothing but their lack of consent refuses. Nothing would make the claim of a Deployment or a Job again.
func (in *inspection) freshClaims(p *pod, node Node) (fresh []types.NamespacedName) {
	if !in.losesDisks(node) {
		return nil
	}
	for _, volume := range in.local[node.Name] {
		claim, _ := placement.ClaimOf(volume)
		deleted := slices.ContainsFunc(in.Plan.LocalClaims, func(c *corev1.PersistentVolumeClaim) bool { return c.Spec.VolumeName == volume.Name })
		madeAgain := !slices.Contains([]string{drain.Deployment, drain.ReplicaSet, drain.Job}, p.workload.Kind)
		if slices.Contains(p.claims(), claim) && (madeAgain || !deleted) {
			fresh = append(fresh, claim)
		}
	}
	return fresh
}

func (in *inspection) judgeTurn(d placement.Drain, turn []Node, mayStartFirst sets.Set[*placement.Pod]) {
	for _, verdict := range in.cluster.Judge(d) {
		in.verdicts[verdict.Pod] = verdict
	}
	// The second look has the old pods still running, which an anti-affinity or a spread may not allow.
	beside := sets.New[*placement.Pod]()
	if first := mayStartFirst.Intersection(sets.New(d.Pods...)); first.Len() > 0 {
		d.Lingering = d.Lingering.Union(first)
		for _, verdict := range in.cluster.Judge(d) {
			if first.Has(verdict.Pod) && verdict.Outcome == placement.Moves {
				beside.Insert(verdict.Pod)
			}
		}
	}
	for _, node := range turn {
		for _, p := range in.podsOn[node.Name] {
			if beside.Has(p.Pod) {
				in.Plan.StartFirst.Insert(p.uid)
			}
			verdict, judged := in.verdicts[p.Pod]
			mayWait := judged && verdict.Outcome != placement.Moves && (!verdict.Fits || verdict.MayWait)
			if mayWait {
				in.Plan.MayWait.Insert(p.uid)
				in.Crowded.Insert(node.Name)
			}
			// A pod that is not running, or whose node is down, loses nothing by its eviction.
			if judged && !p.pending && kube.NodeReady(node.Node) && in.Drain.CapacityCheck != drain.Off {
				verdict.Reason += in.hostnameHint(p) + zoneHint(node, verdict)
				in.verdicts[p.Pod] = verdict
				in.report(p, verdict)
				in.MayWait = in.MayWait || mayWait
			}
		}
		in.foreseeSpentBudgets(node)
	}
}

func (in *inspection) report(p *pod, verdict placement.Verdict) {
	check, has := in.Drain.CapacityCheck, "has"
	if verdict.Contested || verdict.MayWait {
		has = "may have"
	}
	switch {
	case in.Drain.RuleFor(p.Namespace, p.Labels).AllowStranded:
	case check == drain.Required && !verdict.Fits:
		in.Unplaced = append(in.Unplaced, p.problem("pod_unschedulable", has+" nowhere to go: "+verdict.Reason,
			"Add capacity first, as grow_new_group does for a new group, or set require_capacity = false if an autoscaler adds it on demand."))
	case verdict.Outcome == placement.Stranded:
		in.Unplaced = append(in.Unplaced, p.problem("pod_stranded", has+" nowhere to go: "+verdict.Reason,
			"Add a node that it can run on, or give new nodes what it needs. "+
				"If it may stay Pending, add a rule for it with allow_stranded = true to drain.rules."))
	case (verdict.Outcome == placement.Waits || verdict.MayWait) && check == drain.Strict:
		in.Unplaced = append(in.Unplaced, p.problem("pod_would_wait", has+" to wait for a node: "+verdict.Reason,
			`Add capacity first, or surge with max_surge. To accept the wait, set drain.capacity_check = "eventual".`))
	case verdict.Outcome == placement.Unknown && !verdict.MayWait: // the others are part of the downtime
		in.Notices = append(in.Notices, p.problem("pod_placement_unknown",
			"will be evicted with no proof that it can run elsewhere: "+verdict.Reason, ""))
	}
}

// foreseeSpentBudgets finds a drain that needs more pods to wait for its node than their budget allows, and so cannot end.
func (in *inspection) foreseeSpentBudgets(node Node) {
	waiting := map[drain.Workload]int{}
	for _, p := range in.podsOn[node.Name] {
		rule, checked := in.Drain.RuleFor(p.Namespace, p.Labels), cmp.Or(in.Drain.CapacityCheck, drain.Eventual) == drain.Eventual
		if !checked || !p.ready || in.verdicts[p.Pod].Outcome != placement.Waits || in.Plan.Autoscaler || rule.ForceAfter > 0 {
			continue
		}
		waiting[p.workload]++
		if budget, allowed := in.budgets.Allow(p.Namespace, p.Labels); allowed > 0 && waiting[p.workload] == allowed+1 {
			in.Delayed.Insert(node.Name)
			in.Delays = append(in.Delays, wait.Problem{
				Code: "budget_cannot_recover", Object: p.workload.String(), Workload: p.workload.String(), Remedy: surgeOrRoom,
				Cause: "may hold the drain of node " + node.Name + " until it times out: more of its pods there lack room elsewhere " +
					"than PodDisruptionBudget " + budget + " lets go at once",
			})
		}
	}
}

func zoneHint(node Node, verdict placement.Verdict) string {
	if node.OtherZone == "" || verdict.Outcome != placement.Stranded {
		return ""
	}
	return ". To keep its zones level, the node's group may launch the replacement in " + node.OtherZone
}
