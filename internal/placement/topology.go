package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// topology is where other pods let one pod go: its pod affinity, both sides' anti-affinity, and its spread.
type topology struct {
	// wantedKeys are those of its affinity, and attracting the domains that hold a pod which meets all of it.
	wantedKeys []string
	attracting sets.Set[label]
	// first means that no such pod exists, and that the pod would be one itself.
	first bool
	// barred holds the values of each topology key that an anti-affinity rules out.
	barred  map[string]sets.Set[string]
	spreads []spread
}

// spread is one constraint. A domain takes the pod while it holds at most limit of its kind.
type spread struct {
	key      string
	selector labels.Selector
	counts   map[string]int
	limit    int
}

func (f *filter) readTopology() topology {
	t := topology{attracting: sets.New[label](), barred: map[string]sets.Set[string]{}}
	f.readAffinity(&t)
	f.readAntiAffinity(&t)
	for i := range f.pod.spread {
		t.spreads = append(t.spreads, f.readSpread(&f.pod.spread[i]))
	}
	return t
}

func (f *filter) readAffinity(t *topology) {
	if len(f.pod.attracted) == 0 {
		return
	}
	var terms []term
	for i, spec := range f.pod.attracted {
		terms, t.wantedKeys = append(terms, f.termOf(f.pod, &f.pod.attracted[i])), append(t.wantedKeys, spec.TopologyKey)
	}
	meetsAll := func(pod *Pod) bool {
		return !slices.ContainsFunc(terms, func(each term) bool { return !f.matches(each, pod) })
	}
	f.visit(terms[0].selector, func(other *Pod, h *host) {
		for _, key := range t.wantedKeys {
			if value, has := h.node.Labels[key]; has && meetsAll(other) {
				t.attracting.Insert(label{key, value})
			}
		}
	})
	t.first = t.attracting.Len() == 0 && meetsAll(f.pod)
}

func (f *filter) readAntiAffinity(t *topology) {
	bar := func(key string, h *host) {
		if h == nil || !metav1.HasLabel(h.node.ObjectMeta, key) {
			return
		}
		if t.barred[key] == nil {
			t.barred[key] = sets.New[string]()
		}
		t.barred[key].Insert(h.node.Labels[key])
	}
	for i := range f.pod.repelled {
		own := f.termOf(f.pod, &f.pod.repelled[i])
		f.visit(own.selector, func(other *Pod, h *host) {
			if f.matches(own, other) {
				bar(own.topologyKey, h)
			}
		})
	}
	for _, group := range f.repelling(f.pod) {
		for _, other := range group.pods {
			bar(group.term.topologyKey, f.hostOf(other))
		}
	}
	for _, other := range f.added {
		for i, spec := range other.repelled {
			if f.matches(f.termOf(other, &other.repelled[i]), f.pod) {
				bar(spec.TopologyKey, f.hostOf(other))
			}
		}
	}
}

func (f *filter) readSpread(constraint *corev1.TopologySpreadConstraint) spread {
	s := spread{key: constraint.TopologyKey, selector: f.spreadSelector(constraint), counts: map[string]int{}, limit: int(constraint.MaxSkew)}
	if !s.selector.Empty() {
		f.visit(s.selector, func(other *Pod, h *host) {
			if other.Namespace == f.pod.Namespace && f.isDomain(constraint, h.node) {
				s.counts[h.node.Labels[s.key]]++
			}
		})
	}
	tooFew := len(s.counts) == 0 || constraint.MinDomains != nil && len(s.counts) < int(*constraint.MinDomains)
	if !tooFew && !f.hasEmptyDomain(constraint, s.counts) {
		s.limit += slices.Min(slices.Collect(maps.Values(s.counts)))
	}
	if s.selector.Matches(f.pod.Labels) {
		s.limit--
	}
	return s
}

func (f *filter) hasEmptyDomain(constraint *corev1.TopologySpreadConstraint, counts map[string]int) bool {
	empty := func(h *host) bool {
		return h != nil && counts[h.node.Labels[constraint.TopologyKey]] == 0 && f.isDomain(constraint, h.node)
	}
	for value, hosts := range f.hostsBy(constraint.TopologyKey) {
		if counts[value] == 0 && slices.ContainsFunc(hosts, func(h *host) bool { return empty(f.hosts[h.index]) }) {
			return true
		}
	}
	// The index knows nothing of replacements, nor of a label that a node gets back.
	for _, name := range f.successors {
		if empty(f.host(name)) {
			return true
		}
	}
	return false
}

// spreadSelector adds matchLabelKeys, which the API server does itself only from Kubernetes 1.34 on.
func (f *filter) spreadSelector(constraint *corev1.TopologySpreadConstraint) labels.Selector {
	if selector, parsed := f.selectors[constraint]; parsed {
		return selector
	}
	own := labels.Set{}
	for _, key := range constraint.MatchLabelKeys {
		if f.pod.Labels.Has(key) {
			own[key] = f.pod.Labels[key]
		}
	}
	requirements, _ := labels.SelectorFromValidatedSet(own).Requirements()
	f.selectors[constraint] = selectorOf(constraint.LabelSelector).Add(requirements...)
	return f.selectors[constraint]
}

// isDomain says nothing of cordons or readiness: by default the scheduler counts a node that no pod can go to.
func (f *filter) isDomain(constraint *corev1.TopologySpreadConstraint, node *corev1.Node) bool {
	is := func(policy *corev1.NodeInclusionPolicy, value corev1.NodeInclusionPolicy) bool {
		return policy != nil && *policy == value
	}
	lacksKey := func(c corev1.TopologySpreadConstraint) bool { return !metav1.HasLabel(node.ObjectMeta, c.TopologyKey) }
	return !slices.ContainsFunc(f.pod.spread, lacksKey) &&
		(is(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyIgnore) || f.selects(node)) &&
		(!is(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyHonor) || f.taint(node).none())
}

// heeds reports whether the other pod's leaving may change the topology.
func (f *filter) heeds(other *Pod) bool {
	return len(f.pod.attracted)+len(f.pod.repelled)+len(other.repelled) > 0 ||
		slices.ContainsFunc(f.topology.spreads, func(s spread) bool { return s.selector.Matches(other.Labels) })
}

func (t topology) obstacle(node *corev1.Node) obstacle {
	for _, key := range t.wantedKeys {
		if value, has := node.Labels[key]; !has || !t.first && !t.attracting.Has(label{key, value}) {
			return obstacle{what: "its pod affinity"}
		}
	}
	for key, values := range t.barred {
		if value, has := node.Labels[key]; has && values.Has(value) {
			return obstacle{what: "a pod anti-affinity"}
		}
	}
	for _, s := range t.spreads {
		if value, has := node.Labels[s.key]; !has || s.counts[value] > s.limit {
			return obstacle{"its topology spread by", s.key}
		}
	}
	return obstacle{}
}
