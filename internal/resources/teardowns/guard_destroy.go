package teardowns

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// destruction is the Delete of a guard that still holds something.
type destruction struct {
	subject string
	// part tells one cluster's guards apart.
	part string
	// preview is nil while the provider block is unknown.
	preview func(ctx context.Context, allowedAs string) (teardown.Preview, error)
	run     func(ctx context.Context, allowedAs string) (wait.Problems, error)
}

// destruction is nil for a guard that has nothing to tear down, as when its cluster is gone.
func (r *guard[M, P]) destruction(ctx context.Context, state P, diags *diag.Diagnostics) *destruction {
	common := state.common()
	if common.off() || replacedInThisRun(r.Clients, state.claimKey(), common.ID) {
		return nil
	}
	target, _, err := tf.ReachEKS(ctx, r.Clients, common.name(), tf.IdentityOf(common.Cluster), teardown.Outage)
	switch {
	case errors.Is(err, clients.ErrUnknown):
		return &destruction{subject: state.subject()}
	case errors.Is(err, clients.ErrGone), tf.Failed(diags, tf.ConnectionSummary(err), err):
		return nil
	}
	return state.destruction(ctx, target, diags)
}

func (r *guard[M, P]) planDestroy(ctx context.Context, state P, resp *resource.ModifyPlanResponse) {
	diags := &resp.Diagnostics
	d := r.destruction(ctx, state, diags)
	if d == nil {
		return
	}
	entries := state.allowedAs()
	i := slices.IndexFunc(entries, r.Clients.TeardownAllowed)
	if i < 0 {
		r.notAllowed(d, entries[len(entries)-1], diags)
		return
	}
	markPlanned(ctx, resp.Private, entries[i], diags)
	if d.preview == nil {
		diags.AddWarning("This destroy empties "+d.subject, "What will go cannot be listed, since the provider block is not known yet.")
		return
	}
	preview, err := d.preview(ctx, entries[i])
	if tf.Failed(diags, "Cannot tear down "+d.subject, preview.Protections.Err()) {
		return
	}
	if !unlisted(diags, "Cannot list what a teardown of "+d.subject+" deletes", err) {
		showPreview(diags, "This destroy empties "+d.subject+d.part, preview)
	}
}

// Delete acts only for a destroy that was planned as one, is allowed now too, and whose guard is still the holder.
func (r *guard[M, P]) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var state M
	diags := &resp.Diagnostics
	diags.Append(req.State.Get(ctx, &state)...)
	ctx, cancel := tf.LimitedBy(ctx, P(&state).common().Timeouts.Delete, r.deleteTimeout, diags)
	defer cancel()
	allowedAs, planned := takePlanned(ctx, resp.Private, diags)
	if !planned || diags.HasError() {
		return
	}
	switch d := r.destruction(ctx, &state, diags); {
	case d == nil:
	case !r.Clients.TeardownAllowed(allowedAs):
		r.notAllowed(d, allowedAs, diags)
	case d.preview == nil:
		tf.Failed(diags, tf.CannotConnect, clients.ErrUnknown)
	default:
		notes, err := d.run(ctx, allowedAs)
		tf.Warned(diags, "Notes on the teardown of "+d.subject+d.part, notes.Err())
		tf.Failed(diags, "Cannot tear down "+d.subject, err)
	}
}

func (r *guard[M, P]) notAllowed(d *destruction, entry string, diags *diag.Diagnostics) {
	cause := "does not name it"
	if r.Clients.AllowTeardownUnknown {
		cause = "is not known yet"
	}
	diags.AddError("Teardown of "+d.subject+" is not allowed", fmt.Sprintf(
		"Destroying this guard empties %s, and allow_teardown %s. Nothing was changed.\n\n"+
			"To tear it down, set allow_teardown = [%[3]q] in the provider block "+
			"or KUBECYCLE_ALLOW_TEARDOWN=%[3]s for this run's plan and apply.\n"+
			"To remove the guard and touch nothing, first apply enabled = false, or a removed block with destroy = false. "+
			"To rename it, use a moved block.", d.subject, cause, entry))
}
