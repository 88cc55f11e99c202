package step

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// markOld comes before a surge is asked for.
func (p *Pass) markOld(ctx context.Context, n *Renewal) error {
	marks := n.Procedure.Marks.Open
	if !n.Stored() || n.Seen.Old == nil || n.TerminationBegan() || areOn(marks, n.Seen.Old.Node) {
		return nil
	}
	return p.Cluster.EditNode(ctx, n.NodeRef, Marker.Adding(marks...))
}

func areOn(marks []drain.Mark, node *corev1.Node) bool {
	return !slices.ContainsFunc(marks, func(mark drain.Mark) bool { return !mark.IsOn(node) })
}

// OpenMarks returns those that stay on a node, since one of them is open.
func (all Renewals) OpenMarks(node types.UID) (marks []drain.Mark) {
	for _, n := range all {
		if n.Stored() && (n.UID == node || n.Replacement.UID == node && n.Failure.Gate != "") {
			marks = append(marks, n.Procedure.Marks.Open...)
		}
	}
	return marks
}

// markReplacement keeps an autoscaler from removing a replacement, and workloads off a surge, as soon as it has joined,
// whichever step its node is at.
func (p *Pass) markReplacement(ctx context.Context, n *Renewal) error {
	node := n.ServingNode()
	if node == nil || !n.IsReplaced() {
		return nil
	}
	marks := n.Procedure.Marks.Replacement
	if n.Surge {
		marks = n.Procedure.Marks.Surge
	}
	if !n.canUninitialize {
		marks = slices.DeleteFunc(slices.Clone(marks), func(mark drain.Mark) bool { return mark == drain.Uninitialized })
	}
	if n.Phase == Working && n.Stage == record.Surge && !n.passed && n.oldNodeServes() && !drain.IsHeld(node.Node) {
		marks = append(slices.Clip(marks), drain.Hold)
	}
	if areOn(marks, node.Node) {
		return nil
	}
	return p.editServing(ctx, n, Marker.Adding(marks...))
}

// judgeNode is checkNode, and holds the node for as long as it fails. The exceptions are the last that takes pods, and one that
// pods are waiting for and that is only starting. What an earlier run has held stays so until its record is finished.
func (p *Pass) judgeNode(ctx context.Context, n *Renewal) error {
	if err := p.checkNode(ctx, n); err != nil {
		return err
	}
	node := n.ServingNode()
	if node == nil || node.Node == nil || slices.Contains(Marker.On(node), drain.Cordon) || p.othersThan(n).KeepOutOfService(node.UID) {
		return nil
	}
	if err := p.replaceStalePods(ctx, n); err != nil {
		return err
	}
	switch passes := n.NodeVerdict.Passed(); {
	case !passes && n.passed && !AnotherTakesPods(p.Nodes, node.Name):
	case !passes && (n.passed || drain.IsHeld(node.Node) || n.Surge && n.oldNodeServes()):
		change, err := p.Cluster.Holding(ctx, node.Node, n.NodeVerdict.Problems)
		if err != nil {
			return err
		}
		return p.editServing(ctx, n, change)
	case passes && n.Phase == Working && n.Stage != record.Surge:
		n.passed = true
		return p.liftHold(ctx, n)
	}
	return nil
}

// AnotherTakesPods reports whether the named node can be held without leaving pods nowhere to go.
func AnotherTakesPods(nodes []*corev1.Node, name string) bool {
	return slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
		return node.Name != name && health.Serves(node) && !node.Spec.Unschedulable && !drain.IsHeld(node)
	})
}

// Holding is the change that keeps workloads off a node with these problems, and lets on the DaemonSet pods that it lacks.
func (c *Cluster) Holding(ctx context.Context, node *corev1.Node, problems wait.Problems) (func(*corev1.Node), error) {
	lacking := slices.DeleteFunc(slices.Clone(problems), func(problem wait.Problem) bool { return problem.Source.Kind != "DaemonSet" })
	if len(lacking) == 0 {
		withoutHostname, err := c.holdsWithoutHostname(ctx, node)
		if withoutHostname {
			return drain.Holding(drain.Hold, drain.NoHostname), err
		}
		return drain.Holding(drain.Hold), err
	}
	daemons, err := c.Daemons(ctx)
	tainted := drain.Unheld(node).DeepCopy()
	drain.Holding(drain.Hold)(tainted)
	for _, problem := range lacking {
		if daemon := daemons[problem.Source.Namespace+"/"+problem.Source.Name]; daemon != nil && !daemonset.RunsOn(daemon.DaemonSet, tainted) {
			return drain.Holding(drain.HoldByCordon), err
		}
	}
	return drain.Holding(drain.Hold), err
}

// holdsWithoutHostname asks once for each node, since the answer takes every pod of the cluster.
func (c *Cluster) holdsWithoutHostname(ctx context.Context, node *corev1.Node) (bool, error) {
	if answer, known := c.withoutHostname.Load(node.UID); known {
		return answer.(bool), nil
	}
	answer, err := c.HoldsWithoutHostname(ctx, node)
	if err == nil {
		c.withoutHostname.Store(node.UID, answer)
	}
	return answer, err
}

func (p *Pass) liftHold(ctx context.Context, n *Renewal) error {
	if node := n.ServingNode(); node == nil || !drain.IsHeld(node.Node) {
		return nil
	}
	return p.editServing(ctx, n, drain.LiftHold)
}

// editServing makes no call if the node is as wanted already.
func (p *Pass) editServing(ctx context.Context, n *Renewal, change func(*corev1.Node)) error {
	node := *n.ServingNode()
	if patch, err := kube.PatchFor(node.Node, change); patch == nil {
		return err
	}
	edited, err := p.Cluster.EditedNode(ctx, kube.RefTo(node), change)
	if edited == nil {
		return err
	}
	node.Node = edited
	if n.IsInPlace() {
		n.Seen.Old = &node
	} else {
		n.Seen.Replacement = &node
	}
	return nil
}

// Hold reports a node that keeps its hold, if it has one, since one of them is open.
func (all Renewals) Hold(node types.UID) bool {
	return all.Any(func(n *Renewal) bool {
		return n.Stored() && (n.Replacement.UID == node || n.InPlace && n.UID == node && n.Stage != record.Drain)
	})
}

// oldNodeStays reports an old node that has been neither changed nor terminated.
func (n *Renewal) oldNodeStays() bool {
	return n.Seen.Old != nil && !n.MayBeTerminating() && (!n.IsInPlace() || n.Stage == record.Drain && !n.Renewed)
}

func (n *Renewal) oldNodeServes() bool { return n.oldNodeStays() && kube.NodeReady(n.Seen.Old.Node) }

// CanGoBack reports a record whose pods have their old node to return to.
func (n *Renewal) CanGoBack() bool { return n.oldNodeServes() && !n.KeepsCordon() }

// NewNode is the node that the record has brought about, or nil.
func (n *Renewal) NewNode() *corev1.Node {
	if node := n.ServingNode(); node != nil && (!n.IsInPlace() || !n.oldNodeStays()) {
		return node.Node
	}
	return nil
}
