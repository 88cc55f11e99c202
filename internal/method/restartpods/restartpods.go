// Package restartpods replaces the stale DaemonSet pods of a drained node.
package restartpods

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Method implements rollout.Method.
type Method struct {
	rollout.Basic
	DaemonSets []types.NamespacedName
}

// Traits implements rollout.Method.
func (Method) Traits() rollout.Traits {
	traits := rollout.BasicTraits("restart_pods", rollout.Returns)
	traits.OnlyPods, traits.Renewing = true, "restarting its stale DaemonSet pods"
	traits.Remedy = "Fix the DaemonSet or the node, then apply again to continue."
	traits.Writes = []kube.Rule{kube.Allow("", "pods", "delete")}
	return traits
}

// Renew implements rollout.Method.
func (m Method) Renew(ctx context.Context, cluster rollout.Locked, record rollout.Record, _ rollout.MachineState) (wait.Problems, error) {
	for _, key := range m.DaemonSets {
		if err := cluster.DeleteStalePods(ctx, key, record.Name); err != nil {
			return nil, err
		}
	}
	return nil, nil
}
