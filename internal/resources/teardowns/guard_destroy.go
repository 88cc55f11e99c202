package teardowns

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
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

// noteCreated takes the post that a resource stands at, and its id.
func (c *guarded) noteCreated(post string, id types.String) {
	c.Clients.Created.Store(post, true)
	c.Clients.Created.Store(id.ValueString(), true)
}

// replacedInThisRun is false for a resource that this run created itself: terraform test
// applies and destroys in one.
func (c *guarded) replacedInThisRun(post string, id types.String) bool {
	_, taken := c.Clients.Created.Load(post)
	_, own := c.Clients.Created.Load(id.ValueString())
	return taken && !own
}

func (c *guarded) warnIfAllowed(diags *diag.Diagnostics, names ...string) {
	if i := slices.IndexFunc(names, c.Clients.TeardownAllowed); i >= 0 {
		diags.AddWarning("Teardown of "+names[i]+" is allowed, and this plan does not tear it down",
			"While allow_teardown or KUBECYCLE_ALLOW_TEARDOWN names it, removing or renaming a guard's block is enough to start a teardown. Set it only for the run that destroys.")
	}
}

// destruction is the Delete of a guard that still holds something.
type destruction struct {
	subject string
	// part tells one cluster's guards apart.
	part string
	// allowedAs are the entries of allow_teardown that permit it, the widest first.
	allowedAs []string
	// survey is nil while the provider block is unknown.
	survey func(ctx context.Context, allowedAs string) (teardown.Survey, error)
	run    func(ctx context.Context, allowedAs string) (wait.Problems, error)
}

func (c *guarded) notAllowed(d *destruction, entry string, diags *diag.Diagnostics) {
	cause := "does not name it"
	if c.Clients.AllowTeardownUnknown {
		cause = "is not known yet"
	}
	diags.AddError("Teardown of "+d.subject+" is not allowed", fmt.Sprintf(`Destroying this guard empties %s, and allow_teardown %s. Nothing was changed.

To tear it down, set allow_teardown = [%[3]q] in the provider block or KUBECYCLE_ALLOW_TEARDOWN=%[3]s for this run's plan and apply.
To let go of the guard and touch nothing, first apply enabled = false, or a removed block with destroy = false. To rename it, use a moved block.`, d.subject, cause, entry))
}

func (c *guarded) planDestruction(ctx context.Context, d *destruction, resp *resource.ModifyPlanResponse) {
	if d == nil {
		return
	}
	i := slices.IndexFunc(d.allowedAs, c.Clients.TeardownAllowed)
	if i < 0 {
		c.notAllowed(d, d.allowedAs[len(d.allowedAs)-1], &resp.Diagnostics)
		return
	}
	markPlanned(ctx, resp.Private, d.allowedAs[i], &resp.Diagnostics)
	if d.survey == nil {
		resp.Diagnostics.AddWarning("This destroy empties "+d.subject, "What will go cannot be listed, since the provider block is not known yet.")
		return
	}
	survey, err := d.survey(ctx, d.allowedAs[i])
	if !tf.Failed(&resp.Diagnostics, "Cannot list what a teardown of "+d.subject+" deletes", err) {
		showSurvey(&resp.Diagnostics, "This destroy empties "+d.subject+d.part, survey)
	}
}

// showSurvey spells out every change, however many: a wrong delete must be there to be seen.
// Each summary is the resource's own, since Terraform shows only the first of several that are alike.
func showSurvey(diags *diag.Diagnostics, summary string, survey teardown.Survey) {
	diags.AddWarning(summary, changeList("As things are now, it will:", survey.Work, "As things are now, there is nothing to do.")+
		"\n\nIt looks again when it runs, and treats what has appeared by then in the same way.")
	tf.Warned(diags, summary+", but these will stop it", survey.Blockers.Err())
	tf.Warned(diags, summary+", and these may hold it up", survey.Cautions.Err())
}

func changeList(heading string, lines []string, whenEmpty string) string {
	if len(lines) == 0 {
		return whenEmpty
	}
	return heading + "\n  - " + strings.Join(lines, "\n  - ")
}

// destroy acts only for a destroy that was planned as one, is allowed now too, and whose guard is still the holder.
func (c *guarded) destroy(ctx context.Context, resp *resource.DeleteResponse, prepare func() *destruction) {
	allowedAs, planned := takePlanned(ctx, resp.Private, &resp.Diagnostics)
	if !planned || resp.Diagnostics.HasError() {
		return
	}
	switch d := prepare(); {
	case d == nil:
	case !c.Clients.TeardownAllowed(allowedAs):
		c.notAllowed(d, allowedAs, &resp.Diagnostics)
	case d.survey == nil:
		tf.Failed(&resp.Diagnostics, tf.CannotConnect, clients.ErrUnknown)
	default:
		notes, err := d.run(ctx, allowedAs)
		tf.Warned(&resp.Diagnostics, "Notes on the teardown of "+d.subject+d.part, notes.Err())
		tf.Failed(&resp.Diagnostics, "Cannot tear down "+d.subject, err)
	}
}
