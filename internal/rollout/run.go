package rollout

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// run carries out a state's decisions.
type run struct {
	*state
	cluster Locked
	preview *Preview
	// stored is what the cluster's ConfigMap holds.
	stored map[string]json.RawMessage
	// marked means that the nodes in the queue have their marks.
	marked, mayYield bool
	loopBegan        time.Duration
	// The decisions' clock stands still while the API server is away, so that no outage fails a gate.
	began     time.Time
	elapsed   func() time.Duration
	reporting sync.Mutex
}

// AnyNode is for a run whose plan named no nodes.
func AnyNode(string) bool { return true }

// HasWork tells, without the Lease, whether Run has anything to do. If not, it still returns what would block a run.
func (r *Rollout) HasWork(ctx context.Context, cluster Cluster) (*Preview, bool, error) {
	p, err := r.Preview(ctx, cluster)
	switch opening := r.Windows.NextOpening(time.Now()); {
	case err != nil:
		return nil, false, err
	case r.Paused:
		return p, len(p.Cordoned) > 0, nil
	case !opening.IsZero() && len(p.stored) == 0 && len(p.Cordoned) == 0:
		if len(p.Outdated) > 0 {
			r.Tally.NextOpening = opening
		}
		return p, false, nil
	case len(p.Pending()) > len(p.Unreachable) || len(p.Cordoned) > 0 || len(p.stored) > 0 && len(p.Records) == 0:
		return p, true, nil
	}
	if err := r.Inspect(ctx, cluster, p, nil); err != nil {
		return nil, false, err
	}
	return p, false, p.Blockers.Err()
}

// Run repairs and waits for every open record, and then renews the nodes that are out of date now and that allowed
// accepts by name. A paused run only puts back in service what a killed one left cordoned.
func (r *Rollout) Run(ctx context.Context, cluster Locked, allowed func(node string) bool) error {
	return r.run(ctx, cluster, &turns{allowed: allowed, never: true})
}

func (r *Rollout) run(ctx context.Context, cluster Locked, t *turns) error {
	p, err := r.Preview(ctx, cluster)
	if err != nil {
		return err
	}
	if err := p.unreadable.Err(); err != nil { // its cordons may matter
		return err
	}
	ru := &run{
		state: newState(r, p, *t), mayYield: !t.never, cluster: cluster, preview: p,
		stored: p.stored, began: time.Now(), elapsed: wait.Stopwatch(ctx),
	}
	if err := cluster.RestorePods(ctx); err != nil {
		return err
	}
	if err := ru.removeLeftProbes(ctx); err != nil {
		return err
	}
	if r.Paused {
		return ru.unmark(ctx, p.nodes, nil)
	}
	if err = ru.proceed(ctx); errors.Is(err, errYield) {
		t.waited, t.awaited = t.waited+ru.elapsed()-ru.loopBegan, ru.stillAwaited()
		return cmp.Or(cluster.Probes().StopAll(ctx), ru.restore(ctx, false), err)
	}
	return ru.conclude(ctx, err)
}

func (r *run) proceed(ctx context.Context) error {
	r.nextOpening = r.Windows.NextOpening(time.Now())
	r.plan(r.preview.Outdated)
	if err := r.Inspect(ctx, r.cluster, r.preview, r.queue); err != nil {
		return err
	}
	if err := r.preview.Blockers.Err(); err != nil {
		return err
	}
	// Inspect has changed the order, but the nodes must stay those that it checked.
	inspected := sets.New(Names(r.queue)...)
	r.queue = slices.DeleteFunc(slices.Clone(r.preview.Outdated), func(node Node) bool { return !inspected.Has(node.Name) })
	r.runnerNode = r.preview.runnerNode
	var toMark []Node
	if r.Method.Traits().Ending == IsMarked {
		toMark, r.queue = r.queue, nil
	} else if err := wait.Sleep(ctx, r.untilCutoff()); err != nil {
		return err
	}
	if err := r.findCrashing(ctx); err != nil {
		return err
	}
	r.resume()
	r.settle = len(r.renewals) > 0
	if err := wait.Retry(ctx, r.release); err != nil {
		return err
	}
	if err := wait.Retry(ctx, r.save); err != nil { // an accepted record goes before its cordon does
		return err
	}
	if err := r.unmark(ctx, r.preview.nodes, r.resumed); err != nil {
		return err
	}
	if err := r.loop(ctx); err != nil {
		return err
	}
	return r.mark(ctx, toMark)
}

func (r *run) loop(ctx context.Context) error {
	for r.loopBegan = r.elapsed(); ; {
		var roundErr error
		var failing func() time.Duration
		err := wait.UntilWoken(ctx, 0, r.cluster.NodesChanged(), func(ctx context.Context) (wait.Problems, error) {
			switch roundErr = r.round(ctx); {
			case roundErr == nil && (r.changed || r.finished()):
				return nil, nil
			case roundErr == nil && r.mayYield && r.shouldYield(r.elapsed()-r.loopBegan):
				return nil, errYield
			case roundErr == nil:
				failing = nil
				return r.stillAwaited(), nil
			case failing == nil:
				failing = wait.Stopwatch(ctx)
			case failing() > max(r.GateTimeout, time.Minute):
				return nil, wait.Explain(roundErr) // no longer worth another try
			}
			return nil, roundErr
		})
		if err == nil && !r.finished() {
			err = ctx.Err()
		}
		if err != nil || r.finished() {
			return r.verdict(err)
		}
	}
}

// round is one look, one decision, one write of the records, and then the actions that they describe.
func (r *run) round(ctx context.Context) (err error) {
	if r.settle {
		if err := r.settleDaemonSets(ctx); err != nil {
			return err
		}
	}
	if r.nodes, err = r.cluster.Poll(ctx); err != nil {
		return err
	}
	if err := r.observe(ctx, r.cluster, r.renewals, r.nodes); err != nil {
		return err
	}
	if err := r.newLook(ctx).judge(ctx, r.renewals); err != nil {
		return err
	}
	if err := r.cluster.Probes().Sweep(ctx); err != nil {
		return err
	}
	if err := r.readBudgets(ctx); err != nil {
		return err
	}
	_, r.stopRequested = r.cluster.StopRequested()
	if r.nextOpening, r.Tally.ClosedPool = r.Windows.NextOpening(time.Now()), ""; r.nextOpening.IsZero() {
		r.Tally.ClosedPool, r.nextOpening = r.closedPool()
	}
	r.decide(r.began.Add(r.elapsed()))
	if err := r.tidy(ctx); err != nil {
		return err
	}
	if err := r.save(ctx); err != nil {
		return err
	}
	return r.act(ctx)
}

// stillAwaited is never empty, so that the wait goes on.
func (r *run) stillAwaited() wait.Problems {
	var problems wait.Problems
	for _, n := range where(r.renewals, (*renewal).watched) {
		problems = append(problems, n.waiting...)
	}
	if problems = append(problems, problemsOf(r.lost)...); len(problems) == 0 {
		return wait.Problems{{Code: "roll_under_way", Object: "The roll", Cause: "was still under way"}}
	}
	return problems
}

// save writes every record that has changed, and removes those that are closed, accepted or upgraded.
func (r *run) save(ctx context.Context) error {
	wanted, baseline := map[string]json.RawMessage{}, &r.baseline
	for _, n := range where(r.renewals, func(n *renewal) bool { return n.stored && (n.phase != closed || !n.tidied) }) {
		if n.Baseline = nil; baseline != nil && r.mayHoldBaseline(n) {
			n.Baseline, baseline = baseline, nil
		}
		text, err := json.Marshal(n.Record)
		if err != nil {
			return fmt.Errorf("encode record %s: %w", n.ID, err)
		}
		wanted[n.key()] = text
	}
	set := maps.Clone(wanted)
	maps.DeleteFunc(set, func(key string, text json.RawMessage) bool { return bytes.Equal(text, r.stored[key]) })
	remove := slices.DeleteFunc(slices.Sorted(maps.Keys(r.stored)), func(key string) bool { return wanted[key] != nil })
	if len(set)+len(remove) == 0 {
		return nil
	}
	err := r.cluster.WriteRecords(ctx, set, remove)
	if err == nil {
		r.stored = wanted
		return nil
	}
	for key := range set { // the write may have landed
		r.stored[key] = json.RawMessage{}
	}
	return err
}

func (r *run) settleDaemonSets(ctx context.Context) error {
	for _, key := range r.DaemonSets() {
		if err := r.cluster.SettleDaemonSet(ctx, key); err != nil {
			return wait.Fail("Cannot update the placement of DaemonSet "+key.String(), err)
		}
	}
	r.settle = false
	return nil
}
