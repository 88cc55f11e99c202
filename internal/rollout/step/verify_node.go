package step

import (
	"context"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
)

const verifyNode Name = "verify-node"

const (
	failedChecks = "The renewal of %s did not pass its gates"
	// mostReclaimed is how many of one node's replacements may go silent in their soak and be taken for spot reclaims.
	mostReclaimed = 2
)

// VerifyNode waits for the node that serves in the end to pass its gates: the replacement, or the old node if it was changed in place.
func VerifyNode() Step {
	return Step{
		Name: verifyNode, Stage: record.Verify, Doing: "waiting for its replacement and its workloads", EventReason: "AwaitingRecovery",
		Title: failedChecks, Run: runVerifyNode,
	}
}

func runVerifyNode(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
	if n.Phase == Working && n.Command.Unconfirmed && n.IsInPlace() { // its Node was deleted under the command, and has registered again
		n.enter(record.Renew)
		return Result{Store: true}, nil
	}
	if err := p.judgeNode(ctx, n); err != nil {
		return Result{}, err
	}
	if !n.NodeVerdict.Passed() {
		return Result{Verdict: n.judgeDuringSoak(n.NodeVerdict)}, nil
	}
	if result := p.awaitTaints(n); !result.Passed() {
		return result, nil
	}
	if n.silence.Passed() {
		n.FailedUnder = ""
	}
	return Result{Verdict: n.silence}, nil
}

// judgeDuringSoak makes a failure in a soak final. A spot reclaim looks the same until the node is gone, so a node that
// has gone silent fails only if it comes back or stays.
func (n *Renewal) judgeDuringSoak(verdict gate.Verdict) gate.Verdict {
	node := n.ServingNode()
	if !n.soaking || node == nil || health.BeingRemoved(node.Node) {
		return verdict
	}
	final := verdict
	final.Final = true
	if kube.NodeSilent(node.Node) && !n.IsInPlace() && n.reclaimed < mostReclaimed {
		n.silence = final
		return verdict
	}
	return final
}

// checkNode sets NodeVerdict.
func (p *Pass) checkNode(ctx context.Context, n *Renewal) (err error) {
	earlier := n.failingUnder
	n.NodeVerdict = gate.Verdict{}
	n.failingUnder, n.untolerated = "", nil
	switch {
	case n.SurgePending():
		n.NodeVerdict = n.noSurge()
	case n.IsInPlace():
		n.NodeVerdict, err = p.checkInPlace(ctx, n)
	case n.IsReplaced():
		n.NodeVerdict, err = p.checkReplacement(ctx, n)
	}
	if err != nil {
		n.failingUnder = earlier
	}
	return err
}

func (p *Pass) checkInPlace(ctx context.Context, n *Renewal) (gate.Verdict, error) {
	n.Healthy = false
	if err := p.describeOld(ctx, n); err != nil {
		return gate.Verdict{}, err
	}
	switch {
	case n.Seen.Old.Terminating():
		return gate.Verdict{Gate: replacementJoined, Problems: n.stillInCluster()}, nil
	case n.Command.Unconfirmed:
		return n.commandUnconfirmed(), nil
	}
	verdict, err := p.checksOf(n).Run(ctx, gate.OnReplacement, p.view, p.subject(n, n.Seen.Old))
	if err == nil && verdict.Passed() && n.mayHaveChanged() {
		verdict, err = p.probe(ctx, n, n.Seen.Old)
	}
	n.Healthy = err == nil && verdict.Passed() && (!n.mayHaveChanged() || n.isProbed(n.Seen.Old.Node))
	return verdict, err
}

// mayHaveChanged is for a node that is renewed in place, also by someone else after a run had ended.
func (n *Renewal) mayHaveChanged() bool {
	return n.Renewed || n.Phase == Rechecking && n.Stage == record.Renew && n.Scope != Due
}

// Inspect sets NodeVerdict and Healthy. It changes nothing and runs no probe, so a plan can call it, and so can a run that
// has to decide whether to uncordon.
func (p *Pass) Inspect(ctx context.Context, n *Renewal) error {
	readOnly := *p
	readOnly.view.Probes = nil
	return readOnly.checkNode(ctx, n)
}
