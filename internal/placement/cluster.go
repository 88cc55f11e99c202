package placement

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Cluster is a cluster at one moment, indexed. Nothing changes it, so drains can be judged side by side.
type Cluster struct {
	hosts   []*host
	byName  map[string]*host
	domains index[*host]
	pods    []*Pod
	// lowestPriority is at most zero. A pod must be above it to preempt any.
	lowestPriority int32
	// byLabel finds the pods that a selector may match, without a look at all the others.
	byLabel index[*Pod]
	// repellers holds the pods with a required anti-affinity by distinct term, under a label that the term needs, or the zero one.
	repellers  map[label][]*repellers
	volumes    map[types.NamespacedName]func() *nodeaffinity.LazyErrorNodeSelector
	namespaces map[string]labels.Set
}

type label struct{ key, value string }

type repellers struct {
	term term
	pods []*Pod
}

// NewCluster takes the pods that are bound and neither finished nor being deleted. Namespaces, which holds their labels
// by name, may be nil. Pods of negative priority are there to be preempted, so a pod that takes their room simply moves.
func NewCluster(nodes []*corev1.Node, pods []*Pod, volumes []*corev1.PersistentVolume, namespaces map[string]labels.Set) *Cluster {
	c := &Cluster{
		byName: make(map[string]*host, len(nodes)), pods: make([]*Pod, 0, len(pods)), repellers: map[label][]*repellers{}, namespaces: namespaces,
		volumes: map[types.NamespacedName]func() *nodeaffinity.LazyErrorNodeSelector{},
	}
	for i, node := range nodes {
		c.hosts = append(c.hosts, newHost(node, i))
		c.byName[node.Name] = c.hosts[i]
	}
	byTerm := map[string]*repellers{}
	for _, pod := range pods {
		host := c.byName[pod.Node]
		if host == nil {
			continue
		}
		host.take(pod)
		c.pods, c.lowestPriority = append(c.pods, pod), min(c.lowestPriority, pod.Priority)
		for i, spec := range pod.repelled {
			key := pod.repelledKeys[i]
			if byTerm[key] == nil {
				byTerm[key] = &repellers{term: termOf(pod, spec)}
				for _, needed := range oneOf(byTerm[key].term.selector) {
					c.repellers[needed] = append(c.repellers[needed], byTerm[key])
				}
			}
			byTerm[key].pods = append(byTerm[key].pods, pod)
		}
	}
	for _, volume := range volumes {
		if claim, bound := ClaimOf(volume); bound && affinityOf(volume) != nil {
			c.volumes[claim] = sync.OnceValue(func() *nodeaffinity.LazyErrorNodeSelector {
				return nodeaffinity.NewLazyErrorNodeSelector(affinityOf(volume))
			})
		}
	}
	return c
}

// index holds items by the value of a label. It reads a key when that is first asked for, since one drain needs few.
type index[T any] struct {
	mu    sync.Mutex
	byKey map[string]map[string][]T
}

func (x *index[T]) by(key string, items []T, labelsOf func(T) map[string]string) map[string][]T {
	x.mu.Lock()
	defer x.mu.Unlock()
	if byValue, known := x.byKey[key]; known {
		return byValue
	}
	byValue := map[string][]T{}
	for _, item := range items {
		if value, has := labelsOf(item)[key]; has {
			byValue[value] = append(byValue[value], item)
		}
	}
	if x.byKey == nil {
		x.byKey = map[string]map[string][]T{}
	}
	x.byKey[key] = byValue
	return byValue
}

func (c *Cluster) hostsBy(key string) map[string][]*host {
	return c.domains.by(key, c.hosts, func(h *host) map[string]string { return h.node.Labels })
}

func (c *Cluster) podsBy(key string) map[string][]*Pod {
	return c.byLabel.by(key, c.pods, func(pod *Pod) map[string]string { return pod.Labels })
}

// candidates returns at least the pods that the selector matches.
func (c *Cluster) candidates(selector labels.Selector) []*Pod {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return nil
	}
	fewest := c.pods
	for _, requirement := range requirements {
		if !listsValues(requirement) {
			continue
		}
		var found [][]*Pod
		count := 0
		for value := range requirement.Values() {
			found = append(found, c.podsBy(requirement.Key())[value])
			count += len(found[len(found)-1])
		}
		if count < len(fewest) {
			fewest = slices.Concat(found...)
		}
	}
	return fewest
}

func listsValues(requirement labels.Requirement) bool {
	return requirement.Operator() == selection.Equals || requirement.Operator() == selection.In
}

// oneOf returns labels of which every pod that the selector matches has one, or else the zero label.
func oneOf(selector labels.Selector) (needed []label) {
	requirements, _ := selector.Requirements()
	i := slices.IndexFunc(requirements, listsValues)
	if i < 0 {
		return []label{{}}
	}
	for value := range requirements[i].Values() {
		needed = append(needed, label{requirements[i].Key(), value})
	}
	return needed
}

// repelling returns the pods whose anti-affinity matches this one.
func (c *Cluster) repelling(pod *Pod) []*repellers {
	found := slices.Clone(c.repellers[label{}])
	for key, value := range pod.Labels {
		found = append(found, c.repellers[label{key, value}]...)
	}
	return slices.DeleteFunc(found, func(group *repellers) bool { return !c.matches(group.term, pod) })
}

// term is a pod affinity term, parsed.
type term struct {
	selector, namespaceSelector labels.Selector
	namespaces                  []string
	topologyKey                 string
}

func termOf(pod *Pod, spec corev1.PodAffinityTerm) term {
	t := term{
		selector: selectorOf(spec.LabelSelector), namespaceSelector: selectorOf(spec.NamespaceSelector),
		namespaces: spec.Namespaces, topologyKey: spec.TopologyKey,
	}
	if len(spec.Namespaces) == 0 && spec.NamespaceSelector == nil {
		t.namespaces = []string{pod.Namespace}
	}
	return t
}

func selectorOf(spec *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// matches takes a selector of namespaces to match none while their labels are unknown, unless it matches all.
func (c *Cluster) matches(t term, pod *Pod) bool {
	selected := func() bool {
		return (c.namespaces != nil || t.namespaceSelector.Empty()) && t.namespaceSelector.Matches(c.namespaces[pod.Namespace])
	}
	return t.selector.Matches(pod.Labels) && (slices.Contains(t.namespaces, pod.Namespace) || selected())
}
