package step

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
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
	if subject.Node != nil {
		subject.Displaced = n.displacedFrom(subject.Node.UID)
	}
	verdict, err := p.checksOf(n).Run(ctx, gate.AfterMove, p.view, subject)
	result := Result{Verdict: verdict, Untimed: verdict.Problems.Has(gate.Soaking)}
	n.soaking = n.soaking || result.Untimed && verdict.Gate == gate.Soak(0).Name
	if verdict.Gate == gate.WorkloadDisplaced && n.Scope < Own { // its own rollout may repair it in this very apply
		result.Final = false
	}
	if !n.Procedure.VerifiesNode() {
		result.Title = movedPodsFailed
	}
	switch {
	case err != nil:
		return result, err
	case slices.ContainsFunc(verdict.Problems, lacksNode):
		return result, p.liftHold(ctx, n)
	case !verdict.Passed() || !subject.Moved:
		return result, nil
	}
	if result, err := p.checkMovedTargets(ctx, n); err != nil || !result.Passed() {
		return result, err
	}
	if n.Phase == Working && n.Origin != Repair && n.oldNodeStays() {
		return p.watchRenewed()
	}
	return result, nil
}

// lacksNode reports a pod that may be waiting for the very node that an earlier run has held.
func lacksNode(problem wait.Problem) bool {
	return problem.Source.Kind == "Pod" && problem.Source.Node == ""
}

func (n *Renewal) displacedFrom(node types.UID) []gate.Displaced {
	return slices.DeleteFunc(slices.Clone(n.Displaced), func(displaced gate.Displaced) bool { return displaced.Node != node })
}

// hasSomethingToSoak is false for a node that is going to be drained again, unless the soak is where it failed.
func (n *Renewal) hasSomethingToSoak() bool {
	renewed := n.TerminationBegan() || n.Renewed || n.IsInPlace() && n.Stage == record.Renew && n.Scope != Due
	failedHere := n.Failure.Gate != "" && n.Stage == record.Verify
	return n.Phase == Working || renewed || failedHere
}
