package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// observe reads the nodes of some records live, asks the methods about their machines, and hands out the replacements.
// The others of all keep what they have seen.
func (r *Rollout) observe(ctx context.Context, cluster *step.Cluster, some, all step.Renewals, nodes []*corev1.Node) error {
	err := wait.Each(ctx, some, func(ctx context.Context, n *step.Renewal) error {
		wasGone := n.Seen.Old == nil && n.Seen.State == step.Terminated // no UID comes back
		n.Seen.Nodes = nodes
		if n.Name == "" || wasGone {
			return nil
		}
		return seeOld(ctx, cluster, n)
	})
	if err != nil {
		return err
	}
	for left := slices.Clone(some); len(left) > 0; {
		method, pool := left[0].Method, left[0].Pool
		inPool := func(n *step.Renewal) bool {
			return (n.Watched() || slices.Contains(some, n)) && n.Method == method && n.Pool == pool
		}
		if err := r.observePool(ctx, all.Where(inPool), some, nodes); err != nil {
			return err
		}
		left = slices.DeleteFunc(left, inPool)
	}
	claim(some, all, r.Criteria)
	return nil
}

func seeOld(ctx context.Context, cluster *step.Cluster, n *step.Renewal) error {
	live, err := cluster.Node(ctx, n.NodeRef)
	if err == nil {
		n.SeeOld(live)
	}
	return err
}

// observePool shows the method all of a pool's records, and updates those that are among some.
func (r *Rollout) observePool(ctx context.Context, pool, some step.Renewals, nodes []*corev1.Node) error {
	var records []step.Open
	for _, n := range pool {
		records = append(records, n.Open())
	}
	observations, err := methodIn(pool[0]).Observe(ctx, records, nodes)
	if name := pool[0].Method; err != nil && name != r.By.Procedure().Name && ctx.Err() == nil && !wait.Transient(err) {
		observations, err = unreachable{name: name, cause: err}.Observe(ctx, records, nodes)
	}
	if err != nil {
		return err
	}
	for i, n := range pool {
		if !slices.Contains(some, n) {
			continue
		}
		n.Seen.Observation = observations[i]
		if n.Seen.Rejoined != nil {
			n.SeeOld(n.Seen.Rejoined)
		}
	}
	return nil
}
