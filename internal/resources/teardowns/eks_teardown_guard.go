package teardowns

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const clusterTeardownTimeout = time.Hour

type eksTeardownGuard struct{ guarded }

// NewEKSTeardownGuard is kubecycle_eks_teardown_guard.
func NewEKSTeardownGuard() resource.Resource { return &eksTeardownGuard{} }

func (*eksTeardownGuard) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_eks_teardown_guard"
}

func (r *eksTeardownGuard) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var plan, prior eksTeardownGuardModel
	diags := &resp.Diagnostics
	takePlanned(ctx, resp.Private, diags)
	if !req.State.Raw.IsNull() {
		diags.Append(req.State.Get(ctx, &prior)...)
	}
	if req.Plan.Raw.IsNull() {
		r.planDestruction(ctx, r.destruction(ctx, prior, diags), resp)
		return
	}
	if diags.Append(req.Plan.Get(ctx, &plan)...); diags.HasError() {
		return
	}
	plan.AbandonedSteps = tf.StringMap(nil)
	r.planGuard(ctx, &plan.guardModel, plan.guardModel, prior.guardModel, []string{plan.name()}, diags, func(target teardown.Target) {
		if tf.Known(ctx, plan.Steps) {
			explainStanding(ctx, plan.engine(target), diags)
		}
	})
	diags.Append(resp.Plan.Set(ctx, plan)...)
}

func explainStanding(ctx context.Context, guard *teardown.Cluster, diags *diag.Diagnostics) {
	standing, err := guard.Standing(ctx)
	if tf.Warned(diags, "Cannot read the record of teardowns", err) {
		return
	}
	if len(standing.Progress) > 0 {
		diags.AddWarning("A teardown of "+guard.Name+" was abandoned", wait.Lines(tf.Describe(standing.Progress))+
			"\n\nThis apply uncordons the nodes and starts the DaemonSets again. What was deleted stays deleted. To finish the teardown instead, destroy again.")
	}
	for _, step := range guard.Steps {
		if !slices.Contains(standing.Held, step) {
			diags.AddWarning("Another guard holds step "+string(step)+" of "+guard.Name,
				"This guard will skip it. Give each step to one guard; if the other is gone, apply with -replace to take the step back.")
		}
	}
}

func (r *eksTeardownGuard) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var plan eksTeardownGuardModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	ctx, cancel := tf.LimitedBy(ctx, plan.Timeouts.Create, guardApplyTimeout, &resp.Diagnostics)
	defer cancel()
	if !resp.Diagnostics.HasError() && r.stand(ctx, &plan, eksTeardownGuardModel{}, &resp.Diagnostics) {
		r.noteCreated("guard of "+plan.name(), plan.ID)
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

func (r *eksTeardownGuard) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, prior eksTeardownGuardModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	ctx, cancel := tf.LimitedBy(ctx, plan.Timeouts.Update, guardApplyTimeout, &resp.Diagnostics)
	defer cancel()
	if !resp.Diagnostics.HasError() && r.stand(ctx, &plan, prior, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

// stand makes the guard the holder of its steps, and undoes an abandoned teardown of them.
func (r *eksTeardownGuard) stand(ctx context.Context, plan *eksTeardownGuardModel, prior eksTeardownGuardModel, diags *diag.Diagnostics) bool {
	target, on := r.takePost(ctx, &plan.guardModel, prior.guardModel, diags, func(target teardown.Target) error { return prior.engine(target).LetGo(ctx) })
	if !on {
		return !diags.HasError()
	}
	guard := plan.engine(target)
	return !tf.Failed(diags, "Cannot record the guard in the cluster", guard.Claim(ctx)) && !tf.Failed(diags, "Cannot undo the abandoned teardown", guard.Recover(ctx))
}

func (r *eksTeardownGuard) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var state eksTeardownGuardModel
	takePlanned(ctx, resp.Private, &resp.Diagnostics)
	if resp.Diagnostics.Append(req.State.Get(ctx, &state)...); resp.Diagnostics.HasError() || state.off() {
		return
	}
	target, live := r.reachForRefresh(ctx, state.name(), tf.IdentityOf(state.Cluster), resp)
	if !live {
		return
	}
	standing, err := state.engine(target).Standing(ctx)
	if !tf.Failed(&resp.Diagnostics, "Cannot read the record of teardowns", err) {
		state.AbandonedSteps = tf.StringMap(standing.Progress)
		resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
	}
}

func (r *eksTeardownGuard) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var state eksTeardownGuardModel
	resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	ctx, cancel := tf.LimitedBy(ctx, state.Timeouts.Delete, clusterTeardownTimeout, &resp.Diagnostics)
	defer cancel()
	r.destroy(ctx, resp, func() *destruction { return r.destruction(ctx, state, &resp.Diagnostics) })
}

// destruction is nil for a guard that has nothing to tear down.
func (r *eksTeardownGuard) destruction(ctx context.Context, state eksTeardownGuardModel, diags *diag.Diagnostics) *destruction {
	if state.off() || r.replacedInThisRun("guard of "+state.name(), state.ID) {
		return nil
	}
	d := &destruction{subject: "EKS cluster " + state.name(), allowedAs: []string{state.name()}}
	target, known, goOn := r.reachForDestroy(ctx, state.name(), tf.IdentityOf(state.Cluster), diags)
	if !goOn {
		return nil
	}
	if !known {
		return d
	}
	guard := state.engine(target)
	if target.Kube != nil {
		standing, err := guard.Standing(ctx)
		if tf.Failed(diags, "Cannot read the record of teardowns", err) {
			return nil
		}
		if guard.Steps = standing.Held; len(guard.Steps) == 0 {
			diags.AddWarning("This guard of "+state.name()+" tears nothing down", "A later guard holds all of its steps.")
			return nil
		}
	}
	if len(guard.Steps) < len(teardown.Steps) {
		d.part = fmt.Sprintf(" %v", guard.Steps)
	}
	d.survey = func(ctx context.Context, _ string) (teardown.Survey, error) { return guard.Survey(ctx) }
	d.run = func(ctx context.Context, _ string) (wait.Problems, error) { return guard.Run(ctx) }
	return d
}
