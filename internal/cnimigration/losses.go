package cnimigration

import (
	"context"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cni"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Losses are what the switch would take away, and the user has not accepted.
type Losses struct {
	// Refused stop the apply, and Others only the rollout, if anything.
	Refused, Others wait.Problems
}

// Begins reports the first apply, which gives the new CNI the nodes that join. The way back is none.
func (p *Plan) Begins() bool {
	return p.Applied == daemonset.Confinement{} && !p.from.succeededBy(p.to)
}

// Losses stop only the apply that Begins. It reads every pod.
func (p *Plan) Losses(ctx context.Context) (Losses, error) {
	if !p.from.exists() || len(p.where(func(n placed) bool { return n.keeps == oldCNI })) == 0 {
		return Losses{}, nil
	}
	asked := cni.Switch{From: p.from.Original.DaemonSet}
	if p.to.exists() {
		asked.To = p.to.Original.DaemonSet
	}
	found, err := asked.Losses(ctx, p.client)
	accepted := func(loss cni.Loss) bool { return slices.Contains(p.Accepted, loss) }
	if p.Begins() {
		return Losses{Refused: found.Unless(accepted), Others: found.Possible(accepted)}, err
	}
	return Losses{Others: append(found.Unless(accepted), found.Possible(accepted)...)}, err
}
