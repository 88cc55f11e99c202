package placement

import (
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// host is a node with its pods.
type host struct {
	node *corev1.Node
	// index is its place in a world.
	index int
	pods  []*Pod
	// allocatable is never changed, and free is what the pods leave of it.
	allocatable, free map[corev1.ResourceName]int64
	// closed means that it takes no pod, whatever the pod tolerates.
	closed bool
}

func newHost(node *corev1.Node, index int) *host {
	h := &host{node: node, index: index, allocatable: map[corev1.ResourceName]int64{}}
	for name, quantity := range node.Status.Allocatable {
		h.allocatable[interned(name)] = amountOf(name, quantity)
	}
	h.free = maps.Clone(h.allocatable)
	h.closed = !slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
	return h
}

func (h *host) take(pod *Pod) {
	h.pods = append(h.pods, pod)
	for _, request := range pod.requests {
		h.free[request.name] -= request.amount
	}
}

func (h *host) clone() *host {
	clone := *h
	clone.pods, clone.free = slices.Clip(h.pods), maps.Clone(h.free)
	return &clone
}

// without returns the host after some of its pods have left.
func (h *host) without(pods []*Pod) *host {
	emptier := h.clone()
	emptier.pods = slices.DeleteFunc(slices.Clone(h.pods), func(pod *Pod) bool { return slices.Contains(pods, pod) })
	for _, pod := range pods {
		for _, request := range pod.requests {
			emptier.free[request.name] += request.amount
		}
	}
	return emptier
}

// with returns the host with a changed node.
func (h *host) with(change func(*corev1.Node)) *host {
	changed := h.clone()
	changed.node = sketch(h.node)
	change(changed.node)
	return changed
}

// sketch copies what the filters read of a node.
func sketch(node *corev1.Node) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: maps.Clone(node.Labels)},
		Spec: corev1.NodeSpec{
			Taints: slices.Clone(node.Spec.Taints), Unschedulable: node.Spec.Unschedulable, ProviderID: node.Spec.ProviderID,
		},
	}
}

// inService is the node without what a drain that has begun, or an illness, leaves on it.
func inService(node *corev1.Node) *corev1.Node {
	node = sketch(node)
	node.Spec.Unschedulable = false
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return slices.ContainsFunc(passingTaints, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
	})
	if !metav1.HasLabel(node.ObjectMeta, corev1.LabelHostname) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelHostname, node.Name)
	}
	return node
}

// passingTaints begin the keys of the taints that Kubernetes, a roll or an autoscaler puts on a node for a while.
var passingTaints = []string{"node.kubernetes.io/", "kubecycle.io/", "karpenter.sh/disrupt", "ToBeDeletedByClusterAutoscaler"}

// replacement is the node under a new name, Ready, with only its daemon pods. A taint that one of its pods does not
// tolerate came after that pod, so a new node would not have it.
func (h *host) replacement(templateLabels sets.Set[string]) *host {
	fresh := &host{node: renamed(inService(h.node)), allocatable: h.allocatable, free: maps.Clone(h.allocatable)}
	maps.DeleteFunc(fresh.node.Labels, func(key, _ string) bool {
		return templateLabels != nil && !templateLabels.Has(key) && !followsTheMachine(key)
	})
	for _, pod := range h.pods {
		if pod.Daemon {
			fresh.take(pod.on(fresh.node.Name))
			continue
		}
		fresh.node.Spec.Taints = slices.DeleteFunc(fresh.node.Spec.Taints, func(taint corev1.Taint) bool { return !pod.tolerates(taint) })
	}
	return fresh
}

const replacementPrefix = "replacement-of-"

// renamed gives the node another name, also in each label that holds it.
func renamed(node *corev1.Node) *corev1.Node {
	names := []string{node.Name, node.Labels[corev1.LabelHostname]}
	// Some provider IDs end in a mere index, which a label may equal by chance.
	if instance := path.Base(node.Spec.ProviderID); len(instance) > 4 {
		names = append(names, instance)
	}
	other := sketch(node)
	other.Name = replacementPrefix + node.Name
	for key, value := range node.Labels {
		perNode := slices.Contains([]string{"hostname", "node", "nodename", "nodeid"}, strings.ToLower(path.Base(key)))
		if perNode && strings.Contains(key, "/") || value != "" && slices.Contains(names, value) {
			other.Labels[key] = replacementPrefix + value
		}
	}
	return other
}

// inZone returns the host in another zone, by each label that names its own.
func (h *host) inZone(zone string) *host {
	own := h.node.Labels[corev1.LabelTopologyZone]
	if zone == "" || own == "" {
		return h
	}
	return h.with(func(node *corev1.Node) {
		for key, value := range node.Labels {
			if value == own {
				node.Labels[key] = zone
			}
		}
	})
}

// followsTheMachine reports a label that describes hardware or location, which nodes from one template need not share.
func followsTheMachine(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return key == corev1.LabelHostname || strings.HasPrefix(domain, "topology.") || slices.ContainsFunc(
		[]string{"karpenter.sh", "k8s.aws", "amazonaws.com", "node.kubernetes.io", "nvidia.com"},
		func(suffix string) bool { return strings.HasSuffix(domain, suffix) })
}

// TemplateLabels returns the label keys that all of these nodes have. If they were launched alike, any other was added later.
func TemplateLabels(nodes []*corev1.Node) sets.Set[string] {
	var keys sets.Set[string]
	for _, node := range nodes {
		if keys == nil {
			keys = sets.KeySet(node.Labels)
		}
		maps.DeleteFunc(keys, func(key string, _ sets.Empty) bool { return !metav1.HasLabel(node.ObjectMeta, key) })
	}
	return keys
}
