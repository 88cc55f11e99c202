// Package external leaves it to someone else to delete a drained node or bring it up to date.
package external

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Method implements rollout.Method.
type Method struct {
	rollout.Basic
	// Selector and LabelSelector, unless that is nil, are what a replacement must match.
	Selector      labels.Set
	LabelSelector labels.Selector
	// NoReplacement lets a deleted node count as done.
	NoReplacement bool
}

// data lets any run tell the record's replacement.
type data struct {
	Selector      labels.Set `json:"selector,omitempty"`
	LabelSelector string     `json:"labelSelector,omitempty"`
	NoReplacement bool       `json:"noReplacement,omitempty"`
}

// selector is empty when any node will do.
func (d data) selector() labels.Selector {
	selector, err := labels.Parse(d.LabelSelector)
	if err != nil {
		return labels.Nothing()
	}
	equalities, _ := labels.ValidatedSetSelector(d.Selector).Requirements()
	return selector.Add(equalities...)
}

// Procedure implements rollout.Method.
func (m Method) Procedure() step.Procedure {
	steps := step.List{
		step.Admit(), step.Cordon(), step.Drain(), step.VerifyMoved(), step.Deregister(record.Drain),
		step.Update("waiting to be replaced or upgraded", signalDrained),
		step.VerifyNode(), step.Uncordon(), step.VerifyWorkloads(),
	}
	if m.NoReplacement {
		steps = slices.Insert(steps, 1, step.VerifyDestination())
	}
	return step.NewProcedure("external", steps...)
}

// Observe offers the nodes that have joined, under the record's selector or under this run's.
func (m Method) Observe(ctx context.Context, records []step.Open, nodes []*corev1.Node) ([]step.Observation, error) {
	observations, _ := m.Basic.Observe(ctx, records, nodes) // it has no error
	own := data{Selector: m.Selector, NoReplacement: m.NoReplacement}
	if m.LabelSelector != nil {
		own.LabelSelector = m.LabelSelector.String()
	}
	now, err := json.Marshal(own)
	for i, open := range records {
		var stored data
		_ = json.Unmarshal(open.Data, &stored) // another method's data asks for nothing
		seen, expected := &observations[i], !m.NoReplacement && !stored.NoReplacement
		seen.Data = now
		theirs, ours := stored.selector(), own.selector()
		for _, node := range nodes {
			wanted := expected && (theirs.Matches(labels.Set(node.Labels)) || !ours.Empty() && ours.Matches(labels.Set(node.Labels)))
			if open.MayClaim(node) && (wanted || node.UID == open.Replacement.UID) {
				seen.Candidates = append(seen.Candidates, selection.Node{Node: node})
			}
		}
		if expected {
			seen.Awaited = wait.Problems{{
				Code: "replacement_missing", Object: "No node", Cause: "has joined in place of " + open.Name,
				Remedy: "Add a node that matches the roll's selectors, or set expect_replacement = false, then apply again to continue.",
			}}
		}
	}
	return observations, err
}

// signalDrained only tells whoever renews the node that it may begin. It does so once, so that they can take the annotation off as they do.
func signalDrained(ctx context.Context, cluster *step.Cluster, open record.Record, _ step.MachineState) (wait.Problems, error) {
	return nil, cluster.EditNode(ctx, open.NodeRef, func(node *corev1.Node) {
		switch {
		case !drain.Cordon.IsOn(node):
			step.Marker.Removing(drain.Drained)(node)
		case !slices.Contains(step.Marker.On(node), drain.Drained):
			step.Marker.Adding(drain.Drained)(node)
		}
	})
}
