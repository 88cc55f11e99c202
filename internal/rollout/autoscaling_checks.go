package rollout

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func (autoScaling) refusals(ctx context.Context, s *Survey, nodes []Node) (wait.Problems, error) {
	var problems wait.Problems
	var groups []*cloud.Group
	for _, node := range nodes {
		switch {
		case node.Group == nil:
			problems = append(problems, wait.Problem{
				Object: "Node " + node.Name, Cause: "is in no Auto Scaling group in " + s.Cloud.Region,
				Remedy: "Check the region and account, or leave such nodes out with node_selector or auto_scaling_groups.",
			})
		case !node.Detached && !node.Instance.Serves():
			problems = append(problems, wait.Problem{
				Object: "Node " + node.Name, Cause: fmt.Sprintf("has an instance in state %s", node.Instance.State), Remedy: "Return it to service, then apply again.",
			})
		case !slices.Contains(groups, node.Group) && len(node.Group.Templates) > 0:
			groups = append(groups, node.Group)
		}
	}
	found, err := wait.Gather(ctx, groups, s.groupRefusals)
	return append(problems, found...), err
}

func (s *Survey) groupRefusals(ctx context.Context, group *cloud.Group) (wait.Problems, error) {
	var problems wait.Problems
	refuse := func(cause, remedy string) {
		problems = append(problems, wait.Problem{Object: "Auto Scaling group " + group.Name, Cause: cause, Remedy: remedy})
	}
	for _, process := range group.Suspended {
		if process == "Launch" || process == "Terminate" {
			refuse("has its "+process+" process suspended", "Resume the process, then apply again.")
		}
	}
	// Behind a managed node group the template is EKS's copy, with versions of its own.
	wanted := strings.TrimSpace(s.Groups[group.Name])
	if _, err := strconv.Atoi(wanted); err == nil && group.NodeGroup == "" && group.Templates[0].ID != "" && group.Templates[0].Version != wanted {
		refuse(fmt.Sprintf("launches from %s, but auto_scaling_groups names version %s", group.Templates[0], wanted),
			"Point the group at that version, or at $Latest.")
	}
	other, err := s.Cloud.Replacing(ctx, *group)
	if other != "" {
		refuse("is already being changed by "+other, "Wait for that to end, or cancel it, then apply again.")
	}
	return problems, err
}

// unprotected refuses an instance with termination protection before anything is done to its node.
func (r *roll) unprotected(ctx context.Context, nodes []Node) error {
	problems, err := wait.Gather(ctx, nodes, func(ctx context.Context, node Node) (wait.Problems, error) {
		protected, err := r.Cloud.TerminationProtected(ctx, node.Instance.ID)
		if !protected {
			return nil, err
		}
		return wait.Problems{{
			Object: "Instance " + node.Instance.ID + " of node " + node.Name, Cause: "has termination protection",
			Remedy: "Lift the protection, or leave the node out with node_selector.",
		}}, nil
	})
	if err != nil {
		return err
	}
	return problems.Err()
}
