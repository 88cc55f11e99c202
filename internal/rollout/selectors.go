package rollout

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// checkSelectors finds the arguments that match nothing.
func (r *Rollout) checkSelectors(ctx context.Context, s *Status) error {
	r.checkCriterion(s)
	r.checkOrder(s)
	if r.AllowMissing {
		return nil
	}
	problems, err := r.unmatched(ctx, s)
	for _, problem := range problems {
		problem.Remedy += " If there may be no such node, set allow_missing_groups = true."
		s.Findings.add(NoMatch, problem)
	}
	return err
}

func matchesNone(argument, text, of string) wait.Problem {
	return wait.Problem{
		Code: "selector_matches_nothing", Object: argument + " (" + text + ")", Cause: "matches no " + of,
		Remedy: "Compare it with kubectl get nodes --show-labels.",
	}
}

// unmatched finds the arguments that leave no node to judge. That is no error, since a roll may replace all that it selects.
func (r *Rollout) unmatched(ctx context.Context, s *Status) (wait.Problems, error) {
	none := len(s.Selected)+len(s.skipped) == 0
	inGroup := slices.ContainsFunc(s.Selected, func(node selection.Node) bool { return node.Machine.Group != "" })
	switch {
	case none && r.SelectorText() != "":
		return wait.Problems{matchesNone("The selector", r.SelectorText(), "node that this roll may renew")}, nil
	case none && r.Criteria.FollowNodePools():
		problem := matchesNone("The criterion", "node_claim_drift", "node, as none has a NodeClaim")
		problem.Remedy = "Check that Karpenter runs in this cluster."
		return wait.Problems{problem}, nil
	case none && r.Inventory != nil:
		groups, err := r.Inventory.Populated(ctx)
		if len(groups) == 0 {
			return nil, err
		}
		return wait.Problems{matchesNone("auto_scaling_groups", wait.Names(groups), "node that this roll may renew")}, nil
	case !none && !inGroup && r.Criteria.FollowGroups():
		problem := matchesNone("The criterion", "launch_template_drift or image_drift", "node, as none is in an Auto Scaling group")
		problem.Remedy = "Check the region and the account."
		return wait.Problems{problem}, nil
	}
	return nil, nil
}

// checkCriterion finds a roll that nothing could give a node to. It refuses one whose groups have moved on all the same.
func (r *Rollout) checkCriterion(s *Status) {
	marked := slices.ContainsFunc(s.Selected, func(node selection.Node) bool { return metav1.HasAnnotation(node.ObjectMeta, selection.NeedsUpdate) })
	if len(r.Criteria) > 0 || r.CriteriaUnknown || marked || len(s.stored) > 0 || len(s.Outdated) > 0 {
		return
	}
	problem := wait.Problem{
		Code: "no_criterion", Object: "The roll", Cause: "has no criterion, so it renews no node but those with the annotation " + selection.NeedsUpdate,
		Remedy: "To renew the nodes of an earlier launch template version, set launch_template_drift = true. Otherwise give another criterion.",
	}
	behind := slices.DeleteFunc(slices.Clone(s.Selected), func(node selection.Node) bool { return node.Machine.Drift == "" })
	if len(behind) == 0 {
		s.Findings.add(NoCriterion, problem)
		return
	}
	problem.Cause += ", although these are behind their group's launch template: " + wait.Names(selection.Names(behind))
	s.Findings.add(Refusal, problem)
}

func (r *Rollout) checkOrder(s *Status) {
	noneHas := func(is func(labels.Labels) bool) bool {
		return len(s.Selected) > 0 &&
			!slices.ContainsFunc(s.Selected, func(node selection.Node) bool { return is(labels.Set(kube.WithHostname(node.Node).Labels)) })
	}
	for i, selector := range r.Order {
		if _, isKnown := selector.Requirements(); isKnown && noneHas(selector.Matches) {
			s.Findings.add(UnusedArgument, matchesNone(fmt.Sprintf("order[%d]", i), selector.String(), "selected node"))
		}
	}
	if r.TopologyKey != "" && noneHas(func(own labels.Labels) bool { return own.Has(r.TopologyKey) }) {
		s.Findings.add(UnusedArgument, matchesNone("topology_key", r.TopologyKey, "label of a selected node"))
	}
}
