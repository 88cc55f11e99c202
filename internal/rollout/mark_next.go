package rollout

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// marksPerPass is how many queued nodes one pass marks, so that no drain waits for thousands.
const marksPerPass = 25

// markNext steers pods away from the nodes that are next, once no earlier record may need them.
func (r *run) markNext(ctx context.Context) error {
	if !r.renewals.Any(func(n *step.Renewal) bool { return n.Phase == step.Working && n.Origin != step.Repair }) {
		return nil
	}
	refs, marks := r.nextToMark(), r.roll.Procedure.Marks
	err := wait.Each(ctx, refs, func(ctx context.Context, ref kube.NodeRef) error {
		return r.cluster.EditNode(ctx, ref, marks.Adding(marks.Next...))
	})
	if err != nil {
		return err
	}
	if r.marked == nil {
		r.marked = sets.New[types.UID]()
	}
	for _, ref := range refs {
		r.marked.Insert(ref.UID)
	}
	return nil
}

// nextToMark goes by the queue's order. A guard marks all at once, since its canary proves nothing if the pods can land on an old node.
func (r *run) nextToMark() (refs []kube.NodeRef) {
	allAtOnce := r.roll.Procedure.OnlyEmpties()
	for _, node := range r.queue {
		if (allAtOnce || len(refs) < marksPerPass) && !r.marked.Has(node.UID) {
			refs = append(refs, kube.RefTo(node))
		}
	}
	for _, n := range r.renewals.Where(func(n *step.Renewal) bool { return n.InFlight() && n.Name != "" }) {
		if r.marked == nil || n.Origin == step.FromQueue && n.Phase == step.Admitting && !r.marked.Has(n.UID) {
			refs = append(refs, n.NodeRef)
		}
	}
	return refs
}
