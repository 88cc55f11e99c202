package autoscaling

import (
	"context"
	"maps"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
)

// groupTag is on the instances of a group and of its warm pool. AWS takes it off one that is detached.
const groupTag = "aws:autoscaling:groupName"

// Inventory implements selection.Inventory, for any method whose roll asks about groups or launch templates.
type Inventory struct {
	Account
	// Groups maps an Auto Scaling or managed node group to its launch template version. Nil means all.
	Groups map[string]string
	// Images asks for each machine's ImageDrift.
	Images bool
	// Follows means that the roll compares nodes with what their group launches. AllowMissing is as in rollout.Spec.
	Follows, AllowMissing bool
}

func (inv Inventory) excludes(group *cloud.Group) bool {
	return inv.Groups != nil && (group == nil || !slices.ContainsFunc(slices.Collect(maps.Keys(inv.Groups)), group.IsNamed))
}

// Locate implements selection.Inventory.
func (inv Inventory) Locate(ctx context.Context, nodes []selection.Node, records []record.Record) error {
	var only []string
	if len(nodes) == 1 && nodes[0].Machine.Group != "" {
		only = []string{nodes[0].Machine.Group}
	}
	groups, err := inv.API.Groups(ctx, only...)
	if err != nil {
		return err
	}
	loose := map[string]*selection.Node{}
	for i, node := range nodes {
		id := cloud.InstanceID(node.Spec.ProviderID)
		if nodes[i].Machine = (selection.Machine{ID: id, Excluded: inv.excludes(nil)}); id != "" {
			loose[id] = &nodes[i]
		}
	}
	for i := range groups {
		group := &groups[i]
		members := slices.DeleteFunc(slices.Clone(group.Instances), func(instance cloud.Instance) bool {
			return loose[instance.ID] == nil || instance.Detaching()
		})
		machines, err := inv.machinesOf(ctx, group, members)
		if err != nil {
			return err
		}
		for _, machine := range machines {
			loose[machine.ID].Machine = machine
			delete(loose, machine.ID)
		}
	}
	return inv.locateOutside(ctx, loose, groups, records)
}

// locateOutside is for the instances that no group lists: those that a roll has detached, and those in a warm pool.
func (inv Inventory) locateOutside(ctx context.Context, loose map[string]*selection.Node, groups []cloud.Group, records []record.Record) error {
	machines, err := inv.API.Machines(ctx, slices.Sorted(maps.Keys(loose)))
	if err != nil {
		return err
	}
	named := func(name string) *cloud.Group {
		if i := slices.IndexFunc(groups, func(group cloud.Group) bool { return group.Name == name }); i >= 0 {
			return &groups[i]
		}
		return &cloud.Group{Name: name} // it is gone
	}
	for id, machine := range machines {
		node, name := loose[id], machine.Tags[cloud.DetachedFromTag]
		if node.Machine.Terminating = machine.Terminated; name == "" || machine.Terminated {
			node.Machine.Excluded = node.Machine.Excluded || named(machine.Tags[groupTag]).WarmPool
			continue
		}
		instance := cloud.Instance{ID: id}
		if i := slices.IndexFunc(records, func(open record.Record) bool { return open.Machine == id && open.Data != nil }); i >= 0 {
			instance.Template, instance.Type = dataOf(records[i]).Template, dataOf(records[i]).Type
		}
		found, err := inv.machinesOf(ctx, named(name), []cloud.Instance{instance})
		if err != nil {
			return err
		}
		node.Machine = found[0]
		node.Machine.Detached = true
	}
	return nil
}
