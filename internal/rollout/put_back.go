package rollout

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// NotUndone holds the errors of PutBack.
type NotUndone struct{ Pods, Marks error }

// PutBack is how a roll or a guard that stops returns nodes to service: it gives pods back to their ReplicaSets, removes the
// placeholders, and then has lift take the marks off each node. It does the last even if the others fail.
func PutBack(ctx context.Context, client *kube.Client, nodes []*corev1.Node, lift func(*corev1.Node), spared ...*corev1.Pod) NotUndone {
	pods := drain.RestorePods(ctx, client, spared...)
	placeholders := drain.RemovePlaceholders(ctx, client, "")
	return NotUndone{Pods: pods, Marks: cmp.Or(liftMarks(ctx, client, nodes, lift), placeholders)}
}

func liftMarks(ctx context.Context, client *kube.Client, nodes []*corev1.Node, lift func(*corev1.Node)) error {
	return wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
		return client.EditNode(ctx, kube.RefTo(node), lift)
	})
}

// Err is nil if all was undone.
func (n NotUndone) Err() error { return cmp.Or(n.Pods, n.Marks) }

// Sentences say what is left.
func (n NotUndone) Sentences() (sentences []string) {
	if n.Pods != nil {
		sentences = append(sentences, "Pods may run outside their ReplicaSets, until the next run: "+wait.Explain(n.Pods)[0].Cause+".")
	}
	if n.Marks != nil {
		sentences = append(sentences, "Nodes may still be cordoned or tainted, until the next run: "+wait.Explain(n.Marks)[0].Cause+".")
	}
	return sentences
}

// putBack is PutBack for the nodes as they are now. After a success it gives back no pod, and a guard's nodes stay cordoned.
func (r *run) putBack(ctx context.Context, succeeded bool, spared ...*corev1.Pod) NotUndone {
	r.inspectInPlace(ctx, slices.Concat(r.ended, r.renewals.Where((*step.Renewal).InFlight)))
	nodes, err := r.cluster.AllNodes(ctx)
	if succeeded && r.roll.Procedure.OnlyEmpties() {
		nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return len(r.roll.Procedure.Marks.On(node)) > 0 })
	}
	if succeeded {
		return NotUndone{Marks: cmp.Or(err, r.unmark(ctx, nodes))}
	}
	marked, lift := r.markedAmong(nodes)
	left := PutBack(ctx, r.cluster.Client, marked, lift, spared...)
	left.Marks = cmp.Or(err, left.Marks)
	return left
}

// inspectInPlace finds out which of the nodes that were stopped before their gates are well enough to be uncordoned.
func (r *run) inspectInPlace(ctx context.Context, stopped step.Renewals) {
	stopped = stopped.Where(func(n *step.Renewal) bool {
		return n.Phase != step.Closed && n.IsInPlace() && (n.Stage == record.Drain || n.Stage == record.Renew)
	})
	pass := r.roll.NewPass(ctx, r.nodes, r.renewals)
	_ = wait.Each(ctx, stopped, func(ctx context.Context, n *step.Renewal) error {
		n.Healthy = false
		if seeOld(ctx, r.cluster, n) == nil {
			_ = pass.Inspect(ctx, n) // a node that cannot be judged stays cordoned
		}
		return nil
	})
}

// unmark removes the marks of every rollout, also a killed one's, and those that this run's own kind has left on its
// selection. It spares the nodes that must stay cordoned.
func (r *run) unmark(ctx context.Context, nodes []*corev1.Node) error {
	marked, lift := r.markedAmong(nodes)
	return liftMarks(ctx, r.cluster.Client, marked, lift)
}

func (r *run) markedAmong(nodes []*corev1.Node) (marked []*corev1.Node, lift func(*corev1.Node)) {
	own, selected, kept := r.roll.Procedure.Marks.Marker, sets.New[types.UID](), sets.New[types.UID]()
	for _, node := range r.status.Selected {
		selected.Insert(node.UID)
	}
	for _, n := range r.renewals.Where((*step.Renewal).KeepsCordon) {
		kept.Insert(n.UID)
	}
	for _, node := range nodes {
		if !kept.Has(node.UID) && (hasMarksToLift(node, r.keepsHold(node), r.renewals) || own != step.Marker && selected.Has(node.UID) && len(own.On(node)) > 0) {
			marked = append(marked, node)
		}
	}
	// Cordons go first, in case time runs out.
	slices.SortStableFunc(marked, func(a, b *corev1.Node) int { return len(own.On(b)) - len(own.On(a)) })
	return marked, func(node *corev1.Node) {
		r.liftRollMarks(node)
		if selected.Has(node.UID) {
			r.sparingOpen(node, r.roll.Procedure.Marks.Undo)
		}
	}
}

// liftRollMarks leaves the hold of a node that keeps it, and gives a bad node back the one that its cordon took the place of.
func (r *run) liftRollMarks(node *corev1.Node) {
	r.sparingOpen(node, drain.LiftAllButHold)
	switch {
	case !r.keepsHold(node):
		drain.LiftHold(node)
	case r.atFault.Has(node.Name) && r.bad.Has(node.UID) && !drain.IsHeld(node):
		drain.Holding(drain.Hold)(node)
	}
}

func (r *run) sparingOpen(node *corev1.Node, lift func(*corev1.Node)) {
	step.Marker.Sparing(r.renewals.OpenMarks(node.UID), lift)(node)
}

func (r *run) keepsHold(node *corev1.Node) bool {
	return r.renewals.Hold(node.UID) || r.atFault.Has(node.Name) || r.Paused && r.status.Rollback.bad().Has(node.UID)
}

func hasMarksToLift(node *corev1.Node, keepsHold bool, open step.Renewals) bool {
	if keepsHold {
		node = drain.Unheld(node)
	}
	toLift := func(mark drain.Mark) bool { return !slices.Contains(open.OpenMarks(node.UID), mark) }
	return slices.ContainsFunc(step.Marker.On(node), toLift) || drain.IsHeld(node)
}

// removePlaceholders is for those of a run that was killed.
func (r *run) removePlaceholders(ctx context.Context) error {
	if !r.roll.Procedure.Drains() {
		return nil
	}
	return wait.Fail("Cannot remove the placeholders of an earlier run", drain.RemovePlaceholders(ctx, r.cluster.Client, ""))
}

// notResumed returns the nodes whose marks a run that is starting does not need. Unless a record has yet to pass, only a cordon
// or a hold harms.
func (r *run) notResumed() []*corev1.Node {
	rechecks := r.renewals.Any(isRechecking)
	return slices.DeleteFunc(slices.Clone(r.nodes), func(node *corev1.Node) bool {
		return r.renewals.KeepOutOfService(node.UID) || !rechecks && !slices.Contains(step.Marker.On(node), drain.Cordon) && !drain.IsHeld(node)
	})
}
