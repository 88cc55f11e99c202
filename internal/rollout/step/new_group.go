package step

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// startUp is how long a new node's taints are taken for those that its DaemonSets lift. The gates judge any that stay.
const startUp = 2 * time.Minute

// NewGroup is one that was added to take the pods of a guard's nodes.
type NewGroup interface {
	Has(node *corev1.Node) bool
	// Grow gives it a first node, or else its whole size, and says what it lacks of that among these nodes.
	Grow(ctx context.Context, nodes []*corev1.Node, whole bool) (wait.Problems, error)
	// Expected is how many nodes Grow has yet to add.
	Expected() int
}

// growNewGroup asks for the whole size once a canary has passed, or if a pod of the canary would otherwise have no room.
func (p *Pass) growNewGroup(ctx context.Context, n *Renewal) (wait.Problems, error) {
	if p.NewGroup == nil || n.Seen.Old == nil {
		return nil, nil
	}
	pods, err := p.Cluster.PodsOn(ctx, n.Name)
	if err != nil {
		return nil, err
	}
	tolerance := health.ToleranceOf(n.Seen.Old.Node, pods)
	started := slices.DeleteFunc(slices.Clone(p.Nodes), func(node *corev1.Node) bool {
		return time.Since(node.CreationTimestamp.Time) < startUp && len(tolerance.Barring(node)) > 0
	})
	whole := p.hasPassedIn(n.Pool)
	if problems, err := p.NewGroup.Grow(ctx, started, whole); err != nil || len(problems) > 0 || whole || p.NewGroup.Expected() == 0 {
		return problems, err
	}
	found, err := p.Cluster.Forecast(ctx, p.requestFor(n))
	if err != nil || !found.MayWait && len(found.Unplaced) == 0 {
		return nil, err
	}
	return p.NewGroup.Grow(ctx, started, true)
}
