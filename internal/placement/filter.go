package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// obstacle is what keeps a pod off a node. The zero value is none.
type obstacle struct{ what, which string }

func (o obstacle) none() bool { return o.what == "" }

func (o obstacle) String() string { return strings.TrimSpace(o.what + " " + o.which) }

// filter holds what one pod asks of a node, in one world.
type filter struct {
	*world
	pod      *Pod
	affinity nodeaffinity.RequiredNodeAffinity
	topology topology
}

func (w *world) filterFor(pod *Pod) *filter {
	f := &filter{world: w, pod: pod}
	f.affinity = nodeaffinity.NewRequiredNodeAffinity(pod.nodeSelector, &corev1.Affinity{NodeAffinity: pod.nodeAffinity})
	f.topology = f.readTopology()
	return f
}

func (p *Pod) tolerates(taint corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectPreferNoSchedule ||
		schedulinghelper.TolerationsTolerateTaint(logr.Discard(), p.tolerations, &taint, true)
}

func (f *filter) selects(node *corev1.Node) bool {
	matches, _ := f.affinity.Match(node) // a selector that does not parse matches nothing
	return matches
}

func (f *filter) taint(node *corev1.Node) obstacle {
	for _, taint := range node.Spec.Taints {
		if !f.pod.tolerates(taint) {
			return obstacle{"the taint", taint.Key}
		}
	}
	return obstacle{}
}

// ofNode finds what no other pod's coming or going would change.
func (f *filter) ofNode(h *host) obstacle {
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	switch {
	case h.closed, h.node.Spec.Unschedulable && !f.pod.tolerates(cordon):
		return obstacle{what: outOfService}
	case !f.selects(h.node):
		return obstacle{what: "its node selector or node affinity"}
	}
	for _, name := range f.pod.Claims {
		claim := types.NamespacedName{Namespace: f.pod.Namespace, Name: name}
		if affinity := f.volumes[claim]; affinity != nil && !f.drain.FreshClaims.Has(claim) {
			if matches, _ := affinity().Match(h.node); !matches {
				return obstacle{"the zone or node of its volume", name}
			}
		}
	}
	return f.taint(h.node)
}

const outOfService = "out of service"

func (f *filter) ofRoom(h *host) obstacle {
	for _, request := range f.pod.requests {
		if request.amount > h.free[request.name] {
			return obstacle{"a lack of free", string(request.name)}
		}
	}
	for _, wanted := range f.pod.ports {
		for _, other := range h.pods {
			if slices.ContainsFunc(other.ports, func(used corev1.ContainerPort) bool { return conflict(wanted, used) }) {
				return obstacle{"another pod on host port", fmt.Sprint(wanted.HostPort)}
			}
		}
	}
	return obstacle{}
}

func conflict(a, b corev1.ContainerPort) bool {
	const everyAddress = "0.0.0.0"
	ipA, ipB := cmp.Or(a.HostIP, everyAddress), cmp.Or(b.HostIP, everyAddress)
	return a.HostPort == b.HostPort && cmp.Or(a.Protocol, corev1.ProtocolTCP) == cmp.Or(b.Protocol, corev1.ProtocolTCP) &&
		(ipA == ipB || ipA == everyAddress || ipB == everyAddress)
}

// fits looks at room first, which is the cheapest test and on a full cluster the one that fails.
func (f *filter) fits(h *host) bool {
	return h != nil && f.ofRoom(h).none() && f.ofNode(h).none() && f.topology.obstacle(h.node).none()
}

// fitsOnNewNode asks whether one more node of a kind that serves would take the pod.
func (w *world) fitsOnNewNode(pod *Pod) bool {
	f := w.filterFor(pod)
	return slices.ContainsFunc(w.hosts, func(h *host) bool {
		return h != nil && !h.closed && !w.drain.Fixed.Has(strings.TrimPrefix(h.node.Name, replacementPrefix)) && f.fits(h.replacement(nil))
	})
}

// explain counts the nodes that each obstacle rules out, as the scheduler's own message does.
func (w *world) explain(pod *Pod) string {
	f, counts := w.filterFor(pod), map[obstacle]int{}
	for _, h := range w.hosts {
		if h == nil {
			continue
		}
		switch found := cmp.Or(f.ofNode(h), f.ofRoom(h), f.topology.obstacle(h.node)); {
		case found.none():
			return "the nodes that it fits on cannot also take all the other pods that have to move"
		case found.what != outOfService:
			counts[found]++
		}
	}
	if len(counts) == 0 {
		return "no other node is Ready and uncordoned"
	}
	var parts []string
	for _, found := range slices.SortedFunc(maps.Keys(counts), func(a, b obstacle) int { return cmp.Compare(a.String(), b.String()) }) {
		nodes := fmt.Sprintf("%d nodes", counts[found])
		if counts[found] == 1 {
			nodes = "1 node"
		}
		parts = append(parts, nodes+" by "+found.String())
	}
	return "it is kept off " + strings.Join(parts, ", and off ")
}
