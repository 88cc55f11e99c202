package autoscaling

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Refusals implements rollout.Method.
func (m Method) Refusals(ctx context.Context, nodes []rollout.Node) (wait.Problems, error) {
	var problems wait.Problems
	instances := map[string][]string{}
	for _, node := range nodes {
		if group := node.Machine.Group; group != "" {
			instances[group] = append(instances[group], node.Machine.ID)
			continue
		}
		problems = append(problems, wait.Problem{
			Code: "node_in_no_group", Object: "Node " + node.Name, Cause: "is in no Auto Scaling group in " + m.Inventory.Region,
			Remedy: "Check the region and account, or leave such nodes out with node_selector or auto_scaling_groups.",
		})
	}
	for _, group := range slices.Sorted(maps.Keys(instances)) {
		found, err := m.groupRefusals(ctx, group, instances[group])
		if problems = append(problems, found...); err != nil {
			return nil, err
		}
	}
	return problems, nil
}

// Admit also asks for termination and stop protection, which Auto Scaling, unlike EC2, would ignore.
func (m Method) Admit(ctx context.Context, record rollout.Record) (wait.Problems, error) {
	problems, err := m.groupRefusals(ctx, record.Pool, []string{record.Machine})
	if err != nil {
		return nil, err
	}
	protection, err := m.Inventory.API.Protection(ctx, record.Machine)
	if protection != "" {
		problems = append(problems, wait.Problem{
			Code: "termination_protection", Object: strings.TrimSuffix("Instance "+record.Machine+" of node "+record.Name, " of node "),
			Cause: "has " + protection + " protection", Remedy: "Remove the protection, or leave the node out with node_selector.",
		})
	}
	return problems, err
}

func (m Method) groupRefusals(ctx context.Context, name string, instances []string) (wait.Problems, error) {
	group, err := m.group(ctx, name)
	if err != nil || len(group.Templates) == 0 {
		return nil, err
	}
	var problems wait.Problems
	refuse := func(code wait.Code, cause, remedy string) {
		problems = append(problems, wait.Problem{Code: code, Object: "Auto Scaling group " + name, Cause: cause, Remedy: remedy})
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
		case process == "AddToLoadBalancer" && group.Balanced:
			refuse("process_suspended", cause+", so no replacement would ever get traffic from its load balancers", "Resume the process, then apply again.")
		}
	}
	launches := slices.ContainsFunc(group.Instances, func(instance cloud.Instance) bool {
		return instance.Serves() && slices.Contains(instances, instance.ID)
	})
	if launches && m.Options.FollowsGroups() {
		outdated, err := m.outdatedWarmPool(ctx, group)
		if problems = append(problems, outdated...); unlessDenied(err) != nil {
			return nil, err
		}
	}
	// Behind a managed node group the template is EKS's copy, with versions of its own.
	wanted := strings.TrimSpace(m.Inventory.Groups[name])
	if _, err := strconv.Atoi(wanted); err == nil && group.NodeGroup == "" && group.Templates[0].ID != "" {
		if err := m.Inventory.API.ResolveVersions(ctx, group); err != nil {
			return nil, err
		}
		if group.Templates[0].Version != wanted {
			refuse("template_version_differs", fmt.Sprintf("launches from %s, but auto_scaling_groups names version %s", group.Templates[0], wanted),
				"Point the group at that version, or at $Latest.")
		}
	}
	other, err := m.Inventory.API.Replacing(ctx, *group)
	if other != "" {
		refuse("group_busy", "is already being changed by "+other, "Wait for that to end, or cancel it, then apply again.")
	}
	return problems, err
}
