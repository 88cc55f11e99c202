package cnimigration

import (
	"context"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// StrandsJoiners reports a migration that keeps the old CNI off the nodes that join, and has no other CNI for them.
// A node that is Ready without the old CNI has some other one, beside which the old one must not start.
func (p *Plan) StrandsJoiners() bool {
	if !p.from.exists() || p.to.exists() || len(p.others) > 0 || !p.from.succeededBy(p.to) {
		return false
	}
	return !slices.ContainsFunc(p.nodes, func(n placed) bool {
		return n.serving == neither && kube.NodeReady(n.Node) && p.from.WouldRunOn(n.Node)
	})
}

// Abandon gives every node back to the old CNI, if StrandsJoiners. Otherwise it changes nothing, since freeing either
// DaemonSet would start it beside the other.
func Abandon(ctx context.Context, lease *kube.Lease, m Migration) error {
	plan, err := NewPlan(ctx, lease.Client, m)
	if err != nil || !plan.StrandsJoiners() {
		return err
	}
	return plan.free(ctx)
}

func (p *Plan) free(ctx context.Context) error {
	if err := p.from.Free(ctx); err != nil {
		return err
	}
	if err := p.removeFallback(ctx); err != nil {
		return err
	}
	return p.removeProbes(ctx)
}
