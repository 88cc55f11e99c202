package step

import (
	"context"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
)

// VerifySurge holds the replacement until it has passed its gates. It first admits the node again, since the replacement's zone,
// size and labels are only known now, and the signals were read before it joined.
func VerifySurge() Step {
	return Step{Name: "verify-surge", Stage: record.Surge, Doing: "checking its replacement", Title: failedChecks, Run: runVerifySurge}
}

func runVerifySurge(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
	if err := p.judgeNode(ctx, n); err != nil || !n.NodeVerdict.Passed() {
		return Result{Verdict: n.NodeVerdict}, err
	}
	if !n.TerminationBegan() {
		if verdict, err := p.checkCluster(); err != nil || !verdict.Passed() {
			return Result{Verdict: verdict}, err
		}
		if result, err := p.watchRenewed(); err != nil || !result.Passed() {
			return result, err
		}
		verdict, err := p.mayDisrupt(ctx, n)
		switch {
		case err != nil:
			return Result{}, err
		case verdict.Final:
			return Result{Title: "Cannot drain node %s"}, verdict.Problems
		case !verdict.Passed(): // as a failed gate, it lets a corrected launch template replace the surge
			return Result{Verdict: verdict, Title: "Cannot drain node %s onto its replacement"}, nil
		}
	}
	if result := p.awaitTaints(n); !result.Passed() {
		return result, nil
	}
	n.passed = true
	return Result{}, p.liftHold(ctx, n)
}
