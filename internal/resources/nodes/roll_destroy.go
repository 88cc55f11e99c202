package nodes

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	// withdrawTimeout outlasts the Lease of a killed run, and does not hold a destroy for the whole of a living one.
	withdrawTimeout = 2 * time.Minute
	cannotListLeft  = "Cannot tell what earlier rolls have left"
)

// leftovers asks a roll with no arguments, since the resource's own may name what is gone already.
func (r *roll[M]) leftovers(ctx context.Context, cluster *clients.Cluster) (*rollout.Rollout, wait.Problems, error) {
	engine, err := newEngine(ctx, r.Clients, cluster, rollout.Spec{})
	if err != nil {
		return nil, nil, err
	}
	left, err := engine.Leftovers(ctx, cluster.Client)
	return engine, left, err
}

func (r *roll[M]) warnOfWhatStays(ctx context.Context, state M, diags *diag.Diagnostics) {
	cluster := r.ForDestroyPlan(ctx, state.state().Cluster)
	if cluster == nil {
		return
	}
	_, left, err := r.leftovers(ctx, cluster)
	if !tf.Warned(diags, cannotListLeft, err) && len(left) > 0 {
		diags.AddWarning("Removing the resource leaves a roll unfinished", left.Render(
			"The destroy gives pods back to their ReplicaSets and lifts the marks, but keeps pods off an unhealthy node. The rest stays."))
	}
}

// Delete only warns, since nothing that it could fail at is worth holding up a destroy.
func (r *roll[M]) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m M
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	cluster := r.ForDestroyPlan(ctx, m.state().Cluster)
	if cluster == nil {
		return
	}
	engine, left, err := r.leftovers(ctx, cluster)
	if tf.Warned(&resp.Diagnostics, cannotListLeft, err) || len(left) == 0 {
		return
	}
	limited, cancel := context.WithTimeout(ctx, withdrawTimeout)
	defer cancel()
	tf.Warned(&resp.Diagnostics, "Cannot undo what earlier rolls have left", engine.Withdraw(limited, cluster.Locker(tf.LogProgress(ctx))))
	left, err = engine.Leftovers(ctx, cluster.Client)
	tf.Warned(&resp.Diagnostics, cannotListLeft, err)
	tf.Warned(&resp.Diagnostics, "The resource is removed, and these stay", left.Err())
}
