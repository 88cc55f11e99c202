package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func each[T any](ctx context.Context, r *Rollout, items []T, do func(context.Context, T) error) error {
	if !r.Serial {
		return wait.Each(ctx, items, do)
	}
	for _, item := range items {
		if err := do(ctx, item); err != nil {
			return err
		}
	}
	return nil
}

func recordsOf(renewals []*renewal) []Record {
	records := make([]Record, len(renewals))
	for i, n := range renewals {
		records[i] = n.Record
	}
	return records
}

func where(renewals []*renewal, keep func(*renewal) bool) []*renewal {
	return slices.DeleteFunc(slices.Clone(renewals), func(n *renewal) bool { return !keep(n) })
}

// observe reads each record's node live, asks the methods about the machines, and hands out the replacements.
func (r *Rollout) observe(ctx context.Context, cluster Cluster, renewals []*renewal, nodes []*corev1.Node) error {
	watched := where(renewals, (*renewal).watched)
	err := each(ctx, r, watched, func(ctx context.Context, n *renewal) error {
		if n.seen.nodes = nodes; n.Name == "" || n.deleted == n.NodeRef {
			return nil
		}
		live, err := cluster.Node(ctx, n.NodeRef)
		if err != nil {
			return err
		}
		if live == nil {
			n.seen.old, n.deleted = nil, n.NodeRef
		} else {
			n.seen.old = &Node{Node: live, Machine: Machine{ID: n.Machine, Group: n.Pool}}
		}
		return nil
	})
	for len(watched) > 0 && err == nil {
		first := watched[0]
		samePool := func(n *renewal) bool { return n.Method == first.Method && n.Pool == first.Pool }
		err = r.observePool(ctx, where(watched, samePool), nodes)
		watched = slices.DeleteFunc(watched, samePool)
	}
	if err == nil {
		r.claim(renewals)
	}
	return err
}

func (r *Rollout) observePool(ctx context.Context, renewals []*renewal, nodes []*corev1.Node) error {
	open := make([]Open, len(renewals))
	for i, n := range renewals {
		if open[i].Record = n.Record; n.seen.old != nil {
			open[i].Live = n.seen.old.Node
		}
	}
	method := renewals[0].method
	observations, err := method.Observe(ctx, open, nodes)
	if name := renewals[0].Method; err != nil && name != r.Method.Traits().Name && ctx.Err() == nil && !wait.Transient(err) {
		observations, err = unreachable{name: name, cause: err}.Observe(ctx, open, nodes)
	}
	for i, observation := range observations {
		n := renewals[i]
		if n.seen.Observation = observation; observation.Rejoined != nil {
			n.NodeRef, n.evacuation, n.prepared, n.last = kube.RefTo(observation.Rejoined), nil, false, outcome{}
			n.seen.old = &Node{Node: observation.Rejoined, Machine: Machine{ID: n.Machine, Group: n.Pool}}
		}
	}
	return err
}
