package step

import (
	"context"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
)

const uncordon Name = "uncordon"

// Uncordon puts a node that was changed in place back in service once it has passed. It may be the only one where its pods fit.
func Uncordon() Step {
	return Step{Name: uncordon, Stage: record.Verify, Doing: "uncordoning", Title: failedChecks, Run: runUncordon}
}

func runUncordon(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
	if !n.IsInPlace() || !n.Healthy || !slices.Contains(Marker.On(n.Seen.Old), drain.Cordon) {
		return Result{}, nil
	}
	if p.othersThan(n).KeepOutOfService(n.UID) {
		return Result{}, nil
	}
	n.passed = true
	return Result{}, p.Cluster.EditNode(ctx, n.NodeRef, Marker.Removing())
}
