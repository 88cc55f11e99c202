package step

import (
	"context"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
)

const verifyWorkloads Name = "verify-workloads"

// VerifyWorkloads waits for the evicted workloads to recover, and then for the user's signals and the soak.
func VerifyWorkloads() Step {
	return Step{
		Name: verifyWorkloads, Stage: record.Verify, Doing: "waiting for its workloads", EventReason: "AwaitingRecovery",
		Title: failedChecks, Run: runVerifyWorkloads,
	}
}

func runVerifyWorkloads(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
	subject := p.subject(n, n.ServingNode())
	subject.Crashing = p.Crashing
	subject.Moved = n.hasSomethingToSoak()
	if !subject.Moved {
		subject.Node = nil
	}
	verdict, err := n.gates(p.KnownGates).Run(ctx, gate.AfterMove, p.view, subject)
	result := Result{Verdict: verdict, Untimed: verdict.Problems.Has(gate.Soaking)}
	n.soaking = n.soaking || result.Untimed
	if !n.Procedure.VerifiesNode() {
		result.Title = "The workloads evicted from %s did not pass their checks"
	}
	return result, err
}

// hasSomethingToSoak is false for a node that is going to be drained again, unless the soak is where it failed.
func (n *Renewal) hasSomethingToSoak() bool {
	renewed := n.TerminationBegan() || n.Renewed || n.IsInPlace() && n.Stage == record.Renew && n.Scope != Due
	failedHere := n.Failure.Gate != "" && n.Stage == record.Verify
	return n.Phase == Working || renewed || failedHere
}
