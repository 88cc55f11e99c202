package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/recovery"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/schedule"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// slots is what decides when the next node starts.
type slots struct {
	// queue holds the nodes that the run has yet to take. It never grows, so the run ends. Steps read it, so it is never changed in place.
	queue []selection.Node
	// taken counts those that have left it, and hints are those that it is sorted by.
	taken int
	hints schedule.Hints
	// marked holds the nodes that have been given their marks.
	marked sets.Set[types.UID]

	paces        schedule.Paces
	mostInFlight int
	// proven holds the pools whose canary has counted in this run, and canaries the latest replacement that has passed in each.
	// Steps read proven, so it is never changed in place.
	proven   sets.Set[string]
	canaries map[string]types.UID
	// upToDate holds the selected nodes that the watch takes as renewed by an earlier run.
	upToDate sets.Set[types.UID]

	budgets schedule.Budgets
	// stop is what the Lease asks for now, and lastStop what it has last asked of this run.
	stop, lastStop kube.StopRequest
	// outOfTime means that MaxDuration has passed.
	outOfTime bool
	// nextOpening is zero unless every maintenance window is closed, or every budget that matters.
	nextOpening time.Time
}

func (r *Rollout) newSlots(status *Status) slots {
	return slots{
		paces: r.pacesOf(status), mostInFlight: r.mostRecords(), proven: sets.New[string](), canaries: map[string]types.UID{}, upToDate: status.upToDate(),
	}
}

// readLimits reads the stop annotation, the clock, the maintenance windows, and the budgets of the pools that have nodes yet to start.
func (r *run) readLimits(ctx context.Context) error {
	pools := sets.New[string]()
	for _, node := range r.queue {
		pools.Insert(node.Pool)
	}
	for _, n := range r.renewals.Where(func(n *step.Renewal) bool { return n.Phase == step.Admitting && n.Origin == step.FromQueue }) {
		pools.Insert(n.Pool)
	}
	budgets := schedule.Budgets{}
	for _, pool := range sets.List(pools) {
		budget, err := r.By.Budget(ctx, pool, r.nodes)
		if err != nil {
			return err
		}
		if budget.Nodes > 0 && !r.roll.RollsBack { // those may be waiting for a node of the bad image
			budget.RemovedByOthers = r.removedByOthers(pool)
		}
		if !r.roll.RollsBack || !budget.Closed() {
			budgets[pool] = budget
		}
	}
	r.budgets = budgets
	r.stop = r.cluster.Lease.StopRequest()
	r.lastStop = cmp.Or(r.stop, r.lastStop)
	hasBegun := r.started > 0 || r.rollback != nil && r.rollback.started > 0 // or no number of runs would finish
	r.outOfTime = hasBegun && r.MaxDuration > 0 && time.Since(r.journal.Started) >= r.MaxDuration
	r.Tally.ClosedPool, r.nextOpening = "", r.nextWindow()
	if r.nextOpening.IsZero() {
		r.Tally.ClosedPool, r.nextOpening = budgets.FirstToOpen(r.queue)
	}
	return nil
}

func (r *run) removedByOthers(pool string) (names []string) {
	inFlight := r.renewals.Nodes()
	for _, node := range r.nodes {
		if health.BeingRemoved(node) && !inFlight.Has(node.UID) && r.By.Pool(selection.Node{Node: node}) == pool {
			names = append(names, node.Name)
		}
	}
	return names
}

func budgetSpent(pool string, budget schedule.Budget) wait.Problems {
	return wait.Problems{{
		Code: "node_pool_budget_spent", Object: "NodePool " + pool,
		Cause: fmt.Sprintf("lets %s be disrupted at once, and these are being removed: %s", wait.Count(budget.Nodes, "node"), wait.Names(budget.RemovedByOthers)),
		Remedy: "Wait until they are gone, or raise its disruption budget, then apply again to continue. " +
			"To roll whatever the budgets say, " + NodePoolBudgets.HowToIgnore(),
	}}
}

// mayStart is false while a record of an earlier run has yet to pass.
func (r *run) mayStart() bool {
	fromEarlierRun := func(n *step.Renewal) bool { return isRechecking(n) || n.InFlight() && n.Origin != step.FromQueue }
	return r.failure == nil && len(r.queue) > 0 && !r.windingDown() && !r.renewals.Any(fromEarlierRun)
}

// windingDown means that the nodes in flight are the last.
func (r *run) windingDown() bool { return r.stop.Requested() || r.outOfTime || !r.nextOpening.IsZero() }

func (r *run) fillSlots() {
	for r.mayStart() {
		i, surgeSlot := r.schedule(len(r.baseline.lost)).Next()
		if i < 0 {
			break
		}
		n := r.begin(r.dequeue(i), r.By)
		n.Scope, n.SurgeSlot, n.Turn = step.Due, surgeSlot, r.taken
		n.HasSpare = r.renewals.Any(func(other *step.Renewal) bool { return other.Pool == n.Pool && r.lendsSurge(other) })
		r.taken++
	}
	r.giveUpOnLostNodes()
	for _, n := range r.renewals.Where(func(n *step.Renewal) bool { return n.Phase == step.Admitting && !r.of(n).busy }) {
		canary := r.canaries[n.Pool] // its labels take the place of the guess
		if i := slices.IndexFunc(r.nodes, func(node *corev1.Node) bool { return node.UID == canary }); i >= 0 {
			n.Queued.TemplateLabels = sets.KeySet(r.nodes[i].Labels)
		}
	}
}

func (r *run) schedule(lost int) schedule.State {
	state := schedule.State{
		Queue: r.queue, Lost: lost, Paces: r.paces, Budgets: r.budgets, Proven: r.proven,
		MostInFlight: r.mostInFlight, MostPools: r.MaxParallelGroups, RunnerNode: r.hints.RunnerNode,
	}
	ending := map[string]int{}
	for _, n := range r.renewals {
		begun := schedule.Begun{UID: n.UID, Pool: n.Pool, Rank: n.Queued.Rank, Replacement: n.Replacement, SurgeSlot: n.SurgeSlot}
		switch {
		case n.OnlyAwaitsTermination() && r.proven.Has(n.Pool) && ending[n.Pool] < r.paces.Of(n.Queued).Slots():
			ending[n.Pool]++ // the bound is for terminations that never end
		case n.InFlight():
			state.InFlight = append(state.InFlight, begun)
		case n.Phase == step.Parked && !r.lendsSurge(n):
			state.Parked = append(state.Parked, begun)
		}
	}
	return state
}

func (r *run) dequeue(i int) selection.Node {
	node := r.queue[i]
	if i == 0 {
		r.queue = r.queue[1:]
	} else {
		r.queue = slices.Concat(r.queue[:i], r.queue[i+1:])
	}
	return node
}

// requeue gives up the slot of a node that has only waited to be admitted.
func (r *run) requeue(n *step.Renewal) {
	r.queue = slices.Concat([]selection.Node{n.Queued}, r.queue)
	if n.Stored() {
		n.Phase = step.Parked
	} else {
		r.end(n, step.Closed)
	}
}

// begin has a node admitted. It takes over the node's record, unless that is a surge which only another method can finish.
func (r *run) begin(node selection.Node, method Method) *step.Renewal {
	isSurplus := r.renewals.Any(func(n *step.Renewal) bool { return n.Is(node.Ref()) && n.Seen.State == step.Surplus })
	finishesSurge := (isSurplus || node.Machine.Detached) && method.Procedure().Surges()
	i := slices.IndexFunc(r.renewals, func(n *step.Renewal) bool {
		return n.Is(node.Ref()) && (n.Seen.State == step.Surplus) == finishesSurge && !r.of(n).busy
	})
	if i < 0 {
		i = len(r.renewals)
		id := record.NewID(node.Ref(), strconv.FormatInt(time.Now().UnixNano(), 10))
		r.renewals = append(r.renewals, &step.Renewal{Record: record.Record{Format: record.Format, ID: id}})
	}
	r.reopen(r.renewals[i], node, method)
	return r.renewals[i]
}

func (r *run) reopen(n *step.Renewal, node selection.Node, method Method) {
	if name := method.Procedure().Name; n.Method != name {
		if n.Stored() {
			r.abandoned = append(r.abandoned, new(*n))
		}
		n.Method = name
		n.Replacement, n.Data = record.Ref{}, nil
	}
	if n.Phase == step.Parked {
		r.of(n).began = r.elapsed()
	}
	n.Use(method)
	n.Phase, n.Queued = step.Admitting, node
	n.Ref, n.Pool, n.Zone = node.Ref(), method.Pool(node), node.Zone()
	recovery.Adopt(r.roll, n)
	r.of(n).restartWait()
}

// restart takes a record of the run's own back to its first step, without waiting for a slot.
func (r *run) restart(n *step.Renewal, origin step.Origin) {
	if i := slices.IndexFunc(r.queue, func(node selection.Node) bool { return node.UID == n.UID }); i >= 0 {
		r.reopen(n, r.dequeue(i), r.By)
	}
	n.Phase = step.Admitting
	n.Origin = max(n.Origin, origin)
	n.SurgeSlot = n.Surged() || n.Surge && !r.ForbidsSurge()
	r.of(n).restartWait()
}

// repair has a record's replacement renewed, with no surge.
func (r *run) repair(n *step.Renewal, method Method) {
	replacement := *n.Seen.Replacement
	queued := slices.IndexFunc(r.queue, func(node selection.Node) bool { return node.Ref().Is(replacement.Ref()) })
	if queued >= 0 {
		r.dequeue(queued)
		r.total--
	}
	recovery.DropSignals(r.roll, n)
	n.Launched, n.Repaired = true, true
	n.FailedUnder, n.Displaced = "", nil

	repair := r.begin(replacement, method)
	repair.Repairs, repair.Origin, repair.SurgeSlot = n.ID, step.Repair, false
	repair.Shrinks = n.SurgeIsNeedless
	repair.AddGates(n.Gates)
	if queued >= 0 && r.roll.RollsBack { // it counts like any other bad node
		repair.Scope = step.Own
		r.total++
	}
	r.changed = true
}
