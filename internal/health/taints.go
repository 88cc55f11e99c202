package health

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
)

// Tolerance is what the pods that leave a node would put up with on its replacement.
type Tolerance struct {
	// taints are the old node's own, and tolerations those of each pod that moves.
	taints      []corev1.Taint
	tolerations [][]corev1.Toleration
}

// ToleranceOf is for a node that runs these pods.
func ToleranceOf(node *corev1.Node, pods []*corev1.Pod) Tolerance {
	tolerance := Tolerance{taints: node.Spec.Taints}
	for _, pod := range pods {
		if drain.Evictable(pod) {
			tolerance.tolerations = append(tolerance.tolerations, pod.Spec.Tolerations)
		}
	}
	return tolerance
}

// Barring returns the replacement's taints that the old node lacked, and that keep off one of its pods.
func (t Tolerance) Barring(replacement *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(replacement.Spec.Taints), func(taint corev1.Taint) bool {
		isOld := slices.ContainsFunc(t.taints, func(old corev1.Taint) bool { return old.MatchTaint(&taint) })
		return isOld || taint.Effect == corev1.TaintEffectPreferNoSchedule || !slices.ContainsFunc(t.tolerations, func(of []corev1.Toleration) bool {
			return !corev1helpers.TolerationsTolerateTaint(logr.Discard(), of, &taint, true)
		})
	})
}
