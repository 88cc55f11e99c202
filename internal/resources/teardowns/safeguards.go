package teardowns

import (
	"context"
	"slices"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
)

// plannedDestroy is the private key that only the plan of a destroy writes; the Delete of a
// plain replacement lacks it. It holds the entry of allow_teardown that the plan relied on.
const plannedDestroy = "planned_destroy"

type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

func markPlanned(ctx context.Context, private privateState, allowedAs string, diags *diag.Diagnostics) {
	diags.Append(private.SetKey(ctx, plannedDestroy, []byte(strconv.QuoteToASCII(allowedAs)))...)
}

// takePlanned also clears the key, so that it never outlives the run that planned it.
func takePlanned(ctx context.Context, private privateState, diags *diag.Diagnostics) (allowedAs string, planned bool) {
	stored, faults := private.GetKey(ctx, plannedDestroy)
	diags.Append(faults...)
	diags.Append(private.SetKey(ctx, plannedDestroy, nil)...)
	allowedAs, err := strconv.Unquote(string(stored))
	return allowedAs, err == nil
}

// noteCreated takes what a resource has in common with its replacement, and its id.
func noteCreated(run *clients.Clients, claimKey string, id types.String) {
	run.Created.Store(claimKey, true)
	run.Created.Store(id.ValueString(), true)
}

// replacedInThisRun is false for a resource that this run created itself: terraform test
// applies and destroys in one.
func replacedInThisRun(run *clients.Clients, claimKey string, id types.String) bool {
	_, taken := run.Created.Load(claimKey)
	_, own := run.Created.Load(id.ValueString())
	return taken && !own
}

func warnIfAllowed(run *clients.Clients, diags *diag.Diagnostics, names ...string) {
	if i := slices.IndexFunc(names, run.TeardownAllowed); i >= 0 {
		diags.AddWarning("Teardown of "+names[i]+" is allowed, and this plan does not tear it down",
			"While allow_teardown or KUBECYCLE_ALLOW_TEARDOWN names it, "+
				"removing or renaming a guard's block is enough to start a teardown. Set it only for the run that destroys.")
	}
}
