package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// conclude puts back in service what the run has not ended, however the run went, and says where things stand.
func (r *roll) conclude(ctx context.Context, cause error) error {
	cleanup, cancel := wait.Cleanup(ctx)
	defer cancel()
	if ctx.Err() == nil {
		cleanup = ctx // thousands of marks may take longer than an interrupted run should
	}
	unmarked := r.unmark(cleanup)
	if cause == nil {
		if unmarked != nil {
			return unmarked
		}
		return r.settle(ctx)
	}

	failure := wait.AsFailure("Cannot renew the nodes", cause)
	outcome := []string{fmt.Sprintf("Done: %d of %s.", r.done, wait.Count(r.total, "node"))}
	if r.current != nil {
		outcome = append(outcome, r.current.standing(unmarked == nil)...)
		r.Kube.Event(cleanup, r.current.Members[0].Object(), "Warning", "RollStopped", failure.Summary)
		// A replacement on the old runtime has no working CNI until this has run.
		if ctx.Err() == nil && r.settle(ctx) != nil {
			outcome = append(outcome, "The DaemonSets' placement could not be brought up to date.")
		}
	}
	if unmarked != nil {
		outcome = append(outcome, "Nodes may still be cordoned or tainted, until the next apply: "+wait.Explain(unmarked)[0].Cause+".")
	}
	return &wait.Failure{Summary: failure.Summary, Err: failure.Err, Outcome: strings.Join(outcome, " ")}
}

func (b *batch) standing(uncordoned bool) []string {
	var sentences []string
	switch {
	case slices.ContainsFunc(b.Members, func(m member) bool { return m.Unfit }):
		sentences = append(sentences, "What is not healthy of "+b.names()+" stays cordoned until an apply finds it healthy.")
	case slices.ContainsFunc(b.originals(), func(m member) bool { return m.Ending }):
		sentences = append(sentences, "No node after "+b.names()+" was touched.")
	case uncordoned:
		sentences = append(sentences, "The roll left no cordon on "+b.names()+", and terminated nothing there.")
	}
	for _, m := range b.where(func(m member) bool { return m.Surge && !m.Ending }) {
		sentences = append(sentences, fmt.Sprintf("Instance %s may be detached from group %s; the next apply goes on with it.", m.Instance, b.Pool))
	}
	return sentences
}

// unmark lifts the marks of every rollout, also a killed one's, except on nodes that are unfit or being ended.
func (r *roll) unmark(ctx context.Context) error {
	batches, err := r.journal().Load(ctx)
	if err != nil {
		return err
	}
	kept := sets.New[types.UID]()
	for _, b := range batches {
		for _, m := range b.where(func(m member) bool { return m.Ending || m.Unfit }) {
			kept.Insert(m.UID)
		}
	}
	nodes, err := r.Kube.NodeMetadata(ctx, labels.Everything())
	if err != nil {
		return err
	}
	nodes = slices.DeleteFunc(nodes, func(node *metav1.PartialObjectMetadata) bool {
		return len(marker.On(node)) == 0 || kept.Has(node.UID)
	})
	// Cordons go first, in case time runs out.
	slices.SortStableFunc(nodes, func(a, b *metav1.PartialObjectMetadata) int { return len(marker.On(b)) - len(marker.On(a)) })
	return wait.Each(ctx, nodes, func(ctx context.Context, node *metav1.PartialObjectMetadata) error {
		return marker.Clear(ctx, r.Kube, kube.RefTo(node))
	})
}
