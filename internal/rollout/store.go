package rollout

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// store cleans up after the records that the run is done with, writes the others, and sends the events that describe them.
// The clean-up comes first, since after the write no record may name what it removes.
func (r *run) store(ctx context.Context) error {
	err := wait.Each(ctx, r.abandoned, func(ctx context.Context, n *step.Renewal) error { return methodIn(n).CleanUp(ctx, n.Record) })
	if err != nil {
		return err
	}
	r.abandoned = nil
	err = wait.Each(ctx, r.dropped, func(ctx context.Context, node kube.NodeRef) error {
		return r.cluster.EditNode(ctx, node, r.liftRollMarks)
	})
	if err != nil {
		return err
	}
	r.dropped = nil
	err = wait.Each(ctx, r.lent, func(ctx context.Context, node kube.NodeRef) error {
		return r.cluster.EditNode(ctx, node, drain.LiftHold)
	})
	if err != nil {
		return err
	}
	r.lent = nil
	if err := r.cleanUpEnded(ctx); err != nil {
		return err
	}
	if err := r.saveJournal(ctx); err != nil { // a rollback needs it for whatever the records begin
		return err
	}
	if err := r.writeRecords(ctx); err != nil {
		return err
	}
	r.announce(ctx)
	r.publish(Event{})
	return nil
}

func (r *run) cleanUpEnded(ctx context.Context) error {
	if len(r.ended) == 0 {
		return nil
	}
	// A kill after the last record is gone must not leave a variant that no plan of this resource would show.
	if r.failure == nil && r.finished() {
		if err := r.settleDaemonSets(ctx); err != nil {
			return err
		}
	}
	// A paused run cleans up only where it finds a cordon, so the pods go back before that goes.
	if r.failure != nil {
		if err := drain.RestorePods(ctx, r.cluster.Client, r.keepPodsOnSurges(ctx)...); err != nil {
			return err
		}
	}
	r.inspectInPlace(ctx, r.ended)
	if err := wait.Each(ctx, r.ended, r.cleanUp); err != nil {
		return err
	}
	maps.DeleteFunc(r.tracks, func(n *step.Renewal, _ *track) bool { return !slices.Contains(r.renewals, n) })
	r.ended = nil
	return nil
}

// cleanUp leaves a guard's marks, which are on its whole group.
func (r *run) cleanUp(ctx context.Context, n *step.Renewal) error {
	if err := methodIn(n).CleanUp(ctx, n.Record); err != nil {
		return err
	}
	if n.Seen.Old != nil && n.Stage == record.Drain && r.failure == nil { // its drain was given up
		if err := drain.RestorePodsOn(ctx, r.cluster.Client, n.Name); err != nil {
			return err
		}
	}
	if n.Seen.Old != nil {
		if err := drain.RemovePlaceholders(ctx, r.cluster.Client, n.Name); err != nil {
			return err
		}
	}
	marks := n.Procedure.Marks
	if n.Seen.Old != nil && marks.Marker == step.Marker && !r.renewals.KeepOutOfService(n.UID) {
		if err := r.cluster.EditNode(ctx, n.NodeRef, r.liftRollMarks); err != nil {
			return err
		}
	}
	if n.Replacement.Name == "" {
		return nil
	}
	return r.cluster.EditNode(ctx, n.Replacement.NodeRef, func(node *corev1.Node) {
		if len(marks.Surge) > 0 {
			r.sparingOpen(node, marks.Removing(slices.Concat(marks.Surge, marks.Replacement)...))
		}
		if !r.renewals.Hold(node.UID) {
			drain.LiftHold(node)
		}
	})
}

// writeRecords writes every record that has changed, and removes those that are closed, accepted or of an earlier format.
func (r *run) writeRecords(ctx context.Context) error {
	wanted, baseline := record.Stored{}, &r.baseline.Baseline
	for _, n := range r.renewals.Where((*step.Renewal).Stored) {
		open := n.Record
		open.Baseline = nil
		if r.baseline.mayBeHeldBy(open, r.nodes) {
			open.Baseline, baseline = baseline, nil
		}
		text, err := json.Marshal(open)
		if err != nil {
			return fmt.Errorf("encode record %s: %w", n.ID, err)
		}
		wanted[n.Key()] = text
	}
	set := maps.Clone(wanted)
	maps.DeleteFunc(set, func(key string, text json.RawMessage) bool { return bytes.Equal(text, r.stored[key]) })
	remove := slices.DeleteFunc(slices.Sorted(maps.Keys(r.stored)), func(key string) bool { return wanted[key] != nil })
	if len(set)+len(remove) == 0 {
		return nil
	}
	err := r.cluster.Records().Write(ctx, set, remove)
	if err == nil {
		r.stored = wanted
		return nil
	}
	for key := range set { // the write may have landed
		r.stored[key] = json.RawMessage{}
	}
	return err
}
