package rollout

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// gate judges what stands in for some members of a batch.
type gate struct {
	*roll
	batch   *batch
	members []member

	// last is the latest look, and passed the nodes that were healthy and up to date in it.
	last   arrivals
	passed []Node
	// settled holds the nodes renewed in place whose DaemonSets were settled once already.
	settled map[types.UID]bool
}

func (r *roll) newGate(b *batch, members []member) *gate {
	return &gate{roll: r, batch: b, members: members, settled: map[types.UID]bool{}}
}

// gateBeforeDrain waits for the surge's replacements. After a failure it checks again all that was reached before.
func (r *roll) gateBeforeDrain(ctx context.Context, b *batch) error {
	g := r.newGate(b, b.where(func(m member) bool { return (m.Surge || m.Ending) && !m.Discarded }))
	if len(g.members) == 0 {
		return nil
	}
	r.tell(ctx, b, "AwaitingReplacement", "waiting for its replacement")
	err := wait.Until(ctx, r.GateTimeout, g.replaced)
	if err == nil && b.Drained && b.Failure != "" {
		err = wait.Until(ctx, r.GateTimeout, g.recovered)
	}
	return g.record(ctx, err)
}

func (r *roll) gateAfterDrain(ctx context.Context, b *batch) error {
	g := r.newGate(b, b.originals())
	b.Drained = true
	r.tell(ctx, b, "AwaitingRecovery", "waiting for its replacement and its workloads")
	err := wait.Until(ctx, r.GateTimeout, g.replaced)
	if err == nil {
		// A node renewed in place may be the only one where its pods fit.
		err = wait.Each(ctx, g.last.inPlace, func(ctx context.Context, node Node) error { return marker.Clear(ctx, r.Kube, kube.RefTo(node)) })
	}
	if err == nil {
		err = wait.Until(ctx, r.GateTimeout, g.recovered)
	}
	if err == nil && r.Soak > 0 {
		r.tell(ctx, b, "Soaking", "soaking for "+r.Soak.String())
		err = g.soak(ctx)
	}
	return g.record(ctx, err)
}

// record keeps a failure in the cluster, for the next plan to show and the next apply to check first.
func (g *gate) record(ctx context.Context, err error) error {
	b := g.batch
	if err == nil {
		b.Failure, b.Suspects = "", nil
		return nil
	}
	problems := wait.Explain(err)
	b.Failure, b.Suspects = strings.SplitN(problems.Error(), "\n", 2)[0], nil
	if g.Method == AutoScaling {
		// Those that did not pass come first, since others may have joined for other reasons.
		nodes := slices.Concat(slices.DeleteFunc(slices.Clone(g.last.joined), g.hasPassed), g.passed)
		for _, id := range g.last.unregistered {
			b.Suspects = append(b.Suspects, member{Instance: id})
		}
		for _, node := range nodes {
			b.Suspects = append(b.Suspects, member{NodeRef: kube.RefTo(node), Instance: node.Instance.ID})
		}
		b.Suspects = b.Suspects[:min(len(b.Suspects), len(g.members))]
	}
	ctx, cancel := wait.Cleanup(ctx)
	defer cancel()
	if err := g.save(ctx, b); err != nil {
		problems = append(problems, wait.Explain(err)...)
	}
	return &wait.Failure{Summary: "The renewal of " + b.names() + " did not pass its checks", Err: problems}
}

func (g *gate) hasPassed(node Node) bool {
	return slices.ContainsFunc(g.passed, func(other Node) bool { return other.UID == node.UID })
}

// recovered looks at the workloads first, since their pods may be what brings a replacement.
func (g *gate) recovered(ctx context.Context) (wait.Problems, error) {
	workloads, err := g.batch.Workloads.Shortfall(ctx, g.Kube, "gate_timeout")
	if err != nil {
		return nil, err
	}
	nodes, err := g.replaced(ctx)
	return append(nodes, workloads...), err
}

// replaced passes once enough replacements are up to date and healthy. It fails at once
// when they are out of date and no others are coming.
func (g *gate) replaced(ctx context.Context) (wait.Problems, error) {
	found, err := g.Method.arrivals(ctx, g.roll, g.batch, g.members)
	if err != nil {
		return nil, err
	}
	g.last, g.passed = found, nil
	if len(found.inPlace)+len(found.joined) == 0 && found.need == 0 {
		return nil, nil
	}
	verdicts, err := g.judgeAll(ctx, slices.Concat(found.inPlace, found.joined))
	if err != nil {
		return nil, err
	}
	staying, err := g.renewedInPlace(ctx, verdicts[:len(found.inPlace)])
	if err == nil {
		err = g.keep(ctx, found.joined)
	}
	if err != nil {
		return nil, err
	}
	var shortfall, outdated wait.Problems
	for _, node := range verdicts[len(found.inPlace):] {
		switch {
		case node.outdated != "":
			outdated = append(outdated, wait.Problem{Object: "The replacement " + node.Name, Cause: "is out of date too: " + node.outdated, Remedy: g.mendRemedy()})
		case node.Spec.Unschedulable:
			shortfall = append(shortfall, wait.Problem{Object: "The replacement " + node.Name, Cause: "is cordoned", Remedy: "Uncordon it, then apply again to continue."})
		case len(node.unhealthy) == 0:
			g.passed = append(g.passed, node.Node)
		default:
			shortfall = append(shortfall, node.unhealthy...)
		}
	}
	switch {
	case len(g.passed) >= found.need:
		return staying, nil
	case found.final && len(found.joined)-len(outdated) < found.need:
		return nil, outdated
	default:
		return slices.Concat(outdated, shortfall, found.missing, staying), nil
	}
}

// renewedInPlace says what the members that stay still lack, and notes those that are unfit.
func (g *gate) renewedInPlace(ctx context.Context, nodes []verdict) (wait.Problems, error) {
	var problems wait.Problems
	for _, node := range nodes {
		if node.outdated == "" && !g.settled[node.UID] {
			if err := g.settle(ctx); err != nil { // its runtime may have changed under its pods
				return nil, err
			}
			g.settled[node.UID] = true
		}
		g.batch.Members[slices.IndexFunc(g.batch.Members, func(m member) bool { return m.UID == node.UID })].Unfit = node.outdated == "" && len(node.unhealthy) > 0
		if node.outdated == "" {
			problems = append(problems, node.unhealthy...)
		} else {
			problems = append(problems, wait.Problem{
				Object: "Node " + node.Name, Cause: "is still out of date: " + node.outdated, Remedy: "Replace or upgrade the node while apply waits for it, for up to gate_timeout.",
			})
		}
	}
	return problems, nil
}

// keep stops the cluster autoscaler from removing a group's replacements while they are empty.
func (g *gate) keep(ctx context.Context, joined []Node) error {
	unmarked := slices.DeleteFunc(slices.Clone(joined), func(node Node) bool { return g.Method != AutoScaling || drain.Keep.IsOn(node.Node) })
	return wait.Each(ctx, unmarked, func(ctx context.Context, node Node) error {
		return marker.Set(ctx, g.Kube, kube.RefTo(node), drain.Keep)
	})
}
