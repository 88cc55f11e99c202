package cnimigration

import (
	"fmt"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Nodes gives each node's CNI, and leaves out a node that has neither.
func (p *Plan) Nodes() map[string]string {
	words := map[side]string{oldCNI: p.From.String(), newCNI: p.To.String(), both: "both"}
	nodes := map[string]string{}
	for _, node := range p.where(func(n placed) bool { return n.serving != neither }) {
		nodes[node.Name] = words[node.serving]
	}
	return nodes
}

// Pending maps each object that Apply would touch to what it would do there.
func (p *Plan) Pending() map[string]string {
	pending := map[string]string{}
	for _, node := range p.where(carriesProbeLabel) {
		pending["node/"+node.Name] = "remove the label " + probeLabel
	}
	for _, node := range p.where(placed.mislabelled) {
		pending["node/"+node.Name] = map[side]string{oldCNI: "label it " + p.OldNodes(), newCNI: "remove the label " + daemonset.CNILabel}[node.keeps]
	}
	for _, c := range p.unconfined() {
		nodes := "the nodes labelled "
		if c.key == p.To {
			nodes = "the nodes not labelled "
		}
		pending["daemonset/"+c.key.String()] = "confine it to " + nodes + p.OldNodes()
	}
	for _, probe := range p.probes {
		pending["daemonset/"+kube.Key(probe)] = "delete it"
	}
	if p.hasFallback {
		pending["daemonset/"+daemonset.FallbackKey(p.From).String()] = "delete it"
	}
	return pending
}

// Stage says which nodes run which CNI once the plan is carried out. It is empty when the migration is over.
func (p *Plan) Stage() []string {
	old := p.names(func(n placed) bool { return n.keeps == oldCNI })
	if len(old) == 0 && p.to.exists() && len(p.Pending()) == 0 {
		return nil
	}
	lines := []string{fmt.Sprintf("%s keeps %s.", p.From, listed(old))}
	if !p.to.exists() {
		return append(lines, fmt.Sprintf("%s does not exist yet. It gets every node that joins, and such a node stays NotReady until it does.", p.To))
	}
	renewed := p.names(func(n placed) bool { return n.keeps == newCNI || n.keeps == neither && p.to.WouldRunOn(n.Node) })
	return append(lines, fmt.Sprintf("%s gets every node that joins, and has %s.", p.To, listed(renewed)))
}

func listed(nodes []string) string {
	if len(nodes) == 0 {
		return "no node"
	}
	return wait.Count(len(nodes), "node") + ": " + wait.Names(nodes)
}

// Summary is Stage, and what happens to the pods.
func (p *Plan) Summary() []string {
	lines := p.Stage()
	if doubled := p.names(func(n placed) bool { return n.serving == both }); len(doubled) > 0 {
		return append(lines, fmt.Sprintf("Both CNIs run on %s. Each loses the pod of the CNI that it does not keep; replace those nodes afterwards.",
			listed(doubled)), "No other pod restarts.")
	}
	if late := p.names(func(n placed) bool { return p.fallbackServes(n.Node) }); len(late) > 0 {
		return append(lines, fmt.Sprintf("The copy of %s that a killed apply left runs on %s. Each gets a pod of the original in its place.",
			p.From, listed(late)), "No other pod restarts.")
	}
	return append(lines, daemonset.NoRestart)
}

// Notes is what the DaemonSets' other owners must be told.
func (p *Plan) Notes() wait.Problems {
	if operated := p.operated(); operated != nil {
		return operated
	}
	var notes wait.Problems
	for _, c := range p.unconfined() {
		notes = append(notes, c.ConfinementNotes(p.Confinement)...)
	}
	return notes
}
