package rollout

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// The gates that the engine itself makes: there is a node to judge, and it meets the criteria.
const (
	replacementJoined = "replacement_joined"
	upToDate          = "up_to_date"
)

func each[T any](ctx context.Context, r *Rollout, items []T, do func(context.Context, T) error) error {
	if !r.Serial {
		return wait.Each(ctx, items, do)
	}
	for _, item := range items {
		if err := do(ctx, item); err != nil {
			return err
		}
	}
	return nil
}

func recordsOf(renewals []*renewal) []Record {
	records := make([]Record, len(renewals))
	for i, n := range renewals {
		records[i] = n.Record
	}
	return records
}

func where(renewals []*renewal, keep func(*renewal) bool) []*renewal {
	return slices.DeleteFunc(slices.Clone(renewals), func(n *renewal) bool { return !keep(n) })
}

// observe reads each record's node live, asks the methods about the machines, and hands out the replacements.
func (r *Rollout) observe(ctx context.Context, cluster Cluster, renewals []*renewal, nodes []*corev1.Node) error {
	watched := where(renewals, (*renewal).watched)
	err := each(ctx, r, watched, func(ctx context.Context, n *renewal) error {
		if n.Name == "" {
			return nil
		}
		live, err := cluster.Node(ctx, n.NodeRef)
		if err != nil {
			return err
		}
		if live == nil {
			n.seen.old = nil
		} else {
			n.seen.old = &Node{Node: live, Machine: Machine{ID: n.Machine, Group: n.Pool}}
		}
		return nil
	})
	for len(watched) > 0 && err == nil {
		first := watched[0]
		samePool := func(n *renewal) bool { return n.Method == first.Method && n.Pool == first.Pool }
		err = r.observePool(ctx, where(watched, samePool), nodes)
		watched = slices.DeleteFunc(watched, samePool)
	}
	if err == nil {
		r.claim(renewals)
	}
	return err
}

func (r *Rollout) observePool(ctx context.Context, renewals []*renewal, nodes []*corev1.Node) error {
	open := make([]Open, len(renewals))
	for i, n := range renewals {
		if open[i].Record = n.Record; n.seen.old != nil {
			open[i].Live = n.seen.old.Node
		}
	}
	method := renewals[0].method
	observations, err := method.Observe(ctx, open, nodes)
	if name := renewals[0].Method; err != nil && name != r.Method.Traits().Name && ctx.Err() == nil {
		observations, err = unreachable{name: name, cause: err}.Observe(ctx, open, nodes)
	}
	for i, observation := range observations {
		renewals[i].seen.Observation = observation
	}
	return err
}

// judge checks the gates that each record is at. A plan leaves out those after the move, which need time and more permissions.
func (r *Rollout) judge(ctx context.Context, cluster Cluster, renewals []*renewal, afterMove bool) error {
	records := recordsOf(renewals)
	spare := func(candidate Node) bool { return candidate.Node != nil && !isClaimed(renewals, candidate) }
	spares := map[*renewal][]Node{}
	for _, n := range renewals {
		for _, candidate := range n.seen.Candidates {
			if spare(candidate) {
				spares[n] = append(spares[n], candidate)
			}
		}
	}
	return each(ctx, r, where(renewals, (*renewal).watched), func(ctx context.Context, n *renewal) error {
		if n.checks == nil {
			n.checks = gate.Start(r.KnownGates, n.Gates)
		}
		j := judgement{Rollout: r, cluster: cluster, records: records, n: n}
		if n.phase == admitting {
			return j.admission(ctx)
		}
		if err := j.servingNode(ctx, spares[n]); err != nil || !afterMove {
			return err
		}
		return j.afterMove(ctx)
	})
}

type judgement struct {
	*Rollout
	cluster Cluster
	records []Record
	n       *renewal
}

func (r *Rollout) subject(n *renewal, node *Node) gate.Subject {
	subject := gate.Subject{InPlace: n.inPlace(), Workloads: n.Workloads, Drain: r.Drain, Remedy: n.traits.Remedy, Limit: r.Method.Traits().Limit}
	if node != nil {
		subject.Node = node.Node
	}
	return subject
}

// admit asks for protection and consent as they are now.
func (r *Rollout) admit(ctx context.Context, cluster Cluster, n *renewal) (verdict gate.Verdict, err error) {
	if n.seen.old != nil {
		verdict, err = gate.Start(r.KnownGates, n.Gates).Run(ctx, gate.BeforeNode, cluster, r.subject(n, n.seen.old))
	}
	if err != nil || !verdict.Passed() {
		return verdict, err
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
	if n.seen.before = (gate.Verdict{}); j.stillDue(n) {
		n.seen.before, err = j.admit(ctx, j.cluster, n)
	}
	return err
}

func (j judgement) servingNode(ctx context.Context, spares []Node) (err error) {
	n := j.n
	n.seen.serving, n.seen.after, n.seen.better = gate.Verdict{}, gate.Verdict{}, nil
	switch {
	case n.inPlace():
		n.seen.healthy = false
		if *n.seen.old, err = j.describe(ctx, j.cluster, *n.seen.old, false, j.records); err != nil {
			return err
		}
		if n.seen.old.terminating() {
			n.seen.serving = gate.Verdict{Gate: replacementJoined, Problems: wait.Problems{{
				Code: "node_terminating", Object: "Node " + n.Name, Cause: "is being terminated, but is still in the cluster",
				Remedy: "Delete the Node once its machine is gone, then apply again to continue.",
			}}}
			return nil
		}
		n.seen.serving, err = n.checks.Run(ctx, gate.OnReplacement, j.cluster, j.subject(n, n.seen.old))
		n.seen.healthy = err == nil && n.seen.serving.Passed()
	case !n.replaced() || n.phase == working && (n.Step == stepDrain || n.Step == stepRenew || n.Step == stepTerminate):
	case n.seen.replacement == nil:
		n.seen.serving = gate.Verdict{Gate: replacementJoined, Problems: n.seen.Awaited}
	default:
		n.seen.serving, err = j.replacement(ctx, n.seen.replacement)
		for i := 0; i < len(spares) && err == nil && !n.seen.serving.Passed() && n.seen.better == nil; i++ {
			var verdict gate.Verdict
			if verdict, err = j.replacement(ctx, &spares[i]); verdict.Passed() && err == nil {
				n.seen.better = &spares[i]
			}
		}
	}
	return err
}

// replacement reads a candidate live, and judges it.
func (j judgement) replacement(ctx context.Context, node *Node) (verdict gate.Verdict, err error) {
	n, name := j.n, node.ref().name()
	if node.Node != nil {
		if node.Node, err = j.cluster.Node(ctx, node.ref().NodeRef); err != nil {
			return verdict, err
		}
	}
	if node.Node == nil {
		return gate.Verdict{Gate: replacementJoined, Problems: wait.Problems{{
			Code: "replacement_not_joined", Object: "The replacement " + name, Cause: "has not joined the cluster", Remedy: n.traits.Remedy,
		}}}, nil
	}
	if *node, err = j.describe(ctx, j.cluster, *node, node.Machine.Group != "", j.records); err != nil {
		return verdict, err
	}
	if reason := reasons(j.criteriaFor(n), *node); reason != "" {
		return gate.Verdict{Gate: upToDate, Final: len(n.seen.Awaited) == 0, Problems: wait.Problems{{
			Code: "replacement_out_of_date", Object: "The replacement " + name, Cause: "is out of date too: " + reason, Remedy: n.traits.Remedy,
		}}}, nil
	}
	return n.checks.Run(ctx, gate.OnReplacement, j.cluster, j.subject(n, node))
}

// criteriaFor gives those that a replacement must meet. A run that covers the record overrides a stored demand with its own
// of that kind, so that a revert passes. Its other criteria judge only a replacement that it launched itself.
func (r *Rollout) criteriaFor(n *renewal) []Criterion {
	var criteria []Criterion
	stored := maps.Clone(n.Demands)
	for _, criterion := range r.Criteria {
		if _, demanded := stored[criterion.Name()]; n.covered && demanded || n.own && n.launched {
			criteria = append(criteria, criterion)
			delete(stored, criterion.Name())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if criterion := parseDemand(name, stored[name]); criterion != nil {
			criteria = append(criteria, criterion)
		}
	}
	return criteria
}

func (j judgement) afterMove(ctx context.Context) (err error) {
	n := j.n
	if !n.seen.serving.Passed() || n.phase == working && n.Step != stepVerify {
		return nil
	}
	// A node that is going to be drained again has nothing to soak yet, unless that is where it failed.
	node := n.servingNode()
	if n.phase == checking && !n.left() && !n.Renewed && (n.Failure.Gate == "" || n.Step != stepVerify) {
		node = nil
	}
	n.seen.after, err = n.checks.Run(ctx, gate.AfterMove, j.cluster, j.subject(n, node))
	return err
}
