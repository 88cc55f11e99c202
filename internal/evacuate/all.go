package evacuate

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// ForTeardown is the drain of a cluster that is going away, where nothing could satisfy a budget and no pod comes back.
func ForTeardown(timeout time.Duration) drain.Options {
	return drain.Options{Timeout: timeout, IgnoreBudgets: true, DeleteEmptyDirData: true, EvictUnmanagedPods: true}
}

// All empties nodes side by side, with ForTeardown. It cordons every one before it drains any, and lists them again
// until no more have joined.
func All(
	ctx context.Context, lease *kube.Lease, marker drain.Marker, timeout time.Duration, list func(context.Context) ([]*corev1.Node, error),
) error {
	for drained := sets.New[types.UID](); ; {
		nodes, err := list(ctx)
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return drained.Has(node.UID) })
		if err != nil || len(nodes) == 0 {
			return err
		}
		err = wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
			return marker.Set(ctx, lease.Client, kube.RefTo(node), drain.Cordon)
		})
		if err != nil {
			return err
		}
		err = wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
			return drain.Run(ctx, lease.Client, kube.RefTo(node), ForTeardown(timeout))
		})
		if err != nil {
			return err
		}
		for _, node := range nodes {
			drained.Insert(node.UID)
		}
	}
}
