// Package karpenter has Karpenter terminate a drained node. Karpenter launches a node only for pods that are Pending
// already, so where pods would have to wait, the method creates a NodeClaim ahead of the drain.
package karpenter

import (
	"context"
	"slices"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const finalizer = "karpenter.sh/termination"

// Method implements rollout.Method.
type Method struct {
	rollout.Basic
	api      API
	launches *launches
	options  rollout.Options
}

// New is for one roll.
func New(api API, options rollout.Options) Method {
	return Method{api: api, options: options, launches: &launches{byClaim: map[string]attempts{}}}
}

// Traits implements rollout.Method.
func (m Method) Traits() rollout.Traits {
	traits := rollout.BasicTraits("karpenter", rollout.Terminates)
	traits.Surges, traits.SurgesOnDemand, traits.Keep = true, true, drain.KeepFromKarpenter
	traits.Renewing = "being deleted through Karpenter"
	traits.Remedy = "Fix the NodePool or its NodeClass, then apply again: that replaces the failed node before any other. " +
		"If the fault lies elsewhere, fix it and delete that node's NodeClaim."
	traits.Reads = []kube.Rule{kube.Allow(group, "nodepools", "get"), kube.Allow(group, "nodeclaims", "get", "list")}
	traits.Writes = []kube.Rule{kube.Allow("", "nodes", "delete")}
	if m.options.MaxSurge == nil || !kube.IsZero(m.options.MaxSurge) {
		traits.Writes = append(traits.Writes, kube.Allow(group, "nodeclaims", "create", "patch", "delete"), kube.Allow("", "events", "list"))
	}
	return traits
}

// Pool implements rollout.Method.
func (Method) Pool(node rollout.Node) string {
	if node.Node == nil {
		return node.Machine.Group
	}
	return node.Labels[kube.NodePoolLabel]
}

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

// nodePool is nil for a node that is in none.
func (m Method) nodePool(ctx context.Context, name string) (*NodePool, error) {
	if name == "" {
		return nil, nil
	}
	return m.api.NodePool(ctx, name)
}

// Renew deletes the Node, or the NodeClaim of a replacement that never became one.
func (m Method) Renew(ctx context.Context, cluster rollout.Locked, record rollout.Record, state rollout.MachineState) (wait.Problems, error) {
	held := wait.Problem{
		Code: "node_held_by_finalizer", Remedy: "Check that Karpenter is running, then apply again to continue.",
	}
	switch {
	case state < rollout.Terminating && record.Name == "":
		return nil, m.api.DeleteNodeClaim(ctx, record.Machine)
	case state < rollout.Terminating:
		return nil, cluster.DeleteNode(ctx, record.NodeRef)
	case record.Name == "":
		held.Object, held.Cause = "NodeClaim "+record.Machine, "is deleted, but still held by "+finalizer
		return wait.Problems{held}, nil
	}
	node, err := cluster.Node(ctx, record.NodeRef)
	if node == nil {
		return nil, err
	}
	held.Object, held.Cause = "Node "+node.Name, "is deleted, but still held by "+strings.Join(node.Finalizers, ", ")
	return wait.Problems{held}, nil
}

// Release makes the record's NodeClaim one like any other. The engine does the same for its Node.
func (m Method) Release(ctx context.Context, record rollout.Record) error {
	if !record.Surge {
		return nil
	}
	claim, err := m.api.NodeClaim(ctx, claimName(record))
	if claim == nil || len(rollout.Marker.On(claim)) == 0 {
		return err
	}
	return m.api.RemoveAnnotations(ctx, claim.Name, drain.DoNotDisrupt, string(rollout.Marker))
}
