package teardown

import (
	"context"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/nodegroup"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func isMarked(node *corev1.Node) bool {
	return len(nodegroup.Marker.On(node)) > 0 || nodegroup.Tainted(node)
}

// restore puts back in service what an earlier run left cordoned, but never what a running one has.
func (g *Group) restore(ctx context.Context, what string, nodes []*corev1.Node) error {
	if !slices.ContainsFunc(nodes, isMarked) {
		return nil
	}
	return g.WithLease(ctx, "recovery of "+what, func(ctx context.Context, _ *kube.Lease) error {
		return rollout.PutBack(ctx, g.Kube, nodes, nodegroup.Restore).Err()
	})
}

// liftHolds is for the groups that a guard has moved to, once no run of it will follow.
func (g *Group) liftHolds(ctx context.Context, names []GroupName) error {
	found, err := g.members(ctx, names...)
	if err != nil || !slices.ContainsFunc(found.nodes, drain.IsHeld) {
		return err
	}
	return g.WithLease(ctx, "recovery of "+Describe(names), func(ctx context.Context, _ *kube.Lease) error {
		return rollout.PutBack(ctx, g.Kube, found.nodes, drain.LiftHold).Err()
	})
}

// undo puts the nodes back in service, and says what it could not put back. What it has emptied of an abandoned group stays cordoned.
func (g *Group) undo(ctx context.Context, names []GroupName, found members, members *nodegroup.Members, cause error) error {
	ctx, cancel := wait.Cleanup(ctx)
	defer cancel()
	nodes := slices.DeleteFunc(slices.Clone(found.nodes), func(node *corev1.Node) bool {
		return slices.Contains(g.abandoned, found.groupOfNode(node)) && members.IsDone(node)
	})
	left := rollout.PutBack(ctx, g.Kube, nodes, nodegroup.Restore)
	outcome := "Terraform keeps " + Describe(names) + "."
	if left.Marks == nil {
		outcome = "Terraform keeps " + Describe(names) + ", whose nodes are back in service."
	}
	if len(g.staying) > 0 && len(g.Abandoned) == 0 {
		outcome += " If the new group is at fault, revert the change and apply."
	}
	if len(nodes) < len(found.nodes) {
		outcome += " The emptied nodes of " + Describe(g.Abandoned) + " stay cordoned."
	}
	failure := wait.AsFailure("Cannot empty the group", cause)
	failure.Outcome = strings.TrimSpace(strings.Join(slices.Concat([]string{outcome}, left.Sentences(), []string{failure.Outcome}), " "))
	return failure
}

// toTaint leaves out the nodes that get requests from their group's own load balancers until they are terminated.
func (g *Group) toTaint(found members) []*corev1.Node {
	return slices.DeleteFunc(slices.Clone(found.nodes), func(node *corev1.Node) bool {
		return !g.WholeCluster && (slices.Contains(found.balanced, found.groupOfNode(node)) || !isDrained(node))
	})
}

func (g *Group) stopDaemonPods(ctx context.Context, lease *kube.Lease, found members) error {
	nodes := g.toTaint(found)
	err := wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
		return lease.EditNode(ctx, kube.RefTo(node), nodegroup.AddTaint)
	})
	if err != nil {
		return err
	}
	return g.awaitDaemonPods(ctx, nodes)
}

// awaitDaemonPods names the pods that tolerate the taint, which run until their instance is terminated.
func (g *Group) awaitDaemonPods(ctx context.Context, nodes []*corev1.Node) error {
	var staying sets.Set[string]
	var abandoned wait.Problems
	ready := namesOf(slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !kube.NodeReady(node) }))
	err := wait.Until(ctx, g.Drain.Timeout, func(ctx context.Context) (wait.Problems, error) {
		pods, err := g.Kube.PodsOn(ctx, ready...)
		staying, abandoned = sets.New[string](), nil
		var problems wait.Problems
		for _, pod := range pods {
			switch owner := metav1.GetControllerOf(pod); {
			case owner == nil || owner.Kind != "DaemonSet":
			case schedulinghelper.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, new(nodegroup.Taint()), true):
				staying.Insert(pod.Namespace + "/" + owner.Name)
			case g.WholeCluster && kube.Overdue(pod, evacuate.Patience(g.Drain.Timeout, g.ControllerTimeout)):
				abandoned = append(abandoned, evacuate.Abandoned(pod))
			default:
				problems = append(problems, wait.Problem{
					Code: "pod_terminating", Object: "Pod " + kube.Key(pod) + " on node " + pod.Spec.NodeName, Cause: "has not stopped yet",
					Remedy: "Raise drain.timeout above its grace period, then run again.",
				})
			}
		}
		return problems, err
	})
	g.notes = append(g.notes, abandoned...)
	if err == nil && staying.Len() > 0 {
		g.notes = append(g.notes, wait.Problem{
			Code: "daemonsets_keep_running", Object: "These DaemonSets tolerate the taint " + drain.LeavingTaint + ",",
			Cause: "so their pods run until the instances are terminated: " + strings.Join(sets.List(staying), ", "),
		})
	}
	return err
}
