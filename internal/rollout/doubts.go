package rollout

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// doubts finds the selectors that match nothing. A pool may be empty by design, so none is an error.
func (o Options) doubts(p *Preview) (doubts wait.Problems) {
	matchesNone := func(argument, text, of string) {
		doubts = append(doubts, wait.Problem{
			Code: "selector_matches_nothing", Object: argument + " (" + text + ")", Cause: "matches no " + of,
			Remedy: "Compare it with kubectl get nodes --show-labels.",
		})
	}
	if selector := o.NodeSelector(); selector != "" && !slices.ContainsFunc(p.nodes, o.matches) {
		matchesNone("The selector", selector, "node")
	}
	anySelected := func(is func(labels.Set) bool) bool {
		return len(p.Selected) == 0 || slices.ContainsFunc(p.Selected, func(node Node) bool { return is(kube.WithHostname(node.Node).Labels) })
	}
	for i, selector := range o.Order {
		if _, isKnown := selector.Requirements(); isKnown && !anySelected(func(l labels.Set) bool { return selector.Matches(l) }) {
			matchesNone(fmt.Sprintf("order[%d]", i), selector.String(), "selected node")
		}
	}
	if o.TopologyKey != "" && !anySelected(func(l labels.Set) bool { return l.Has(o.TopologyKey) }) {
		matchesNone("topology_key", o.TopologyKey, "label of a selected node")
	}
	return doubts
}

// NodeSelector is Selector and LabelSelector as one text.
func (o Options) NodeSelector() string {
	if o.LabelSelector == nil {
		return o.Selector.String()
	}
	return strings.Trim(o.Selector.String()+","+o.LabelSelector.String(), ",")
}
