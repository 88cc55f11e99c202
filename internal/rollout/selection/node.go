// Package selection says which nodes a roll covers, and which of them are out of date.
package selection

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Node is a node, with what else the criteria and methods need to know of it.
type Node struct {
	*corev1.Node
	Machine Machine
	// Stale names the DaemonSets of the StalePods criterion whose pod here is stale.
	Stale []string
	// Revisions gives, for each DaemonSet of that criterion, the revision of its pod here.
	Revisions map[string]string
	// The rest is filled in only for the nodes that a roll selects. Reason is why it is out of date.
	Reason, Pool string
	Rank         Rank
	// TemplateLabels is as in a placement.Departure.
	TemplateLabels sets.Set[string]
}

// Rank is a node's place in the order that the user has asked for. Only nodes of one rank are in flight together.
type Rank struct {
	ControlPlane bool
	// Order is the index of the first selector that matches, and Topology the value of the topology key.
	Order    int
	Topology string
}

// Machine is what an Inventory or a Method knows of what runs a node.
type Machine struct {
	ID, Zone string
	// Group is the group that it is in, or was in until a surge.
	Group                 string
	Detached, Terminating bool
	// OtherZone is one in which its group may launch the replacement, were it terminated first. It is empty if the zone is certain.
	OtherZone string
	// SurgesThere means that a surge would go to such a zone too.
	SurgesThere bool
	Scaling     *forecast.Group
	// ScaleInProtected does not stop a roll, which terminates the machine by name.
	ScaleInProtected bool
	// Drift says how its group would now launch it differently. ImageDrift does for the image, and only in a roll that asks.
	Drift, ImageDrift string
	Launch            record.Launch
	// Excluded means that the roll is limited to other groups.
	Excluded bool
}

// ZoneOfReplacement is as in a placement.Departure.
func (m Machine) ZoneOfReplacement(fate placement.Fate) string {
	if fate == placement.Replaced || fate == placement.Surged && m.SurgesThere {
		return m.OtherZone
	}
	return ""
}

// AnyDrift is empty for a machine that its group would launch the same again.
func (m Machine) AnyDrift() string { return cmp.Or(m.Drift, m.ImageDrift) }

// Inventory knows the machines behind the nodes.
type Inventory interface {
	// Locate fills in each node's Machine. A node whose Machine names a group already is looked for there.
	Locate(ctx context.Context, nodes []Node, records []record.Record) error
	// Compare gives the Drift and ImageDrift that a machine of the group would have, had it been launched so.
	Compare(ctx context.Context, group string, launch record.Launch) (Machine, error)
	// Populated returns those of the groups that the roll names which have a machine.
	Populated(ctx context.Context) ([]string, error)
	// Refusals finds what is wrong with the roll's own groups. Nodes holds all of the cluster's.
	Refusals(ctx context.Context, nodes []*corev1.Node) (wait.Problems, error)
}

// Zone is also known for a machine that has not joined.
func (n Node) Zone() string {
	if n.Node == nil {
		return n.Machine.Zone
	}
	return cmp.Or(n.Machine.Zone, n.Labels[corev1.LabelTopologyZone])
}

// Ref is how a record names the node.
func (n Node) Ref() record.Ref {
	if n.Node == nil {
		return record.Ref{Machine: n.Machine.ID}
	}
	return record.Ref{NodeRef: kube.RefTo(n), Machine: n.Machine.ID}
}

// Names returns the nodes' names.
func Names(nodes []Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}

// Terminating reports a node that someone has begun to remove, and that no criterion can judge any more.
func (n Node) Terminating() bool { return n.Machine.Terminating || n.DeletionTimestamp != nil }
