package step

import (
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
)

// Fate is what a forecast assumes to become of a drained node.
func (p Procedure) Fate(surged bool) placement.Fate {
	switch {
	case p.Uncordons():
		return placement.Returns
	case p.OnlyEmpties():
		return placement.Removed
	case surged:
		return placement.Surged
	}
	return placement.Replaced
}

// Request is for the drains of a procedure, and names no node yet.
func (r *Roll) Request(procedure Procedure) forecast.Request {
	// Whoever renews such a node may find it by its hostname label, and may replace its machine.
	bySomeoneElse := procedure.Uncordons() && !procedure.KeepsMachine
	options := r.Drain
	options.RollsBack = r.RollsBack
	options.Targets = r.Cluster.Balancers
	return forecast.Request{
		Drain: options, Marker: procedure.Marks.Marker, NoDrain: !procedure.Drains(), Groups: r.Groups,
		KeepsHostname: bySomeoneElse, MayEnd: bySomeoneElse && !r.TrustsMachineIsKept,
	}
}

// requestFor is about one node that is about to be drained.
func (p *Pass) requestFor(n *Renewal) forecast.Request {
	request := p.Request(n.Procedure)
	request.Drain.RollsBack = p.Bad.Has(n.UID)
	if n.Seen.Old != nil {
		request.Turns = [][]forecast.Node{{n.departure()}}
		request.InFlight = slices.Concat(p.inFlightBeside(n), p.heldBadNodes(), p.aboutToBeCordoned())
		request.AllNodes = n.Seen.Nodes
	}
	if n.Repairs != "" && p.Drain.CapacityCheck == drain.Strict { // the room that it lacks is the failure that it cures
		request.Drain.CapacityCheck = drain.Eventual
	}
	return request
}

// departure models a surge only until it is launched. From then on the real one is among the cluster's nodes.
func (n *Renewal) departure() forecast.Node {
	node := forecast.Node{Node: n.Seen.Old.Node, Fate: n.Procedure.Fate(n.willSurge())}
	switch {
	case n.Phase == Working && n.Surge:
		node.Fate = placement.Removed
	case node.Fate == placement.Replaced:
		node.TemplateLabels = n.Queued.TemplateLabels
	}
	node.OtherZone = n.Seen.Old.Machine.ZoneOfReplacement(node.Fate)
	return node
}

// inFlightBeside returns the other nodes that take no pods. One that waits for its surge keeps its own for now.
func (p *Pass) inFlightBeside(n *Renewal) (nodes []forecast.Node) {
	for _, other := range p.Renewals {
		if other.ID == n.ID || other.Seen.Old == nil || !other.NeedsCordon() {
			continue
		}
		node := other.departure()
		joined := other.Seen.Replacement != nil && other.Seen.Replacement.Node != nil
		if node.Fate == placement.Surged || other.Phase == Working && other.Stage == record.Surge && !joined {
			node.Fate = placement.Held
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// aboutToBeCordoned returns the nodes that a guard cordons with its first drain, and that look like room until then.
func (p *Pass) aboutToBeCordoned() (nodes []forecast.Node) {
	if !p.Procedure.OnlyEmpties() {
		return nil
	}
	inFlight := p.Renewals.Where((*Renewal).NeedsCordon).Nodes()
	for _, node := range p.Nodes {
		if !node.Spec.Unschedulable && p.places().queued.Has(node.UID) && !inFlight.Has(node.UID) {
			nodes = append(nodes, forecast.Node{Node: node, Fate: placement.Held})
		}
	}
	return nodes
}
