package teardown

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/vpccni"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Status is what the cluster has on record about a guard's steps.
type Status struct {
	// Held are the steps that no later guard has taken over.
	Held []Step
	// Progress gives "started" or "finished" for each of those that a teardown has reached.
	Progress map[string]string
}

// Status reads the record.
func (g *Cluster) Status(ctx context.Context) (Status, error) {
	records, err := g.records().Load(ctx)
	status := Status{Progress: map[string]string{}}
	for _, step := range g.ordered() {
		if g.holds(records[step.holderKey()]) || g.Guard == "" {
			status.Held = append(status.Held, step)
			if state := records[step.stateKey()].State; state != "" {
				status.Progress[string(step)] = state
			}
		}
	}
	return status, err
}

// Claim makes this guard the holder of its steps and of no others.
func (g *Cluster) Claim(ctx context.Context) error {
	records, err := g.records().Load(ctx)
	for _, step := range Steps {
		switch wanted, held := slices.Contains(g.Steps, step), records[step.holderKey()].Holder == g.Guard; {
		case err != nil:
		case wanted && !held:
			err = g.records().Save(ctx, step.holderKey(), record{Holder: g.Guard})
		case held && !wanted:
			err = g.records().Delete(ctx, step.holderKey())
		}
	}
	return err
}

// Release undoes an abandoned teardown, and gives up the guard's steps.
func (g *Cluster) Release(ctx context.Context) error {
	if err := g.Recover(ctx); err != nil {
		return err
	}
	g.Steps = nil
	return g.Claim(ctx)
}

// Recover undoes what can be undone of an abandoned teardown of the guard's steps: nodes
// are uncordoned, and the add-on and the DaemonSets run again. Deleted objects stay deleted.
func (g *Cluster) Recover(ctx context.Context) error {
	status, err := g.Status(ctx)
	if err != nil || len(status.Progress) == 0 {
		return err
	}
	return g.WithLease(ctx, "recovery of "+g.Name, func(ctx context.Context, _ *kube.Lease) error {
		g.report(ctx, "Undoing an abandoned teardown")
		_, allNodes := status.Progress[string(Nodes)]
		_, karpenterNodes := status.Progress[string(Karpenter)]
		marked, err := g.nodes(ctx, func(node *corev1.Node) bool {
			return len(clusterMarks.On(node)) > 0 && (allNodes || karpenterNodes && isKarpenters(node))
		})
		if err == nil { // first, since a DaemonSet's admission may need a webhook's pods
			err = wait.Each(ctx, marked, func(ctx context.Context, node *corev1.Node) error {
				return clusterMarks.Clear(ctx, g.Kube, kube.RefTo(node))
			})
		}
		if err == nil && allNodes {
			err = g.restartDaemonSets(ctx)
		}
		for step := range status.Progress {
			if err == nil {
				err = g.records().Delete(ctx, Step(step).stateKey())
			}
		}
		return err
	})
}

func (g *Cluster) restartDaemonSets(ctx context.Context) error {
	if err := stopper.Release(ctx, g.Kube, vpccni.Is); err != nil {
		return err
	}
	if err := stopper.Release(ctx, g.Kube, func(*appsv1.DaemonSet) bool { return true }); err != nil {
		return err
	}
	records, err := g.records().Load(ctx)
	if err != nil || records[addonKey].Addon == nil {
		return err
	}
	if err := g.addon().Restore(ctx, *records[addonKey].Addon); err != nil {
		return err
	}
	return g.records().Delete(ctx, addonKey)
}
