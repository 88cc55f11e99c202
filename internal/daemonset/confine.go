package daemonset

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Hold returns once the family can start no further pod on a node that lacks CNILabel. Confine or Release ends that.
func (f *Family) Hold(ctx context.Context, c Confinement) error {
	return f.editFrozen(ctx, c, hold)
}

// Confine gives the family its side's node affinity, and restarts no pod. The controller must
// have seen the labels, since it deletes a pod at once from a node that it thinks is not selected.
func (f *Family) Confine(ctx context.Context, c Confinement) error {
	return f.editAndThaw(ctx, c, func(ds *appsv1.DaemonSet) {
		unhold(ds)
		restrict(ds, c.Requirement(f.Key()))
	})
}

// Release undoes Hold.
func (f *Family) Release(ctx context.Context, c Confinement) error {
	return f.editAndThaw(ctx, c, unhold)
}

// Free undoes Hold and Confine, and restarts no pod.
func (f *Family) Free(ctx context.Context) error {
	return f.editAndThaw(ctx, Confinement{}, unconfine)
}

// editFrozen changes every member's template under OnDelete, and waits for the controller to see that.
func (f *Family) editFrozen(ctx context.Context, c Confinement, change func(*appsv1.DaemonSet)) error {
	// The original goes first, since its record says that the strategy is to come back.
	for _, member := range f.Members() {
		err := f.edit(ctx, member, func(ds *appsv1.DaemonSet, r *record) {
			r.Frozen = r.Frozen || ds.Spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType
			r.Confining, r.Successor = true, c.successor(f.Key())
			ds.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
			change(ds)
		})
		if err != nil {
			return err
		}
	}
	_, err := LoadObserved(ctx, f.client, f.Key())
	return err
}

func (f *Family) editAndThaw(ctx context.Context, c Confinement, change func(*appsv1.DaemonSet)) error {
	if err := f.editFrozen(ctx, c, change); err != nil {
		return err
	}
	var last *Plan
	err := f.await(ctx, controllerTimeout, Spec{}, func(ctx context.Context, now *Plan) (wait.Problems, error) {
		last = now
		// They would stay Pending for good, or start beside the other CNI once the node gets a label.
		if err := wait.Each(ctx, now.held(), f.client.DeletePod); err != nil {
			return nil, err
		}
		return now.stamp(ctx, now.record.Frozen)
	})
	if err != nil {
		return err
	}
	for _, member := range slices.Backward(last.Members()) {
		err := f.edit(ctx, member, func(ds *appsv1.DaemonSet, r *record) {
			ds.Spec.UpdateStrategy.Type = last.Applied().Strategy
			r.Frozen, r.Confining = false, false
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) held() (held []*corev1.Pod) {
	for _, node := range p.nodes {
		for _, pod := range p.pods[node.Name] {
			if p.ownerOf(pod) != nil && waitsForLabel(&pod.Spec, node) {
				held = append(held, pod)
			}
		}
	}
	return held
}

// edit changes one member as it is now. Only the original keeps a record.
func (f *Family) edit(ctx context.Context, member *Member, change func(*appsv1.DaemonSet, *record)) error {
	return wait.Retry(ctx, func(ctx context.Context) error {
		live, err := f.reread(ctx, member)
		if err != nil {
			return err
		}
		stored, err := recordOf(live)
		if err != nil {
			return err
		}
		wanted, err := live.with(func(ds *appsv1.DaemonSet) {
			if change(ds, &stored); !IsVariant(ds) {
				stored.writeTo(ds)
			}
		})
		if err != nil {
			return err
		}
		return update(ctx, f.client, live, wanted)
	})
}
