package resources

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const clusterTeardownTimeout = time.Hour

type eksTeardownGuard struct{ connected }

// NewEKSTeardownGuard is kubecycle_eks_teardown_guard.
func NewEKSTeardownGuard() resource.Resource { return &eksTeardownGuard{} }

type eksTeardownGuardModel struct {
	guardModel
	Steps             types.Set    `tfsdk:"steps"`
	StopDaemonSets    types.Set    `tfsdk:"stop_daemonsets"`
	SecurityGroupIDs  types.Set    `tfsdk:"security_group_ids"`
	ControllerTimeout types.String `tfsdk:"controller_timeout"`
	Drain             types.Object `tfsdk:"drain"`
	RemoveFinalizers  types.Bool   `tfsdk:"remove_finalizers"`
	AbandonedSteps    types.Map    `tfsdk:"abandoned_steps"`
}

var parseTeardownStep = oneOf(teardown.Steps...)

func (m eksTeardownGuardModel) engine(target teardown.Target) *teardown.Cluster {
	target.Guard, target.ControllerTimeout = m.ID.ValueString(), timeoutOr(m.ControllerTimeout, teardown.DefaultControllerTimeout)
	steps := parsedSet(parseTeardownStep, m.Steps)
	if steps == nil {
		steps = teardown.Steps
	}
	return &teardown.Cluster{
		Target: target, Steps: steps, StopDaemonSets: parsedSet(parseDaemonSetRef, m.StopDaemonSets), SecurityGroups: parsedSet(parseSecurityGroupID, m.SecurityGroupIDs),
		DrainTimeout: drainTimeoutIn(m.Drain), RemoveFinalizers: m.RemoveFinalizers.ValueBool(),
	}
}

func (*eksTeardownGuard) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_eks_teardown_guard"
}

func (*eksTeardownGuard) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Empties an EKS cluster when it is destroyed, so that Terraform can then delete the nodes, the cluster and the VPC. " +
			"It acts only on a destroy that `allow_teardown` permits: otherwise the plan fails, and `-replace` or a taint does nothing. " +
			"When the API server is gone or refuses the provider, it does the AWS half alone and says what it skipped. A destroy uses the arguments that were last applied.",
		Attributes: withGuardAttributes(map[string]schema.Attribute{
			"steps": schema.SetAttribute{
				MarkdownDescription: "Which steps this guard takes; all by default, and always in this order. " +
					"`load_balancers` deletes every Gateway, Ingress, LoadBalancer Service and TargetGroupBinding, and waits until their load balancers, target groups and security groups are gone from AWS. " +
					"`karpenter` deletes NodePools, drains their nodes, waits until the instances are gone, and deletes EC2NodeClasses. " +
					"`nodes` cordons and drains every EC2 node without waiting for PodDisruptionBudgets, stops the DaemonSets and then the VPC CNI, and sees to it that no network interface outlives its instance.",
				ElementType: types.StringType, Optional: true, Validators: append(eachParses(parseTeardownStep), setvalidator.SizeAtLeast(1)),
			},
			"stop_daemonsets": schema.SetAttribute{
				MarkdownDescription: "DaemonSets to stop before the CNI, as `namespace/name`, so that they shut down while the network still works. Unset means all, and `[]` none.",
				ElementType:         types.StringType, Optional: true, Validators: eachParses(parseDaemonSetRef),
			},
			"security_group_ids": schema.SetAttribute{
				MarkdownDescription: ownGroupsDescription, ElementType: types.StringType, Optional: true, Validators: eachParses(parseSecurityGroupID),
			},
			"controller_timeout": optionalText("How long the load balancer controllers and Karpenter get to clean up before the guard deletes their resources in AWS itself. Defaults to `5m`.", parseTimeout),
			"drain": schema.SingleNestedAttribute{
				MarkdownDescription: "How each node is drained. Pods with no controller or with `emptyDir` data go too.", Optional: true,
				Attributes: map[string]schema.Attribute{"timeout": optionalText("How long one node's pods and volumes get to leave. Defaults to `15m`.", parseTimeout)},
			},
			"remove_finalizers": optionalFlag("Once AWS is clean, remove the finalizers of the load balancer controllers and Karpenter from objects that they never released. No other finalizer is touched. By default such objects are only named."),
			"abandoned_steps": schema.MapAttribute{
				MarkdownDescription: "Steps that an unfinished destroy has `started` or `finished`. An apply empties it: nodes are uncordoned, and the DaemonSets and the `vpc-cni` add-on come back. Deleted objects do not.",
				ElementType:         types.StringType, Computed: true,
			},
			"timeouts": timeouts.Attributes(ctx, timeouts.Opts{
				Create: true, Update: true, Delete: true,
				CreateDescription: "Defaults to `20m`.", UpdateDescription: "Defaults to `20m`.", DeleteDescription: "For the whole teardown. Defaults to `1h`.",
			}),
		}),
	}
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
	plan.AbandonedSteps = stringMap(nil)
	if plan.name() != prior.name() || prior.Cluster.IsNull() && !plan.off() {
		plan.Cluster = types.ObjectUnknown(identityTypes)
	}
	if !plan.off() && Known(ctx, plan.ClusterName, plan.Steps) {
		r.warnIfAllowed(diags, plan.name())
		target, live, wrong := r.reachForPlan(ctx, plan.name(), plan.recorded(prior.guardModel), diags)
		if wrong {
			plan.Cluster = types.ObjectUnknown(identityTypes)
		} else if live {
			explainStanding(ctx, plan.engine(target), diags)
		}
	}
	diags.Append(resp.Plan.Set(ctx, plan)...)
}

func explainStanding(ctx context.Context, guard *teardown.Cluster, diags *diag.Diagnostics) {
	standing, err := guard.Standing(ctx)
	if warned(diags, "Cannot read the record of teardowns", err) {
		return
	}
	if len(standing.Progress) > 0 {
		diags.AddWarning("A teardown of "+guard.Name+" was abandoned", wait.Lines(describe(standing.Progress))+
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
	ctx, cancel := limitedBy(ctx, plan.Timeouts.Create, guardApplyTimeout, &resp.Diagnostics)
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
	ctx, cancel := limitedBy(ctx, plan.Timeouts.Update, guardApplyTimeout, &resp.Diagnostics)
	defer cancel()
	if !resp.Diagnostics.HasError() && r.stand(ctx, &plan, prior, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

// stand makes the guard the holder of its steps, and undoes an abandoned teardown of them.
func (r *eksTeardownGuard) stand(ctx context.Context, plan *eksTeardownGuardModel, prior eksTeardownGuardModel, diags *diag.Diagnostics) bool {
	if plan.off() {
		plan.settle(clients.Identity{})
		r.standDown(ctx, prior, diags)
		return true
	}
	target, identity := r.reachForApply(ctx, plan.name(), plan.recorded(prior.guardModel), diags)
	if diags.HasError() {
		return false
	}
	plan.settle(identity)
	guard := plan.engine(target)
	return !failed(diags, "Cannot record the guard in the cluster", guard.Claim(ctx)) && !failed(diags, "Cannot undo the abandoned teardown", guard.Recover(ctx))
}

// standDown never fails, since enabled = false is the way out when the cluster does not answer.
func (r *eksTeardownGuard) standDown(ctx context.Context, prior eksTeardownGuardModel, diags *diag.Diagnostics) {
	if !prior.Enabled.ValueBool() {
		return
	}
	target, _, err := reachEKS(ctx, r.clients, prior.name(), identityOf(prior.Cluster), 0)
	if err == nil && target.Kube != nil {
		guard := prior.engine(target)
		if err = guard.Recover(ctx); err == nil {
			guard.Steps = nil
			err = guard.Claim(ctx)
		}
	}
	warned(diags, "The guard is off, but its record stays in the cluster", cmp.Or(err, target.Unreachable))
}

func (r *eksTeardownGuard) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var state eksTeardownGuardModel
	takePlanned(ctx, resp.Private, &resp.Diagnostics)
	if resp.Diagnostics.Append(req.State.Get(ctx, &state)...); resp.Diagnostics.HasError() || state.off() {
		return
	}
	target, live := r.reachForRefresh(ctx, state.name(), identityOf(state.Cluster), resp)
	if !live {
		return
	}
	standing, err := state.engine(target).Standing(ctx)
	if !failed(&resp.Diagnostics, "Cannot read the record of teardowns", err) {
		state.AbandonedSteps = stringMap(standing.Progress)
		resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
	}
}

func (r *eksTeardownGuard) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var state eksTeardownGuardModel
	resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	ctx, cancel := limitedBy(ctx, state.Timeouts.Delete, clusterTeardownTimeout, &resp.Diagnostics)
	defer cancel()
	r.destroy(ctx, resp, func() *destruction { return r.destruction(ctx, state, &resp.Diagnostics) })
}

// destruction is nil for a guard that has nothing to tear down.
func (r *eksTeardownGuard) destruction(ctx context.Context, state eksTeardownGuardModel, diags *diag.Diagnostics) *destruction {
	if state.off() || r.replacedInThisRun("guard of "+state.name(), state.ID) {
		return nil
	}
	d := &destruction{subject: "EKS cluster " + state.name(), allowedAs: []string{state.name()}}
	target, known, goOn := r.reachForDestroy(ctx, state.name(), identityOf(state.Cluster), diags)
	if !goOn {
		return nil
	}
	if !known {
		return d
	}
	guard := state.engine(target)
	if target.Kube != nil {
		standing, err := guard.Standing(ctx)
		if failed(diags, "Cannot read the record of teardowns", err) {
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
