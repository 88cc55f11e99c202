package teardowns

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// A guard drains its old group in an update. When Terraform replaces the guard instead, neither half knows of the other at
// apply, and the group would be deleted undrained. Only the plan sees both, so the plan refuses.

const (
	// leavesGroup is the private key by which the first plan of a -replace tells the second, which sees no state.
	leavesGroup = "leaves_group"
	// planFollowsRefresh is far longer than Terraform takes to plan a resource that it has just refreshed.
	planFollowsRefresh = 5 * time.Second
)

// Read notes the guard, since the plan of a tainted one gets neither its state nor its private keys.
func (r *nodeGroupGuard) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	r.guard.Read(ctx, req, resp)
	r.Clients.GuardRefreshed.Store(true)
	var state nodeGroupGuardModel
	if !resp.State.Raw.IsNull() && !resp.State.Get(ctx, &state).HasError() && !state.off() {
		r.Clients.Unplanned.Store(state.claimKey(), state)
	}
}

func (r *nodeGroupGuard) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var plan, prior nodeGroupGuardModel
	diags, exists, stays := &resp.Diagnostics, !req.State.Raw.IsNull(), !req.Plan.Raw.IsNull()
	if exists {
		diags.Append(req.State.Get(ctx, &prior)...)
		r.Clients.Unplanned.Delete(prior.claimKey())
	}
	if stays {
		diags.Append(req.Plan.Get(ctx, &plan)...)
		r.Clients.Unplanned.Delete(plan.claimKey())
	}
	r.noteGroups(plan, prior, exists, stays, diags)
	stored, faults := resp.Private.GetKey(ctx, leavesGroup)
	diags.Append(faults...)
	diags.Append(resp.Private.SetKey(ctx, leavesGroup, nil)...)
	switch left, err := strconv.Unquote(string(stored)); {
	case !stays || plan.off():
	case exists && plan.leaves(prior):
		diags.Append(resp.Private.SetKey(ctx, leavesGroup, []byte(strconv.QuoteToASCII(prior.groupEntry())))...)
	case exists:
	case err == nil:
		r.refuseReplacement(left, diags)
	default:
		for _, tainted := range r.taintedBefore(ctx, plan) {
			r.refuseReplacement(tainted.groupEntry(), diags)
		}
	}
	r.guard.ModifyPlan(ctx, req, resp)
}

// leaves reports a plan that names another group of the same cluster, or may do so.
func (m nodeGroupGuardModel) leaves(prior nodeGroupGuardModel) bool {
	return !prior.off() && m.group() != prior.group() && (m.ClusterName.IsUnknown() || m.name() == prior.name())
}

// taintedBefore returns the guards that this new one may be the replacement of: they were refreshed, and no plan names their group.
func (r *nodeGroupGuard) taintedBefore(ctx context.Context, plan nodeGroupGuardModel) (tainted []nodeGroupGuardModel) {
	for _, value := range r.Clients.Unplanned.Range {
		if state, ok := value.(nodeGroupGuardModel); ok && plan.leaves(state) {
			tainted = append(tainted, state)
		}
	}
	_, _ = wait.AWhile(ctx, planFollowsRefresh, func(context.Context) (problems wait.Problems, _ error) {
		tainted = slices.DeleteFunc(tainted, func(state nodeGroupGuardModel) bool {
			_, unplanned := r.Clients.Unplanned.Load(state.claimKey())
			return !unplanned
		})
		return make(wait.Problems, len(tainted)), nil
	})
	return tainted
}

func (r *nodeGroupGuard) refuseReplacement(group string, diags *diag.Diagnostics) {
	summary := "The guard of " + group + " is replaced while its group may change"
	if r.Clients.TeardownAllowed(group) {
		diags.AddWarning(summary, "The group is drained only if the guard has create_before_destroy.")
		return
	}
	diags.AddError(summary, "A guard that is tainted or replaced drains nothing, so Terraform could delete "+group+
		" with its pods still on it. Nothing was changed.\n\n"+
		"Run terraform untaint on the guard, or leave out -replace or replace_triggered_by: the change of group alone drains it. "+
		"If a removed block lets go of that guard, apply it before you add a new one.")
}
