package cloud

import (
	"context"
	"maps"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Registrations follows an instance out of the controllers' load balancers, and out of those of a group that it was
// detached from. After its first call it asks only the target sets that held the instance.
type Registrations interface {
	Holding(ctx context.Context, nodePorts bool) ([]string, error)
	HealthyBeside(ctx context.Context) (map[string][]string, error)
}

type registrations struct {
	client                 *Client
	instance, detachedFrom string

	sets   []TargetSet
	listed bool
}

// Registrations makes no call.
func (c *Client) Registrations(instance, detachedFrom string) Registrations {
	return &registrations{client: c, instance: instance, detachedFrom: detachedFrom}
}

// Holding names the target sets that still send the instance requests. Where no Service has a node port, no
// controller's set can hold it.
func (r *registrations) Holding(ctx context.Context, nodePorts bool) (names []string, err error) {
	holding, err := r.read(ctx, nodePorts)
	for _, set := range holding {
		names = append(names, set.ID)
	}
	return names, err
}

// HealthyBeside gives, for each set in which the instance is a healthy target, the other instances that are.
func (r *registrations) HealthyBeside(ctx context.Context) (map[string][]string, error) {
	holding, err := r.read(ctx, true)
	others := map[string][]string{}
	for _, set := range holding {
		if set.healthy[r.instance] {
			maps.DeleteFunc(set.healthy, func(id string, healthy bool) bool { return !healthy || id == r.instance })
			others[set.ID] = slices.Sorted(maps.Keys(set.healthy))
		}
	}
	return others, err
}

type registered struct {
	TargetSet
	healthy map[string]bool
}

func (r *registrations) read(ctx context.Context, nodePorts bool) (_ []registered, err error) {
	if !r.listed {
		if r.sets, err = r.client.targetSets(ctx, nodePorts, r.detachedFrom); err != nil {
			return nil, err
		}
		r.listed = true
	}
	holding, err := wait.Collect(ctx, r.sets, func(ctx context.Context, set TargetSet) ([]registered, error) {
		targets, err := r.client.Targets(ctx, set)
		if _, holds := targets[r.instance]; !holds {
			return nil, err
		}
		return []registered{{set, targets}}, nil
	})
	if err != nil {
		return nil, err
	}
	r.sets = nil
	for _, set := range holding {
		r.sets = append(r.sets, set.TargetSet)
	}
	return holding, nil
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
