package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	case r.renewals.Any(func(n *step.Renewal) bool { return n.Phase == step.Stopped }), len(r.queue) > 0 && r.stop.Requested():
		return r.stopped()
	case len(r.queue) > 0 && r.outOfTime:
		r.Tally.OutOfTime = true
	case len(r.queue) > 0:
		r.Tally.NextOpening = r.nextOpening
	}
	return nil
}

func (r *run) stopped() error {
	failure := &wait.Failure{Summary: "The roll was stopped", Err: r.lastStop.Problem()}
	if r.lastStop.Aborts() {
		failure.Summary = "The roll was aborted"
		r.journal.fail(failure)
	}
	return failure
}

// conclude puts back in service what the run has not terminated, however the run went, and says where things stand.
func (r *run) conclude(ctx context.Context, cause error) error {
	r.awaitCalls()
	cleanup, cancel := wait.Cleanup(ctx)
	defer cancel()
	if ctx.Err() == nil {
		cleanup = ctx // thousands of marks may take longer than an interrupted run should
	}
	goesBack := r.failure != nil && ctx.Err() == nil && (r.allGoBack(ctx) || r.hasFailedGate())
	var spared []*corev1.Pod
	if goesBack {
		spared = r.keepPodsOnSurges(ctx)
	}
	left := r.putBack(cleanup, cause == nil, spared...)
	r.Tally.Unchecked = append(r.Tally.Unchecked, r.cluster.Probes.Skipped()...)
	stillProbing := r.cluster.Probes.StopAll(cleanup)
	var notMoved []string
	if goesBack && left.Err() == nil {
		notMoved = r.moveWorkloadsBack(ctx)
		notMoved = append(notMoved, r.removeSurges(ctx)...)
	}
	if goesBack {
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
	var outcome []string
	if !r.roll.Procedure.OnlyEmpties() { // a guard puts all of its nodes back, and says so itself
		outcome = append(outcome, fmt.Sprintf("Done: %d of %s.", r.done, wait.Count(r.total, "node")))
		outcome = append(outcome, describeOpen(open, left.Marks == nil)...)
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
	causes := r.causesOf(cleanup, failure)
	failure = &wait.Failure{Summary: failure.Summary, Err: slices.Concat(causes, r.failedGates(open)), Outcome: strings.Join(outcome, " ")}
	r.cluster.Event(cleanup, subjectOf(open), corev1.EventTypeWarning, "RollStopped", headline(failure))
	return failure
}

// causesOf adds what a wait may have outlasted without saying so: first an alarm that fires, and last a request to stop.
func (r *run) causesOf(ctx context.Context, failure *wait.Failure) wait.Problems {
	causes := r.cluster.WithEvents(ctx, wait.Explain(failure.Err))
	if r.hasFailedGate() {
		firing := slices.DeleteFunc(slices.Clone(r.roll.Firing(ctx)), func(problem wait.Problem) bool { return causes.Has(problem.Code) })
		causes = append(firing, causes...)
	}
	if r.stop.Requested() && !causes.Has(kube.StopRequested) {
		causes = append(causes, r.stop.Problem())
	}
	return causes
}

// subjectOf is what the Event of a stop is about: the first node that it leaves open, or else the Lease.
func subjectOf(open step.Renewals) corev1.ObjectReference {
	if len(open) > 0 && open[0].Name != "" {
		return open[0].Object()
	}
	return corev1.ObjectReference{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: metav1.NamespaceSystem, Name: kube.Name}
}

// headline is a failure on one line. It leaves out any log, which the lines after a problem's first may hold.
func headline(failure *wait.Failure) string {
	text := failure.Summary
	if causes := wait.Explain(failure.Err); len(causes) > 0 {
		text += ": " + causes[0].Headline()
	}
	return fmt.Sprintf("%.1000s", text)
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
	outsideGroup := func(n *step.Renewal) bool { return n.Seen.State == step.Surplus && !n.Seen.Grows }
	say("Cordoned until a run finds it healthy: %s.", cordoned)
	say("Back in service, with nothing terminated: %s.", func(n *step.Renewal) bool { return uncordoned && !cordoned(n) })
	say("Outside its Auto Scaling group, and billed, until an apply replaces it: %s.", outsideGroup)
	say("Its group is one instance larger until an apply finishes it: %s.", (*step.Renewal).HasGrownPool)
	return sentences
}
