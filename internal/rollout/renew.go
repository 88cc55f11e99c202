package rollout

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// renew takes a new or unfinished batch to its end. Every step is idempotent, so an
// unfinished one simply starts again, and meets the gate that stopped it before any drain.
func (r *roll) renew(ctx context.Context, b *batch) error {
	for _, m := range b.Members {
		r.planned.Delete(m.UID)
	}
	surged := func(m member) bool { return m.Surge }
	steps := []func(context.Context, *batch) error{
		func(ctx context.Context, _ *batch) error { return r.settle(ctx) },
		r.begin,
		r.discardSuspects,
		r.surge,
		// Finish the ends that an earlier run began, since the gate waits for their replacements.
		func(ctx context.Context, b *batch) error {
			return r.retire(ctx, b, b.where(func(m member) bool { return m.Ending }))
		},
		r.gateBeforeDrain,
		func(ctx context.Context, b *batch) error { return r.drain(ctx, b, b.Members) },
		func(ctx context.Context, b *batch) error {
			return r.retire(ctx, b, b.where(func(m member) bool { return !m.Surge && !m.Ending }))
		},
		r.gateAfterDrain,
		func(ctx context.Context, b *batch) error { return r.retire(ctx, b, b.where(surged)) },
		r.end,
	}
	for _, step := range steps {
		if err := step(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

func (r *roll) begin(ctx context.Context, b *batch) error {
	if err := r.save(ctx, b); err != nil {
		return err
	}
	r.current = b
	r.tell(ctx, b, "Renewing", "renewing by "+r.Method.String())
	return nil
}

func (r *roll) end(ctx context.Context, b *batch) error {
	replacements, err := r.joinedSince(ctx, b)
	if err != nil {
		return err
	}
	marked := b.where(func(m member) bool { return !m.Ending })
	for _, node := range replacements {
		marked = append(marked, member{NodeRef: kube.RefTo(node)})
	}
	if err := wait.Each(ctx, marked, func(ctx context.Context, m member) error { return marker.Clear(ctx, r.Kube, m.NodeRef) }); err != nil {
		return err
	}
	// A kill after the record is gone must not leave a variant that no plan of this resource would show.
	if r.done+len(b.originals()) >= r.total {
		if err := r.settle(ctx); err != nil {
			return err
		}
	}
	if err := r.journal().Delete(ctx, b.key()); err != nil {
		return err
	}
	r.tell(ctx, b, "Renewed", "done")
	r.done += len(b.originals())
	r.current = nil
	return nil
}

// tell reports a step of each node in the batch, as progress and as an Event.
func (r *roll) tell(ctx context.Context, b *batch, reason, text string) {
	var events sync.WaitGroup
	for i, m := range b.originals() {
		message := fmt.Sprintf("node %d of %d (%s): %s", r.done+i+1, r.total, m.Name, text)
		r.Progress(message)
		events.Go(func() { r.Kube.Event(ctx, m.Object(), corev1.EventTypeNormal, reason, message) })
	}
	events.Wait()
}

func (r *roll) drain(ctx context.Context, b *batch, members []member) error {
	members = slices.DeleteFunc(slices.Clone(members), func(m member) bool { return m.Name == "" || m.Ending })
	members, err := r.stillDue(ctx, members)
	if err != nil || len(members) == 0 {
		return err
	}
	r.tell(ctx, b, "Draining", "draining")
	err = wait.Each(ctx, members, func(ctx context.Context, m member) error {
		return marker.Set(ctx, r.Kube, m.NodeRef, drain.Cordon, drain.LeaveLoadBalancers)
	})
	if err != nil {
		return err
	}
	if err := r.awaitBalancers(ctx, b, members); err != nil {
		return err
	}
	if b.Workloads, err = b.Workloads.With(ctx, r.Kube, namesOf(members)); err != nil {
		return err
	}
	if err := r.save(ctx, b); err != nil {
		return err
	}
	// Unbounded, since the batch's size is the bound, and each drain has its own timeout.
	drains, ctx := errgroup.WithContext(ctx)
	for _, m := range members {
		drains.Go(func() error { return drain.Run(ctx, r.Kube, m.NodeRef, r.Drain) })
	}
	return drains.Wait()
}

// stillDue leaves out the nodes that are gone, or that an earlier run has already renewed in place.
func (r *roll) stillDue(ctx context.Context, members []member) ([]member, error) {
	var living []Node
	err := wait.Retry(ctx, func(ctx context.Context) (err error) {
		living, err = r.living(ctx, members)
		return err
	})
	return slices.DeleteFunc(members, func(m member) bool {
		is := func(node Node) bool { return node.UID == m.UID }
		return !slices.ContainsFunc(living, is) || !r.Method.endsMachines() && !slices.ContainsFunc(r.Outdated, is)
	}), err
}

// retire does to drained nodes what the method does.
func (r *roll) retire(ctx context.Context, b *batch, members []member) error {
	if len(members) == 0 {
		return nil
	}
	if r.Method.endsMachines() {
		// Time has passed since the drain, or another run has, so look at the nodes once more.
		err := wait.Each(ctx, members, func(ctx context.Context, m member) error {
			if m.Name == "" || m.Ending {
				return nil
			}
			if err := marker.Set(ctx, r.Kube, m.NodeRef, drain.Cordon); err != nil {
				return err
			}
			return drain.Run(ctx, r.Kube, m.NodeRef, r.Drain)
		})
		if err != nil {
			return err
		}
		for i := range b.Members {
			b.Members[i].Ending = b.Members[i].Ending || slices.Contains(members, b.Members[i])
		}
		if err := r.save(ctx, b); err != nil {
			return err
		}
	}
	return wait.Fail("Cannot retire "+b.names(), r.Method.retire(ctx, r, b, members))
}
