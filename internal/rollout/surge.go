package rollout

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// considerSurge decides about a surge on demand. A node whose pods need one goes on without, unless max_surge has asked for it.
func (j judgement) considerSurge(ctx context.Context) (verdict gate.Verdict, _ error) {
	n := j.n
	if n.withoutSurge = false; !n.traits.SurgesOnDemand || !n.willSurge() || n.surged() {
		return verdict, nil
	}
	if n.withoutSurge = true; n.seen.old == nil {
		return verdict, nil
	}
	found, err := j.cluster.Forecast(ctx, j.requestFor(n))
	if err != nil || !found.MayWait {
		return verdict, err
	}
	obstacles, err := n.method.SurgeObstacles(ctx, *n.seen.old)
	if n.withoutSurge = len(obstacles) > 0; j.MaxSurge != nil {
		verdict.Problems = obstacles
	}
	return verdict, err
}

// surgeObstacles asks about the first node of each pool.
func (r *Rollout) surgeObstacles(ctx context.Context, nodes []Node) (pools sets.Set[string], obstacles wait.Problems, _ error) {
	pools, asked := sets.New[string](), sets.New[string]()
	if !r.Method.Traits().SurgesOnDemand || r.MaxSurge != nil && kube.IsZero(r.MaxSurge) {
		return pools, nil, nil
	}
	for _, node := range nodes {
		if pool := r.Method.Pool(node); !asked.Has(pool) {
			found, err := r.Method.SurgeObstacles(ctx, node)
			if err != nil {
				return nil, nil, err
			}
			if asked.Insert(pool); len(found) > 0 {
				pools, obstacles = pools.Insert(pool), append(obstacles, found...)
			}
		}
	}
	return pools, obstacles, nil
}
