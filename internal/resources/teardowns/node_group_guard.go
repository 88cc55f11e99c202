package teardowns

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	groupDrainTimeout = 3 * time.Hour
	cannotReadGroups  = "Cannot read the guard's groups"
)

type nodeGroupGuard struct{ guarded }

// NewNodeGroupGuard is kubecycle_node_group_guard.
func NewNodeGroupGuard() resource.Resource { return &nodeGroupGuard{} }

func (*nodeGroupGuard) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_node_group_guard"
}

// groupsLeftBy returns the groups that the guard holds and no longer names.
func groupsLeftBy(ctx context.Context, guard *teardown.Group, plan, prior nodeGroupGuardModel) ([]teardown.GroupName, error) {
	if !prior.Enabled.ValueBool() || plan.name() != prior.name() {
		return nil, nil
	}
	held, err := guard.Held(ctx, prior.group())
	return slices.DeleteFunc(held, func(name teardown.GroupName) bool { return name == plan.group() }), err
}

func (r *nodeGroupGuard) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var plan, prior nodeGroupGuardModel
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
	plan.PendingGroups, plan.CordonedNodes = tf.StringList(nil), tf.StringList(nil)
	// A name that is not known yet usually turns out the same, and then the old group is drained.
	expected := plan
	if plan.ClusterName.IsUnknown() {
		expected.ClusterName = prior.ClusterName
	}
	r.planGuard(ctx, &plan.guardModel, expected.guardModel, prior.guardModel, expected.allowedAs(), diags, func(target teardown.Target) {
		tf.Warned(diags, cannotReadGroups, explainMove(ctx, expected.engine(target), expected, prior, diags))
	})
	diags.Append(resp.Plan.Set(ctx, plan)...)
}

func explainMove(ctx context.Context, guard *teardown.Group, plan, prior nodeGroupGuardModel, diags *diag.Diagnostics) error {
	groups, err := groupsLeftBy(ctx, guard, plan, prior)
	if err != nil || len(groups) == 0 {
		return err
	}
	survey, err := guard.Survey(ctx, groups...)
	if err != nil {
		return err
	}
	summary := "This apply empties " + teardown.Describe(groups)
	if plan.group().Name == "" {
		summary += ", unless the guard's group turns out to be the same"
	}
	showSurvey(diags, summary, survey)
	return nil
}

func (r *nodeGroupGuard) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var plan nodeGroupGuardModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	ctx, cancel := tf.LimitedBy(ctx, plan.Timeouts.Create, guardApplyTimeout, &resp.Diagnostics)
	defer cancel()
	if !resp.Diagnostics.HasError() && r.stand(ctx, &plan, nodeGroupGuardModel{}, &resp.Diagnostics) {
		r.noteCreated(plan.post(), plan.ID)
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

// Update saves nothing when it fails, so the guard goes on naming the old group, and the record the new one.
func (r *nodeGroupGuard) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, prior nodeGroupGuardModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	ctx, cancel := tf.LimitedBy(ctx, plan.Timeouts.Update, groupDrainTimeout, &resp.Diagnostics)
	defer cancel()
	if !resp.Diagnostics.HasError() && r.stand(ctx, &plan, prior, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

// stand makes the guard the holder of its group, and empties those that it leaves.
func (r *nodeGroupGuard) stand(ctx context.Context, plan *nodeGroupGuardModel, prior nodeGroupGuardModel, diags *diag.Diagnostics) bool {
	target, on := r.takePost(ctx, &plan.guardModel, prior.guardModel, diags, func(target teardown.Target) error { return prior.engine(target).LetGo(ctx, prior.group()) })
	if !on {
		return !diags.HasError()
	}
	guard := plan.engine(target)
	groups, err := groupsLeftBy(ctx, guard, *plan, prior)
	if tf.Failed(diags, cannotReadGroups, err) || tf.Failed(diags, "Cannot guard "+plan.group().String(), guard.Claim(ctx, plan.group())) {
		return false
	}
	if len(groups) == 0 {
		return true
	}
	notes, err := guard.Leave(ctx, plan.group(), groups...)
	tf.Warned(diags, "Notes on emptying "+teardown.Describe(groups), notes.Err())
	return !tf.Failed(diags, "Cannot empty "+teardown.Describe(groups), err)
}

func (r *nodeGroupGuard) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var state nodeGroupGuardModel
	takePlanned(ctx, resp.Private, &resp.Diagnostics)
	if resp.Diagnostics.Append(req.State.Get(ctx, &state)...); resp.Diagnostics.HasError() || state.off() {
		return
	}
	target, live := r.reachForRefresh(ctx, state.name(), tf.IdentityOf(state.Cluster), resp)
	if !live {
		return
	}
	guard := state.engine(target)
	held, err := guard.Held(ctx, state.group())
	var pending, cordoned []string
	for _, name := range held {
		if name != state.group() {
			pending = append(pending, name.String())
		} else if err == nil {
			cordoned, err = guard.Marked(ctx, name)
		}
	}
	if !tf.Failed(&resp.Diagnostics, cannotReadGroups, err) {
		state.PendingGroups, state.CordonedNodes = tf.StringList(pending), tf.StringList(cordoned)
		resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
	}
}

func (r *nodeGroupGuard) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var state nodeGroupGuardModel
	resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	ctx, cancel := tf.LimitedBy(ctx, state.Timeouts.Delete, groupDrainTimeout, &resp.Diagnostics)
	defer cancel()
	r.destroy(ctx, resp, func() *destruction { return r.destruction(ctx, state, &resp.Diagnostics) })
}

// destruction is nil for a guard that has nothing to empty.
func (r *nodeGroupGuard) destruction(ctx context.Context, state nodeGroupGuardModel, diags *diag.Diagnostics) *destruction {
	if state.off() || r.replacedInThisRun(state.post(), state.ID) {
		return nil
	}
	d := &destruction{subject: state.group().String(), allowedAs: state.allowedAs()}
	target, known, goOn := r.reachForDestroy(ctx, state.name(), tf.IdentityOf(state.Cluster), diags)
	if !goOn {
		return nil
	}
	if !known {
		return d
	}
	guard := state.engine(target)
	groups, err := guard.Held(ctx, state.group())
	if tf.Failed(diags, cannotReadGroups, err) {
		return nil
	}
	if !slices.Contains(groups, state.group()) {
		diags.AddWarning("This guard of "+d.subject+" empties nothing", "A later guard holds the group.")
		return nil
	}
	d.subject = teardown.Describe(groups)
	d.survey = func(ctx context.Context, allowedAs string) (teardown.Survey, error) {
		guard.WholeCluster = allowedAs == state.name()
		survey, err := guard.Survey(ctx, groups...)
		if err != nil || target.Kube == nil {
			return survey, err
		}
		homeless, err := guard.Homeless(ctx, groups...)
		survey.Blockers = append(survey.Blockers, homeless...)
		return survey, err
	}
	d.run = func(ctx context.Context, allowedAs string) (wait.Problems, error) {
		guard.WholeCluster = allowedAs == state.name()
		return guard.Empty(ctx, groups...)
	}
	return d
}
