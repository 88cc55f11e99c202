package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/recovery"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// run drives the steps of one roll while it holds the Lease. Only its own goroutine touches it.
type run struct {
	*Rollout
	limits
	roll    *step.Roll
	cluster *step.Cluster
	// status is as the run began, and nodes the latest poll.
	status *Status
	nodes  []*corev1.Node

	renewals step.Renewals
	// passed holds the records that it has closed. Steps read it, so it is never changed in place.
	passed step.Renewals
	tracks map[*step.Renewal]*track
	calls  calls
	slots
	baseline baseline
	// stored is what the cluster's ConfigMap holds.
	stored record.Stored
	// ended holds the records that have been closed or stopped, and abandoned those that have been accepted or taken over by another method,
	// until what the run has put into the cluster for them is gone.
	ended, abandoned step.Renewals
	// dropped holds the replacements that have made way for a spare, and lent the surges that other nodes may use, until their marks are lifted.
	dropped, lent []kube.NodeRef
	events        []Event
	// said is the last that was about the whole run.
	said string

	started, done, total int
	// timeouts counts the nodes in a row that were skipped after one.
	timeouts int
	rollingBack
	finalSoak
	// failure is the first one, with the problems of any that followed.
	failure *wait.Failure
	// failedOn holds those problems of its failed gates that come down to a node, or to a pod on one.
	failedOn wait.Problems
	// atFault names the nodes from which workloads have gone back and recovered, and the bad ones that a rollback holds.
	// They stay held until the next run, record or not.
	atFault sets.Set[string]
	// keptOnSurges are the pods for which an old node has another, and that answer their group's load balancers until the surge is terminated.
	keptOnSurges []*corev1.Pod
	// changed means that the last pass moved something on, and settle that the DaemonSets must follow the nodes first.
	changed, settle bool
	// sawAllAt is when a pass last ran the steps of every node, by elapsed.
	sawAllAt time.Duration
	began    time.Time
	// elapsed stands still while the API server is away, so that no outage fails a gate.
	elapsed func() time.Duration
}

// limits are what Apply asks of a run.
type limits struct {
	// allowed tells the nodes that the plan has named.
	allowed func(node string) bool
	// mayIdle lets the run end with idle. Earlier runs have waited this long, the last of them for the object waitedFor.
	mayIdle   bool
	waited    time.Duration
	waitedFor string
	// rollback is the run that has gone before this one in the same apply, if that was one.
	rollback *run
}

// track is the run's own notes on one record. Times are by run.elapsed.
type track struct {
	// number is its place among the run's nodes, and began when the run took it up.
	number int
	began  time.Duration
	// busy means that its steps are still running, on a copy.
	busy bool
	// furthest is the index of the furthest step that it has reached in its stage. Waiting is what that waits for, and since from when.
	furthest int
	waiting  gate.Verdict
	since    time.Duration
	told     toldWait
	// step is the last that it was told to be at. Worked means that this run has begun on it.
	step   step.Name
	worked bool
}

func (r *run) of(n *step.Renewal) *track {
	if r.tracks[n] == nil {
		r.tracks[n] = &track{began: r.elapsed()}
	}
	return r.tracks[n]
}

// Run repairs and waits for every open record, and then renews the nodes that are out of date now and that allowed
// accepts by name. A paused run only puts back in service what a killed one left cordoned.
func (r *Rollout) Run(ctx context.Context, cluster *step.Cluster, allowed func(node string) bool) error {
	r.openJournal()
	return r.closeJournal(ctx, cluster.Client, r.run(ctx, cluster, limits{allowed: allowed}), true)
}

// run follows a rollback that has got all the way with a run for the good nodes.
func (r *Rollout) run(ctx context.Context, cluster *step.Cluster, asked limits) error {
	first, err := r.runOnce(ctx, cluster, asked)
	if err != nil || !first.roll.RollsBack || first.bad.Len() > 0 {
		return err
	}
	r.journal.BadNodesGone = true
	r.Tally.OutOfTime, r.Tally.NextOpening = first.outOfTime, r.Windows.NextOpening(time.Now())
	if r.Tally.OutOfTime || !r.Tally.NextOpening.IsZero() || r.MaxNodes > 0 && first.started >= r.MaxNodes {
		return nil
	}
	_, err = r.runOnce(ctx, cluster, limits{allowed: asked.allowed, rollback: first})
	return err
}

func (r *Rollout) runOnce(ctx context.Context, cluster *step.Cluster, asked limits) (*run, error) {
	cluster.Forget()
	roll := r.on(cluster)
	if err := roll.Procedure.Validate(); err != nil {
		return nil, err
	}
	if _, onlyMarks := r.By.(Marking); onlyMarks == roll.Procedure.Drains() {
		return nil, fmt.Errorf("use the method %s: it must either have steps or implement Marking", roll.Procedure.Name)
	}
	status, err := r.status(ctx, roll)
	if err != nil {
		return nil, err
	}
	if err := status.unreadable.Err(); err != nil { // its cordons may matter
		return nil, err
	}
	this := r.newRun(roll, status, asked, wait.Stopwatch(ctx))
	if err := drain.RestorePods(ctx, cluster.Client); err != nil {
		return nil, err
	}
	if err := this.removePlaceholders(ctx); err != nil {
		return nil, err
	}
	if err := this.removeLeftProbes(ctx); err != nil {
		return nil, err
	}
	if r.Paused {
		return this, this.unmark(ctx, status.nodes)
	}
	return this, this.conclude(ctx, this.proceed(ctx))
}

func (r *Rollout) newRun(roll *step.Roll, status *Status, asked limits, elapsed func() time.Duration) *run {
	for _, n := range status.renewals {
		if isDue(n) && !asked.allowed(n.String()) {
			n.Scope = step.Selected
		}
		if isDue(n) || n.Scope == step.Own && n.ServingNode() != nil { // with no node to go by, it may be another selection's
			recovery.Adopt(roll, n)
		}
	}
	return &run{
		Rollout: r, limits: asked, roll: roll, cluster: roll.Cluster, status: status, nodes: status.nodes, began: time.Now(), elapsed: elapsed,
		renewals: status.renewals, abandoned: status.accepted, stored: status.stored, tracks: map[*step.Renewal]*track{},
		calls: newCalls(), slots: r.newSlots(status), baseline: inheritBaseline(status),
	}
}

func (r *run) proceed(ctx context.Context) error {
	if err := r.beginRollback(ctx); err != nil {
		return err
	}
	plan := &Plan{Status: r.status, Nodes: r.chooseNodes(r.status.Outdated, r.limitAhead(r.MaxNodes))}
	hints, err := r.checkDrains(ctx, r.roll, plan)
	if err := cmp.Or(err, plan.Findings.Refusals().Err()); err != nil {
		return err
	}
	plan.Nodes = r.chooseNodes(plan.Nodes, r.MaxNodes)
	r.noteSkipped(plan.Findings.Of(Skipped))
	r.beginJournal()
	marking, onlyMarks := r.By.(Marking)
	if !onlyMarks {
		r.queue, r.hints = plan.Nodes, hints
		if err := wait.Sleep(ctx, r.untilCutoff()); err != nil {
			return err
		}
	}
	if err := r.awaitQuiet(ctx); err != nil {
		return err
	}
	if err := r.findCrashing(ctx); err != nil {
		return err
	}
	for _, n := range recovery.Resumable(r.roll, r.renewals) {
		r.restart(n, step.Resumed)
	}
	r.settle = len(r.renewals) > 0
	if err := wait.Retry(ctx, r.store); err != nil { // an accepted record goes before its cordon does
		return err
	}
	if err := r.unmark(ctx, r.notResumed()); err != nil {
		return err
	}
	if err := r.loop(ctx); err != nil {
		return err
	}
	if onlyMarks {
		return r.mark(ctx, marking, plan.Nodes)
	}
	if err := r.awaitFreed(ctx); err != nil {
		return err
	}
	if err := r.soakFinally(ctx); err != nil {
		return err
	}
	return r.watchOnceMore(ctx)
}

// chooseNodes fixes the nodes of this run. While no maintenance window is open, those are only the ones that earlier runs began.
func (r *run) chooseNodes(outdated []selection.Node, maxNodes int) []selection.Node {
	if r.rollback != nil && maxNodes > 0 {
		maxNodes -= r.rollback.started
	}
	queue, total := r.status.nodesOfOneRun(outdated, maxNodes, func(node selection.Node) bool {
		return r.allowed(node.Name) && (!r.roll.RollsBack || r.bad.Has(node.UID))
	})
	if opening := r.nextWindow(); !opening.IsZero() {
		wanted := len(queue)
		queue, total = r.status.nodesOfOneRun(outdated, maxNodes, func(selection.Node) bool { return false })
		if len(queue) < wanted {
			r.Tally.NextOpening = opening
		}
	}
	r.total = total
	return queue
}

// nextWindow is zero while nodes may start.
func (r *run) nextWindow() time.Time {
	if r.roll.RollsBack {
		return time.Time{}
	}
	return r.Windows.NextOpening(time.Now())
}

// mark is the whole of a roll whose method has no steps.
func (r *run) mark(ctx context.Context, method Marking, nodes []selection.Node) error {
	if len(nodes) > 0 && r.stop.Requested() {
		return r.stopped()
	}
	marked, err := wait.Collect(ctx, nodes, func(ctx context.Context, node selection.Node) ([]Event, error) {
		done, err := method.Mark(ctx, r.cluster.Client, kube.RefTo(node))
		if err != nil {
			return nil, err
		}
		return []Event{{Node: node.Ref(), Total: r.total, Doing: done, EventReason: "Marked"}}, nil
	})
	for i, event := range marked {
		event.Number = i + 1
		r.events = append(r.events, event)
		r.Tally.Durations[event.Node.Name] = 0
	}
	r.announce(ctx)
	return err
}

// removeLeftProbes removes the Jobs of a run that was killed. It asks for no permission where no check runs pods.
func (r *run) removeLeftProbes(ctx context.Context) error {
	definitions := slices.Clone(r.roll.Gates)
	for _, n := range slices.Concat(r.renewals, r.abandoned) {
		definitions = append(definitions, n.Gates...)
	}
	_, namespaces := gate.ProbesIn(definitions)
	for _, namespace := range namespaces {
		if err := r.cluster.Probes.RemoveLeftovers(ctx, namespace); err != nil {
			return wait.Fail("Cannot remove the Jobs of earlier checks", err)
		}
	}
	return nil
}
