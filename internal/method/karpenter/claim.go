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

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

// The labels that a launch decides, beside those of the NodeClass's group. The first are those of an instance type.
var (
	typeLabels     = []string{corev1.LabelInstanceTypeStable, corev1.LabelArchStable, corev1.LabelOSStable, corev1.LabelWindowsBuild}
	offeringLabels = []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion, "karpenter.sh/capacity-type", "topology.k8s.aws/zone-id"}
)

// everyTypeHas are the resources that need no device plugin.
var everyTypeHas = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage, corev1.ResourcePods}

type nodeClassRef struct{ Group, Kind, Name string }

func (c nodeClassRef) label() string { return c.Group + "/" + strings.ToLower(c.Kind) }

func (c nodeClassRef) isOfType(label string) bool {
	return slices.Contains(typeLabels, label) || strings.HasPrefix(label, c.Group+"/")
}

func (c nodeClassRef) isWellKnown(label string) bool {
	return c.isOfType(label) || slices.Contains(offeringLabels, label)
}

func (pool *NodePool) class() nodeClassRef {
	return fieldOf[nodeClassRef](pool.Spec.Template.Spec, "nodeClassRef")
}

func (pool *NodePool) requirements() requirements {
	return fieldOf[requirements](pool.Spec.Template.Spec, "requirements")
}

// origin is what a replacement's claim is made from. Left is as leftOf gives it, and claim may be nil.
type origin struct {
	pool  *NodePool
	left  corev1.ResourceList
	node  *corev1.Node
	claim *NodeClaim
	pods  []*corev1.Pod
	// isRetry means that no instance was to be had for all of the pods. Karpenter then launches more for those that do not fit.
	isRetry bool
}

// newClaim takes nothing from the old claim but its requests and instance types. The present hash on any more of it would hide drift.
func (o origin) newClaim(name string) (NodeClaim, error) {
	template, required := o.pool.Spec.Template, o.requirements()
	claim := NodeClaim{
		TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: "NodeClaim"},
		ObjectMeta: metav1.ObjectMeta{
			Name:   name,
			Labels: o.labels(required),
			Annotations: labels.Merge(template.Metadata.Annotations, map[string]string{
				poolHash: o.pool.Annotations[poolHash], poolHash + versionSuffix: o.pool.Annotations[poolHash+versionSuffix],
			}),
			OwnerReferences: []metav1.OwnerReference{{APIVersion: apiVersion, Kind: "NodePool", Name: o.pool.Name, UID: o.pool.UID, BlockOwnerDeletion: new(true)}},
		},
		Spec: maps.Clone(template.Spec),
	}
	// Karpenter copies both annotations to the Node, where they are a mark like any other.
	if !metav1.HasAnnotation(claim.ObjectMeta, drain.DoNotDisrupt) {
		claim.Annotations[drain.DoNotDisrupt], claim.Annotations[string(step.Marker)] = "true", string(drain.KeepFromKarpenter)
	}
	for _, key := range slices.Sorted(maps.Keys(claim.Labels)) {
		required = append(required, in(key, claim.Labels[key]))
	}
	var requirementsErr, resourcesErr error
	claim.Spec["requirements"], requirementsErr = json.Marshal(required.merged())
	claim.Spec["resources"], resourcesErr = json.Marshal(resources{Requests: o.requests()})
	if err := errors.Join(requirementsErr, resourcesErr); err != nil {
		return claim, fmt.Errorf("encode NodeClaim %s: %w", name, err)
	}
	return claim, nil
}

// labels gives a value to each of the user's own in the requirements, as Karpenter does when it makes a claim. No launch would.
func (o origin) labels(required requirements) labels.Set {
	class, chosen := o.pool.class(), labels.Set{}
	for _, r := range required {
		if value, found := required.pick(r.label(), o.node.Labels[r.label()]); found && !class.isWellKnown(r.label()) {
			chosen[r.label()] = value
		}
	}
	chosen = labels.Merge(chosen, o.pool.Spec.Template.Metadata.Labels)
	return labels.Merge(chosen, labels.Set{kube.NodePoolLabel: o.pool.Name, class.label(): class.Name})
}

// requests also covers the pods that have come to the node since its claim was made. It leaves out what the old instance type
// does not list, since no other would be found for a resource that only a device plugin knows.
func (o origin) requests() corev1.ResourceList {
	running, largestPod := corev1.ResourceList{}, corev1.ResourceList{}
	for _, pod := range slices.DeleteFunc(slices.Clone(o.pods), kube.PodFinished) {
		requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
		requests[corev1.ResourcePods] = resource.MustParse("1")
		if o.isRetry && drain.Evictable(pod) {
			largestPod = largest(largestPod, requests)
		} else {
			addTo(running, requests)
		}
	}
	addTo(running, largestPod)
	var before, listed corev1.ResourceList
	if o.claim != nil {
		before, listed = fieldOf[resources](o.claim.Spec, "resources").Requests, o.claim.Status.Allocatable
	}
	maps.DeleteFunc(running, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return !slices.Contains(everyTypeHas, name) && listed.Name(name, resource.DecimalSI).IsZero()
	})
	if o.isRetry {
		return running
	}
	return largest(running, before)
}

func addTo(sum, more corev1.ResourceList) {
	for name, quantity := range more {
		total := sum[name].DeepCopy()
		total.Add(quantity)
		sum[name] = total
	}
}

// requirements are the pool's, and then those of the pods on labels that Karpenter can choose.
func (o origin) requirements() requirements {
	class, ofPool := o.pool.class(), o.pool.requirements()
	all := slices.Concat(ofPool, o.instanceTypes())
	add := func(wanted requirement) {
		chosen := class.isWellKnown(wanted.label()) || len(ofPool.on(wanted.label())) > 0
		if chosen && !slices.ContainsFunc(all, func(r requirement) bool { return reflect.DeepEqual(r, wanted) }) {
			all = append(all, wanted)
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
			if value, has := o.node.Labels[key]; has && ofPool.allow(key, value) {
				add(in(key, value))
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
			below := in(awsGroup+"/"+bound.label, strconv.FormatInt(left.Value()/bound.unit+1, 10))
			below.Operator = corev1.NodeSelectorOpLt
			add(below)
		}
	}
	return all
}

// instanceTypes are those that Karpenter found for the old claim, since only it knows the cloud's. If the pool no longer allows
// the old node's, it may allow none of them, and the cloud chooses by the other requirements.
func (o origin) instanceTypes() requirements {
	class := o.pool.class()
	if o.claim == nil || o.isRetry && class.Group == awsGroup {
		return nil
	}
	if slices.ContainsFunc(o.pool.requirements().unmet(o.claim.Labels), func(r requirement) bool { return class.isOfType(r.label()) }) {
		return nil
	}
	if types := fieldOf[requirements](o.claim.Spec, "requirements").listed(corev1.LabelInstanceTypeStable); len(types) > 0 {
		return requirements{in(corev1.LabelInstanceTypeStable, types...)}
	}
	return nil
}

// requiredBy takes, of several terms, one that the pod's node meets, so that those of all its pods can be met together.
func requiredBy(pod *corev1.Pod, node *corev1.Node) (required requirements) {
	for _, key := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		required = append(required, in(key, pod.Spec.NodeSelector[key]))
	}
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return required
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		var ofTerm requirements
		for _, expression := range term.MatchExpressions {
			ofTerm = append(ofTerm, requirement{NodeSelectorRequirement: expression})
		}
		if len(ofTerm.unmet(node.Labels)) == 0 {
			return append(required, ofTerm...)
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
