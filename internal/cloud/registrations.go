package cloud

import (
	"context"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Registrations names the target sets that still send one instance requests. After its first call it asks only those again.
// Where no Service has a node port, no controller's set can hold the instance.
type Registrations func(ctx context.Context, nodePorts bool) ([]string, error)

// Registrations follows an instance out of the controllers' load balancers, and out of those of a group that it was detached from.
func (c *Client) Registrations(instance, detachedFrom string) Registrations {
	var sets []TargetSet
	listed := false
	return func(ctx context.Context, nodePorts bool) (names []string, err error) {
		if !listed {
			if sets, err = c.targetSets(ctx, nodePorts, detachedFrom); err != nil {
				return nil, err
			}
			listed = true
		}
		holding, err := wait.Collect(ctx, sets, func(ctx context.Context, set TargetSet) ([]TargetSet, error) {
			if targets, err := c.Targets(ctx, set); !slices.Contains(targets, instance) {
				return nil, err
			}
			return []TargetSet{set}, nil
		})
		if err != nil {
			return nil, err
		}
		for _, set := range holding {
			names = append(names, set.ID)
		}
		sets = holding
		return names, nil
	}
}

func (c *Client) targetSets(ctx context.Context, ofControllers bool, group string) (sets []TargetSet, err error) {
	if ofControllers {
		sets, err = c.ControllerTargetSets(ctx)
	}
	if err != nil || group == "" {
		return sets, err
	}
	groups, err := c.Groups(ctx, group)
	for _, group := range groups {
		for _, arn := range group.TargetGroups {
			sets = append(sets, TargetSet{ID: arn})
		}
		for _, name := range group.LoadBalancers {
			sets = append(sets, TargetSet{ID: name, Classic: true})
		}
	}
	return sets, err
}
