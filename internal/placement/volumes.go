package placement

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// ClaimOf returns the claim that a volume is bound to.
func ClaimOf(volume *corev1.PersistentVolume) (claim types.NamespacedName, bound bool) {
	if ref := volume.Spec.ClaimRef; ref != nil && volume.Status.Phase == corev1.VolumeBound {
		return types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}, true
	}
	return claim, false
}

func affinityOf(volume *corev1.PersistentVolume) *corev1.NodeSelector {
	if volume.Spec.NodeAffinity == nil {
		return nil
	}
	return volume.Spec.NodeAffinity.Required
}

// Local returns, by node, the volumes whose data ends with it: those that are bound, or were released and are retained.
func (c *Cluster) Local(volumes []*corev1.PersistentVolume) map[string][]*corev1.PersistentVolume {
	mounting := map[types.NamespacedName][]*Pod{}
	for _, pod := range c.pods {
		for _, name := range pod.Claims {
			claim := types.NamespacedName{Namespace: pod.Namespace, Name: name}
			mounting[claim] = append(mounting[claim], pod)
		}
	}
	local := map[string][]*corev1.PersistentVolume{}
	for _, volume := range volumes {
		claim, bound := ClaimOf(volume)
		if !bound && (volume.Status.Phase != corev1.VolumeReleased || !Retained(volume)) {
			continue
		}
		for _, node := range c.storing(volume, mounting[claim]) {
			local[node] = append(local[node], volume)
		}
	}
	return local
}

// Retained reports a volume whose data is meant to outlast its claim.
func Retained(volume *corev1.PersistentVolume) bool {
	return volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
}

// storing names the nodes that have, or may have, the volume's data on their own disks. Its access modes prove nothing, since
// nothing checks them.
func (c *Cluster) storing(volume *corev1.PersistentVolume, mounting []*Pod) []string {
	affinity := affinityOf(volume)
	switch hostPath := volume.Spec.HostPath; {
	case hostPath == nil && volume.Spec.Local == nil:
		return c.pinnedTo(affinity)
	case hostPath != nil && isTransient(*hostPath):
		return nil
	}
	reaching, mountedOn := sets.New[string](), sets.New[string]()
	for node := range c.matching(affinity) {
		reaching.Insert(node.Name)
	}
	for _, pod := range mounting {
		if !pod.Daemon { // what a daemon keeps on every node is that node's own
			mountedOn.Insert(pod.Node)
		}
	}
	if len(mounting) == 0 || affinity != nil && reaching.Len() == 1 {
		return sets.List(reaching)
	}
	return sets.List(mountedOn)
}

// OneNodeAtATime reports a volume that pods on two nodes cannot share.
func OneNodeAtATime(volume *corev1.PersistentVolume) bool {
	return !slices.Contains(volume.Spec.AccessModes, corev1.ReadWriteMany) && !slices.Contains(volume.Spec.AccessModes, corev1.ReadOnlyMany)
}

// named returns the nodes that have this value in a label, or in the only field that can be selected.
func (c *Cluster) named(key, value string) []*host {
	if h := c.byName[value]; h != nil && key == metav1.ObjectNameField {
		return []*host{h}
	}
	return c.hostsBy(key)[value]
}

// matching yields each node that a volume with this affinity can be mounted on.
func (c *Cluster) matching(affinity *corev1.NodeSelector) iter.Seq[*corev1.Node] {
	return func(yield func(*corev1.Node) bool) {
		if affinity == nil {
			for _, h := range c.hosts {
				if !yield(h.node) {
					return
				}
			}
			return
		}
		selector := nodeaffinity.NewLazyErrorNodeSelector(affinity)
		seen := sets.New[*host]()
		for _, term := range affinity.NodeSelectorTerms {
			for _, h := range c.hostsFor(term) {
				if matches, _ := selector.Match(h.node); !matches || seen.Has(h) {
					continue
				}
				seen.Insert(h)
				if !yield(h.node) {
					return
				}
			}
		}
	}
}

// hostsFor spares a look at every node for a term that names a label's values, as nearly all do.
func (c *Cluster) hostsFor(term corev1.NodeSelectorTerm) []*host {
	for _, requirement := range slices.Concat(term.MatchFields, term.MatchExpressions) {
		if requirement.Operator != corev1.NodeSelectorOpIn {
			continue
		}
		var hosts []*host
		for _, value := range requirement.Values {
			hosts = append(hosts, c.named(requirement.Key, value)...)
		}
		return hosts
	}
	return c.hosts
}

// pinnedTo is for a driver's volume, which is on a node if only that node can reach it, and a node like it under another
// name could not. So a zone with one node holds none.
func (c *Cluster) pinnedTo(affinity *corev1.NodeSelector) []string {
	if affinity == nil {
		return nil
	}
	var only *corev1.Node
	for node := range c.matching(affinity) {
		if only != nil {
			return nil
		}
		only = node
	}
	if only == nil {
		return nil
	}
	if matches, _ := nodeaffinity.NewLazyErrorNodeSelector(affinity).Match(renamed(only)); matches {
		return nil
	}
	return []string{only.Name}
}

// NeedsHostname reports whether the node would stop or start to match one of these without its hostname label.
func NeedsHostname(node *corev1.Node, daemonSets []corev1.PodSpec, volumes []*corev1.PersistentVolume) bool {
	return SelectsBy(corev1.LabelHostname, node, daemonSets) ||
		slices.ContainsFunc(daemonSets, func(spec corev1.PodSpec) bool { return attractsByHostname(spec.Affinity) }) ||
		slices.ContainsFunc(volumes, func(volume *corev1.PersistentVolume) bool {
			return affinityOf(volume) != nil && turnsOn(corev1.LabelHostname, node, nodeaffinity.NewLazyErrorNodeSelector(affinityOf(volume)).Match)
		})
}

// SelectsBy reports whether the node would stop or start to match one of these pods without a label.
func SelectsBy(label string, node *corev1.Node, pods []corev1.PodSpec) bool {
	return slices.ContainsFunc(pods, func(spec corev1.PodSpec) bool {
		return turnsOn(label, node, nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity).Match)
	})
}

func turnsOn(label string, node *corev1.Node, match func(*corev1.Node) (bool, error)) bool {
	without := sketch(node)
	delete(without.Labels, label)
	before, _ := match(node)
	after, _ := match(without)
	return before != after
}

// attractsByHostname reports a pod that can be bound only beside another, which takes the label.
func attractsByHostname(affinity *corev1.Affinity) bool {
	return affinity != nil && affinity.PodAffinity != nil &&
		slices.ContainsFunc(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
			return term.TopologyKey == corev1.LabelHostname
		})
}
