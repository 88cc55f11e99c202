package rollout

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func matchesNone(argument, text, of string) wait.Problem {
	return wait.Problem{
		Code: "selector_matches_nothing", Object: argument + " (" + text + ")", Cause: "matches no " + of,
		Remedy: "Compare it with kubectl get nodes --show-labels.",
	}
}

// unmatched finds a node selector that matches nothing. That is no error, since a roll may replace all that it selects.
func (o Options) unmatched(p *Preview) wait.Problems {
	if o.NodeSelector() == "" || o.AllowMissing || slices.ContainsFunc(p.nodes, o.matches) {
		return nil
	}
	problem := matchesNone("The selector", o.NodeSelector(), "node")
	problem.Remedy += " If there may be no such node, set allow_missing_groups = true."
	return wait.Problems{problem}
}

// withoutCriterion finds a roll that nothing could give a node to. Drifted means that some node's group has moved on all the same.
func (o Options) withoutCriterion(p *Preview) (_ wait.Problems, drifted bool) {
	marked := slices.ContainsFunc(p.Selected, func(node Node) bool { return metav1.HasAnnotation(node.ObjectMeta, NeedsUpdate) })
	if len(o.Criteria) > 0 || o.CriteriaUnknown || marked || len(p.stored) > 0 || len(p.Outdated) > 0 {
		return nil, false
	}
	problem := wait.Problem{
		Code: "no_criterion", Object: "The roll", Cause: "has no criterion, so it renews no node but those with the annotation " + NeedsUpdate,
		Remedy: "To renew the nodes of an earlier launch template version, set launch_template_drift = true. Otherwise give another criterion.",
	}
	behind := slices.DeleteFunc(slices.Clone(p.Selected), func(node Node) bool { return node.Machine.Drift == "" })
	if len(behind) > 0 {
		problem.Cause += ", although these are behind their group's launch template: " + wait.Names(Names(behind))
	}
	return wait.Problems{problem}, len(behind) > 0
}

// doubts finds the arguments about order that match nothing.
func (o Options) doubts(p *Preview) (doubts wait.Problems) {
	anySelected := func(is func(labels.Set) bool) bool {
		return len(p.Selected) == 0 || slices.ContainsFunc(p.Selected, func(node Node) bool { return is(kube.WithHostname(node.Node).Labels) })
	}
	for i, selector := range o.Order {
		if _, isKnown := selector.Requirements(); isKnown && !anySelected(func(l labels.Set) bool { return selector.Matches(l) }) {
			doubts = append(doubts, matchesNone(fmt.Sprintf("order[%d]", i), selector.String(), "selected node"))
		}
	}
	if o.TopologyKey != "" && !anySelected(func(l labels.Set) bool { return l.Has(o.TopologyKey) }) {
		doubts = append(doubts, matchesNone("topology_key", o.TopologyKey, "label of a selected node"))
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
