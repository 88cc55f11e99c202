package karpenter

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

const (
	hashAnnotation        = "karpenter.sh/nodepool-hash"
	hashVersionAnnotation = "karpenter.sh/nodepool-hash-version"
	awsGroup              = "karpenter.k8s.aws"
)

// wellKnown are the labels that a claim may require although its pool does not name them, beside those of its NodeClass's group.
var wellKnown = []string{
	corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelInstanceTypeStable, corev1.LabelArchStable, corev1.LabelOSStable,
	corev1.LabelWindowsBuild, "karpenter.sh/capacity-type", "topology.k8s.aws/zone-id",
}

type requirement struct {
	corev1.NodeSelectorRequirement `json:",inline"`

	MinValues *int `json:"minValues,omitempty"`
}

type nodeClassRef struct{ Group, Kind, Name string }

// origin is what a replacement's claim is made from. Left is as leftOf gives it, and claim may be nil.
type origin struct {
	pool  *NodePool
	left  corev1.ResourceList
	node  *corev1.Node
	claim *NodeClaim
	pods  []*corev1.Pod
}

// newClaim takes nothing from the old claim but its requests. The present hash on any more of it would hide drift from Karpenter.
func (o origin) newClaim(name string) (NodeClaim, error) {
	template := o.pool.Spec.Template
	class := fieldOf[nodeClassRef](template.Spec, "nodeClassRef")
	claim := NodeClaim{
		TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: "NodeClaim"},
		ObjectMeta: metav1.ObjectMeta{
			Name:   name,
			Labels: labels.Merge(template.Metadata.Labels, labels.Set{kube.NodePoolLabel: o.pool.Name, class.Group + "/" + strings.ToLower(class.Kind): class.Name}),
			Annotations: labels.Merge(template.Metadata.Annotations, map[string]string{
				hashAnnotation: o.pool.Annotations[hashAnnotation], hashVersionAnnotation: o.pool.Annotations[hashVersionAnnotation],
			}),
			OwnerReferences: []metav1.OwnerReference{{APIVersion: apiVersion, Kind: "NodePool", Name: o.pool.Name, UID: o.pool.UID, BlockOwnerDeletion: new(true)}},
		},
		Spec: maps.Clone(template.Spec),
	}
	// Karpenter copies both annotations to the Node, where they are a mark like any other.
	if !metav1.HasAnnotation(claim.ObjectMeta, drain.DoNotDisrupt) {
		claim.Annotations[drain.DoNotDisrupt], claim.Annotations[string(step.Marker)] = "true", string(drain.KeepFromKarpenter)
	}
	var requirementsErr, resourcesErr error
	claim.Spec["requirements"], requirementsErr = json.Marshal(o.requirements(class))
	claim.Spec["resources"], resourcesErr = json.Marshal(resources{Requests: o.requests()})
	if err := errors.Join(requirementsErr, resourcesErr); err != nil {
		return claim, fmt.Errorf("encode NodeClaim %s: %w", name, err)
	}
	return claim, nil
}

// requests also covers the pods that have come to the node since its claim was made.
func (o origin) requests() corev1.ResourceList {
	running := corev1.ResourceList{}
	for _, pod := range slices.DeleteFunc(slices.Clone(o.pods), kube.PodFinished) {
		requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
		requests[corev1.ResourcePods] = resource.MustParse("1")
		for name, quantity := range requests {
			quantity.Add(running[name])
			running[name] = quantity
		}
	}
	if o.claim == nil {
		return largest(running)
	}
	return largest(running, fieldOf[resources](o.claim.Spec, "resources").Requests)
}

// requirements are the pool's, and then those of the pods on labels that Karpenter can choose. It intersects those of one key.
func (o origin) requirements(class nodeClassRef) []requirement {
	ofPool := fieldOf[[]requirement](o.pool.Spec.Template.Spec, "requirements")
	all := append([]requirement{}, ofPool...)
	add := func(wanted corev1.NodeSelectorRequirement) {
		chosen := slices.Contains(wellKnown, wanted.Key) || strings.HasPrefix(wanted.Key, class.Group+"/") ||
			slices.ContainsFunc(ofPool, func(r requirement) bool { return r.Key == wanted.Key })
		if chosen && !slices.ContainsFunc(all, func(r requirement) bool { return reflect.DeepEqual(r.NodeSelectorRequirement, wanted) }) {
			all = append(all, requirement{NodeSelectorRequirement: wanted})
		}
	}
	for _, pod := range o.pods {
		if !drain.Evictable(pod) {
			continue
		}
		for _, wanted := range requiredBy(pod, o.node) {
			add(wanted)
		}
		for _, key := range domainsOf(pod) {
			if value, has := o.node.Labels[key]; has && allows(ofPool, key, o.node) {
				add(is(key, value))
			}
		}
	}
	// AWS may launch any type that is large enough.
	for _, bound := range []struct {
		limit corev1.ResourceName
		label string
		unit  int64
	}{{corev1.ResourceCPU, "instance-cpu", 1}, {corev1.ResourceMemory, "instance-memory", 1 << 20}} {
		if left, limited := o.left[bound.limit]; limited && class.Group == awsGroup {
			below := strconv.FormatInt(left.Value()/bound.unit+1, 10)
			add(corev1.NodeSelectorRequirement{Key: awsGroup + "/" + bound.label, Operator: corev1.NodeSelectorOpLt, Values: []string{below}})
		}
	}
	return all
}

func is(key, value string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
}

func matches(node *corev1.Node, term corev1.NodeSelectorTerm) bool {
	matched, _ := schedulinghelper.MatchNodeSelectorTerms(node, &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}})
	return matched
}

func allows(ofPool []requirement, key string, node *corev1.Node) bool {
	return !slices.ContainsFunc(ofPool, func(r requirement) bool {
		return r.Key == key && !matches(node, corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{r.NodeSelectorRequirement}})
	})
}

// requiredBy takes, of several terms, one that the pod's node meets, so that those of all its pods can be met together.
func requiredBy(pod *corev1.Pod, node *corev1.Node) (required []corev1.NodeSelectorRequirement) {
	for _, key := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		required = append(required, is(key, pod.Spec.NodeSelector[key]))
	}
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return required
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		if matches(node, term) {
			return append(required, term.MatchExpressions...)
		}
	}
	return required
}

// domainsOf returns the labels whose value the pod may have to keep: for its volumes, its spread and its affinity to other pods.
func domainsOf(pod *corev1.Pod) (keys []string) {
	if slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.PersistentVolumeClaim != nil }) {
		keys = append(keys, corev1.LabelTopologyZone)
	}
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			keys = append(keys, spread.TopologyKey)
		}
	}
	var terms []corev1.PodAffinityTerm
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		terms = append(terms, affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution...)
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		terms = append(terms, affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution...)
	}
	for _, term := range terms {
		keys = append(keys, term.TopologyKey)
	}
	return keys
}
