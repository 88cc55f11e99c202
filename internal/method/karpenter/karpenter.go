// Package karpenter deletes a drained Node, which makes Karpenter terminate its instance.
package karpenter

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const finalizer = "karpenter.sh/termination"

// Method implements rollout.Method.
type Method struct{ rollout.Basic }

// Traits implements rollout.Method.
func (Method) Traits() rollout.Traits {
	traits := rollout.BasicTraits("karpenter", rollout.Terminates)
	traits.Renewing = "being deleted through Karpenter"
	return traits
}

// Pool implements rollout.Method.
func (Method) Pool(node rollout.Node) string { return node.Labels[kube.NodePoolLabel] }

// Refusals implements rollout.Method.
func (m Method) Refusals(_ context.Context, nodes []rollout.Node) (wait.Problems, error) {
	var problems wait.Problems
	for _, node := range nodes {
		if m.Pool(node) == "" || !slices.Contains(node.Finalizers, finalizer) {
			problems = append(problems, wait.Problem{
				Code: "not_a_karpenter_node", Object: "Node " + node.Name, Cause: "is not Karpenter's, so deleting it would leave its instance running",
				Remedy: `Narrow the roll, as in node_selector = { "` + kube.NodePoolLabel + `" = "default" }.`,
			})
		}
	}
	return problems, nil
}

// Observe awaits no new node, since Karpenter launches one only for pods that fit nowhere.
func (m Method) Observe(ctx context.Context, records []rollout.Open, nodes []*corev1.Node) ([]rollout.Observation, error) {
	observations, err := m.Basic.Observe(ctx, records, nodes)
	for i, record := range records {
		if record.Live != nil && record.Live.DeletionTimestamp != nil {
			observations[i].State = rollout.Terminating
		}
		for _, node := range nodes {
			if record.MayClaim(node) && node.Labels[kube.NodePoolLabel] == record.Pool {
				observations[i].Candidates = append(observations[i].Candidates, rollout.Node{Node: node})
			}
		}
	}
	return observations, err
}

// Renew implements rollout.Method.
func (Method) Renew(ctx context.Context, cluster rollout.Locked, record rollout.Record, state rollout.MachineState) (wait.Problems, error) {
	if state == rollout.Serving {
		return nil, cluster.DeleteNode(ctx, record.NodeRef)
	}
	node, err := cluster.Node(ctx, record.NodeRef)
	if node == nil {
		return nil, err
	}
	return wait.Problems{{
		Code: "node_held_by_finalizer", Object: "Node " + node.Name, Cause: "is deleted, but still held by " + strings.Join(node.Finalizers, ", "),
		Remedy: "Check that Karpenter is running, then apply again to continue.",
	}}, nil
}
