package autoscaling

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// managedDrainHook is how EKS drains the nodes of a managed node group, which a roll has done by then.
const managedDrainHook = "Terminate-LC-Hook"

func (m Method) terminationHooks(ctx context.Context, group *cloud.Group) ([]cloud.Hook, error) {
	hooks, err := m.Inventory.API.TerminationHooks(ctx, group.Name)
	return slices.DeleteFunc(hooks, func(hook cloud.Hook) bool { return group.NodeGroup != "" && hook.Name == managedDrainHook }), err
}

func (m Method) surges() bool { return !m.Spec.ForbidsSurge() }

// skippedHooks finds the hooks that a surge of these nodes would pass by, unless the user has agreed to that.
func (m Method) skippedHooks(ctx context.Context, group *cloud.Group, nodes []selection.Node) (refusals wait.Problems, _ error) {
	detaches := slices.ContainsFunc(nodes, func(node selection.Node) bool {
		instance, _ := instanceIn(group, node.Machine.ID)
		return instance.Serves() && !kube.IsControlPlane(node)
	})
	if !detaches || group.Balanced || !m.surges() || m.Spec.Ignores(rollout.TerminationHooks) {
		return nil, nil
	}
	hooks, err := m.terminationHooks(ctx, group)
	for _, hook := range hooks {
		refusals = append(refusals, wait.Problem{
			Code: "termination_hook_skipped", Object: hookName(group, hook),
			Cause:  "would not run for a surged instance, which has left the group by the time that it is terminated",
			Remedy: "Set max_surge = 0 to have the hook run. If all that it does is drain the node, " + rollout.TerminationHooks.HowToIgnore(),
		})
	}
	return refusals, err
}

// slowHooks is for a roll that terminates some instances inside their group.
func (m Method) slowHooks(ctx context.Context, group *cloud.Group) (notices wait.Problems, _ error) {
	hooks, err := m.terminationHooks(ctx, group)
	runsHooks := !m.surges() || group.Balanced || m.Spec.MaxUnavailable != nil && !kube.IsZero(m.Spec.MaxUnavailable)
	for _, hook := range hooks {
		if runsHooks && hook.Timeout >= m.Spec.GateTimeout {
			notices = append(notices, wait.Problem{
				Code: "termination_hook_slow", Object: hookName(group, hook),
				Cause:  fmt.Sprintf("may hold each instance for %s, and the roll waits for %s", hook.Timeout, m.Spec.GateTimeout),
				Remedy: "Raise gate_timeout, unless something completes the lifecycle action sooner.",
			})
		}
	}
	return notices, err
}

func describeHooks(hooks []cloud.Hook) (text string) {
	for _, hook := range hooks {
		text += fmt.Sprintf(". %s may hold it for %s", hook.Name, wait.Brief(hook.Timeout))
		if hook.Name == managedDrainHook {
			text += ", while EKS drains the node again"
		}
	}
	return text
}

func hookName(group *cloud.Group, hook cloud.Hook) string {
	return "Termination hook " + hook.Name + " of group " + group.Name
}
