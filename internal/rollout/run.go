package rollout

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// roll is one run of a rollout.
type roll struct {
	*Survey
	// planned holds the nodes that this run may still take up. It never grows, so the run ends.
	planned     sets.Set[types.UID]
	done, total int
	poolSizes   map[string]int
	// proven holds the pools whose canary has passed.
	proven map[string]bool
	// current is the batch under way.
	current *batch
	lease   *kube.Lease
}

// Run renews the nodes that are out of date now and that allowed accepts by name.
// It takes the Lease, unless there is nothing to do.
func (r *Rollout) Run(ctx context.Context, allowed func(node string) bool) error {
	first, err := r.survey(ctx)
	if err != nil {
		return err
	}
	ro := &roll{Survey: first, planned: sets.New[types.UID](), poolSizes: map[string]int{}, proven: map[string]bool{}}
	for _, node := range first.Outdated {
		if allowed(node.Name) {
			ro.planned.Insert(node.UID)
		}
	}
	if len(first.Pending()) == 0 {
		_, err := ro.admit(ctx)
		return err
	}
	return r.Kube.WithLease(ctx, "rollout "+r.owner(), nil, func(ctx context.Context, lease *kube.Lease) error {
		ro.lease = lease
		return ro.conclude(ctx, ro.proceed(ctx))
	})
}

func (r *Rollout) survey(ctx context.Context) (survey *Survey, err error) {
	err = wait.Retry(ctx, func(ctx context.Context) error {
		survey, err = r.Survey(ctx)
		return err
	})
	return survey, err
}

func (r *roll) resurvey(ctx context.Context) error {
	survey, err := r.survey(ctx)
	if err == nil {
		r.Survey = survey
	}
	return err
}

// remaining returns the planned nodes that still exist and are still out of date.
func (r *roll) remaining() []Node {
	return slices.DeleteFunc(slices.Clone(r.Outdated), func(node Node) bool { return !r.planned.Has(node.UID) })
}

// admit fixes the nodes of this run, after those of unfinished batches, and checks them all before the first is touched.
func (r *roll) admit(ctx context.Context) ([]Node, error) {
	r.total = 0
	for _, b := range r.unfinished {
		r.total += len(b.originals())
		for _, m := range slices.Concat(b.Members, b.Suspects) {
			r.planned.Delete(m.UID)
		}
	}
	nodes := r.remaining()
	if r.MaxNodes > 0 {
		nodes = nodes[:min(len(nodes), max(0, r.MaxNodes-r.total))]
	}
	r.total += len(nodes)
	r.planned.Clear()
	for _, node := range nodes {
		r.planned.Insert(node.UID)
	}
	for _, node := range r.Selected {
		r.poolSizes[r.Method.pool(node)]++
	}
	return nodes, r.check(ctx, nodes)
}

func (r *roll) check(ctx context.Context, nodes []Node) error {
	return wait.Retry(ctx, func(ctx context.Context) error {
		forecast, err := r.Preflight(ctx, nodes)
		if err != nil {
			return err
		}
		return forecast.Refusals.Err()
	})
}

func (r *roll) proceed(ctx context.Context) error {
	// Another run may have held the Lease until now.
	if err := r.resurvey(ctx); err != nil {
		return err
	}
	nodes, err := r.admit(ctx)
	if err != nil {
		return err
	}
	if r.Method == Annotate {
		return r.annotate(ctx, nodes)
	}
	if err := wait.Sleep(ctx, r.untilCutoff()); err != nil {
		return err
	}
	if err := r.awaitForeign(ctx); err != nil {
		return err
	}
	err = wait.Each(ctx, nodes, func(ctx context.Context, node Node) error {
		return marker.Set(ctx, r.Kube, kube.RefTo(node), drain.Avoid)
	})
	if err != nil {
		return err
	}
	for _, b := range r.unfinished {
		if err := r.renew(ctx, b); err != nil {
			return err
		}
	}
	for {
		if err := r.resurvey(ctx); err != nil {
			return err
		}
		nodes, surge := r.nextBatch()
		if len(nodes) == 0 {
			return nil
		}
		if err := r.check(ctx, nodes); err != nil {
			return err
		}
		if r.Method == AutoScaling {
			if err := r.unprotected(ctx, nodes); err != nil {
				return err
			}
		}
		if err := r.renew(ctx, r.newBatch(nodes, surge)); err != nil {
			return err
		}
		r.proven[r.Method.pool(nodes[0])] = !kube.IsControlPlane(nodes[0])
	}
}

// nextBatch takes nodes of one pool. Each pool has its own image, so each gets a canary.
func (r *roll) nextBatch() (nodes []Node, surge int) {
	nodes = r.remaining()
	r.total = r.done + len(nodes) // nodes that vanished no longer count
	if len(nodes) == 0 {
		return nil, 0
	}
	pool := r.Method.pool(nodes[0])
	surge, unavailable := r.pace(r.poolSizes[pool])
	switch {
	case kube.IsControlPlane(nodes[0]):
		return nodes[:1], 0
	case !r.proven[pool]:
		return nodes[:1], surge
	}
	nodes = slices.DeleteFunc(nodes, func(node Node) bool { return r.Method.pool(node) != pool })
	return nodes[:min(len(nodes), surge+unavailable, largestBatch)], surge
}

// settle keeps the listed DaemonSets' variants in step with the nodes.
func (r *roll) settle(ctx context.Context) error {
	for _, key := range r.DaemonSets() {
		if err := daemonset.Settle(ctx, r.lease, key); err != nil {
			return wait.Fail("Cannot update the placement of DaemonSet "+key.String(), err)
		}
	}
	return nil
}
