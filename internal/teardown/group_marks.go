package teardown

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const groupMarks = drain.Marker("kubecycle.io/node-group-marks")

// leavingTaint stops the DaemonSet pods of one node without an edit to their template.
var leavingTaint = corev1.Taint{Key: "kubecycle.io/leaving", Effect: corev1.TaintEffectNoExecute}

func isLeaving(taint corev1.Taint) bool { return taint.MatchTaint(&leavingTaint) }

func isMarked(node *corev1.Node) bool {
	return len(groupMarks.On(node)) > 0 || slices.ContainsFunc(node.Spec.Taints, isLeaving)
}

func (g *Group) mark(ctx context.Context, nodes []*corev1.Node, mark drain.Mark) error {
	return wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
		return groupMarks.Set(ctx, g.Kube, kube.RefTo(node), mark)
	})
}

func (g *Group) unmark(ctx context.Context, nodes []*corev1.Node) error {
	return wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
		return errors.Join(
			g.Kube.EditNode(ctx, kube.RefTo(node), func(node *corev1.Node) { node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isLeaving) }),
			groupMarks.Clear(ctx, g.Kube, kube.RefTo(node)))
	})
}

func (g *Group) undo(ctx context.Context, nodes []*corev1.Node, cause error) error {
	ctx, cancel := wait.Cleanup(ctx)
	defer cancel()
	failure := wait.AsFailure("Cannot empty the group", cause)
	failure.Outcome = "The group's nodes are back in service, and Terraform keeps the group."
	if g.unmark(ctx, nodes) != nil {
		failure.Outcome = "Terraform keeps the group. Its nodes may still be cordoned; the next run sees to that."
	}
	return failure
}

// stopDaemonPods names the pods that tolerate the taint, which run until their instance ends.
func (g *Group) stopDaemonPods(ctx context.Context, nodes []*corev1.Node) error {
	err := wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
		return g.Kube.EditNode(ctx, kube.RefTo(node), func(node *corev1.Node) {
			node.Spec.Taints = append(slices.DeleteFunc(node.Spec.Taints, isLeaving), leavingTaint)
		})
	})
	if err != nil {
		return err
	}
	var staying sets.Set[string]
	err = wait.Until(ctx, g.Drain.Timeout, func(ctx context.Context) (wait.Problems, error) {
		pods, err := g.Kube.PodsOn(ctx, namesOf(slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !kube.NodeReady(node) }))...)
		staying = sets.New[string]()
		var problems wait.Problems
		for _, pod := range pods {
			switch owner := metav1.GetControllerOf(pod); {
			case owner == nil || owner.Kind != "DaemonSet":
			case tolerates(pod, leavingTaint):
				staying.Insert(pod.Namespace + "/" + owner.Name)
			default:
				problems = append(problems, wait.Problem{
					Object: "Pod " + kube.Key(pod) + " on node " + pod.Spec.NodeName, Cause: "has not stopped yet", Remedy: "Raise drain.timeout above its grace period, then run again.",
				})
			}
		}
		return problems, err
	})
	if err == nil && staying.Len() > 0 {
		g.notes = append(g.notes, wait.Problem{
			Object: "These DaemonSets tolerate the taint " + leavingTaint.Key + ",", Cause: "so their pods run until the instances end: " + strings.Join(sets.List(staying), ", "),
		})
	}
	return err
}
