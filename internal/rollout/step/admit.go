package step

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const admit Name = "admit"

// admission is what the run found as it admitted a node.
type admission struct {
	// NotDue means that the node has gone, or has been brought up to date, since the run began.
	NotDue bool
	// skipsSurge means that the node holds a surge slot, and that no surge is needed or none can be had.
	skipsSurge bool
	// daemons were Ready on the node, before is what else it was like, and tolerance is that of its pods.
	before    health.Before
	daemons   health.ReadyDaemons
	tolerance health.Tolerance
	targets   balancer.Baseline
	// canUninitialize means that nothing which is to run on its replacement selects nodes by the label of that mark.
	canUninitialize bool
}

// Admit checks the cluster, the user's signals, and that the node can be drained. It notes what runs there, to compare
// the replacement with. A node whose pods fit on another's surge gets none of its own. There is nothing to undo.
func Admit() Step {
	return AdmitUnless(func(context.Context, selection.Node) (wait.Problems, error) { return nil, nil })
}

// AdmitUnless is Admit for a method that cannot always surge. Obstacles says why, and the node then goes on without, unless the
// user has asked for a surge.
func AdmitUnless(obstacles func(context.Context, selection.Node) (wait.Problems, error)) Step {
	return admitting(func(ctx context.Context, p *Pass, n *Renewal) (wait.Problems, error) {
		n.skipsSurge = p.GivesUpSurge(n)
		if n.HasSpare && !n.skipsSurge {
			if _, err := p.surgeOnlyIfNeeded(ctx, n, false); err != nil {
				return nil, err
			}
		}
		if !n.willSurge() || n.Surged() || n.Seen.Old == nil || p.RequiresSurge {
			return nil, nil
		}
		found, err := obstacles(ctx, *n.Seen.Old)
		n.skipsSurge = len(found) > 0
		if err != nil || !n.skipsSurge {
			return nil, err
		}
		only, err := p.IsOnlyTarget(ctx, n.By.Balancers(n.Record), *n.Seen.Old)
		if len(only) > 0 {
			return nil, append(found, only...)
		}
		return nil, err
	})
}

// GivesUpSurge reports a detached machine that has no replacement, and goes first now that the user forbids a surge. Under a full
// quota, that is what lets the replacement launch.
func (r *Roll) GivesUpSurge(n *Renewal) bool {
	return r.ForbidsSurge && n.Seen.State == Surplus && !n.Seen.Grows && n.Seen.Replacement == nil
}

// surgeOnlyIfNeeded reports a node that is to launch a surge, since it is a canary or its pods would otherwise wait.
func (p *Pass) surgeOnlyIfNeeded(ctx context.Context, n *Renewal, isCanary bool) (bool, error) {
	n.skipsSurge = false
	if !n.willSurge() || n.Surged() {
		return false, nil
	}
	n.skipsSurge = n.Seen.Old == nil || !isCanary
	if n.Seen.Old == nil || isCanary {
		return !n.skipsSurge, nil
	}
	withoutSurge, err := p.Cluster.Forecast(ctx, p.requestFor(n))
	n.skipsSurge = err != nil || !withoutSurge.MayWait
	return !n.skipsSurge, err
}

// AdmitOnDemand is Admit for a method that surges only for a canary, which must test a new node, and for pods that would
// otherwise wait. Obstacles says why it cannot, and the node then goes on without, unless the user has asked for a surge.
func AdmitOnDemand(obstacles func(context.Context, selection.Node) (wait.Problems, error)) Step {
	return admitting(func(ctx context.Context, p *Pass, n *Renewal) (wait.Problems, error) {
		isCanary := !p.Proven.Has(n.Pool) && !p.RollsBack
		if needed, err := p.surgeOnlyIfNeeded(ctx, n, isCanary); !needed {
			return nil, err
		}
		found, err := obstacles(ctx, *n.Seen.Old)
		n.skipsSurge = len(found) > 0
		if !p.RequiresSurge {
			return nil, err
		}
		return found, err
	})
}

func admitting(chooseSurge func(context.Context, *Pass, *Renewal) (wait.Problems, error)) Step {
	run := func(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
		if err := p.describeOld(ctx, n); err != nil {
			return Result{}, err
		}
		n.NotDue = !p.isDue(n)
		if n.NotDue {
			return Result{}, nil
		}
		if n.Origin != Repair { // a revert must not be blocked by the failure that it cures
			if verdict, err := p.checkCluster(); err != nil || !verdict.Passed() {
				return Result{Verdict: verdict}, err
			}
			if result, err := p.watchRenewed(); err != nil || !result.Passed() {
				return result, err
			}
		}
		if problems, err := p.growNewGroup(ctx, n); err != nil || len(problems) > 0 {
			return Waiting(problems), err
		}
		if problems, err := chooseSurge(ctx, p, n); err != nil || len(problems) > 0 {
			return Waiting(problems), err
		}
		if verdict, err := p.mayDisrupt(ctx, n); err != nil || !verdict.Passed() {
			return Result{Verdict: verdict}, err
		}
		return Result{}, p.noteWhatRuns(ctx, n)
	}
	return Step{Name: admit, Doing: "checking that it can be drained", Title: "Cannot renew node %s", Run: run}
}

func (r *Roll) isDue(n *Renewal) bool {
	old := n.Seen.Old
	switch {
	case n.TerminationBegan():
		return false
	case n.Repairs != "", n.Stored() && n.Seen.State == Surplus:
		return true
	case old == nil:
		return false
	case r.Resumes(n):
		return true
	}
	return r.Selects(*old) && r.ReasonWithoutRecord(*old) != "" && (n.Stored() || !r.Skips(old.Node))
}

// Resumes reports a record that one of the run's own steps must run for again although its node is up to date.
func (r *Roll) Resumes(n *Renewal) bool {
	return slices.ContainsFunc(r.Procedure.Steps, func(s Step) bool { return s.Resumes != nil && s.Resumes(r, n) })
}

// mayDisrupt asks for protection and consent as they are now. Each step that cannot be undone asks again.
func (p *Pass) mayDisrupt(ctx context.Context, n *Renewal) (gate.Verdict, error) {
	if n.Seen.Old != nil {
		subject := p.subject(n, n.Seen.Old)
		subject.Drain = p.requestFor(n)
		verdict, err := gate.Start(p.KnownGates, n.Gates).Run(ctx, gate.BeforeNode, p.view, subject)
		if err != nil || !verdict.Passed() {
			return verdict, err
		}
	}
	refusals, err := n.By.MachineRefusals(ctx, p.Cluster, n.Open())
	return gate.Verdict{Problems: refusals, Final: len(refusals) > 0}, err
}

func (p *Pass) noteWhatRuns(ctx context.Context, n *Renewal) error {
	if n.Seen.Old == nil {
		return nil
	}
	old := n.Seen.Old.Node
	pods, err := p.Cluster.PodsOn(ctx, old.Name)
	if err != nil {
		return err
	}
	if err := p.noteTargets(ctx, n, pods); err != nil {
		return err
	}
	n.tolerance = health.ToleranceOf(old, pods)
	daemons, err := p.Cluster.Daemons(ctx)
	n.canUninitialize = slices.Contains(n.Procedure.Marks.Surge, drain.Uninitialized) && !anySelectsBy(drain.InitializedLabel, old, pods, daemons)
	n.before = health.BeforeOf(drain.Unheld(old), pods, daemons, time.Now())
	if p.isBad(old) {
		n.before = p.byGoodNodes(n.before)
	}
	if p.Health.Require != health.Off && kube.NodeReady(old) {
		n.daemons = daemons.ReadyOn(old, pods, p.Health.Ignore, time.Now())
	}
	return err
}

func anySelectsBy(label string, node *corev1.Node, pods []*corev1.Pod, daemons health.Daemons) bool {
	var specs []corev1.PodSpec
	for _, pod := range pods {
		specs = append(specs, pod.Spec)
	}
	for _, daemon := range daemons {
		specs = append(specs, daemon.Spec.Template.Spec)
	}
	return placement.SelectsBy(label, node, specs)
}

func (n *Renewal) willSurge() bool {
	return n.Procedure.Surges() && n.Repairs == "" && !n.skipsSurge && (n.SurgeSlot || n.Surged())
}

// beginWork fills in the record of a node that has been admitted.
func (n *Renewal) beginWork() {
	if !n.Stored() || n.Seen.State == Serving && n.Replacement == (record.Ref{}) {
		n.Replacement = record.Ref{}
		n.awaitNewNodes()
	}
	if len(n.daemons) > 0 { // what an earlier admission saw stays, since the node may be the worse for that one
		daemons := maps.Clone(n.daemons)
		maps.Copy(daemons, n.Daemons)
		n.Daemons = daemons
	}
	if !n.Stored() || n.Before.Kubelet == "" {
		n.Before = n.before
	}
	n.Targets = n.targets.With(n.Targets)
	n.Displaced = nil
	n.Surge = n.willSurge()
	n.InPlace = n.InPlace || n.Procedure.Uncordons()
	if n.InPlace && n.Seen.Old != nil {
		n.Boot = gate.BootOf(n.Seen.Old.Node)
		n.Probed = ""
	}
	n.evacuation, n.daemonTargets = nil, nil
	n.passed = false
	n.Phase = Working
}

// awaitNewNodes lets only a node that joins from now on be the replacement.
func (n *Renewal) awaitNewNodes() {
	n.Since = n.Since.Merge(record.WatermarkOf(n.Seen.Nodes))
	n.Data = n.Seen.Data
}
