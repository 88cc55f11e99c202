package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// verdict gives the reason that the loop ended. A failure comes before whatever cut short the wait after it.
func (r *run) verdict(err error) error {
	switch {
	case r.failure != nil:
		return r.failure
	case err == nil && len(r.queue) > 0 && !r.stopRequested && !r.nextOpening.IsZero():
		r.Tally.NextOpening = r.nextOpening
	case err == nil && (len(r.queue) > 0 || slices.ContainsFunc(r.renewals, func(n *renewal) bool { return n.phase == stopped })):
		return r.stopped()
	}
	return err
}

func (r *run) stopped() error {
	note, _ := r.cluster.StopRequested()
	return &wait.Failure{Summary: "The roll was stopped", Err: stopRequested(note)}
}

func stopRequested(note string) wait.Problem {
	return wait.Problem{
		Code: "stop_requested", Object: "Lease kube-system/" + kube.Name, Cause: fmt.Sprintf("has the annotation %s=%q", kube.StopAnnotation, note),
		Remedy: "To go on, run kubectl -n kube-system annotate lease " + kube.Name + " " + kube.StopAnnotation + "- and apply again.",
	}
}

// StopRequest tells a plan of the annotation that would stop a run before its first node.
func StopRequest(ctx context.Context, client *kube.Client) (wait.Problems, error) {
	note, requested, err := client.StopNote(ctx)
	if !requested {
		return nil, err
	}
	return wait.Problems{stopRequested(note)}, nil
}

// conclude puts back in service what the run has not terminated, however the run went, and says where things stand.
func (r *run) conclude(ctx context.Context, cause error) error {
	cleanup, cancel := wait.Cleanup(ctx)
	defer cancel()
	if ctx.Err() == nil {
		cleanup = ctx // thousands of marks may take longer than an interrupted run should
	}
	var stillReleased error
	if cause != nil && r.Drain.StartReplacementsFirst {
		stillReleased = r.cluster.RestorePods(cleanup)
	}
	unmarked := r.restore(cleanup, cause == nil && r.Method.Traits().Ending == StaysCordoned)
	stillProbing := r.cluster.Probes().StopAll(cleanup)
	if cause == nil {
		if err := cmp.Or(unmarked, stillProbing); err != nil {
			return err
		}
		return r.settleDaemonSets(ctx)
	}

	failure := wait.AsFailure("Cannot renew the nodes", cause)
	problems := wait.Explain(failure.Err)
	outcome := []string{fmt.Sprintf("Done: %d of %s.", r.done, wait.Count(r.total, "node"))}
	open := where(r.renewals, func(n *renewal) bool { return n.stored && n.phase != closed && (n.phase != resting || n.wanted) })
	outcome = append(outcome, describeOpen(open, unmarked == nil)...)
	if failed := where(open, func(n *renewal) bool { return n.Failure.Gate != "" }); len(failed) > 0 && r.failure != nil {
		var ids []string
		for _, n := range failed {
			ids = append(ids, n.ID)
		}
		problems = append(problems, wait.Problem{
			Code: "record_open", Object: "No run takes another node until the gates pass for", Cause: "record " + wait.Names(ids),
			Remedy: acceptRemedy(ids),
		})
	}
	if len(open) > 0 && open[0].Name != "" {
		r.cluster.Event(cleanup, open[0].Object(), corev1.EventTypeWarning, "RollStopped", failure.Summary)
	}
	// A replacement on the old runtime has no working CNI until this has run.
	if len(open) > 0 && ctx.Err() == nil && r.settleDaemonSets(ctx) != nil {
		outcome = append(outcome, "The DaemonSets' placement could not be brought up to date.")
	}
	if stillReleased != nil {
		outcome = append(outcome, "Pods may run outside their ReplicaSets, until the next run: "+wait.Explain(stillReleased)[0].Cause+".")
	}
	if stillProbing != nil {
		outcome = append(outcome, "The Jobs of checks may stay until their time is up: "+wait.Explain(stillProbing)[0].Cause+".")
	}
	if unmarked != nil {
		outcome = append(outcome, "Nodes may still be cordoned or tainted, until the next run: "+wait.Explain(unmarked)[0].Cause+".")
	}
	return &wait.Failure{Summary: failure.Summary, Err: problems, Outcome: strings.Join(outcome, " ")}
}

// restore is unmark for the nodes as they are now, unless they are to stay cordoned.
func (r *run) restore(ctx context.Context, stayCordoned bool) error {
	var nodes []*corev1.Node
	err := wait.Retry(ctx, func(ctx context.Context) (err error) {
		nodes, err = r.cluster.Nodes(ctx)
		return err
	})
	if err != nil {
		return err
	}
	own := r.Method.Traits().Marker
	return r.unmark(ctx, nodes, func(node *corev1.Node) bool { return stayCordoned && len(own.On(node)) > 0 })
}

func describeOpen(open []*renewal, uncordoned bool) (sentences []string) {
	say := func(format string, pick func(*renewal) bool) {
		var names []string
		for _, n := range where(open, pick) {
			names = append(names, n.name())
		}
		if len(names) > 0 {
			sentences = append(sentences, fmt.Sprintf(format, wait.Names(names)))
		}
	}
	mayTerminate := func(n *renewal) bool { return n.renewing && n.traits.Ending == Terminates }
	cordoned := func(n *renewal) bool {
		return n.keepsCordon() && !n.left() && n.seen.old != nil && drain.Cordon.IsOn(n.seen.old.Node)
	}
	say("Already terminated: %s.", func(n *renewal) bool { return n.seen.State == Terminated })
	say("Terminating, or about to be: %s.", func(n *renewal) bool { return n.seen.State == Terminating || !n.left() && mayTerminate(n) })
	say("Cordoned until a run finds it healthy: %s.", func(n *renewal) bool { return cordoned(n) && !mayTerminate(n) })
	say("Back in service, with nothing terminated: %s.", func(n *renewal) bool {
		return uncordoned && !n.left() && !mayTerminate(n) && !cordoned(n)
	})
	say("Detached from its group until an apply finishes it: %s.", func(n *renewal) bool { return n.seen.State == Detached && !mayTerminate(n) })
	return sentences
}

// resumed tells the nodes whose marks a run that is starting still needs.
func (r *run) resumed(node *corev1.Node) bool {
	if slices.ContainsFunc(r.renewals, func(n *renewal) bool { return n.phase == checking }) {
		return r.inUse(node)
	}
	return r.inUse(node) || !slices.Contains(Marker.On(node), drain.Cordon)
}

// unmark removes the marks of every rollout, also a killed one's, and those that this run's own kind has left on its
// selection. It spares the nodes that must stay cordoned, and those that spare accepts.
func (r *run) unmark(ctx context.Context, nodes []*corev1.Node, spare func(*corev1.Node) bool) error {
	own, selected := r.Method.Traits().Marker, sets.New[types.UID]()
	for _, node := range r.preview.Selected {
		selected.Insert(node.UID)
	}
	markersOn := func(node *corev1.Node) (markers []drain.Marker) {
		for _, marker := range slices.Compact([]drain.Marker{Marker, own}) {
			if len(marker.On(node)) > 0 && (marker == Marker || selected.Has(node.UID)) {
				markers = append(markers, marker)
			}
		}
		return markers
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool {
		return len(markersOn(node)) == 0 || r.keptCordoned(node) || spare != nil && spare(node)
	})
	// Cordons go first, in case time runs out.
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return len(own.On(b)) - len(own.On(a)) })
	return each(ctx, r.Rollout, nodes, func(ctx context.Context, node *corev1.Node) error {
		return r.cluster.EditNode(ctx, kube.RefTo(node), func(live *corev1.Node) {
			for _, marker := range markersOn(node) {
				marker.Removing()(live)
			}
		})
	})
}
