package autoscaling

import (
	"context"
	"fmt"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func atMaximum(group *cloud.Group) wait.Problem {
	return wait.Problem{
		Code: "group_at_maximum", Object: "Auto Scaling group " + group.Name, Cause: fmt.Sprintf("cannot surge, since it is at its maximum size of %d", group.Max),
		Remedy: "Raise its maximum size.",
	}
}

// SurgeObstacles implements rollout.Method.
func (m Method) SurgeObstacles(ctx context.Context, node selection.Node) (wait.Problems, error) {
	if node.Machine.Group == "" || node.Machine.Detached {
		return nil, nil
	}
	group, err := m.group(ctx, node.Machine.Group)
	obstacle, found := obstacleToGrowth(group)
	if !found {
		return nil, err
	}
	obstacle.Cause += ". A group with load balancers of its own surges by growing"
	if m.Spec.MaxSurge == nil {
		obstacle.Cause += ", so each node is drained before its replacement is launched"
	}
	return wait.Problems{obstacle}, nil
}

func obstacleToGrowth(group *cloud.Group) (wait.Problem, bool) {
	obstacle := wait.Problem{Code: "group_cannot_grow", Object: "Auto Scaling group " + group.Name}
	switch {
	case !group.Balanced:
		return obstacle, false
	case group.Weighted():
		obstacle.Cause = "cannot surge, since its size counts weights"
	case group.Desired >= group.Max:
		return atMaximum(group), true
	case len(group.Zones) > 1 && !group.ChoosesZone() && group.Rebalances():
		obstacle.Cause = "cannot surge in a chosen zone, since it has a launch configuration, a warm pool, or both Spot and On-Demand Instances"
		obstacle.Remedy = "Suspend its AZRebalance process, so that any zone will do."
	default:
		return obstacle, false
	}
	return obstacle, true
}
