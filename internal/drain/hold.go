package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// holdMarks are those that a held node may have.
var holdMarks = []Mark{Hold, HoldByCordon, NoHostname}

// IsHeld reports a node that a roll keeps workloads off, since it has not passed its gates. The taint counts with no
// entry in the list of marks, which Karpenter overwrites with its NodeClaim's as it registers a node.
func IsHeld(node *corev1.Node) bool {
	return Hold.IsOn(node) || slices.Contains(RolloutMarker.On(node), HoldByCordon)
}

// relist puts back in the list of marks those that only a hold can have set.
func relist(node *corev1.Node) {
	if !Hold.IsOn(node) {
		return
	}
	marks := append(RolloutMarker.On(node), Hold)
	if NoHostname.IsOn(node) {
		marks = append(marks, NoHostname)
	}
	RolloutMarker.list(node, marks)
}

// Holding is the change that holds a node with just these of the holdMarks.
func Holding(marks ...Mark) func(*corev1.Node) {
	return func(node *corev1.Node) {
		relist(node)
		RolloutMarker.Removing(slices.DeleteFunc(slices.Clone(holdMarks), func(mark Mark) bool { return slices.Contains(marks, mark) })...)(node)
		RolloutMarker.Adding(marks...)(node)
	}
}

// LiftHold is the change that lets a held node take workloads.
func LiftHold(node *corev1.Node) {
	if IsHeld(node) {
		relist(node)
		RolloutMarker.Removing(holdMarks...)(node)
	}
}

// LiftAllButHold is the change that removes a roll's other marks.
func LiftAllButHold(node *corev1.Node) {
	held := IsHeld(node)
	for _, mark := range RolloutMarker.On(node) {
		if !held || !slices.Contains(holdMarks, mark) {
			RolloutMarker.Removing(mark)(node)
		}
	}
}

// Unheld returns the node as it will be once its hold is lifted, and the taint of a cordon has followed that.
// That is the very same object if neither is left to happen.
func Unheld(node *corev1.Node) *corev1.Node {
	ofCordon := func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnschedulable }
	if !IsHeld(node) && (node.Spec.Unschedulable || !slices.ContainsFunc(node.Spec.Taints, ofCordon)) {
		return node
	}
	node = node.DeepCopy()
	LiftHold(node)
	if !node.Spec.Unschedulable {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, ofCordon)
	}
	return node
}
