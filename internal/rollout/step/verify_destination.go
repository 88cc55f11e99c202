package step

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	verifyDestination Name = "verify-destination"
	// mostDestinations is how many nodes one pass tries.
	mostDestinations = 5
)

// VerifyDestination stands in for the replacement's gates where the new nodes were added beforehand. Before a node is drained,
// one of those that its pods may move to must pass them.
func VerifyDestination() Step {
	return Step{Name: verifyDestination, Doing: "checking a node that takes its pods", Title: "Cannot renew node %s", Run: runVerifyDestination}
}

func runVerifyDestination(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
	probes, _ := gate.ProbesIn(n.Gates)
	if n.NotDue || n.Origin == Repair || n.Seen.Old == nil {
		return Result{}, nil
	}
	candidates := p.destinationsFor(n)
	if len(candidates) == 0 && len(probes) > 0 && !n.Procedure.VerifiesNode() {
		return Waiting(wait.Problems{{
			Code: "check_cannot_run", Object: "Check " + probes[0].Key + ":", Cause: "no Ready node is there to take the pods of node " + n.Name,
			Remedy: "Add the new nodes first, then apply again.",
		}}), nil
	}
	if result, err := p.checkDestinationTargets(ctx, n, candidates); err != nil || !result.Passed() {
		return result, err
	}
	var first Result
	for _, node := range candidates[:min(len(candidates), mostDestinations)] {
		subject := p.subject(n, &selection.Node{Node: node})
		subject.InPlace, subject.Daemons, subject.Before = false, n.daemons, n.before
		subject.Before.Components = nil
		subject.IsOld = func(other *corev1.Node) bool { return !p.isDestination(other) || p.isLeaving(other) }
		verdict, err := p.checksOf(n).Run(ctx, gate.OnReplacement, p.view, subject)
		switch {
		case err != nil:
			return Result{}, err
		case verdict.Passed():
			return p.probeDestination(ctx, n, node)
		case first.Passed():
			first.Verdict = verdict
		}
	}
	return first, nil
}

// probeDestination probes each node once in a run.
func (p *Pass) probeDestination(ctx context.Context, n *Renewal, node *corev1.Node) (Result, error) {
	digest := n.probeDigest(node)
	if _, passed := p.probedDestinations.Load(digest); passed {
		return Result{}, nil
	}
	verdict, err := p.probe(ctx, n, &selection.Node{Node: node})
	if err == nil && verdict.Passed() {
		p.probedDestinations.Store(digest, true)
	}
	return Result{Verdict: verdict}, err
}

// destinationsFor begins at another node for each record, from the newest on, so that each is tried in its turn.
func (p *Pass) destinationsFor(n *Renewal) []*corev1.Node {
	nodes := slices.DeleteFunc(slices.Clone(p.Nodes), func(node *corev1.Node) bool {
		return !health.Serves(node) || node.Spec.Unschedulable || kube.IsServerless(node) || p.isLeaving(node) || !p.isDestination(node)
	})
	tolerated := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return len(n.tolerance.Barring(node)) > 0 })
	if len(tolerated) > 0 {
		nodes = tolerated
	}
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	from := n.Turn % max(len(nodes), 1)
	return slices.Concat(nodes[from:], nodes[:from])
}

func (r *Roll) isDestination(node *corev1.Node) bool {
	if r.NewGroup != nil {
		return r.NewGroup.Has(node)
	}
	return !r.Procedure.VerifiesNode() || r.Matches(node) && r.Criteria.Reason(selection.Node{Node: node}) == ""
}
