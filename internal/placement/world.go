package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// world is the cluster at some point of a drain. It shares every host that it has not changed.
type world struct {
	*Cluster
	drain *Drain
	// judged holds the drain's pods, and placeholders the pods of negative priority that leave without a verdict.
	judged       sets.Set[*Pod]
	placeholders []*Pod
	// terms and selectors save parsing a constraint each time that it is read. All worlds of a drain share them.
	terms     map[*corev1.PodAffinityTerm]term
	selectors map[*corev1.TopologySpreadConstraint]labels.Selector
	// hosts has nil in place of a node that is gone.
	hosts   []*host
	changed map[string]*host
	// gone are the pods that have left their nodes, and added those that have come to one.
	gone  sets.Set[*Pod]
	added []*Pod
	// successors gives, for a departing node, the one that is to take its place.
	successors map[string]string
}

func (c *Cluster) newWorld(drain Drain) *world {
	return &world{
		Cluster: c, drain: &drain, hosts: slices.Clone(c.hosts), changed: map[string]*host{}, gone: sets.New[*Pod](),
		successors: map[string]string{}, judged: sets.New(drain.Pods...),
		terms: map[*corev1.PodAffinityTerm]term{}, selectors: map[*corev1.TopologySpreadConstraint]labels.Selector{},
	}
}

// fork returns a world in which pods can be placed without a change to this one.
func (w *world) fork() *world {
	fork := *w
	fork.hosts, fork.changed, fork.added = slices.Clone(w.hosts), maps.Clone(w.changed), slices.Clip(w.added)
	fork.gone, fork.successors = w.gone.Clone(), maps.Clone(w.successors)
	return &fork
}

// recreated returns the pods that the scheduler has to place.
func (w *world) recreated() []*Pod { return slices.Concat(w.drain.Pods, w.placeholders) }

func (w *world) host(name string) *host {
	if changed, is := w.changed[name]; is {
		return changed
	}
	return w.byName[name]
}

func (w *world) set(h *host) { w.hosts[h.index], w.changed[h.node.Name] = h, h }

func (w *world) remove(h *host) { w.hosts[h.index], w.changed[h.node.Name] = nil, nil }

func (w *world) place(pod *Pod, h *host) {
	h, pod = h.clone(), pod.on(h.node.Name)
	h.take(pod)
	w.set(h)
	w.added = append(w.added, pod)
}

func (w *world) evict(h *host, pods []*Pod) *host {
	w.gone.Insert(pods...)
	w.set(h.without(pods))
	return w.hosts[h.index]
}

func (w *world) depart(departure Departure) {
	old := w.host(departure.Node)
	if old == nil {
		return
	}
	if departure.Fate == Surged {
		w.addReplacement(w.byName[departure.Node].inZone(departure.Zone), departure.TemplateLabels)
	}
	leaving := slices.DeleteFunc(slices.Clone(old.pods), func(pod *Pod) bool {
		return pod.Daemon || departure.Fate == Held || w.drain.Lingering.Has(pod)
	})
	for _, pod := range leaving {
		if pod.Priority < 0 && !w.judged.Has(pod) {
			w.placeholders = append(w.placeholders, pod)
		}
	}
	cordoned := w.evict(old, leaving).with(func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	})
	cordoned.closed = true
	w.set(cordoned)
}

func (w *world) addReplacement(old *host, templateLabels sets.Set[string]) {
	fresh := old.replacement(templateLabels)
	fresh.index = len(w.hosts)
	w.hosts, w.added = append(w.hosts, nil), append(w.added, fresh.pods...)
	w.set(fresh)
	w.successors[old.node.Name] = fresh.node.Name
}

// bringBack ends the drain: nodes return or are replaced. It reports whether any did.
func (w *world) bringBack() (changed bool) {
	for _, departure := range w.drain.Departures {
		switch old := w.byName[departure.Node]; {
		case old == nil:
		case departure.Fate == Returns:
			w.reopen(old)
			changed = true
		case departure.Fate == Replaced:
			w.remove(old)
			w.addReplacement(old.inZone(departure.Zone), departure.TemplateLabels)
			changed = true
		}
	}
	return changed
}

// reopen puts a drained node back in service. It is Ready, since the roll waits for that.
func (w *world) reopen(old *host) {
	back := w.hosts[old.index].clone()
	back.node, back.closed = inService(old.node), false
	w.set(back)
	w.successors[old.node.Name] = old.node.Name
}

// visit calls see for each pod that the selector matches, with its node.
func (w *world) visit(selector labels.Selector, see func(*Pod, *host)) {
	for _, pods := range [][]*Pod{w.candidates(selector), w.added} {
		for _, pod := range pods {
			if !selector.Matches(pod.Labels) {
				continue
			}
			if h := w.hostOf(pod); h != nil {
				see(pod, h)
			}
		}
	}
}

func (w *world) termOf(pod *Pod, spec *corev1.PodAffinityTerm) term {
	if _, parsed := w.terms[spec]; !parsed {
		w.terms[spec] = termOf(pod, *spec)
	}
	return w.terms[spec]
}

func (w *world) hostOf(pod *Pod) *host {
	if w.gone.Has(pod) {
		return nil
	}
	return w.host(pod.Node)
}
