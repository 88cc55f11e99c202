package rollout

import (
	"context"
	"fmt"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// awaitForeign makes sure that no node is still out of service for another rollout's unfinished
// batch. It lifts that rollout's cordons, but leaves its nodes and its record for it to finish.
func (r *roll) awaitForeign(ctx context.Context) error {
	if len(r.foreign) == 0 {
		return nil
	}
	if err := r.unmark(ctx); err != nil {
		return err
	}
	return wait.Fail("Another rollout has a node out of service", wait.Until(ctx, r.GateTimeout, func(ctx context.Context) (wait.Problems, error) {
		return wait.Gather(ctx, r.foreign, r.outOfService)
	}))
}

func (r *roll) outOfService(ctx context.Context, b *batch) (wait.Problems, error) {
	living, err := r.living(ctx, b.where(func(m member) bool { return !m.Ending && !m.Unfit && !m.Discarded }))
	if err != nil {
		return nil, err
	}
	joined, err := r.joinedSince(ctx, b)
	if err != nil {
		return nil, err
	}
	serving := 0
	for _, node := range append(living, joined...) {
		if kube.NodeReady(node.Node) {
			serving++
		}
	}
	if serving >= len(b.originals()) || b.Method == Karpenter.String() { // Karpenter replaces on demand
		return nil, nil
	}
	return wait.Problems{{
		Object: "The rollout " + b.Owner, Cause: "has not finished with " + b.names() + ", and no Ready node stands in",
		Remedy: fmt.Sprintf("Mend and apply that rollout first. If it no longer exists, remove key %s from ConfigMap kube-system/%s.", b.key(), journalName),
	}}, nil
}
