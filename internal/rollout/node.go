package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
)

// Node is a node, with what else the criteria and methods need to know of it.
type Node struct {
	*corev1.Node
	// Group is nil unless the node is, or was until a surge, in an Auto Scaling group.
	Group    *cloud.Group
	Instance cloud.Instance
	Detached bool
	// Ending means that its instance is on its way out already.
	Ending bool
	// Stale names the DaemonSets of the StalePods criterion whose pod here is stale.
	Stale []string
}

// locate finds the group and instance of each node, and returns the region's groups.
func (r *Rollout) locate(ctx context.Context, nodes []Node) ([]cloud.Group, error) {
	groups, err := r.Cloud.Groups(ctx)
	if err != nil {
		return nil, err
	}
	byInstance := map[string]*Node{}
	for i := range nodes {
		if id := cloud.InstanceID(nodes[i].Spec.ProviderID); id != "" {
			nodes[i].Instance.ID, byInstance[id] = id, &nodes[i]
		}
	}
	used := map[*cloud.Group]bool{}
	for i := range groups {
		for _, instance := range groups[i].Instances {
			if node := byInstance[instance.ID]; node != nil && !instance.Detaching() {
				node.Group, node.Instance, node.Ending, used[&groups[i]] = &groups[i], instance, instance.Terminating(), true
				delete(byInstance, instance.ID)
			}
		}
	}

	var loose []string
	for id := range byInstance {
		loose = append(loose, id)
	}
	machines, err := r.Cloud.Machines(ctx, loose)
	if err != nil {
		return nil, err
	}
	for id, machine := range machines {
		node, name := byInstance[id], machine.Tags[cloud.DetachedFromTag]
		node.Ending = machine.Terminated
		if name == "" {
			continue
		}
		node.Detached, node.Group = true, &cloud.Group{Name: name} // the group may be gone
		if i := slices.IndexFunc(groups, func(group cloud.Group) bool { return group.Name == name }); i >= 0 {
			node.Group, used[&groups[i]] = &groups[i], true
		}
	}
	for group := range used {
		if err := r.Cloud.ResolveVersions(ctx, group); err != nil {
			return nil, err
		}
	}
	return groups, nil
}
