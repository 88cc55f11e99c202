package cnimigration

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// maxPasses ends a fight with another controller.
const maxPasses = 3

// Apply confines both CNIs, and returns the cluster as it then is. Each step follows from what
// the cluster says now, so a run may stop anywhere, and the next may go either way.
func Apply(ctx context.Context, lease *kube.Lease, m Migration) (*Plan, error) {
	for pass := 0; ; pass++ {
		plan, err := unblockedPlan(ctx, lease.Client, m)
		if err != nil {
			return nil, err
		}
		pending := plan.Pending()
		if len(pending) == 0 {
			return plan, nil
		}
		if pass == maxPasses {
			return nil, wait.Problem{
				Code: "changes_reverted", Object: "The cluster",
				Cause:  "does not keep the provider's changes; still pending: " + wait.Names(slices.Sorted(maps.Keys(pending))),
				Remedy: "Find the operator or admission webhook that rewrites them, and make the change there.",
			}
		}
		if err := plan.advance(ctx); err != nil {
			return nil, err
		}
		if !plan.needsFallback() { // otherwise the next pass ends this first apply
			m.Applied = m.Confinement
		}
	}
}

func unblockedPlan(ctx context.Context, client *kube.Client, m Migration) (plan *Plan, err error) {
	err = wait.Retry(ctx, func(ctx context.Context) (err error) {
		plan, err = NewPlan(ctx, client, m)
		return err
	})
	if err != nil {
		return nil, err
	}
	return plan, plan.Blockers().Err()
}

func (p *Plan) advance(ctx context.Context) error {
	if err := p.removeProbes(ctx); err != nil {
		return err
	}
	if err := p.label(ctx); err != nil {
		return err
	}
	if operated := p.operated(); operated != nil {
		return errors.Join(p.awaitController(ctx), operated)
	}
	var err error
	switch {
	case len(p.unconfined()) > 0:
		err = p.confine(ctx)
	case p.hasFallback: // in a pass of its own, which has labelled the nodes that the fallback serves
		err = p.removeFallback(ctx)
	}
	if err != nil {
		return &wait.Failure{Summary: "Cannot confine the CNIs", Err: err, Outcome: p.undo(ctx)}
	}
	return nil
}

func (p *Plan) confine(ctx context.Context) error {
	if p.needsFallback() {
		if err := p.addFallback(ctx); err != nil {
			return err
		}
	}
	if err := p.prepare(ctx); err != nil {
		return err
	}
	for _, c := range p.unconfined() {
		if err := c.Confine(ctx, p.Confinement); err != nil {
			return err
		}
	}
	return nil
}

// undo gives the nodes that join back to the old CNI, if the apply has only held it or has no other CNI for them.
func (p *Plan) undo(ctx context.Context) (outcome string) {
	ctx, cancel := wait.Cleanup(ctx)
	defer cancel()
	now, err := NewPlan(ctx, p.client, p.Migration)
	switch {
	case err != nil:
	case p.Applied == (daemonset.Confinement{}) && now.StrandsJoiners(): // Terraform keeps no state of a first apply that fails
		err = now.free(ctx)
	case now.from.exists() && !now.from.Selects(p.Confinement):
		err = now.release(ctx)
	default:
		return joinersWait
	}
	if err != nil {
		return joinersWait
	}
	return "The old CNI serves the same nodes as before, and those that join."
}

// release ends a hold.
func (p *Plan) release(ctx context.Context) error {
	if err := p.from.Release(ctx, p.Confinement); err != nil {
		return err
	}
	return p.removeFallback(ctx)
}

const joinersWait = "Every node has kept its CNI. One that joins may stay NotReady until an apply succeeds."

func (p *Plan) label(ctx context.Context) error {
	mislabelled := p.where(placed.mislabelled)
	err := wait.Each(ctx, mislabelled, func(ctx context.Context, n placed) error {
		return p.client.EditNode(ctx, kube.RefTo(n), func(node *corev1.Node) {
			delete(node.Labels, daemonset.CNILabel)
			if n.keeps == oldCNI {
				metav1.SetMetaDataLabel(&node.ObjectMeta, daemonset.CNILabel, daemonset.LabelValue(p.From))
			}
		})
	})
	if err != nil {
		return err
	}
	return p.awaitOriginal(ctx, slices.DeleteFunc(mislabelled, func(n placed) bool { return n.keeps != oldCNI || !p.fallbackServes(n.Node) }))
}

// prepare returns once the controller has seen a label on every node that has, or can still get, a pod of the old CNI.
// A node may join at any moment, so the old CNI is first kept from starting on further ones.
func (p *Plan) prepare(ctx context.Context) error {
	if !p.from.exists() || p.from.Selects(p.Confinement) {
		return p.awaitController(ctx)
	}
	if err := p.from.Hold(ctx, p.Confinement); err != nil {
		return err
	}
	now, err := unblockedPlan(ctx, p.client, p.Migration)
	if err != nil {
		return err
	}
	if err := now.label(ctx); err != nil {
		return err
	}
	return now.awaitController(ctx)
}
