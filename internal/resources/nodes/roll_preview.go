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
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// rollWarnings words what a roll is about to do.
type rollWarnings struct {
	arguments rollArguments
	criteria  criteria
	spec      rollout.Spec
	// named means that apply keeps to the nodes in state, and shown that the plan's diff lists them.
	named, shown bool
	// status is nil unless a refresh has just read one of the same selection.
	status *rollout.Status
}

// sections are the warnings that are only a list of findings, in order.
var sections = []struct {
	title string
	kinds []rollout.Kind
}{
	{"The roll is a rollback", []rollout.Kind{rollout.GoesBack}},
	{"With a revert, the roll is a rollback", []rollout.Kind{rollout.MayGoBack}},
	{"A selector matches nothing", []rollout.Kind{rollout.NoMatch}},
	{"An argument does nothing", []rollout.Kind{rollout.UnusedArgument}},
	{"The roll has no criterion", []rollout.Kind{rollout.NoCriterion}},
	{"The API server does not allow the wanted kubelet version", []rollout.Kind{rollout.VersionSkew}},
	{"Some nodes stay out of date", []rollout.Kind{rollout.LeftOut}},
	{"The roll lacks permissions, and apply will refuse without them", []rollout.Kind{rollout.MissingPermission}},
	{"The plan found reasons to refuse to start the roll", []rollout.Kind{rollout.StopRequested, rollout.Refusal, rollout.NoRoom}},
	{"The roll will skip nodes that are blocked", []rollout.Kind{rollout.Skipped}},
	{"The plan found gates that do not pass", []rollout.Kind{rollout.UnmetGate}},
	{"These are broken already", []rollout.Kind{rollout.AlreadyBroken}},
	{"The plan found a reason to stop before the last node", []rollout.Kind{rollout.LastNodeRefused}},
	{"Drains may be held up", []rollout.Kind{rollout.Delay, rollout.NoRoomYet, rollout.Expected}},
	{"The roll causes downtime", []rollout.Kind{rollout.Downtime}},
	{"Before you apply, note this of the roll", []rollout.Kind{rollout.Notice}},
}

func (w rollWarnings) warn(ctx context.Context, shared *clients.Clients, cluster *clients.Cluster, diags *diag.Diagnostics) {
	var found diag.Diagnostics
	engine, err := newEngine(ctx, shared, cluster, w.spec)
	if !errors.Is(err, clients.ErrUnknown) && !tf.Warned(&found, "Cannot tell which nodes are out of date", err) {
		w.find(ctx, engine, cluster, &found)
	}
	for _, finding := range found {
		diags.AddWarning(finding.Summary()+scopeOf(w.spec), finding.Detail())
	}
}

func (w rollWarnings) find(ctx context.Context, engine *rollout.Rollout, cluster *clients.Cluster, diags *diag.Diagnostics) {
	reading, options := step.Reading(cluster.Client), rollout.PlanOptions{Nodes: rollout.AllOutdated, Status: w.status}
	if !w.named {
		reading = foreseeingLabels(cluster.Client, w.spec)
	}
	if !w.named && mayGrow(w.spec) {
		options.Nodes = rollout.AllSelected
	}
	plan, err := engine.Plan(ctx, reading, options)
	w.warnOfRecords(plan.Status, diags)
	if w.spec.Paused {
		w.warnOfTwoVersions(len(plan.Nodes), "is paused", diags)
	} else {
		w.warnOfTwoVersions(plan.AtMost(plan.Nodes, 0)-plan.Most, "stops at max_nodes_per_apply", diags)
	}
	if plan.Most > 0 {
		tf.Warned(diags, tf.TokenExpires, cluster.Expiring.Err())
	}
	if plan.Most > 0 && !w.shown {
		w.warnOfNodes(plan, diags)
	}
	tf.WarnOfDataLoss(diags, "The roll deletes data", plan.Findings.Of(rollout.DataLoss))
	for _, section := range sections {
		tf.Warned(diags, section.title, plan.Findings.Of(section.kinds...).Err())
	}
	// An unknown ref cannot be matched to its DaemonSet, but stands for one that is being changed.
	listed := w.arguments.WaitForDaemonSets
	if users := plan.Findings.Of(rollout.SocketNotServed); len(users) > len(listed.Elements())-len(tf.ElementsOf(listed)) {
		tf.Warned(diags, "DaemonSets may break on the new nodes", users)
	}
	if err != nil && !errors.Is(err, clients.ErrUnknown) {
		tf.Warned(diags, wait.AsFailure("Cannot plan the roll", err).Summary, err)
	}
}

func (w rollWarnings) warnOfRecords(status *rollout.Status, diags *diag.Diagnostics) {
	summary := "An earlier roll did not finish"
	if slices.ContainsFunc(status.Records, func(open rollout.RecordStatus) bool { return open.Failure.Gate != "" }) {
		summary = "An earlier roll stopped at a gate"
	}
	if w.spec.Paused {
		summary += ", and this one is paused"
	}
	tf.Warned(diags, summary, status.Findings.Of(rollout.FailedRecord, rollout.OpenRecord).Err())
}

func (w rollWarnings) warnOfNodes(plan *rollout.Plan, diags *diag.Diagnostics) {
	detail, pending := "No node is out of date yet.", plan.Pending()
	if len(pending) > 0 {
		detail = "These were out of date:\n" + wait.Lines(tf.Describe(pending))
	}
	if others := slices.DeleteFunc(selection.Names(plan.Nodes), func(name string) bool { return pending[name] != "" }); len(others) > 0 {
		detail += "\nWhatever else this apply changes may put these out of date: " + wait.Names(others) + "."
	}
	if w.arguments.mayHaveWindows() && plan.Rollback == nil {
		detail += "\nA node is started only while one of the windows is open."
	}
	method := cmp.Or(strings.TrimSpace(w.arguments.Method.ValueString()), "a method not known yet")
	diags.AddWarning(fmt.Sprintf("Up to %s planned for renewal by %s", wait.Count(plan.Most, "node"), method), detail)
}

// mayGrow reports whether this same apply may put more nodes out of date. DaemonSets, groups and NodePools are other resources, which
// may change with no sign of it here.
func mayGrow(spec rollout.Spec) bool {
	return spec.CriteriaUnknown || len(spec.Criteria.StaleDaemonSets()) > 0 || spec.Criteria.FollowLaunches()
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
