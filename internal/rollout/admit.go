package rollout

import (
	"context"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// admit asks for protection and consent as they are now.
func (r *Rollout) admit(ctx context.Context, cluster Cluster, n *renewal) (verdict gate.Verdict, err error) {
	if n.seen.old != nil {
		subject := r.subject(n, n.seen.old)
		subject.Drain = r.requestFor(n)
		verdict, err = gate.Start(r.KnownGates, n.Gates).Run(ctx, gate.BeforeNode, r.gatesOf(cluster), subject)
		if err != nil || !verdict.Passed() {
			return verdict, err
		}
		if refusals, err := r.podsNotRecreated(ctx, cluster, *n.seen.old); err != nil || len(refusals) > 0 {
			return gate.Verdict{Problems: refusals, Final: true}, err
		}
	}
	refusals, err := n.method.Admit(ctx, n.Record)
	return gate.Verdict{Problems: refusals, Final: true}, err
}

func (j judgement) admission(ctx context.Context) (err error) {
	n := j.n
	if n.seen.old != nil {
		if *n.seen.old, err = j.describe(ctx, j.cluster, *n.seen.old, false, j.records); err != nil {
			return err
		}
	}
	if n.seen.before = (gate.Verdict{}); !j.stillDue(n) {
		return nil
	}
	if !n.repairing {
		if n.seen.before, err = j.cleared(); err != nil || !n.seen.before.Passed() {
			return err
		}
	}
	if n.seen.before, err = j.considerSurge(ctx); err != nil || !n.seen.before.Passed() {
		return err
	}
	if n.seen.before, err = j.admit(ctx, j.cluster, n); err != nil || !n.seen.before.Passed() || n.seen.old == nil {
		return err
	}
	if err = j.takeBaseline(ctx); err == nil && n.traits.NoReplacement && !n.repairing {
		n.seen.before, err = j.destination(ctx)
	}
	return err
}

// takeBaseline notes what runs on the old node, to compare its replacement with.
func (j judgement) takeBaseline(ctx context.Context) error {
	n, old := j.n, j.n.seen.old.Node
	pods, err := j.cluster.PodsOn(ctx, old.Name)
	if n.tolerance = health.ToleranceOf(old, pods); err != nil || j.Health.Require == health.Off || !kube.NodeReady(old) {
		return err
	}
	daemons, err := j.cluster.Daemons(ctx)
	n.seen.daemons = daemons.ReadyOn(old, pods, j.Health.Ignore, time.Now())
	return err
}

// admissionOntoSurge asks again once the replacement has passed, since its zone, size and labels are only known then,
// and the signals were read before it joined.
func (j judgement) admissionOntoSurge(ctx context.Context) (err error) {
	n := j.n
	if n.seen.start, n.seen.before = (gate.Verdict{}), (gate.Verdict{}); n.seemsAttached() || !n.seen.serving.Passed() || n.left() {
		return nil
	}
	if n.seen.start, err = j.cleared(); err == nil && n.seen.start.Passed() {
		n.seen.before, err = j.admit(ctx, j.cluster, n)
	}
	return err
}
