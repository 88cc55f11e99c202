package rollout

import (
	"context"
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

// unmatched finds the arguments that leave no node to judge. That is no error, since a roll may replace all that it selects.
func (r *Rollout) unmatched(ctx context.Context, p *Preview) (wait.Problems, error) {
	none := len(p.Selected)+len(p.Unreachable) == 0
	inGroup := slices.ContainsFunc(p.Selected, func(node Node) bool { return node.Machine.Group != "" })
	var problem wait.Problem
	switch {
	case r.AllowMissing:
		return nil, nil
	case none && r.NodeSelector() != "":
		problem = matchesNone("The selector", r.NodeSelector(), "node that this roll may renew")
	case none && r.Inventory != nil:
		groups, err := r.Inventory.Populated(ctx)
		if len(groups) == 0 {
			return nil, err
		}
		problem = matchesNone("auto_scaling_groups", wait.Names(groups), "node that this roll may renew")
	case !none && !inGroup && r.FollowsGroups():
		problem = matchesNone("The criterion", "launch_template_drift or image_drift", "node, as none is in an Auto Scaling group")
		problem.Remedy = "Check the region and the account."
	default:
		return nil, nil
	}
	problem.Remedy += " If there may be no such node, set allow_missing_groups = true."
	return wait.Problems{problem}, nil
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
