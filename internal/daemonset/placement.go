package daemonset

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
)

const (
	nodeLabelPrefix = "runtime.kubecycle.io/"
	movingSuffix    = "-moving"
	// variantLabel is on a variant and its pods, and variantOf names the original.
	variantLabel = "kubecycle.io/variant"
	variantOf    = "kubecycle.io/variant-of"
	// fenceMark is a label that no pod has. It tells the provider's anti-affinity term from a vendor's.
	fenceMark = "kubecycle.io/hand-over"
)

// NodeLabel is the key of the node label that puts a node under one of this DaemonSet's variants.
func NodeLabel(key types.NamespacedName) string { return nodeLabelPrefix + LabelValue(key) }

// LabelValue names a DaemonSet within the length of a label.
func LabelValue(key types.NamespacedName) string {
	name := key.Namespace + "." + key.Name
	if len(name) > validation.LabelValueMaxLength {
		sum := sha256.Sum256([]byte(name))
		name = name[:validation.LabelValueMaxLength-11] + "-" + hex.EncodeToString(sum[:5])
	}
	return name
}

// place is what a node's label says. With no variant the node is the original's; while
// moving, it is both the original's and the variant's.
type place struct {
	variant cri.Runtime
	moving  bool
}

func placeOf(node metav1.Object, label string) place {
	name, moving := strings.CutSuffix(node.GetLabels()[label], movingSuffix)
	if !slices.Contains(cri.Runtimes, cri.Runtime(name)) {
		return place{}
	}
	return place{variant: cri.Runtime(name), moving: moving}
}

func (p place) writeTo(node *corev1.Node, label string) {
	switch {
	case p.variant == "":
		delete(node.Labels, label)
	case p.moving:
		metav1.SetMetaDataLabel(&node.ObjectMeta, label, string(p.variant)+movingSuffix)
	default:
		metav1.SetMetaDataLabel(&node.ObjectMeta, label, string(p.variant))
	}
}

// exclusion keeps the original off labelled nodes. It matches a node with no label, so a new node needs no help.
func exclusion(label string) corev1.NodeSelectorRequirement {
	requirement := corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpNotIn}
	for _, runtime := range cri.Runtimes {
		requirement.Values = append(requirement.Values, string(runtime))
	}
	return requirement
}

func inclusion(label string, variant cri.Runtime) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{string(variant), string(variant) + movingSuffix}}
}

func isPlacement(requirement corev1.NodeSelectorRequirement) bool {
	return strings.HasPrefix(requirement.Key, nodeLabelPrefix)
}

func matchesNoNode(term corev1.NodeSelectorTerm) bool {
	return len(term.MatchExpressions)+len(term.MatchFields) == 0
}

func requiredTerms(pod *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if pod.Affinity == nil || pod.Affinity.NodeAffinity == nil || pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

// isRestricted reports whether every term carries the provider's requirement.
func isRestricted(ds *appsv1.DaemonSet) bool {
	terms := requiredTerms(&ds.Spec.Template.Spec)
	return len(terms) > 0 && !slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		return !matchesNoNode(term) && !slices.ContainsFunc(term.MatchExpressions, isPlacement)
	})
}

// restrict puts the requirement into every term, since terms are alternatives. It takes the place of an
// earlier one of its kind, so that a split and a migration do not reorder each other's.
func restrict(ds *appsv1.DaemonSet, requirement corev1.NodeSelectorRequirement) {
	pod := &ds.Spec.Template.Spec
	terms := requiredTerms(pod)
	if len(terms) == 0 {
		allocate(&allocate(&pod.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}}},
		}
	}
	sameKind := isPlacement
	if isConfinement(requirement) {
		sameKind = isConfinement
	}
	for i, term := range terms {
		at := slices.IndexFunc(term.MatchExpressions, sameKind)
		if at < 0 {
			at = len(term.MatchExpressions)
		}
		if !matchesNoNode(term) {
			terms[i].MatchExpressions = slices.Insert(slices.DeleteFunc(term.MatchExpressions, sameKind), at, requirement)
		}
	}
}

// unrestrict undoes restrict, and takes out the empty structures that this may leave.
func unrestrict(ds *appsv1.DaemonSet, ofKind func(corev1.NodeSelectorRequirement) bool) {
	pod := &ds.Spec.Template.Spec
	if pod.Affinity == nil {
		return
	}
	terms := requiredTerms(pod)
	if len(terms) == 1 && len(terms[0].MatchFields) == 0 && len(terms[0].MatchExpressions) == 1 && ofKind(terms[0].MatchExpressions[0]) {
		pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = nil
	}
	for i, term := range terms {
		terms[i].MatchExpressions = slices.DeleteFunc(term.MatchExpressions, ofKind)
	}
	prune(&pod.Affinity.NodeAffinity)
	prune(&pod.Affinity.PodAntiAffinity)
	prune(&pod.Affinity)
}

func isFence(term corev1.PodAffinityTerm) bool {
	return term.LabelSelector != nil && slices.ContainsFunc(term.LabelSelector.MatchExpressions,
		func(requirement metav1.LabelSelectorRequirement) bool { return requirement.Key == fenceMark })
}

func isFenced(pod *corev1.PodSpec) bool {
	return pod.Affinity != nil && pod.Affinity.PodAntiAffinity != nil &&
		slices.ContainsFunc(pod.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, isFence)
}

// fence keeps a second pod of the family Pending on a node that has one. It takes the original's selector.
func fence(ds *appsv1.DaemonSet) {
	pod := &ds.Spec.Template.Spec
	if isFenced(pod) {
		return
	}
	selector := ds.Spec.Selector.DeepCopy()
	selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: fenceMark, Operator: metav1.LabelSelectorOpDoesNotExist})
	addAntiAffinity(ds, corev1.PodAffinityTerm{LabelSelector: selector, TopologyKey: corev1.LabelHostname})
}

func addAntiAffinity(ds *appsv1.DaemonSet, term corev1.PodAffinityTerm) {
	terms := &allocate(&allocate(&ds.Spec.Template.Spec.Affinity).PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution
	*terms = append(*terms, term)
}

func unfence(ds *appsv1.DaemonSet) {
	if pod := &ds.Spec.Template.Spec; isFenced(pod) {
		terms := &pod.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*terms = slices.DeleteFunc(*terms, isFence)
		prune(&pod.Affinity.PodAntiAffinity)
		prune(&pod.Affinity)
	}
}

// unplace takes out every edit of a split.
func unplace(ds *appsv1.DaemonSet) {
	unfence(ds)
	delete(ds.Spec.Template.Labels, variantLabel)
	unrestrict(ds, isPlacement)
}

func allocate[T any](field **T) *T {
	if *field == nil {
		*field = new(T)
	}
	return *field
}

func prune[T any](field **T) {
	if *field != nil && equality.Semantic.DeepEqual(*field, new(T)) {
		*field = nil
	}
}
