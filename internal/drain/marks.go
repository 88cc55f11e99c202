package drain

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// Mark is a reversible change to a node.
type Mark string

// The marks. Their names are stored on nodes, so they never change.
const (
	Cordon             Mark = "cordon"
	LeaveLoadBalancers Mark = "leave-load-balancers"
	// Avoid steers evicted pods away from a node that is next.
	Avoid Mark = "avoid"
	// NoSchedule keeps off the pods that tolerate a cordon.
	NoSchedule Mark = "no-schedule"
	// Keep stops the cluster autoscaler from removing a node that is still empty.
	Keep Mark = "keep"
	// KeepFromKarpenter does the same for Karpenter.
	KeepFromKarpenter Mark = "do-not-disrupt"
	// Uninitialized removes the label without which Karpenter consolidates no pods onto a node.
	Uninitialized Mark = "uninitialized"
	// NoHostname removes the hostname label. Otherwise the emptied node stays the smallest domain of a hostname spread,
	// and no other node may take one more pod.
	NoHostname Mark = "no-hostname"
	// Drained tells whoever renews the node that it is empty. It goes in the same write as the cordon.
	Drained Mark = "drained"
	// Repels is the label over which a placeholder keeps off the pods that tolerate every taint.
	Repels Mark = "repels"
	// Hold keeps workloads off a new node that has not passed its gates. It is a taint, since the VPC CNI gives a cordoned node
	// no addresses, and some drivers lift cordons.
	Hold Mark = "hold"
	// HoldByCordon takes its place while the pods of DaemonSets that do not tolerate it are being bound.
	HoldByCordon Mark = "hold-by-cordon"
)

// LeavingTaint is the key of the taints on the nodes of a group that is about to be deleted.
const LeavingTaint = "kubecycle.io/leaving"

// HoldTaint is the key of the mark Hold.
const HoldTaint = "kubecycle.io/unproven"

// repelsLabel is the mark Repels. It has one value, so all nodes that have it are one topology domain.
const repelsLabel = "kubecycle.io/leaving"

// InitializedLabel is what the mark Uninitialized removes. Karpenter sets it once.
const InitializedLabel = "karpenter.sh/initialized"

// DrainedAnnotation is the mark Drained.
const DrainedAnnotation = "kubecycle.io/drained"

const scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

func (m Mark) taint() corev1.Taint {
	switch m {
	case Avoid:
		return corev1.Taint{Key: "kubecycle.io/next", Effect: corev1.TaintEffectPreferNoSchedule}
	case Hold:
		return corev1.Taint{Key: HoldTaint, Effect: corev1.TaintEffectNoSchedule}
	default:
		return corev1.Taint{Key: LeavingTaint, Effect: corev1.TaintEffectNoSchedule}
	}
}

func (m Mark) isTaint(taint corev1.Taint) bool { return taint.MatchTaint(new(m.taint())) }

// IsOn reports whether the node has the mark, whoever set it.
func (m Mark) IsOn(node *corev1.Node) bool {
	switch m {
	case Cordon, HoldByCordon:
		return node.Spec.Unschedulable
	case LeaveLoadBalancers:
		return metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers)
	case Avoid, NoSchedule, Hold:
		return slices.ContainsFunc(node.Spec.Taints, m.isTaint)
	case Repels:
		return metav1.HasLabel(node.ObjectMeta, repelsLabel)
	case NoHostname:
		return !metav1.HasLabel(node.ObjectMeta, corev1.LabelHostname)
	case Uninitialized:
		return !metav1.HasLabel(node.ObjectMeta, InitializedLabel)
	case KeepFromKarpenter:
		return metav1.HasAnnotation(node.ObjectMeta, DoNotDisrupt)
	case Drained:
		return metav1.HasAnnotation(node.ObjectMeta, DrainedAnnotation)
	default:
		return metav1.HasAnnotation(node.ObjectMeta, scaleDownDisabled)
	}
}

func (m Mark) put(node *corev1.Node) {
	switch m {
	case Cordon, HoldByCordon:
		node.Spec.Unschedulable = true
	case LeaveLoadBalancers:
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
	case Avoid, NoSchedule, Hold:
		node.Spec.Taints = append(node.Spec.Taints, m.taint())
	case Keep:
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, scaleDownDisabled, "true")
	case KeepFromKarpenter:
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, DoNotDisrupt, "true")
	case Drained:
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, DrainedAnnotation, "true")
	case Repels:
		metav1.SetMetaDataLabel(&node.ObjectMeta, repelsLabel, "true")
	case NoHostname:
		kube.RemoveHostname(node)
	case Uninitialized:
		delete(node.Labels, InitializedLabel)
	}
}

func (m Mark) remove(node *corev1.Node) {
	switch m {
	case Cordon, HoldByCordon:
		node.Spec.Unschedulable = false
	case LeaveLoadBalancers:
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	case Avoid, NoSchedule, Hold:
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, m.isTaint)
	case Keep:
		delete(node.Annotations, scaleDownDisabled)
	case KeepFromKarpenter:
		delete(node.Annotations, DoNotDisrupt)
	case Drained:
		delete(node.Annotations, DrainedAnnotation)
	case Repels:
		delete(node.Labels, repelsLabel)
	case NoHostname:
		kube.RestoreHostname(node)
	case Uninitialized:
		metav1.SetMetaDataLabel(&node.ObjectMeta, InitializedLabel, "true")
	}
}

// Marker is the annotation under which one kind of operation lists the marks that it set.
// The list changes in the same write as the mark, so a later run undoes exactly those,
// and never a cordon or label that was someone else's.
type Marker string

// RolloutMarker is that of rollouts and migrations.
const RolloutMarker = Marker("kubecycle.io/rollout-marks")

// On returns this marker's marks on a node.
func (k Marker) On(node metav1.Object) []Mark {
	var marks []Mark
	for name := range strings.FieldsFuncSeq(node.GetAnnotations()[string(k)], func(r rune) bool { return r == ',' }) {
		marks = append(marks, Mark(name))
	}
	return marks
}

// Adding is the change that puts marks on a node.
func (k Marker) Adding(marks ...Mark) func(*corev1.Node) {
	return func(node *corev1.Node) {
		own := k.On(node)
		for _, mark := range marks {
			if !mark.IsOn(node) {
				mark.put(node)
				own = append(own, mark)
			}
		}
		k.list(node, own)
	}
}

// Removing is the change that removes those of the given marks that this marker set, or all of its marks when none is given.
func (k Marker) Removing(marks ...Mark) func(*corev1.Node) {
	return func(node *corev1.Node) {
		var kept []Mark
		for _, mark := range k.On(node) {
			if len(marks) == 0 || slices.Contains(marks, mark) {
				mark.remove(node)
			} else {
				kept = append(kept, mark)
			}
		}
		k.list(node, kept)
	}
}

// Sparing is a change that leaves those of the given marks that this marker has set.
func (k Marker) Sparing(marks []Mark, change func(*corev1.Node)) func(*corev1.Node) {
	return func(node *corev1.Node) {
		spared := slices.DeleteFunc(k.On(node), func(mark Mark) bool { return !slices.Contains(marks, mark) })
		change(node)
		k.Adding(spared...)(node)
	}
}

// Set puts marks on a node.
func (k Marker) Set(ctx context.Context, client *kube.Client, ref kube.NodeRef, marks ...Mark) error {
	return client.EditNode(ctx, ref, k.Adding(marks...))
}

// Clear removes marks from a node, as Removing says.
func (k Marker) Clear(ctx context.Context, client *kube.Client, ref kube.NodeRef, marks ...Mark) error {
	return client.EditNode(ctx, ref, k.Removing(marks...))
}

func (k Marker) list(node *corev1.Node, marks []Mark) {
	if len(marks) == 0 {
		delete(node.Annotations, string(k))
		return
	}
	names := make([]string, len(marks))
	for i, mark := range marks {
		names[i] = string(mark)
	}
	slices.Sort(names)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, string(k), strings.Join(slices.Compact(names), ","))
}
