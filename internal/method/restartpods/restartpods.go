// Package restartpods replaces the stale DaemonSet pods of a drained node.
package restartpods

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Method implements rollout.Method.
type Method struct {
	rollout.Basic
	DaemonSets []types.NamespacedName
}

// Procedure implements rollout.Method.
func (m Method) Procedure() step.Procedure {
	procedure := step.NewProcedure("restart_pods",
		step.Admit(), step.Cordon(), step.Drain(), step.VerifyMoved(), step.Deregister(record.Drain),
		step.Update("restarting its stale DaemonSet pods", m.restart),
		step.VerifyNode(), step.Uncordon(), step.VerifyWorkloads())
	procedure.KeepsMachine = true
	procedure.KeepsHostRunning = true
	procedure.Remedy = "Fix the DaemonSet or the node, then apply again to continue."
	procedure.Writes = []kube.Rule{kube.Allow("", "pods", "delete")}
	return procedure
}

// Validate finds the arguments that the method cannot use.
func Validate(spec rollout.Spec) []rollout.Invalid {
	if spec.CriteriaUnknown || len(spec.Criteria) == 1 && len(spec.Criteria.StaleDaemonSets()) > 0 {
		return nil
	}
	return []rollout.Invalid{{
		Argument: "method",
		Detail: "restart_pods changes nothing but DaemonSet pods, " +
			"so it needs kubecycle_node_rollout with daemonsets as its only criterion. Choose another method.",
	}}
}

// Skips a node whose kubelet neither stops nor starts any pod.
func (Method) Skips(node *corev1.Node) bool { return kube.NodeSilent(node) }

// Refusals implements rollout.Method.
func (m Method) Refusals(ctx context.Context, cluster *step.Cluster, nodes []selection.Node) (wait.Problems, error) {
	return wait.Gather(ctx, nodes, func(ctx context.Context, node selection.Node) (wait.Problems, error) {
		if len(node.Stale) == 0 {
			return nil, nil
		}
		return m.MachineRefusals(ctx, cluster, step.Open{Live: node.Node})
	})
}

// MachineRefusals refuses a node on which a stale pod would not come back.
func (m Method) MachineRefusals(ctx context.Context, cluster *step.Cluster, open step.Open) (wait.Problems, error) {
	if open.Live == nil {
		return nil, nil
	}
	return wait.Gather(ctx, m.DaemonSets, func(ctx context.Context, key types.NamespacedName) (wait.Problems, error) {
		family, err := cluster.Family(ctx, key)
		if err != nil {
			return nil, err
		}
		problems := family.NotRecreatedOn(drain.Unheld(open.Live))
		if len(problems) == 0 {
			return nil, nil
		}
		stale, err := cluster.HasStalePod(ctx, key, open.Live.Name)
		if !stale {
			return nil, err
		}
		return problems, err
	})
}

func (m Method) restart(ctx context.Context, cluster *step.Cluster, open record.Record, _ step.MachineState) (wait.Problems, error) {
	return nil, cluster.DeleteStalePods(ctx, m.DaemonSets, open.Name)
}
