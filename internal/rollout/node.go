package rollout

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Node is a node, with what else the criteria and methods need to know of it.
type Node struct {
	*corev1.Node
	Machine Machine
	// Stale names the DaemonSets of the StalePods criterion whose pod here is stale.
	Stale []string
	// Reason is why it is out of date. Only a Preview's nodes have one.
	Reason string

	// templateLabels is as in a placement.Departure.
	templateLabels sets.Set[string]
	stage          stage
}

// Machine is what an Inventory or a Method knows of what runs a node.
type Machine struct {
	ID, Zone string
	// Group is the group that it is in, or was in until a surge.
	Group                 string
	Detached, Terminating bool
	// ScaleInProtected does not stop a roll, which terminates the machine by name.
	ScaleInProtected bool
	// Drift says how its group would now launch it differently. ImageDrift does for the image, and only in a roll that asks.
	Drift, ImageDrift string
	// Excluded means that the roll is limited to other groups.
	Excluded bool
}

func (m Machine) drift() string { return cmp.Or(m.Drift, m.ImageDrift) }

// Inventory knows the machines behind the nodes.
type Inventory interface {
	// Locate fills in each node's Machine. A node whose Machine names a group already is looked for there.
	Locate(ctx context.Context, nodes []Node, records []Record) error
	// Populated returns those of the groups that the roll names which have a machine.
	Populated(ctx context.Context) ([]string, error)
	// Refusals finds what is wrong with the roll's own groups. Nodes holds all of the cluster's.
	Refusals(ctx context.Context, nodes []*corev1.Node) (wait.Problems, error)
}

func (n Node) zone() string {
	if n.Node == nil {
		return n.Machine.Zone
	}
	return cmp.Or(n.Machine.Zone, n.Labels[corev1.LabelTopologyZone])
}

func (n Node) ref() Ref {
	if n.Node == nil {
		return Ref{Machine: n.Machine.ID}
	}
	return Ref{NodeRef: kube.RefTo(n), Machine: n.Machine.ID}
}

// Names returns the nodes' names.
func Names(nodes []Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}

// terminating reports a node that someone has begun to remove, and that no criterion can judge any more.
func (n Node) terminating() bool { return n.Machine.Terminating || n.DeletionTimestamp != nil }

// inScope leaves the control plane and hybrid nodes to the caller.
func (o Options) inScope(node Node) bool {
	return o.matches(node.Node) && !kube.IsServerless(node) && !node.Machine.Excluded && !node.terminating()
}

func (o Options) matches(node *corev1.Node) bool {
	nodeLabels := labels.Set(kube.WithHostname(node).Labels)
	return labels.ValidatedSetSelector(o.Selector).Matches(nodeLabels) && (o.LabelSelector == nil || o.LabelSelector.Matches(nodeLabels))
}

func (r *Rollout) selects(node Node) bool {
	return node.Node != nil && r.inScope(node) && (r.IncludeControlPlane || !kube.IsControlPlane(node)) && !r.outsideMethod(node)
}

// outsideMethod reports a hybrid node under a method that has machines replaced, since nothing in AWS replaces that one.
func (r *Rollout) outsideMethod(node Node) bool {
	traits := r.Method.Traits()
	return kube.IsHybrid(node) && (traits.Ending != Returns || traits.MayEnd)
}

// outOfReach reports a node whose pods cannot be restarted, since its kubelet neither stops nor starts any.
func (r *Rollout) outOfReach(node Node) bool {
	return r.Method.Traits().OnlyPods && kube.NodeSilent(node.Node)
}

// describe reads live what the criteria need to know of one node. Located means that its Machine is fresh already.
func (r *Rollout) describe(ctx context.Context, cluster Cluster, node Node, located bool, records []Record) (Node, error) {
	nodes := []Node{{Node: node.Node, Machine: node.Machine}}
	if r.Inventory != nil && !located {
		if err := r.Inventory.Locate(ctx, nodes, records); err != nil {
			return node, err
		}
	}
	err := r.findStale(ctx, cluster, nodes, node.Name)
	return nodes[0], err
}

// findStale reads the pods of one node, or of all when only is empty.
func (r *Rollout) findStale(ctx context.Context, cluster Cluster, nodes []Node, only string) error {
	for _, key := range r.StaleDaemonSets() {
		stale, err := cluster.NodesWithStalePod(ctx, key, only)
		if err != nil {
			return err
		}
		for i, node := range nodes {
			if stale.Has(node.Name) {
				nodes[i].Stale = append(slices.Clip(node.Stale), key.String())
			}
		}
	}
	return nil
}
