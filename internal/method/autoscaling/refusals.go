package autoscaling

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// checkedAhead bounds the nodes whose protection is read before a run, at two calls each. Every node's is read in its turn.
const checkedAhead = 100

// Refusals implements rollout.Method.
func (m Method) Refusals(ctx context.Context, _ *step.Cluster, nodes []selection.Node) (wait.Problems, error) {
	var problems wait.Problems
	members := map[string][]selection.Node{}
	for _, node := range nodes {
		if group := node.Machine.Group; group != "" {
			members[group] = append(members[group], node)
			continue
		}
		problems = append(problems, wait.Problem{
			Code: "node_in_no_group", Object: "Node " + node.Name, Cause: "is in no Auto Scaling group in " + m.Inventory.Region, Node: node.Name,
			Remedy: "Check the region and account, or leave such nodes out with node_selector or auto_scaling_groups.",
		})
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		group, err := m.group(ctx, name)
		if err != nil {
			return nil, err
		}
		var instances []string
		for _, node := range members[name] {
			instances = append(instances, node.Machine.ID)
		}
		found, err := m.groupRefusals(ctx, group, instances)
		if err != nil {
			return nil, err
		}
		hooks, err := m.skippedHooks(ctx, group, members[name])
		if problems = slices.Concat(problems, found, hooks); err != nil {
			return nil, err
		}
	}
	if !m.Spec.Thorough {
		nodes = nodes[:min(len(nodes), checkedAhead)]
	}
	protected, err := wait.Gather(ctx, nodes, func(ctx context.Context, node selection.Node) (wait.Problems, error) {
		if node.Machine.Group == "" {
			return nil, nil
		}
		return m.protection(ctx, node.Machine.ID, node.Name)
	})
	return append(problems, protected...), err
}

// MachineRefusals implements rollout.Method.
func (m Method) MachineRefusals(ctx context.Context, _ *step.Cluster, open step.Open) (wait.Problems, error) {
	group, err := m.group(ctx, open.Pool)
	if err != nil {
		return nil, err
	}
	problems, err := m.groupRefusals(ctx, group, []string{open.Machine})
	if err != nil {
		return nil, err
	}
	protected, err := m.protection(ctx, open.Machine, open.Name)
	return append(problems, protected...), err
}

// protection asks for termination and stop protection, which Auto Scaling, unlike EC2, would ignore.
func (m Method) protection(ctx context.Context, instance, node string) (wait.Problems, error) {
	protection, err := m.Inventory.API.Protection(ctx, instance)
	if protection == "" {
		return nil, err
	}
	remedy := "Remove the protection, or leave the node out with node_selector."
	if protection == cloud.StopProtection {
		if !m.surges() && m.Spec.Ignores(rollout.StopProtection) { // EC2 would refuse to terminate a surged instance
			return nil, nil
		}
		remedy += " To have Auto Scaling terminate it all the same, set max_surge = 0 and " + rollout.StopProtection.HowToIgnore()
	}
	return wait.Problems{{
		Code: "termination_protection", Object: strings.TrimSuffix("Instance "+instance+" of node "+node, " of node "),
		Cause: "has " + protection + " protection", Remedy: remedy, Node: node,
	}}, nil
}

func (m Method) groupRefusals(ctx context.Context, group *cloud.Group, instances []string) (wait.Problems, error) {
	if len(group.Templates) == 0 {
		return nil, nil
	}
	var problems wait.Problems
	refuse := func(code wait.Code, cause, remedy string) {
		problems = append(problems, wait.Problem{Code: code, Object: "Auto Scaling group " + group.Name, Cause: cause, Remedy: remedy})
	}
	for _, instance := range group.Instances {
		if !instance.Serves() && !instance.Terminating() && !instance.Detaching() && slices.Contains(instances, instance.ID) {
			refuse("instance_not_in_service", fmt.Sprintf("has instance %s in state %s", instance.ID, instance.State),
				"Return it to service, then apply again.")
		}
	}
	for _, process := range group.Suspended {
		switch cause := "has its " + process + " process suspended"; {
		case process == "Launch", process == "Terminate":
			refuse("process_suspended", cause, "Resume the process, then apply again.")
		case process == "AddToLoadBalancer" && group.Balanced && !m.Spec.Ignores(rollout.SuspendedAddToLoadBalancer):
			refuse("process_suspended", cause+", so no replacement would ever get traffic from its load balancers",
				"Resume the process, then apply again. If something else registers the instances, "+rollout.SuspendedAddToLoadBalancer.HowToIgnore())
		}
	}
	launches := slices.ContainsFunc(group.Instances, func(instance cloud.Instance) bool {
		return instance.Serves() && slices.Contains(instances, instance.ID)
	})
	if launches && m.Spec.Criteria.FollowGroups() {
		outdated, err := m.outdatedWarmPool(ctx, group)
		if problems = append(problems, outdated...); err != nil {
			return nil, err
		}
	}
	differs, err := m.Inventory.versionDiffers(ctx, group)
	if err != nil {
		return nil, err
	}
	problems = append(problems, differs...)
	other, err := m.Inventory.API.Replacing(ctx, *group)
	remedy := "Wait for that to end, or cancel it, then apply again."
	if strings.HasPrefix(other, cloud.InstanceRefresh) {
		remedy = "It terminates nodes with no drain, so cancel it. Remove the group's instance_refresh block, or in terraform-aws-modules/eks, " +
			"which starts one by default, set instance_refresh = {}. Then apply again."
	}
	if other != "" {
		refuse("group_busy", "is already being changed by "+other, remedy)
	}
	return problems, err
}
