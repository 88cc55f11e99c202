package step

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
)

// relaxed returns the gates that hold this run.
func (r *Roll) relaxed(definitions []gate.Definition) []gate.Definition {
	if !r.RollsBack {
		return definitions
	}
	return gate.ForRollback(definitions, r.Unquiet)
}

func (p *Pass) isBad(node *corev1.Node) bool { return p.Bad.Has(node.UID) }

// failsOnABadNode reports a workload with a pod that has found room only there.
func (p *Pass) failsOnABadNode(status drain.WorkloadStatus) bool {
	return p.Bad.Len() > 0 && slices.ContainsFunc(status.Unready(), func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(p.Nodes, func(node *corev1.Node) bool { return node.Name == pod.Spec.NodeName && p.isBad(node) })
	})
}

// heldBadNodes leaves out those in flight.
func (p *Pass) heldBadNodes() (held []forecast.Node) {
	inFlight := p.Renewals.Where((*Renewal).InFlight).Nodes()
	for _, node := range p.Nodes {
		if p.isBad(node) && drain.IsHeld(node) && !inFlight.Has(node.UID) {
			held = append(held, forecast.Node{Node: node, Fate: placement.Held})
		}
	}
	return held
}

// byGoodNodes has a bad node excuse nothing on its replacement but the conditions that good nodes have too. With no good node, it is all there is to go by.
func (p *Pass) byGoodNodes(before health.Before) health.Before {
	good := slices.DeleteFunc(slices.Clone(p.Nodes), func(node *corev1.Node) bool { return p.isBad(node) || !health.Serves(node) })
	if len(good) == 0 {
		return before
	}
	before.Failing = slices.DeleteFunc(before.Failing, func(failing string) bool {
		return !slices.ContainsFunc(good, func(node *corev1.Node) bool {
			return slices.Contains(health.BeforeOf(node, nil, nil, time.Now()).Failing, failing)
		})
	})
	return before
}
