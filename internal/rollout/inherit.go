package rollout

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// inherit looks at the records that earlier runs left, and decides what each is to this run.
func (r *Rollout) inherit(ctx context.Context, cluster Cluster, p *Preview, records []Record, all []Node) error {
	byUID := map[types.UID]Node{}
	for _, node := range all {
		byUID[node.UID] = node
	}
	for _, record := range records {
		if slices.Contains(r.AcceptFailures, record.ID) && !r.Paused {
			p.Records = append(p.Records, OpenRecord{ID: record.ID, Node: record.name(), Intent: Accept, Failure: record.Failure})
			p.accepted = append(p.accepted, &renewal{Record: record, method: r.methodOf(ctx, record)})
			continue
		}
		n := &renewal{Record: record, stored: true}
		n.use(r.methodOf(ctx, record))
		if old, exists := byUID[n.UID]; exists {
			n.covered = r.selects(old)
		} else if replacement, exists := byUID[n.Replacement.UID]; exists {
			n.covered = r.selects(replacement)
		} else {
			n.covered = r.coversPool(n, all)
		}
		if n.Unspecified && n.covered && n.Method == r.Method.Traits().Name {
			// This run's gates take the place of the guess, unless the node is known to have been left unhealthy.
			if !n.Renewed {
				n.Gates = nil
			}
			r.adopt(n)
		}
		p.renewals = append(p.renewals, n)
	}
	if err := r.observe(ctx, cluster, p.renewals, p.nodes); err != nil {
		return err
	}
	if err := (look{Rollout: r, cluster: cluster, gates: r.gatesOf(cluster)}).judge(ctx, p.renewals); err != nil {
		return err
	}
	for _, n := range p.renewals {
		n.wanted, n.earlierFailedLaunch = r.wants(n, byUID[n.UID], p.renewals), n.seen.FailedLaunch
		n.own = n.wanted || n.covered && n.Method == r.Method.Traits().Name && (n.left() || n.Renewed)
		p.Records = append(p.Records, r.show(n))
	}
	return nil
}

// coversPool is for a record that has no node just now. A pool that has none either may be anyone's.
func (r *Rollout) coversPool(n *renewal, all []Node) bool {
	inPool := slices.DeleteFunc(slices.Clone(all), func(node Node) bool { return r.Method.Pool(node) != n.Pool })
	return len(inPool) == 0 || slices.ContainsFunc(inPool, r.selects)
}

func (n *renewal) use(method Method) { n.method, n.traits = method, method.Traits() }

func (r *Rollout) methodOf(ctx context.Context, record Record) Method {
	if record.Method == r.Method.Traits().Name {
		return r.Method
	}
	method, err := r.Methods(ctx, record.Method)
	if err != nil {
		return unreachable{name: record.Method, cause: err}
	}
	return method
}

// adopt adds this run's gates and demands to a record's. While a replacement fails a new demand, the record keeps
// those that it was launched under, since they alone show that another launch may do better.
func (r *Rollout) adopt(n *renewal) {
	if n.addGates(r.definitions()); r.failsNewDemand(n) {
		return
	}
	demands := r.demands()
	for name, value := range n.Demands {
		if _, overridden := demands[name]; !overridden {
			demands[name] = value
		}
	}
	n.Demands, n.Unspecified = demands, false
}

// wants decides whether this run renews a record's node. It never does so only because another run began to.
func (r *Rollout) wants(n *renewal, old Node, renewals []*renewal) bool {
	traits := r.Method.Traits()
	sameMethod := n.Method == traits.Name
	switch {
	case n.left(), !n.covered, traits.Ending == IsMarked, n.Repairs != "" && !n.InPlace:
		return false
	case old.Node == nil: // a machine that outlived its Node serves nobody
		return sameMethod
	case !r.selects(old):
		return false
	case n.seen.State == Detached:
		// Only its own method can finish a surge. A run whose criteria condemn the replacement has taken over that
		// node's renewal, as after a revert.
		return sameMethod && (r.reason(old) != "" || r.condemns(n))
	case r.resumesCommand(n):
		return true
	case n.Command.Unconfirmed && traits.Ending == Returns && !traits.RunsCommand:
		return false // nothing that it does would show how the command ended
	case n.InPlace && traits.Ending == StaysCordoned:
		return false // emptying it would hide the failure from the rollout that caused it
	case traits.Surges && slices.ContainsFunc(renewals, func(other *renewal) bool { return other != n && other.Is(n.Ref) && other.Surge }):
		return false // the other record is the one to finish
	}
	return r.reason(old) != ""
}

// condemns reports a replacement that is out of date by this run's criteria in a way that renewing it once more would fix.
// One that fails the very demand that it was launched under would only be followed by another like it.
func (r *Rollout) condemns(n *renewal) bool {
	replacement := n.seen.replacement
	if ending := r.Method.Traits().Ending; replacement == nil || ending == StaysCordoned || ending == IsMarked {
		return false
	}
	if replacement.Node == nil {
		return r.FollowsGroups() && n.covered && replacement.Machine.drift() != ""
	}
	return r.selects(*replacement) && slices.ContainsFunc(r.Criteria, func(criterion Criterion) bool {
		_, isDemand := criterion.(demand)
		return criterion.Reason(*replacement) != "" && (!isDemand || n.isNewDemand(criterion))
	})
}

func (r *Rollout) failsNewDemand(n *renewal) bool {
	return r.condemns(n) && n.seen.replacement.Node != nil && slices.ContainsFunc(r.Criteria, func(criterion Criterion) bool {
		return n.isNewDemand(criterion) && criterion.Reason(*n.seen.replacement) != ""
	})
}

// isNewDemand reports a demand that the record's replacement was not launched under.
func (n *renewal) isNewDemand(criterion Criterion) bool {
	d, isDemand := criterion.(demand)
	return isDemand && d.value() != n.Demands[d.Name()]
}

// repairer returns the method that would repair a record's replacement, if its template or this run's criteria now condemn it.
func (r *Rollout) repairer(n *renewal) Method {
	switch {
	case !n.replaced() || n.seen.replacement == nil || n.repaired:
		return nil
	case n.seen.replacement.Machine.drift() != "" && n.traits.Ending == Terminates:
		return n.method
	case r.condemns(n) && n.seen.replacement.Node != nil:
		return r.Method
	}
	return nil
}

func (r *Rollout) show(n *renewal) OpenRecord {
	shown := OpenRecord{
		ID: n.ID, Node: n.name(), Replacement: n.Replacement.name(), Intent: Await, Failure: n.Failure, Problems: n.seen.serving.Problems,
	}
	switch {
	case n.own:
		shown.Intent = Finish
	case n.abandoned() && n.seen.serving.Passed():
		shown.Intent = Leave
	}
	shown.Repair = shown.Intent != Leave && r.repairer(n) != nil
	return shown
}
