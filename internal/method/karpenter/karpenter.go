// Package karpenter has Karpenter terminate a drained node. Karpenter launches a node only for pods that are Pending
// already, so for a canary, and where pods would have to wait, the method creates a NodeClaim ahead of the drain.
package karpenter

import (
	"context"
	"slices"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/schedule"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const finalizer = "karpenter.sh/termination"

// Method implements rollout.Method.
type Method struct {
	rollout.Basic
	api      API
	launches *launches
	spec     rollout.Spec
}

// New is for one roll.
func New(api API, spec rollout.Spec) Method {
	return Method{api: api, spec: spec, launches: &launches{byClaim: map[string]attempts{}}}
}

const remedy = "Fix the NodePool or its NodeClass, then apply again: that replaces the failed node before any other. " +
	"If the fault lies elsewhere, fix it and delete that node's NodeClaim."

// Procedure implements rollout.Method.
func (m Method) Procedure() step.Procedure {
	const deleting = "being deleted through Karpenter"
	admit := step.AdmitOnDemand(m.SurgeObstacles)
	procedure := step.NewProcedure("karpenter",
		admit, step.Cordon(), step.Drain(), step.VerifyMoved(), step.Deregister(record.Drain),
		step.TerminateFirst(deleting, m.deleteNode), step.VerifyNode(), step.VerifyWorkloads())
	procedure.SurgeSteps = step.List{
		admit, step.Surge(m.createClaim), step.VerifySurge(), step.Cordon(), step.Drain(),
		step.VerifyNode(), step.VerifyWorkloads(), step.Deregister(record.Verify), step.Terminate(deleting, m.deleteNode),
	}
	// Consolidation would otherwise remove a new node while it is empty, or the old one in favour of a node that has yet to pass.
	procedure.Marks.Open = []drain.Mark{drain.KeepFromKarpenter}
	// It would also fill that node with the pods of others, once its hold is lifted for the drain.
	procedure.Marks.Surge = []drain.Mark{drain.KeepFromKarpenter, drain.Uninitialized}
	procedure.Marks.Replacement = procedure.Marks.Surge
	procedure.EndsByItself = true
	procedure.Remedy = remedy
	procedure.Reads = []kube.Rule{
		kube.Allow(group, "nodepools", "get"), kube.Allow(group, "nodeclaims", "get", "list"), kube.Allow(awsGroup, "ec2nodeclasses", "get"),
	}
	if !m.spec.ForbidsSurge() {
		procedure.Writes = []kube.Rule{kube.Allow(group, "nodeclaims", "create", "patch", "delete")}
	}
	return procedure
}

// Validate finds the arguments that the method cannot use.
func Validate(spec rollout.Spec) []rollout.Invalid {
	if !spec.UsesGroups() {
		return nil
	}
	return []rollout.Invalid{{
		Argument: "method", Detail: "Karpenter's nodes are in no Auto Scaling group. " +
			"Remove auto_scaling_groups, launch_template_drift and image_drift. To follow a NodePool and its NodeClass, set node_claim_drift = true.",
	}}
}

// DefaultPace lets any node in flight surge, and only a canary has to.
func (Method) DefaultPace(maxUnavailable int) schedule.Pace {
	return schedule.Pace{Surge: max(maxUnavailable, 1)}
}

// Pool implements rollout.Method.
func (Method) Pool(node selection.Node) string {
	if node.Node == nil {
		return node.Machine.Group
	}
	return node.Labels[kube.NodePoolLabel]
}

// Refusals implements rollout.Method.
func (m Method) Refusals(_ context.Context, _ *step.Cluster, nodes []selection.Node) (wait.Problems, error) {
	var problems wait.Problems
	for _, node := range nodes {
		if m.Pool(node) == "" || !slices.Contains(node.Finalizers, finalizer) {
			problems = append(problems, wait.Problem{
				Code: "not_a_karpenter_node", Object: "Node " + node.Name, Cause: "is not Karpenter's, so deleting it would leave its instance running",
				Remedy: `Narrow the roll, as in node_selector = { "` + kube.NodePoolLabel + `" = "default" }.`, Node: node.Name,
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

// deleteNode deletes the Node, or the NodeClaim of a replacement that never became one.
func (m Method) deleteNode(ctx context.Context, cluster *step.Cluster, open record.Record, state step.MachineState) (wait.Problems, error) {
	held := wait.Problem{
		Code: "node_held_by_finalizer", Remedy: "Check that Karpenter is running, then apply again to continue.",
	}
	switch {
	case state < step.Terminating && open.Name == "":
		return nil, m.api.DeleteNodeClaim(ctx, open.Machine)
	case state < step.Terminating:
		return nil, cluster.DeleteNode(ctx, open.NodeRef)
	case open.Name == "":
		held.Object, held.Cause = "NodeClaim "+open.Machine, "is deleted, but still held by "+finalizer
		return wait.Problems{held}, nil
	}
	node, err := cluster.Node(ctx, open.NodeRef)
	if node == nil {
		return nil, err
	}
	held.Object, held.Cause = "Node "+node.Name, "is deleted, but still held by "+strings.Join(node.Finalizers, ", ")
	return wait.Problems{held}, nil
}

// CleanUp makes the record's NodeClaim one like any other. The engine does the same for its Node. One that cannot be launched
// is deleted, since Karpenter launches no other node beside it.
func (m Method) CleanUp(ctx context.Context, open record.Record) error {
	if !open.Surge {
		return nil
	}
	claim, err := m.api.NodeClaim(ctx, claimName(open))
	switch {
	case claim == nil:
		return err
	case claim.launchFails():
		return m.api.DeleteNodeClaim(ctx, claim.Name)
	case len(step.Marker.On(claim)) == 0:
		return nil
	}
	return m.api.RemoveAnnotations(ctx, claim.Name, drain.DoNotDisrupt, string(step.Marker))
}
