package nodegroup

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Members is both the criterion and the inventory of a guard.
type Members struct {
	// GroupOf gives the Auto Scaling group of each instance. That is empty for one that a rollout has detached.
	GroupOf map[string]string
	// emptied is not stored, so an apply that follows a killed one looks at each node again, and soaks again.
	emptied sync.Map
}

// IsDone reports a node that this apply has emptied, or an earlier one has tainted.
func (m *Members) IsDone(node *corev1.Node) bool {
	_, emptied := m.emptied.Load(node.UID)
	return emptied || Tainted(node)
}

// Retake has the next roll take a node again.
func (m *Members) Retake(node *corev1.Node) { m.emptied.Delete(node.UID) }

// Name implements selection.Criterion.
func (*Members) Name() string { return "node_group" }

// Reason implements selection.Criterion.
func (*Members) Reason(selection.Node) string { return "its group is being deleted" }

// Locate implements selection.Inventory.
func (m *Members) Locate(_ context.Context, nodes []selection.Node, _ []record.Record) error {
	for i, node := range nodes {
		id := cloud.InstanceID(node.Spec.ProviderID)
		_, isMember := m.GroupOf[id]
		nodes[i].Machine = selection.Machine{ID: id, Excluded: !isMember || m.IsDone(node.Node)}
	}
	return nil
}

// Compare implements selection.Inventory.
func (*Members) Compare(context.Context, string, record.Launch) (selection.Machine, error) {
	return selection.Machine{}, nil
}

// Populated implements selection.Inventory.
func (*Members) Populated(context.Context) ([]string, error) { return nil, nil }

// Refusals implements selection.Inventory.
func (*Members) Refusals(context.Context, []*corev1.Node) (wait.Problems, error) { return nil, nil }
