package rollout

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// tidy removes the marks of the records that have just been closed or stopped, before a closed one is deleted.
func (r *run) tidy(ctx context.Context) error {
	if err := r.release(ctx); err != nil {
		return err
	}
	ending := where(r.renewals, func(n *renewal) bool { return n.stored && !n.tidied && (n.phase == closed || n.phase == stopped) })
	// A kill after the last record is gone must not leave a variant that no plan of this resource would show.
	if len(ending) > 0 && r.failure == nil && r.finished() {
		if err := r.settleDaemonSets(ctx); err != nil {
			return err
		}
	}
	// A paused run cleans up only where it finds a cordon, so the pods go back before that goes.
	if len(ending) > 0 && r.failure != nil && r.Drain.StartReplacementsFirst {
		if err := r.cluster.RestorePods(ctx); err != nil {
			return err
		}
	}
	return each(ctx, r.Rollout, ending, func(ctx context.Context, n *renewal) error {
		if err := n.method.Release(ctx, n.Record); err != nil {
			return err
		}
		if n.seen.old != nil && n.traits.Marker == Marker && !r.keptCordoned(n.seen.old.Node) && !r.inUse(n.seen.old.Node) {
			if err := r.cluster.EditNode(ctx, n.NodeRef, Marker.Removing()); err != nil {
				return err
			}
		}
		if n.traits.Surges && n.Replacement.Name != "" {
			if err := r.cluster.EditNode(ctx, n.Replacement.NodeRef, Marker.Removing(n.traits.Keep)); err != nil {
				return err
			}
		}
		n.tidied = true
		return nil
	})
}

// release comes before the write after which no record names what a method has left.
func (r *run) release(ctx context.Context) error {
	err := each(ctx, r.Rollout, r.unreleased, func(ctx context.Context, n *renewal) error { return n.method.Release(ctx, n.Record) })
	if err == nil {
		r.unreleased = nil
	}
	return err
}

func (s *state) keptCordoned(node *corev1.Node) bool {
	return slices.ContainsFunc(s.renewals, func(n *renewal) bool { return n.UID == node.UID && n.keepsCordon() })
}

func (s *state) inUse(node *corev1.Node) bool {
	return slices.ContainsFunc(s.renewals, func(n *renewal) bool {
		return n.UID == node.UID && n.active() && (n.phase == admitting || n.Step != stepVerify || !n.inPlace())
	})
}

// act takes each record's next action. An action that fails is left for the next decision to judge.
func (r *run) act(ctx context.Context) error {
	if r.settle {
		if err := r.settleDaemonSets(ctx); err != nil {
			return err
		}
	}
	if err := r.markNext(ctx); err != nil {
		return err
	}
	for _, message := range r.news {
		r.report(message)
	}
	r.news = nil
	err := each(ctx, r.Rollout, r.renewals, func(ctx context.Context, n *renewal) error {
		r.announce(ctx, n)
		if !n.watched() {
			return nil
		}
		if err := r.markServingNode(ctx, n); err != nil || n.next == nothing {
			return err
		}
		switch n.last = r.perform(ctx, n); {
		case n.last.err != nil && ctx.Err() != nil: // an interrupt is not a failure
			return n.last.err
		case wait.Transient(n.last.err):
			n.last.problems, n.last.err = wait.Explain(n.last.err), nil
		}
		return nil
	})
	for _, n := range r.renewals {
		r.changed = r.changed || n.last.err != nil || n.last.finished(evict) || n.last.finished(prepare) && !n.heldBack
		n.renewing = n.renewing || n.last.called
	}
	r.renewals = slices.DeleteFunc(r.renewals, func(n *renewal) bool { return n.phase == closed })
	return err
}

// markNext steers pods away from the nodes that are next, once no earlier record may need them.
func (r *run) markNext(ctx context.Context) error {
	if r.marked || !slices.ContainsFunc(r.renewals, func(n *renewal) bool { return n.phase == working && !n.repairing }) {
		return nil
	}
	var refs []kube.NodeRef
	for _, node := range r.queue {
		refs = append(refs, kube.RefTo(node))
	}
	for _, n := range where(r.renewals, func(n *renewal) bool { return n.active() && n.Name != "" }) {
		refs = append(refs, n.NodeRef)
	}
	traits := r.Method.Traits()
	err := each(ctx, r.Rollout, refs, func(ctx context.Context, ref kube.NodeRef) error {
		return r.cluster.EditNode(ctx, ref, traits.Marker.Adding(traits.Next...))
	})
	r.marked = err == nil
	return err
}

func (r *run) markServingNode(ctx context.Context, n *renewal) error {
	switch node := n.servingNode(); {
	case node == nil:
	case n.inPlace():
		// A node renewed in place may be the only one where its pods fit.
		if n.seen.healthy && slices.Contains(Marker.On(node), drain.Cordon) && !r.inUse(node.Node) && !r.keptCordoned(node.Node) {
			return r.cluster.EditNode(ctx, n.NodeRef, Marker.Removing())
		}
	case n.traits.Surges && (n.Surge || !n.traits.SurgesOnDemand) && !n.traits.Keep.IsOn(node.Node):
		return r.cluster.EditNode(ctx, kube.RefTo(node), Marker.Adding(n.traits.Keep))
	}
	return nil
}

func (r *run) perform(ctx context.Context, n *renewal) outcome {
	done := outcome{action: n.next}
	// A step that cannot be undone gets a fresh admission for as long as it has not taken effect.
	fresh := !n.left() && (n.next != renew && !n.admitted || n.next == renew && (!n.renewing || n.traits.Ending == Terminates))
	if fresh {
		verdict, err := r.admit(ctx, r.cluster, n)
		if done.problems, done.err = verdict.Problems, err; verdict.Final && err == nil {
			done.err = verdict.Problems.Err()
		}
		if n.admitted = err == nil && verdict.Passed(); !n.admitted {
			return done
		}
	}
	if n.evacuation == nil && n.next != addCapacity {
		n.evacuation = r.cluster.Evacuate(n.NodeRef, evacuate.Options{
			Request: r.requestFor(n), LoadBalancerDelay: r.LoadBalancerDelay, Balancers: n.method.Balancers(n.Record),
		})
	}
	switch n.next {
	case addCapacity:
		done.problems, done.err = n.method.AddCapacity(ctx, n.Record)
	case prepare:
		if n.seen.old != nil {
			done.workloads, done.problems, done.err = n.evacuation.Prepare(ctx)
		}
	case evict:
		done.problems, done.err = n.evacuation.Evict(ctx)
	default:
		if fresh && n.seen.old != nil { // time has passed since the drain
			if done.problems, done.err = n.evacuation.Evict(ctx); !done.finished(renew) {
				return done
			}
		}
		done.problems, done.err = n.method.Renew(ctx, r.cluster, n.Record, n.seen.State)
		// Only a refusal shows that the call did not land.
		done.called, n.seen.healthy = done.err == nil || ctx.Err() != nil || wait.Transient(done.err), n.seen.healthy && !fresh
	}
	return done
}

const drainedReason = "Drained"

// announce reports a node's steps, as progress and as Events.
func (r *run) announce(ctx context.Context, n *renewal) {
	for _, item := range n.news {
		if item.reason == drainedReason && n.phase == stopped { // it is back in service already
			continue
		}
		message := fmt.Sprintf("node %d of %d (%s): %s", n.number, r.total, n.name(), item.text)
		if n.number == 0 {
			message = fmt.Sprintf("%s, which an earlier run left: %s", n.name(), item.text)
		}
		if r.report(message); n.Name != "" {
			r.cluster.Event(ctx, n.Object(), corev1.EventTypeNormal, item.reason, message)
		}
	}
	n.news = nil
}

func (r *run) report(message string) {
	r.reporting.Lock()
	defer r.reporting.Unlock()
	r.Progress(message)
}

// mark is the whole of a roll whose method only marks nodes.
func (r *run) mark(ctx context.Context, nodes []Node) error {
	if len(nodes) > 0 && r.stopRequested {
		return r.stopped()
	}
	marks := make([]*renewal, len(nodes))
	for i, node := range nodes {
		marks[i] = &renewal{Record: Record{Ref: node.ref()}, number: i + 1, news: []news{{"Marked", r.Method.Traits().Renewing}}}
	}
	err := each(ctx, r.Rollout, marks, func(ctx context.Context, n *renewal) error {
		err := wait.Until(ctx, r.GateTimeout, func(ctx context.Context) (wait.Problems, error) {
			return r.Method.Renew(ctx, r.cluster, n.Record, Serving)
		})
		if err == nil {
			n.phase = closed
			r.announce(ctx, n)
		}
		return err
	})
	for _, n := range where(marks, func(n *renewal) bool { return n.phase == closed }) {
		r.Tally.Renewed[n.Name] = 0
	}
	return err
}
