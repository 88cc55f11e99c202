package teardowns

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// When a list under count is reordered, each guard seems to have had its group replaced, and would empty a group that stays.

const keepEachGuard = "Give the guards for_each in place of count, with a moved block for each, so that every guard keeps its group."

// noteIntent fails the plan in which one guard leaves a group that another names.
func (m nodeGroupGuardModel) noteIntent(run *clients.Clients, change clients.Change, groups []teardown.GroupName, diags *diag.Diagnostics) {
	for _, group := range groups {
		if run.Guards.Conflicts(m.claimKeyOf(group), clients.Intent{Guard: m.ID.ValueString(), Change: change}) {
			diags.AddError("One guard leaves "+group.String()+" of "+m.name()+", and another names it",
				"A guard empties the group that it leaves. This happens when a list under count is reordered. Nothing was changed.\n\n"+keepEachGuard)
		}
	}
}

// refuseTakeover covers the same fault where the plan could not see both guards, as with -target or names that were not known.
func (m nodeGroupGuardModel) refuseTakeover(ctx context.Context, run *clients.Clients, engine *teardown.Group, left []teardown.GroupName) error {
	left = slices.DeleteFunc(slices.Clone(left), func(group teardown.GroupName) bool { return run.TeardownAllowed(m.name() + "/" + group.Name) })
	if len(left) == 0 {
		return nil
	}
	taken, err := engine.IsAnothers(ctx, m.group())
	if !taken {
		return err
	}
	return wait.Problem{
		Code: "group_of_another_guard", Object: "The " + m.subject(),
		Cause:  "is held by another guard, so it is no replacement for " + teardown.Describe(left) + ". Nothing was changed",
		Remedy: keepEachGuard + " To have the old group emptied all the same, add \"" + m.name() + "/" + left[0].Name + "\" to allow_teardown.",
	}
}

// noteGroups tells the run's other guards of the group that this one names, or is destroyed with. Only the cluster knows which
// groups it moves away from, so explain adds those.
func (r *nodeGroupGuard) noteGroups(plan, prior nodeGroupGuardModel, exists, stays bool, diags *diag.Diagnostics) {
	switch {
	case !stays && !prior.off():
		prior.noteIntent(r.Clients, clients.Destroyed, []teardown.GroupName{prior.group()}, diags)
	case !stays, plan.off(), plan.group().Name == "":
	case exists && plan.leaves(prior):
		plan.noteIntent(r.Clients, clients.MovesTo, []teardown.GroupName{plan.group()}, diags)
	default:
		plan.noteIntent(r.Clients, clients.Names, []teardown.GroupName{plan.group()}, diags)
	}
}
