package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// mostDestinations is how many nodes one look tries.
const mostDestinations = 5

// destination stands in for the replacement's gates where the new nodes were added beforehand. Before a node is drained,
// one of those that its pods may move to must pass them.
func (j judgement) destination(ctx context.Context) (first gate.Verdict, err error) {
	n := j.n
	probes, _ := gate.ProbesIn(n.Gates)
	if len(probes) == 0 && len(n.seen.daemons) == 0 {
		return first, nil
	}
	candidates := j.run.destinationsFor(n)
	if len(candidates) == 0 && len(probes) > 0 && n.traits.Ending == StaysCordoned {
		return gate.Verdict{Problems: wait.Problems{{
			Code: "check_cannot_run", Object: "Check " + probes[0].Key + ":", Cause: "no Ready node is there to take the pods of node " + n.Name,
			Remedy: "Add the new nodes first, then apply again.",
		}}}, nil
	}
	for _, node := range candidates[:min(len(candidates), mostDestinations)] {
		subject := j.subject(n, &Node{Node: node})
		subject.InPlace, subject.Daemons = false, n.seen.daemons
		verdict, err := n.checks.Run(ctx, gate.OnReplacement, j.gates, subject)
		switch {
		case err != nil:
			return verdict, err
		case verdict.Passed() && j.run.probedDestinations.Has(n.probeDigest(node)):
			return verdict, nil
		case verdict.Passed():
			return j.probe(ctx, &Node{Node: node})
		case first.Passed():
			first = verdict
		}
	}
	return first, nil
}

// destinationsFor begins at another node for each record, from the newest on, so that each is tried in its turn.
func (s *state) destinationsFor(n *renewal) []*corev1.Node {
	leaving := s.inFlight()
	for _, node := range s.queue {
		leaving.Insert(node.UID)
	}
	nodes := slices.DeleteFunc(slices.Clone(s.nodes), func(node *corev1.Node) bool {
		return !health.Serves(node) || node.Spec.Unschedulable || kube.IsServerless(node) || leaving.Has(node.UID) || !s.isDestination(node)
	})
	open := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return len(n.tolerance.Barring(node)) > 0 })
	if len(open) > 0 {
		nodes = open
	}
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	from := n.turn % max(len(nodes), 1)
	return slices.Concat(nodes[from:], nodes[:from])
}

func (s *state) isDestination(node *corev1.Node) bool {
	switch {
	case s.IsDestination != nil:
		return s.IsDestination(node)
	case s.Method.Traits().Ending == StaysCordoned:
		return true
	}
	return s.matches(node) && reasons(s.Criteria, Node{Node: node}) == ""
}
