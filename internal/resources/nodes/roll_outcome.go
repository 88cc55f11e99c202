package nodes

import (
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

var lastRunTypes = map[string]attr.Type{
	"id": types.StringType, "started_at": types.StringType, "finished_at": types.StringType, "nodes": types.MapType{ElemType: types.Int64Type},
}

func lastRunAttribute() schema.Attribute {
	return schema.SingleNestedAttribute{
		MarkdownDescription: "The last apply that created or updated this resource, also an update that failed.", Computed: true,
		Attributes: map[string]schema.Attribute{
			"id":          tf.ComputedText("Its id, for `rollback` and in `kubectl kubecycle history`. It is null for one that had nothing to do, or was refused."),
			"started_at":  tf.ComputedText("When it began, in RFC 3339."),
			"finished_at": tf.ComputedText("When it ended."),
			"nodes": schema.MapAttribute{
				MarkdownDescription: "The nodes that it finished, with the seconds that it spent on each.", ElementType: types.Int64Type, Computed: true,
			},
		},
	}
}

func lastRunOf(started time.Time, tally rollout.Tally) types.Object {
	nodes := map[string]attr.Value{}
	for name, took := range tally.Durations {
		nodes[name] = types.Int64Value(int64(took.Round(time.Second).Seconds()))
	}
	id := types.StringNull()
	if tally.RunID != "" {
		id = types.StringValue(tally.RunID)
	}
	return types.ObjectValueMust(lastRunTypes, map[string]attr.Value{
		"id":          id,
		"started_at":  types.StringValue(started.UTC().Format(time.RFC3339)),
		"finished_at": types.StringValue(time.Now().UTC().Format(time.RFC3339)),
		"nodes":       types.MapValueMust(types.Int64Type, nodes),
	})
}

// completeOf needs arguments that match a node, or once did: a roll may replace all that it selects, but a mistyped one never had any.
func completeOf(p *rollout.Status, matchedBefore bool) types.Bool {
	return types.BoolValue(p.Complete() && (matchedBefore || len(p.Findings.Of(rollout.NoMatch, rollout.NoCriterion)) == 0))
}

func (s rollState) hasMatched() bool {
	return s.Complete.ValueBool() || len(s.PendingNodes.Elements()) > 0
}

// warnAfterRun is for a run that has succeeded.
func warnAfterRun(engine *rollout.Rollout, left *rollout.Status, diags *diag.Diagnostics) {
	scope := scopeOf(engine.Spec)
	tf.Warned(diags, "The roll has skipped nodes, which stay pending"+scope, engine.Tally.Skipped.Err())
	tf.Warned(diags, "A check has left out nodes"+scope, engine.Tally.Unchecked.Err())
	next, count := engine.Tally.NextOpening, wait.Count(len(left.Outdated), "node")
	when := next.Format(time.RFC3339) + " (" + next.Location().String() + "). Apply again then."
	switch pool := engine.Tally.ClosedPool; {
	case engine.Tally.OutOfTime && len(left.Outdated) > 0:
		diags.AddWarning("The roll has reached max_duration"+scope, "That leaves "+count+" out of date.\n\nApply again to go on.")
	case next.IsZero(), len(left.Outdated) == 0:
	case pool != "":
		diags.AddWarning("The roll waits for a disruption budget"+scope,
			"NodePool "+pool+" allows no disruption at this time, which leaves "+count+" out of date.\n\nThat ends at "+when+
				" To roll whatever the budgets say, "+rollout.NodePoolBudgets.HowToIgnore())
	default:
		diags.AddWarning("The roll waits for a maintenance window"+scope,
			"No window is open, which leaves "+count+" out of date.\n\nThe next one opens at "+when)
	}
}
