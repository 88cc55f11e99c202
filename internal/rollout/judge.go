package rollout

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// The gates that the engine itself makes: there is a node to judge, and it meets the criteria.
const (
	replacementJoined = "replacement_joined"
	upToDate          = "up_to_date"
)

// look is one pass over the gates of every record.
type look struct {
	*Rollout
	cluster Cluster
	gates   gate.Cluster
	// run is nil for a plan, which leaves out the gates that need time, the Lease or more permissions.
	run *state
	// cleared checks the stage BeforeStart, once however many nodes wait for it.
	cleared func() (gate.Verdict, error)
}

func (r *Rollout) gatesOf(cluster Cluster) gate.Cluster {
	return gate.Cluster{Reader: cluster, Signals: &check.Answers{Signals: r.Signals}}
}

func (r *run) newLook(ctx context.Context) look {
	l := look{Rollout: r.Rollout, cluster: r.cluster, gates: r.gatesOf(r.cluster), run: r.state}
	l.gates.Probes = r.cluster.Probes()
	subject := gate.Subject{Nodes: r.nodes, InFlight: r.inFlight(), Ignore: r.Health.Ignore}
	l.cleared = sync.OnceValues(func() (gate.Verdict, error) { return r.beforeStart.Run(ctx, gate.BeforeStart, l.gates, subject) })
	return l
}

// judge checks the gates that each record is at.
func (l look) judge(ctx context.Context, renewals []*renewal) error {
	records := recordsOf(renewals)
	spare := func(candidate Node) bool { return candidate.Node != nil && !isClaimed(renewals, candidate) }
	spares := map[*renewal][]Node{}
	for _, n := range renewals {
		n.beside = inFlightBeside(n, renewals)
		for _, candidate := range n.seen.Candidates {
			if spare(candidate) {
				spares[n] = append(spares[n], candidate)
			}
		}
	}
	return each(ctx, l.Rollout, where(renewals, (*renewal).watched), func(ctx context.Context, n *renewal) error {
		if n.checks == nil {
			n.checks = gate.Start(l.KnownGates, n.Gates)
		}
		j := judgement{look: l, records: records, n: n}
		if n.phase == admitting {
			return j.admission(ctx)
		}
		if err := j.servingNode(ctx, spares[n]); err != nil || l.run == nil {
			return err
		}
		if n.phase == working && n.Step == stepSurge {
			return j.admissionOntoSurge(ctx)
		}
		return j.afterMove(ctx)
	})
}

type judgement struct {
	look
	records []Record
	n       *renewal
}

// subject lets only a run that covers the record excuse something from its gates.
func (r *Rollout) subject(n *renewal, node *Node) gate.Subject {
	subject := gate.Subject{
		InPlace: n.inPlace(), Boot: n.Boot, Workloads: n.Workloads, Remedy: n.traits.Remedy, Limit: r.Method.Traits().Limit,
		Nodes: n.seen.nodes, IsOld: func(node *corev1.Node) bool { return !n.Since.precedes(node) }, OldName: n.Name,
		Daemons: n.Daemons, SignalsWereQuiet: n.signalsWereQuiet,
	}
	if node != nil {
		subject.Node = node.Node
	}
	if n.seen.old != nil && !n.left() {
		subject.Old = n.seen.old.Node
	}
	if n.covered || n.repairing {
		subject.Ignore = r.Health.Ignore
	}
	return subject
}

func (j judgement) servingNode(ctx context.Context, spares []Node) (err error) {
	n := j.n
	n.seen.serving, n.seen.after, n.seen.better, n.seen.barring = gate.Verdict{}, gate.Verdict{}, nil, nil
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
		if n.Command.Unconfirmed {
			n.seen.serving = n.commandUnconfirmed()
			return nil
		}
		n.seen.serving, err = n.checks.Run(ctx, gate.OnReplacement, j.gates, j.subject(n, n.seen.old))
		if err == nil && n.seen.serving.Passed() && n.mayHaveChanged() && (n.phase == checking || n.Step == stepVerify) {
			n.seen.serving, err = j.probe(ctx, n.seen.old)
		}
		n.seen.healthy = err == nil && n.seen.serving.Passed() && (!n.mayHaveChanged() || n.isProbed(n.seen.old.Node))
	case !n.replaced() || n.phase == working && (n.Step == stepDrain || n.Step == stepRenew || n.Step == stepTerminate):
	case n.seen.replacement == nil:
		n.seen.serving = gate.Verdict{Gate: replacementJoined, Problems: n.seen.Awaited}
		if n.FailedUnder != "" && n.seen.serving.Passed() {
			return j.lostReplacement(ctx)
		}
	default:
		n.seen.serving, err = j.replacement(ctx, n.seen.replacement)
		for i := 0; i < len(spares) && err == nil && !n.seen.serving.Passed() && n.seen.better == nil; i++ {
			var verdict gate.Verdict
			if verdict, err = j.replacement(ctx, &spares[i]); verdict.Passed() && err == nil {
				n.seen.better = &spares[i]
			}
		}
		if err == nil && n.seen.serving.Passed() {
			n.seen.serving = gate.Verdict{Gate: replacementJoined, Problems: n.seen.Unsettled}
		}
		if err == nil && n.seen.serving.Passed() && j.run != nil {
			if n.seen.barring = j.run.barring(n, n.seen.replacement.Node); len(n.seen.barring) == 0 {
				n.seen.serving, err = j.probe(ctx, n.seen.replacement)
			}
		}
		if n.seen.under = ""; err == nil && !n.seen.serving.Passed() && n.seen.Launches != "" {
			n.seen.under, err = j.failingUnder(ctx, *n.seen.replacement)
		}
	}
	return err
}

// failingUnder is empty for a replacement that would not be launched the same again.
func (j judgement) failingUnder(ctx context.Context, replacement Node) (string, error) {
	if replacement.Machine.drift() != "" {
		return "", nil
	}
	if replacement.Node == nil {
		return j.launchedUnder(ctx)
	}
	for _, key := range gate.DaemonSetsOf(j.n.Gates) {
		stale, err := j.cluster.NodesWithStalePod(ctx, key, replacement.Name)
		if stale.Len() > 0 || err != nil && !errors.Is(err, daemonset.ErrNotFound) {
			return "", err
		}
	}
	return j.launchedUnder(ctx)
}

// lostReplacement keeps a gate failed when the failed replacement has only been scaled in, as an autoscaler does with
// a node that never turned Ready. Otherwise each retry would take one more node from the group.
func (j judgement) lostReplacement(ctx context.Context) error {
	under, err := j.launchedUnder(ctx)
	if n := j.n; under == n.FailedUnder {
		n.seen.serving = gate.Verdict{Gate: replacementJoined, Final: true, Problems: wait.Problems{{
			Code: "failed_replacement_removed", Object: "The failed replacement of " + n.name(),
			Cause:  "was removed, and no node has passed in its place",
			Remedy: "Fix the launch template or the DaemonSet. If the fault lay elsewhere, add a node to the group, which is then checked.",
		}}}
	}
	return err
}

func (j judgement) launchedUnder(ctx context.Context) (string, error) {
	text := j.n.seen.Launches
	for _, key := range gate.DaemonSetsOf(j.n.Gates) {
		revision, err := j.cluster.DaemonSetRevision(ctx, key)
		if err != nil && !errors.Is(err, daemonset.ErrNotFound) {
			return "", err
		}
		text += "\n" + revision
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))), nil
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
	return n.checks.Run(ctx, gate.OnReplacement, j.gates, j.subject(n, node))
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
	if !n.seen.serving.Passed() || len(n.seen.barring) > 0 || n.phase == working && n.Step != stepVerify {
		return nil
	}
	subject := j.subject(n, n.servingNode())
	subject.Moved, subject.Crashing = true, j.run.baseline.Crashing
	// A node that is going to be drained again has nothing to soak yet, unless that is where it failed.
	renewed := n.left() || n.Renewed || n.inPlace() && n.Step == stepRenew && !n.wanted
	if n.phase == checking && !renewed && (n.Failure.Gate == "" || n.Step != stepVerify) {
		subject.Node, subject.Moved = nil, false
	}
	n.seen.after, err = n.checks.Run(ctx, gate.AfterMove, j.gates, subject)
	return err
}
