package step

import (
	"context"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
)

// VerifySurge waits for the replacement to pass its gates. It then admits the node again, since the replacement's zone, size
// and labels are only known now, and the signals were read before it joined.
func VerifySurge() Step {
	return Step{Name: "verify-surge", Stage: record.Surge, Doing: "checking its replacement", Title: failedChecks, Run: runVerifySurge}
}

func runVerifySurge(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
	if err := p.checkNode(ctx, n); err != nil || !n.NodeVerdict.Passed() {
		return Result{Verdict: n.NodeVerdict}, err
	}
	if !n.TerminationBegan() {
		if verdict, err := p.checkCluster(); err != nil || !verdict.Passed() {
			return Result{Verdict: verdict}, err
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
	return p.awaitTaints(n), nil
}
