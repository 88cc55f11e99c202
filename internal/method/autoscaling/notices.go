package autoscaling

import (
	"context"
	"maps"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Notices implements rollout.Method.
func (m Method) Notices(ctx context.Context, nodes []selection.Node) (notices wait.Problems, _ error) {
	groups := map[string]bool{}
	for _, node := range nodes {
		if groups[node.Machine.Group] = true; node.Machine.ScaleInProtected {
			notices = append(notices, wait.Problem{
				Code: "scale_in_protection", Object: "Instance " + node.Machine.ID + " of node " + node.Name,
				Cause:  "has scale-in protection, which does not keep a roll from terminating it",
				Remedy: "To keep a node, put " + drain.DoNotDisrupt + " on the node itself.",
			})
		}
	}
	delete(groups, "")
	found, err := wait.Gather(ctx, slices.Sorted(maps.Keys(groups)), m.groupNotices)
	return append(notices, found...), err
}

func (m Method) groupNotices(ctx context.Context, name string) (wait.Problems, error) {
	group, err := m.group(ctx, name)
	if err != nil || len(group.Templates) == 0 {
		return nil, err
	}
	hooks, err := m.slowHooks(ctx, group)
	if err != nil || m.Spec.Criteria.FollowGroups() { // a warm pool that is out of date is then a refusal
		return hooks, err
	}
	outdated, err := m.outdatedWarmPool(ctx, group)
	return append(hooks, outdated...), err
}
