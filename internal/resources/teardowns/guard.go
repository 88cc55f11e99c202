// Package teardowns holds the types that act when an EKS cluster or node group is destroyed: the two
// guards, the network sweep, and the data source that previews them.
package teardowns

import (
	"cmp"
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
)

const guardApplyTimeout = 20 * time.Minute

// guardKind is a pointer to a model that embeds guardModel. Its methods are all that differs between the guards.
type guardKind[M any] interface {
	*M
	common() *guardModel
	// subject is what a destroy empties, and claimKey what a guard and its replacement have in common.
	subject() string
	claimKey() string
	// allowedAs are the entries of allow_teardown that permit a destroy, the widest first.
	allowedAs() []string

	// plan sets the guard's own computed attributes, and returns the model that apply is expected to get.
	plan(prior M) (expected M)
	// explain warns of what claim will do.
	explain(ctx context.Context, run *clients.Clients, target teardown.Target, prior M, diags *diag.Diagnostics)
	// claim records the guard in the cluster, and deals with what an earlier run or configuration left.
	claim(ctx context.Context, run *clients.Clients, target teardown.Target, prior M, diags *diag.Diagnostics)
	// explainRelease warns of what is left undone by a guard that is turned off.
	explainRelease(prior M, diags *diag.Diagnostics)
	// release removes that record.
	release(ctx context.Context, target teardown.Target) error
	// refresh reads the guard's own computed attributes.
	refresh(ctx context.Context, target teardown.Target, diags *diag.Diagnostics)
	// destruction is nil when a later guard holds all that this one claimed, and after an error.
	destruction(ctx context.Context, target teardown.Target, diags *diag.Diagnostics) *destruction
}

// guard is the one implementation behind both guards.
type guard[M any, P guardKind[M]] struct {
	tf.Connected
	name                         string
	updateTimeout, deleteTimeout time.Duration
}

func (r *guard[M, P]) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + r.name
}

func (r *guard[M, P]) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	defer tf.AsOfThePlan(&resp.Diagnostics)
	var plan, prior M
	diags := &resp.Diagnostics
	takePlanned(ctx, resp.Private, diags)
	if !req.State.Raw.IsNull() {
		diags.Append(req.State.Get(ctx, &prior)...)
	}
	if req.Plan.Raw.IsNull() {
		r.planDestroy(ctx, &prior, resp)
		return
	}
	if diags.Append(req.Plan.Get(ctx, &plan)...); !diags.HasError() {
		r.planApply(ctx, &plan, prior, diags)
		diags.Append(resp.Plan.Set(ctx, plan)...)
	}
}

func (r *guard[M, P]) planApply(ctx context.Context, plan P, prior M, diags *diag.Diagnostics) {
	expected := P(new(plan.plan(prior)))
	now, was := plan.common(), *P(&prior).common()
	if now.name() != was.name() || was.Cluster.IsNull() && !now.off() {
		now.Cluster = tf.UnknownCluster()
	}
	name := expected.common().name()
	if now.off() && was.Enabled.ValueBool() {
		expected.explainRelease(prior, diags)
	}
	if now.off() || name == "" {
		return
	}
	warnIfAllowed(r.Clients, diags, expected.allowedAs()...)
	if target, live, wrong := reachForPlan(ctx, r.Clients, name, expected.common().recorded(was), diags); wrong {
		now.Cluster = tf.UnknownCluster()
	} else if live {
		expected.explain(ctx, r.Clients, target, prior, diags)
	}
}

func (r *guard[M, P]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var plan, none M
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	common := P(&plan).common()
	ctx, cancel := tf.LimitedBy(ctx, common.Timeouts.Create, guardApplyTimeout, &resp.Diagnostics)
	defer cancel()
	if !resp.Diagnostics.HasError() && r.apply(ctx, &plan, none, &resp.Diagnostics) {
		noteCreated(r.Clients, P(&plan).claimKey(), common.ID)
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

// Update saves nothing when it fails, so state goes on naming the old claim, and the cluster's record the new one.
func (r *guard[M, P]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, prior M
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	ctx, cancel := tf.LimitedBy(ctx, P(&plan).common().Timeouts.Update, r.updateTimeout, &resp.Diagnostics)
	defer cancel()
	if !resp.Diagnostics.HasError() && r.apply(ctx, &plan, prior, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

// apply fills in what the plan left unknown, and claims or releases. Turning a guard off never
// fails, since that is the way out when the cluster does not answer.
func (r *guard[M, P]) apply(ctx context.Context, plan P, prior M, diags *diag.Diagnostics) bool {
	now, was := plan.common(), *P(&prior).common()
	if now.off() {
		if now.settle(clients.Identity{}); was.Enabled.ValueBool() {
			tf.Warned(diags, "The guard is off, but its record stays in the cluster", r.release(ctx, &prior))
		}
		return true
	}
	target, identity := reachForApply(ctx, r.Clients, now.name(), now.recorded(was), diags)
	if now.settle(identity); !diags.HasError() {
		plan.claim(ctx, r.Clients, target, prior, diags)
	}
	return !diags.HasError()
}

func (r *guard[M, P]) release(ctx context.Context, prior P) error {
	was := prior.common()
	target, _, err := tf.ReachEKS(ctx, r.Clients, was.name(), tf.IdentityOf(was.Cluster), 0)
	if err == nil && target.Kube != nil {
		err = prior.release(ctx, target)
	}
	return cmp.Or(err, target.Unreachable)
}

func (r *guard[M, P]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var state M
	common := P(&state).common()
	takePlanned(ctx, resp.Private, &resp.Diagnostics)
	if resp.Diagnostics.Append(req.State.Get(ctx, &state)...); resp.Diagnostics.HasError() || common.off() {
		return
	}
	target, live := reachForRefresh(ctx, r.Clients, common.name(), tf.IdentityOf(common.Cluster), resp)
	if !live {
		return
	}
	if P(&state).refresh(ctx, target, &resp.Diagnostics); !resp.Diagnostics.HasError() {
		resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
	}
}
