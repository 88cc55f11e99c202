// Package nodegroup is how a node group guard leaves a node: empty, cordoned and tainted, for Terraform to delete with its group.
package nodegroup

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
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
}

// Traits has the whole group cordoned first, so that no pod moves twice.
func (Method) Traits() rollout.Traits {
	traits := rollout.BasicTraits("node_group_guard", rollout.StaysCordoned)
	traits.NoReplacement, traits.Limit = true, "drain.timeout"
	traits.Marker, traits.Next = Marker, []drain.Mark{drain.Cordon, drain.NoSchedule}
	return traits
}

// Balancers implements rollout.Method.
func (m Method) Balancers(record rollout.Record) evacuate.Balancers {
	if m.Cloud == nil {
		return nil
	}
	return m.Cloud.Registrations(record.Machine, "")
}

// Lacks implements rollout.Method.
func (m Method) Lacks(ctx context.Context) (wait.Problems, error) {
	if m.Cloud == nil {
		return nil, nil
	}
	return m.Cloud.LacksForDrains(ctx)
}

// Renew implements rollout.Method.
func (Method) Renew(ctx context.Context, cluster rollout.Locked, record rollout.Record, _ rollout.MachineState) (wait.Problems, error) {
	return nil, cluster.EditNode(ctx, record.NodeRef, AddTaint)
}

// Rollout makes a roll by Method take the nodes of these instances, less those that it is done with.
func Rollout(r *rollout.Rollout, instances []string) *rollout.Rollout {
	r.Criteria, r.Inventory, r.IncludeControlPlane = []rollout.Criterion{members(instances)}, members(instances), true
	return r
}

// members is both the criterion and the inventory of a guard.
type members []string

func (members) Name() string               { return "node_group" }
func (members) Reason(rollout.Node) string { return "its group is being deleted" }

func (m members) Locate(_ context.Context, nodes []rollout.Node, _ []rollout.Record) error {
	for i, node := range nodes {
		id := cloud.InstanceID(node.Spec.ProviderID)
		nodes[i].Machine = rollout.Machine{ID: id, Excluded: !slices.Contains(m, id) || Tainted(node.Node)}
	}
	return nil
}

func (members) Populated(context.Context) ([]string, error) { return nil, nil }

func (members) Refusals(context.Context, []*corev1.Node) (wait.Problems, error) { return nil, nil }
