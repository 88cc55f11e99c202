package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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
	preview *rollout.Survey
}

// warn puts the roll's scope into each summary, since Terraform shows only the first of several warnings with the same one.
func (w rollWarnings) warn(ctx context.Context, shared *clients.Clients, cluster *clients.Cluster, diags *diag.Diagnostics) {
	options := w.arguments.options(w.criteria)
	scope := strings.TrimSpace(wait.Names(slices.Sorted(maps.Keys(options.Groups))) + " " + options.Selector.String())
	if scope != "" {
		scope = " (" + scope + ")"
	}
	var findings diag.Diagnostics
	w.find(ctx, shared, cluster, options, &findings)
	for _, finding := range findings {
		diags.AddWarning(finding.Summary()+scope, finding.Detail())
	}
}

func (w rollWarnings) find(
	ctx context.Context, shared *clients.Clients, cluster *clients.Cluster, options rollout.Options, diags *diag.Diagnostics,
) {
	if options.Method == nil {
		options.Method = rollout.External // any method selects the same nodes
	}
	options.IncludeControlPlane = options.IncludeControlPlane || w.arguments.IncludeControlPlane.IsUnknown()
	preview, err := w.previewWith(ctx, shared, cluster, options)
	if errors.Is(err, clients.ErrUnknown) || tf.Warned(diags, "Cannot tell which nodes are out of date", err) {
		return
	}
	nodes := preview.Outdated
	if !w.named && w.mayGrow(ctx, options) {
		nodes = preview.Selected
	}
	if len(preview.Spared) > 0 {
		diags.AddWarning("Control plane nodes stay out of date",
			wait.Names(preview.Spared)+" will not be renewed.\n\nSet include_control_plane = true to renew them first.")
	}
	tf.Warned(diags, "An earlier roll stopped at a gate", preview.Stopped().Err())
	if w.paused {
		w.warnOfTwoVersions(len(nodes), "is paused", diags)
		return
	}

	count := len(nodes)
	if options.MaxNodes > 0 && options.MaxNodes < count {
		w.warnOfTwoVersions(count-options.MaxNodes, "stops at max_nodes_per_apply", diags)
		count = options.MaxNodes
	}
	if pending := preview.Pending(); !w.shown && count+len(pending) > 0 {
		detail := "No node is out of date yet."
		if len(pending) > 0 {
			detail = "Out of date now:\n" + wait.Lines(tf.Describe(pending))
		}
		if len(nodes) > len(preview.Outdated) {
			detail += "\nThis apply may mark the other selected nodes out of date too. It renews none that joins after it begins."
		}
		most := wait.Count(max(count, min(len(pending), 1)), "node")
		method := cmp.Or(strings.TrimSpace(w.arguments.Method.ValueString()), "a method not known yet")
		diags.AddWarning(fmt.Sprintf("Up to %s will be renewed by %s", most, method), detail)
	}
	forecast, err := preview.Preflight(ctx, nodes)
	if tf.Warned(diags, "Cannot tell what would block the roll", err) {
		return
	}
	tf.Warned(diags, "Apply will refuse to start the roll, unless this changes first", forecast.Refusals.Err())
	tf.Warned(diags, "Drains may be held up", forecast.Delays.Err())
	warnOfSocketUsers(ctx, preview, w.arguments.WaitForDaemonSets, diags)
}

func (w rollWarnings) previewWith(
	ctx context.Context, shared *clients.Clients, cluster *clients.Cluster, options rollout.Options,
) (*rollout.Survey, error) {
	if w.preview == nil {
		return previewNodes(ctx, shared, cluster, options)
	}
	w.preview.Options = options // the pace and the drain settings may be new
	return w.preview, nil
}

// mayGrow reports whether this same apply may mark more nodes out of date.
func (w rollWarnings) mayGrow(ctx context.Context, options rollout.Options) bool {
	return !tf.Known(ctx, w.criteria.values()...) || slices.ContainsFunc(options.Criteria, func(criterion rollout.Criterion) bool {
		switch criterion.(type) {
		case rollout.StalePods, rollout.TemplateDrift: // they depend on other resources, which may change with no sign of it here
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
func warnOfSocketUsers(ctx context.Context, preview *rollout.Survey, listed types.List, diags *diag.Diagnostics) {
	if len(preview.Outdated) == 0 {
		return
	}
	users, err := preview.SocketUsers(ctx)
	// An unknown ref cannot be matched to its DaemonSet, but stands for one that is being changed.
	unknown := len(listed.Elements()) - len(tf.ElementsOf(listed))
	if !tf.Warned(diags, "Cannot tell which DaemonSets mount a socket", err) && len(users) > unknown {
		tf.Warned(diags, "DaemonSets may break on the new nodes", users)
	}
}
