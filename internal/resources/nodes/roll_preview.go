package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// rollWarnings words what a roll is about to do.
type rollWarnings struct {
	arguments rollArguments
	criteria  criteria
	paused    bool
	// named means that apply keeps to the nodes in state, and shown that the plan's diff lists them.
	named, shown bool
	// preview is nil unless a refresh has just made one of the same selection.
	preview *rollout.Preview
}

func (w rollWarnings) warn(ctx context.Context, shared *clients.Clients, cluster *clients.Cluster, diags *diag.Diagnostics) {
	scope := w.arguments.scope(w.arguments.options(ctx, w.criteria))
	var found diag.Diagnostics
	w.find(ctx, shared, cluster, &found)
	for _, finding := range found {
		diags.AddWarning(finding.Summary()+scope, finding.Detail())
	}
}

func (w rollWarnings) find(ctx context.Context, shared *clients.Clients, cluster *clients.Cluster, diags *diag.Diagnostics) {
	preview, reading := w.preview, rollout.Reading(cluster.Client)
	engine, err := newEngine(ctx, shared, cluster, w.arguments, w.criteria)
	if err == nil && preview == nil {
		if engine.Paused = w.paused; !w.named {
			reading = foreseeingLabels(reading, cluster.Client, engine.Options)
		}
		preview, err = engine.Preview(ctx, reading)
	}
	if wait.IsDenial(err) && warnOfPermissions(ctx, engine, cluster, diags) {
		return
	}
	if errors.Is(err, clients.ErrUnknown) || tf.Warned(diags, "Cannot tell which nodes are out of date", err) {
		return
	}
	nodes := preview.Outdated
	if !w.named && w.mayGrow(ctx, engine.Options) {
		nodes = preview.Selected
	}
	tf.Warned(diags, "A selector matches nothing", slices.Concat(preview.Unmatched, preview.Doubts).Err())
	tf.Warned(diags, "The roll has no criterion", preview.NoCriterion.Err())
	if skew, err := engine.VersionSkew(ctx, cluster.Client); !tf.Warned(diags, "Cannot read the API server's version", err) {
		tf.Warned(diags, "The API server does not allow the wanted kubelet version", skew.Err())
	}
	tf.Warned(diags, "Some nodes stay out of date", preview.LeftOut().Err())
	w.warnOfRecords(preview.Records, diags)
	if w.paused {
		w.warnOfTwoVersions(len(nodes), "is paused", diags)
		return
	}
	most := preview.AtMost(nodes, engine.MaxNodes)
	w.warnOfTwoVersions(preview.AtMost(nodes, 0)-most, "stops at max_nodes_per_apply", diags)
	if most > 0 {
		tf.Warned(diags, tf.TokenExpires, cluster.Expiring.Err())
	}
	if !w.shown && most > 0 {
		w.warnOfNodes(preview, most, len(nodes) > len(preview.Outdated), diags)
	}
	lacking := most > 0 && warnOfPermissions(ctx, engine, cluster, diags)
	err = engine.Inspect(ctx, reading, preview, nodes)
	if lacking && wait.IsDenial(err) || tf.Warned(diags, "Cannot tell what would block the roll", err) {
		return
	}
	if most > 0 {
		stop, _ := rollout.StopRequest(ctx, cluster.Client) // a denial is among the permissions, and an outage shows in the gates
		preview.Blockers = append(stop, preview.Blockers...)
	}
	tf.Warned(diags, "The plan found reasons to refuse to start the roll", preview.Blockers.Err())
	if !tf.Warned(diags, "Cannot check the gates", engine.InspectGates(ctx, reading, preview, nodes)) {
		tf.Warned(diags, "The plan found gates that do not pass", preview.Unmet.Err())
		tf.Warned(diags, "These were broken before the roll", preview.Unwell.Err())
	}
	tf.Warned(diags, "The plan found a reason to stop before the last node", preview.Unfinishable.Err())
	tf.Warned(diags, "Drains may be held up", preview.Delays.Err())
	tf.WarnOfDataLoss(diags, "The roll deletes data", preview.DataLoss)
	tf.Warned(diags, "The roll causes downtime", preview.Downtime.Err())
	tf.Warned(diags, "The roll also affects these", preview.Notices.Err())
	if len(preview.Outdated) > 0 {
		warnOfSocketUsers(ctx, engine.Options, cluster, w.arguments.WaitForDaemonSets, diags)
	}
}

func warnOfPermissions(ctx context.Context, engine *rollout.Rollout, cluster *clients.Cluster, diags *diag.Diagnostics) bool {
	missing, err := engine.LacksAtPlan(ctx, cluster.Client)
	tf.Warned(diags, "Cannot check the roll's permissions", err)
	return tf.Warned(diags, "The roll lacks permissions, and apply will refuse without them", missing.Err())
}

func (w rollWarnings) warnOfRecords(records []rollout.OpenRecord, diags *diag.Diagnostics) {
	var open wait.Problems
	for _, record := range records {
		open = append(open, record.Problem())
	}
	summary := "An earlier roll did not finish"
	if slices.ContainsFunc(records, func(record rollout.OpenRecord) bool { return record.Failure.Gate != "" }) {
		summary = "An earlier roll stopped at a gate"
	}
	if w.paused {
		summary += ", and this one is paused"
	}
	tf.Warned(diags, summary, open.Err())
}

func (w rollWarnings) warnOfNodes(preview *rollout.Preview, most int, mayGrow bool, diags *diag.Diagnostics) {
	detail := "No node was out of date yet."
	if pending := preview.Pending(); len(pending) > 0 {
		detail = "These were out of date:\n" + wait.Lines(tf.Describe(pending))
	}
	if mayGrow {
		detail += "\nThe other selected nodes count too, since the same apply can mark them out of date. It renews none that joins after it begins."
	}
	if w.arguments.mayHaveWindows() {
		detail += "\nA node is started only while one of the windows is open."
	}
	method := cmp.Or(strings.TrimSpace(w.arguments.Method.ValueString()), "a method not known yet")
	diags.AddWarning(fmt.Sprintf("Up to %s planned for renewal by %s", wait.Count(most, "node"), method), detail)
}

// mayGrow reports whether this same apply may mark more nodes out of date.
func (w rollWarnings) mayGrow(ctx context.Context, options rollout.Options) bool {
	return !tf.Known(ctx, w.criteria.values()...) || slices.ContainsFunc(options.Criteria, func(criterion rollout.Criterion) bool {
		switch criterion.(type) {
		case rollout.StalePods, rollout.TemplateDrift, rollout.ImageDrift: // they depend on other resources, which may change with no sign of it here
			return true
		}
		return false
	})
}

func (w rollWarnings) warnOfTwoVersions(left int, why string, diags *diag.Diagnostics) {
	lists := slices.ContainsFunc(append(w.criteria.values(), w.arguments.WaitForDaemonSets), func(value attr.Value) bool {
		refs, ok := value.(types.List)
		return ok && (refs.IsUnknown() || len(refs.Elements()) > 0)
	})
	if left > 0 && lists {
		diags.AddWarning("A DaemonSet may be left on two versions", fmt.Sprintf(
			"The roll %s, so up to %s will keep the present pods of the listed DaemonSets, "+
				"while new and renewed nodes get the current ones.\n\nCheck that the two versions work together, or finish the roll soon.",
			why, wait.Count(left, "node")))
	}
}

// warnOfSocketUsers names the DaemonSets that a migration would break and that it does not wait for.
func warnOfSocketUsers(ctx context.Context, options rollout.Options, cluster *clients.Cluster, listed types.List, diags *diag.Diagnostics) {
	users, err := options.SocketUsers(ctx, cluster.Client)
	// An unknown ref cannot be matched to its DaemonSet, but stands for one that is being changed.
	unknown := len(listed.Elements()) - len(tf.ElementsOf(listed))
	if !tf.Warned(diags, "Cannot tell which DaemonSets mount a socket", err) && len(users) > unknown {
		tf.Warned(diags, "DaemonSets may break on the new nodes", users)
	}
}
