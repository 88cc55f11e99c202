package selection

import (
	"fmt"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// NeedsUpdate is how kops marks a node for its next rolling update.
const NeedsUpdate = "kops.k8s.io/needs-update"

// SkipAnnotation on a node has every roll leave it out.
const SkipAnnotation = "kubecycle.io/skip"

// IsSkipped reports a node that has SkipAnnotation, with any value but false.
func IsSkipped(node *corev1.Node) bool {
	note, has := node.Annotations[SkipAnnotation]
	return has && !strings.EqualFold(strings.TrimSpace(note), "false")
}

// Skipped is the problem of such a node.
func Skipped(node *corev1.Node) wait.Problem {
	return wait.Problem{
		Code: "node_skipped", Object: "Node " + node.Name, Node: node.Name,
		Cause:  fmt.Sprintf("has the annotation %s=%q", SkipAnnotation, node.Annotations[SkipAnnotation]),
		Remedy: "To have such a node renewed, run kubectl kubecycle skip --undo NODE, or remove the annotation, and apply again.",
	}
}

// Selectors are the arguments that say which nodes a roll covers, and which of those are out of date.
type Selectors struct {
	Criteria Criteria
	Selector labels.Set
	// LabelSelector is nil for none.
	LabelSelector       labels.Selector
	IncludeControlPlane bool
}

// Matches goes by the labels alone.
func (s Selectors) Matches(node *corev1.Node) bool {
	own := labels.Set(kube.WithHostname(node).Labels)
	return labels.ValidatedSetSelector(s.Selector).Matches(own) && (s.LabelSelector == nil || s.LabelSelector.Matches(own))
}

// SelectorText is Selector and LabelSelector as one.
func (s Selectors) SelectorText() string {
	if s.LabelSelector == nil {
		return s.Selector.String()
	}
	return strings.Trim(s.Selector.String()+","+s.LabelSelector.String(), ",")
}

// Filter is the Selectors of a roll by one method.
type Filter struct {
	Selectors
	// KeepsMachines means that the method has no machine replaced, and Surges that it can finish a surge.
	KeepsMachines, Surges bool
	// IsDone tells a node that the method has nothing left to do on, whatever the criteria say.
	IsDone func(*corev1.Node) bool
	// Relabelled holds the nodes that matched when the roll's command began on them, and so still count as matching.
	Relabelled sets.Set[types.UID]
}

// InScope is Selects, but also true for the control plane and for hybrid nodes.
func (f Filter) InScope(node Node) bool {
	return (f.Matches(node.Node) || f.Relabelled.Has(node.UID)) && !kube.IsServerless(node) && !node.Machine.Excluded && !node.Terminating()
}

// Selects reports a node that the roll covers.
func (f Filter) Selects(node Node) bool {
	return node.Node != nil && f.InScope(node) && (f.IncludeControlPlane || !kube.IsControlPlane(node)) && !f.LeavesOutHybrid(node)
}

// LeavesOutHybrid reports a hybrid node under a method that has machines replaced, since nothing in AWS replaces that one.
func (f Filter) LeavesOutHybrid(node Node) bool { return kube.IsHybrid(node) && !f.KeepsMachines }

// Reason joins every reason that the node is out of date.
func (f Filter) Reason(node Node) string {
	if f.IsDone(node.Node) {
		return ""
	}
	reason := f.Criteria.Reason(node)
	if f.KeepsMachines || !metav1.HasAnnotation(node.ObjectMeta, NeedsUpdate) { // kops asks for another machine
		return reason
	}
	return strings.TrimPrefix(reason+"; marked by "+NeedsUpdate, "; ")
}

// ReasonWithoutRecord also covers a detached instance whose record was accepted or deleted: nothing else would ever terminate it.
func (f Filter) ReasonWithoutRecord(node Node) string {
	reason := f.Reason(node)
	if reason == "" && node.Machine.Detached && f.Surges {
		return "detached from group " + node.Machine.Group + " by a roll that did not finish"
	}
	return reason
}
