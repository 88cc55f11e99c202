package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// verdict gives the reason that the loop ended. A failure comes before whatever cut short the wait after it.
func (r *run) verdict(err error) error {
	switch {
	case r.failure != nil:
		return r.failure
	case err != nil:
		return err
	case len(r.queue) > 0 && !r.stopRequested && !r.nextOpening.IsZero():
		r.Tally.NextOpening = r.nextOpening
	case len(r.queue) > 0 || r.renewals.Any(func(n *step.Renewal) bool { return n.Phase == step.Stopped }):
		return r.stopped()
	}
	return nil
}

func (r *run) stopped() error {
	note, _ := r.cluster.Lease.StopRequested()
	return &wait.Failure{Summary: "The roll was stopped", Err: stopRequested(note)}
}

func stopRequested(note string) wait.Problem {
	return wait.Problem{
		Code: "stop_requested", Object: "Lease kube-system/" + kube.Name, Cause: fmt.Sprintf("has the annotation %s=%q", kube.StopAnnotation, note),
		Remedy: "To go on, run kubectl -n kube-system annotate lease " + kube.Name + " " + kube.StopAnnotation + "- and apply again.",
	}
}

// conclude puts back in service what the run has not terminated, however the run went, and says where things stand.
func (r *run) conclude(ctx context.Context, cause error) error {
	r.awaitCalls()
	cleanup, cancel := wait.Cleanup(ctx)
	defer cancel()
	if ctx.Err() == nil {
		cleanup = ctx // thousands of marks may take longer than an interrupted run should
	}
	left := r.putBack(cleanup, cause == nil)
	stillProbing := r.cluster.Probes.StopAll(cleanup)
	var notMoved []string
	if r.failure != nil && left.Err() == nil && ctx.Err() == nil && r.hasFailedGate() {
		notMoved = r.moveWorkloadsBack(ctx)
		cleanup, cancel = wait.Cleanup(ctx)
		defer cancel()
		left = r.putBack(cleanup, false)
	}
	if _, isIdle := errors.AsType[idle](cause); isIdle || cause == nil {
		if err := cmp.Or(left.Err(), stillProbing, cause); err != nil {
			return err
		}
		return r.settleDaemonSets(ctx)
	}

	failure := wait.AsFailure("Cannot renew the nodes", cause)
	open := r.renewals.Where(func(n *step.Renewal) bool { return n.Stored() && (n.Phase != step.Parked || isDue(n)) })
	outcome := []string{fmt.Sprintf("Done: %d of %s.", r.done, wait.Count(r.total, "node"))}
	outcome = append(outcome, describeOpen(open, left.Marks == nil)...)
	if len(open) > 0 && open[0].Name != "" {
		r.cluster.Event(cleanup, open[0].Object(), corev1.EventTypeWarning, "RollStopped", failure.Summary)
	}
	// A replacement on the old runtime has no working CNI until this has run.
	if len(open) > 0 && ctx.Err() == nil && r.settleDaemonSets(ctx) != nil {
		outcome = append(outcome, "The DaemonSets' placement could not be brought up to date.")
	}
	if stillProbing != nil {
		outcome = append(outcome, "The Jobs of checks may stay until their time is up: "+wait.Explain(stillProbing)[0].Cause+".")
	}
	if held := r.heldNodes(cleanup); len(held) > 0 {
		outcome = append(outcome, "Kept from taking pods by the taint "+drain.HoldTaint+": "+wait.Names(held)+".")
	}
	outcome = slices.Concat(outcome, notMoved, left.Sentences())
	causes := r.cluster.WithEvents(cleanup, wait.Explain(failure.Err))
	return &wait.Failure{Summary: failure.Summary, Err: slices.Concat(causes, r.failedGates(open)), Outcome: strings.Join(outcome, " ")}
}

func (r *run) hasFailedGate() bool {
	return r.renewals.Any(func(n *step.Renewal) bool { return n.Phase == step.Stopped && n.Failure.Gate != "" })
}

// heldNodes names none if the nodes cannot be read.
func (r *run) heldNodes(ctx context.Context) (names []string) {
	nodes, _ := r.cluster.FollowNodes(ctx)
	for _, node := range nodes {
		if drain.IsHeld(node) {
			names = append(names, node.Name)
		}
	}
	return names
}

func (r *run) failedGates(open step.Renewals) wait.Problems {
	var ids []string
	for _, n := range open.Where(func(n *step.Renewal) bool { return n.Failure.Gate != "" }) {
		ids = append(ids, n.ID)
	}
	if len(ids) == 0 || r.failure == nil {
		return nil
	}
	return wait.Problems{{
		Code: "record_open", Object: "No run takes another node until the gates pass for", Cause: "record " + wait.Names(ids),
		Remedy: record.AcceptRemedy(ids...),
	}}
}

func describeOpen(open step.Renewals, uncordoned bool) (sentences []string) {
	say := func(format string, pick func(*step.Renewal) bool) {
		var names []string
		for _, n := range open.Where(pick) {
			names = append(names, n.String())
		}
		if len(names) > 0 {
			sentences = append(sentences, fmt.Sprintf(format, wait.Names(names)))
		}
	}
	say("Already terminated: %s.", func(n *step.Renewal) bool { return n.Seen.State == step.Terminated })
	say("Terminating, or about to be: %s.", func(n *step.Renewal) bool { return n.MayBeTerminating() && n.Seen.State != step.Terminated })
	open = open.Where(func(n *step.Renewal) bool { return !n.MayBeTerminating() })
	cordoned := func(n *step.Renewal) bool {
		return n.KeepsCordon() && n.Seen.Old != nil && drain.Cordon.IsOn(n.Seen.Old.Node)
	}
	say("Cordoned until a run finds it healthy: %s.", cordoned)
	say("Back in service, with nothing terminated: %s.", func(n *step.Renewal) bool { return uncordoned && !cordoned(n) })
	say("Detached from its group until an apply finishes it: %s.", func(n *step.Renewal) bool { return n.Seen.State == step.Detached })
	return sentences
}
