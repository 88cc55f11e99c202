// Package cnimigration gives every node exactly one of two CNIs: the nodes of the old one keep it, and
// all others get the new one.
package cnimigration

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cni"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/vpccni"
)

// Migration is what the configuration asks for.
type Migration struct {
	daemonset.Confinement
	// Applied is what it asked for at the last apply, if there was one.
	Applied daemonset.Confinement
	// Accepted holds the losses that do not stop it.
	Accepted []cni.Loss
}

// OldNodes selects the nodes that keep From.
func (m Migration) OldNodes() string { return daemonset.CNILabel + "=" + daemonset.LabelValue(m.From) }

// NodeAffinity confines one of the two DaemonSets, if it has no node affinity of its own.
func (m Migration) NodeAffinity(key types.NamespacedName) corev1.NodeAffinity {
	requirements := []corev1.NodeSelectorRequirement{m.Requirement(key)}
	if key == m.To && m.From == vpccni.Key {
		requirements = append(requirements, corev1.NodeSelectorRequirement{
			Key: kube.ComputeTypeLabel, Operator: corev1.NodeSelectorOpNotIn, Values: withoutVPCCNI,
		})
	}
	return corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: requirements}},
	}}
}

// withoutVPCCNI are the compute types that never run it, and so are no business of its successor.
var withoutVPCCNI = []string{"fargate", "hybrid", "auto"}

// agent is one of the two. Its Family is nil when there is no such DaemonSet.
type agent struct {
	*daemonset.Family
	key  types.NamespacedName
	pods daemonset.Pods
}

func (c agent) exists() bool { return c.Family != nil }

func (c agent) serves(node *corev1.Node) bool { return c.exists() && c.Serves(c.pods, node) }

func (c agent) succeededBy(other agent) bool {
	return c.exists() && c.Successor() == other.key.String()
}

// Plan is the difference between a cluster and a Migration.
type Plan struct {
	Migration
	client   *kube.Client
	from, to agent
	nodes    []placed
	// others are the other DaemonSets that select by the label, and probes those that a killed apply left.
	others, probes []*appsv1.DaemonSet
	hasFallback    bool
}

// NewPlan reads the cluster, and changes nothing.
func NewPlan(ctx context.Context, client *kube.Client, m Migration) (*Plan, error) {
	p := &Plan{Migration: m, client: client, from: agent{key: m.From}, to: agent{key: m.To}}
	for _, c := range []*agent{&p.from, &p.to} {
		var err error
		if c.Family, err = daemonset.Load(ctx, client, c.key); err == nil {
			c.pods, err = c.Pods(ctx)
		}
		if err != nil && !errors.Is(err, daemonset.ErrNotFound) {
			return nil, err
		}
	}
	sets, err := client.DaemonSets(ctx, func(ds *appsv1.DaemonSet) bool {
		return isProbe(ds) || daemonset.IsCNI(ds) && daemonset.CNIRequirement(ds) != nil
	})
	if err != nil {
		return nil, err
	}
	for _, ds := range sets {
		switch key := daemonset.OriginalOf(ds); {
		case isProbe(ds):
			p.probes = append(p.probes, ds)
		case key == daemonset.FallbackKey(m.From):
			p.hasFallback = true
		case key != m.From && key != m.To && !daemonset.IsVariant(ds):
			p.others = append(p.others, ds)
		}
	}
	// Nodes are read last, so that each pod's node is among them.
	nodes, err := client.Nodes(ctx, labels.Everything())
	for _, node := range nodes {
		p.nodes = append(p.nodes, p.place(node))
	}
	return p, err
}

// unconfined returns the CNIs whose DaemonSet is still to be edited, the old one first: it must
// give up the nodes that join before the new one may take them.
func (p *Plan) unconfined() (left []agent) {
	if p.from.exists() && !p.from.IsConfined(p.Confinement) {
		left = append(left, p.from)
	}
	// Once the old CNI is deleted, the new one's owner may drop the affinity.
	if p.to.exists() && !p.to.IsConfined(p.Confinement) && (p.from.exists() || p.tookPart()) {
		left = append(left, p.to)
	}
	return left
}

// tookPart reports that the new CNI shows signs of a migration with the old one, in either direction.
func (p *Plan) tookPart() bool {
	return p.to.exists() && (p.to.succeededBy(p.from) || p.to.Selects(p.Confinement))
}
