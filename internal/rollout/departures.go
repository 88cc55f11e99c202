package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
)

func (t Traits) fate(surged bool) placement.Fate {
	switch {
	case t.Ending == Returns:
		return placement.Returns
	case t.Ending == StaysCordoned:
		return placement.Removed
	case surged:
		return placement.Surged
	}
	return placement.Replaced
}

func (r *Rollout) request(traits Traits) forecast.Request {
	return forecast.Request{
		Drain: r.Drain, Marker: traits.Marker, KeepsHostname: traits.KeepsHostname,
		MayEnd: traits.MayEnd && !r.Ignores(LocalVolumes), NoDrain: traits.Ending == IsMarked,
	}
}

// requestForAll has the nodes go a window at a time, in as many pools at once as may be. Nodes that stay cordoned are all
// out of service at once.
func (r *Rollout) requestForAll(p *Preview, nodes []Node, cannotSurge sets.Set[string]) forecast.Request {
	traits, sizes := r.Method.Traits(), r.poolSizes(p)
	request := r.request(traits)
	request.AllNodes = p.nodes
	for _, pools := range r.sideBySide(nodes) {
		first, window := len(request.Turns), 0
		for _, pool := range pools {
			surge, unavailable := r.paceOf(pool[0], sizes)
			window += surge + unavailable
			for i, node := range pool {
				turn, slot := first+i/(surge+unavailable), i%(surge+unavailable)
				if turn == len(request.Turns) {
					request.Turns = append(request.Turns, nil)
				}
				surged := slot < surge && !cannotSurge.Has(r.Method.Pool(node))
				departure := forecast.Node{Node: node.Node, Fate: traits.fate(surged), TemplateLabels: node.templateLabels}
				request.Turns[turn] = append(request.Turns[turn], departure)
			}
		}
		request.Window = max(request.Window, window)
	}
	if traits.Ending == StaysCordoned && len(nodes) > 0 {
		request.Turns = [][]forecast.Node{slices.Concat(request.Turns...)}
	}
	return request
}

// sideBySide sorts nodes into pools, and the pools into the sets that are renewed at the same time.
func (r *Rollout) sideBySide(nodes []Node) (together [][][]Node) {
	nodes = slices.Clone(nodes)
	slices.SortStableFunc(nodes, func(a, b Node) int { return a.stage.compare(b.stage) })
	for len(nodes) > 0 {
		var pools [][]Node
		stage, place := nodes[0].stage, map[string]int{}
		for ; len(nodes) > 0 && nodes[0].stage == stage; nodes = nodes[1:] {
			pool := r.Method.Pool(nodes[0])
			if _, seen := place[pool]; !seen {
				place[pool] = len(pools)
				pools = append(pools, nil)
			}
			pools[place[pool]] = append(pools[place[pool]], nodes[0])
		}
		atOnce := max(1, r.MaxParallelGroups)
		if stage.controlPlane {
			atOnce = 1
		}
		together = slices.AppendSeq(together, slices.Chunk(pools, atOnce))
	}
	return together
}

// requestFor is about one node that is about to be drained.
func (r *Rollout) requestFor(n *renewal) forecast.Request {
	request := r.request(n.traits)
	if n.seen.old != nil {
		request.Turns, request.InFlight, request.AllNodes = [][]forecast.Node{{n.departure()}}, n.beside, n.seen.nodes
	}
	if n.Repairs != "" && r.Drain.CapacityCheck == drain.Strict { // the room that it lacks is the failure that it cures
		request.Drain.CapacityCheck = drain.Eventual
	}
	return request
}

// departure models a surge only until it is launched. From then on the real one is among the cluster's nodes.
func (n *renewal) departure() forecast.Node {
	node := forecast.Node{Node: n.seen.old.Node, Fate: n.traits.fate(n.willSurge())}
	switch {
	case n.phase == working && n.Surge:
		node.Fate = placement.Removed
	case node.Fate == placement.Replaced:
		node.TemplateLabels = n.templateLabels
	}
	return node
}

// inFlightBeside returns the other nodes that take no pods. One that waits for its surge keeps its own for now.
func inFlightBeside(n *renewal, renewals []*renewal) (nodes []forecast.Node) {
	for _, other := range renewals {
		if other == n || !other.active() || other.seen.old == nil || other.phase == working && other.Step == stepVerify && other.inPlace() {
			continue
		}
		node, joined := other.departure(), other.seen.replacement != nil && other.seen.replacement.Node != nil
		if node.Fate == placement.Surged || other.phase == working && other.Step == stepSurge && !joined {
			node.Fate = placement.Held
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// guessTemplateLabels tells the labels that a launch template gives from those that were added by hand. It goes by the
// pool's up-to-date nodes, and while there are none, by those that were launched like the node itself.
func (r *Rollout) guessTemplateLabels(all []Node) {
	type kind struct{ pool, drift string }
	alike := map[kind][]*corev1.Node{}
	for _, node := range all {
		if pool := r.Method.Pool(node); pool != "" && kube.NodeReady(node.Node) {
			alike[kind{pool, node.Machine.drift()}] = append(alike[kind{pool, node.Machine.drift()}], node.Node)
		}
	}
	shared := map[kind]sets.Set[string]{}
	for key, nodes := range alike {
		shared[key] = placement.TemplateLabels(nodes)
	}
	for i, node := range all {
		pool := r.Method.Pool(node)
		if all[i].templateLabels = shared[kind{pool, ""}]; all[i].templateLabels == nil {
			all[i].templateLabels = shared[kind{pool, node.Machine.drift()}]
		}
	}
}

// learnTemplateLabels replaces the guess with the labels that the pool's canary has by now.
func (s *state) learnTemplateLabels(n *renewal) {
	canary, launched := s.canaries[n.Pool]
	if i := slices.IndexFunc(s.nodes, func(node *corev1.Node) bool { return launched && node.UID == canary }); i >= 0 {
		n.templateLabels = sets.KeySet(s.nodes[i].Labels)
	}
}
