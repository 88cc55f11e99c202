package cnimigration

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// side is one of the two CNIs, or a set of them.
type side uint8

const (
	neither side = 0
	oldCNI  side = 1
	newCNI  side = 2
	both         = oldCNI | newCNI
)

// keeps says which CNI a node is to have, from those that serve it, the one that its label names,
// and the one that an earlier apply made the default. Both means that it cannot be told.
func keeps(serving, labelled, byDefault side) side {
	switch {
	case serving == oldCNI, serving == newCNI:
		return serving
	case labelled != neither:
		return labelled
	case serving == both && byDefault != neither:
		return byDefault
	}
	return serving
}

// placed is a node with what the plan has found out about it.
type placed struct {
	*corev1.Node
	serving, labelled, keeps side
}

func (p *Plan) place(node *corev1.Node) placed {
	found := placed{Node: node}
	for s, c := range map[side]agent{oldCNI: p.from, newCNI: p.to} {
		if c.serves(node) {
			found.serving |= s
		}
		if node.Labels[daemonset.CNILabel] == daemonset.LabelValue(c.key) {
			found.labelled = s
		}
	}
	if p.fallbackServes(node) {
		found.serving |= oldCNI
	}
	found.keeps = keeps(found.serving, found.labelled, p.byDefault())
	return found
}

func (p *Plan) byDefault() side {
	switch forward, back := p.from.succeededBy(p.to), p.to.succeededBy(p.from); {
	case forward == back:
		return neither
	case forward:
		return newCNI
	}
	return oldCNI
}

// mislabelled reports a node that the confinement would take from its CNI.
func (n placed) mislabelled() bool {
	return n.keeps == oldCNI && n.labelled != oldCNI || n.keeps == newCNI && n.labelled == oldCNI
}

func (p *Plan) where(holds func(placed) bool) []placed {
	return slices.DeleteFunc(slices.Clone(p.nodes), func(n placed) bool { return !holds(n) })
}

func (p *Plan) names(holds func(placed) bool) (names []string) {
	for _, node := range p.where(holds) {
		names = append(names, node.Name)
	}
	return names
}

// AsLabelled gives nodes the label that a migration in the same apply would, if the selector is that migration's OldNodes.
func AsLabelled(ctx context.Context, client *kube.Client, selector labels.Selector, nodes []*corev1.Node) ([]*corev1.Node, error) {
	value, selects := selector.RequiresExactMatch(daemonset.CNILabel)
	if !selects {
		return nodes, nil
	}
	named, err := client.DaemonSets(ctx, func(ds *appsv1.DaemonSet) bool {
		return !daemonset.IsVariant(ds) && daemonset.LabelValue(daemonset.OriginalOf(ds)) == value
	})
	if len(named) == 0 {
		return nodes, err
	}
	nodes = slices.Clone(nodes)
	for i, node := range nodes {
		if node.Labels[daemonset.CNILabel] == "" && daemonset.RunsOn(named[0], node) {
			nodes[i] = node.DeepCopy()
			metav1.SetMetaDataLabel(&nodes[i].ObjectMeta, daemonset.CNILabel, value)
		}
	}
	return nodes, nil
}
