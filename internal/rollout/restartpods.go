package rollout

import (
	"context"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// restartPods replaces the stale DaemonSet pods of a drained node.
type restartPods struct{ keepsMachines }

func (restartPods) String() string { return "restart_pods" }

func (restartPods) retire(ctx context.Context, r *roll, _ *batch, members []member) error {
	return wait.Retry(ctx, func(ctx context.Context) error {
		for _, key := range r.staleKeys() {
			// A controller that has not seen the template yet would recreate the old pod.
			family, err := daemonset.LoadObserved(ctx, r.Kube, key)
			if err != nil {
				return err
			}
			for _, m := range members {
				pods, err := family.PodsOn(ctx, m.Name)
				if err != nil {
					return err
				}
				if err := wait.Each(ctx, family.Stale(pods, m.Name), r.Kube.DeletePod); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
