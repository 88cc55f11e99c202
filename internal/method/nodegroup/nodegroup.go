// Package nodegroup is how a node group guard leaves a node: empty and cordoned, for Terraform to delete with its group.
package nodegroup

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Marker lists the marks that group guards have put on a node.
const Marker = drain.Marker("kubecycle.io/node-group-marks")

// Taint stops the DaemonSet pods of one node without an edit to their template. It deletes any other pod without
// asking its budget, so a node gets it only straight after a drain has found it empty.
func Taint() corev1.Taint {
	return corev1.Taint{Key: drain.LeavingTaint, Effect: corev1.TaintEffectNoExecute}
}

func isTaint(taint corev1.Taint) bool { return taint.MatchTaint(new(Taint())) }

// Tainted reports a node that a guard is done with.
func Tainted(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isTaint) }

// AddTaint is the change that stops a node's DaemonSet pods.
func AddTaint(node *corev1.Node) {
	node.Spec.Taints = append(slices.DeleteFunc(node.Spec.Taints, isTaint), Taint())
}

// Restore is the change that puts a node back in service.
func Restore(node *corev1.Node) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isTaint)
	Marker.Removing()(node)
}

// Method implements rollout.Method.
type Method struct {
	rollout.Basic
	// Cloud is nil where load balancers cannot be read.
	Cloud *cloud.Client
	// Members is nil for another run's record.
	Members *Members
}

// Procedure has the whole group cordoned first, so that no pod moves twice, and kept from the autoscaler, so that pods can go back.
func (m Method) Procedure() step.Procedure {
	procedure := step.NewProcedure("node_group_guard",
		step.Admit(), step.VerifyDestination(), step.Cordon(), step.Drain(), step.VerifyWorkloads(), step.Finish("drained", m.finish))
	procedure.Marks = step.Marks{Marker: Marker, Next: []drain.Mark{drain.Cordon, drain.NoSchedule, drain.Repels, drain.Keep}, Undo: Restore}
	return procedure
}

// Balancers implements rollout.Method.
func (m Method) Balancers(open record.Record) balancer.Source {
	if m.Cloud == nil {
		return balancer.Source{}
	}
	return balancer.Source{API: m.Cloud, Group: m.Members.GroupOf[open.Machine]}
}

// Refusals finds the nodes that are to be skipped, since they would end with their group all the same.
func (Method) Refusals(_ context.Context, _ *step.Cluster, nodes []selection.Node) (problems wait.Problems, _ error) {
	for _, node := range nodes {
		if selection.IsSkipped(node.Node) {
			problems = append(problems, selection.Skipped(node.Node))
		}
	}
	return problems, nil
}

// Lacks implements rollout.Method.
func (m Method) Lacks(ctx context.Context) (wait.Problems, error) {
	if m.Cloud == nil {
		return nil, nil
	}
	return m.Cloud.LacksForDrains(ctx)
}

func (m Method) finish(_ context.Context, _ *step.Cluster, open record.Record, _ step.MachineState) (wait.Problems, error) {
	m.Members.emptied.Store(open.UID, true)
	return nil, nil
}

// Rollout makes a roll by Method take its members. Any other node may take their pods.
func Rollout(r *rollout.Rollout, members *Members) *rollout.Rollout {
	r.Criteria = selection.Criteria{members}
	r.Inventory = members
	r.IncludeControlPlane = true
	r.TimeoutArgument = "drain.timeout"
	return r
}
