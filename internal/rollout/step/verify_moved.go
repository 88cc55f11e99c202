package step

import (
	"context"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const verifyMoved Name = "verify-moved"

const movedPodsFailed = "The workloads moved from %s did not pass their checks"

// VerifyMoved waits for the evicted workloads to recover before a node with no surge is changed or terminated. If an earlier
// node turns out to run no pod, this one is then still whole.
func VerifyMoved() Step {
	return Step{Name: verifyMoved, Stage: record.Drain, Doing: "waiting for its workloads to recover elsewhere", Title: movedPodsFailed, Run: runVerifyMoved}
}

func runVerifyMoved(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
	if n.Seen.Old == nil || n.Origin == Repair { // the node that a repair gives up has failed
		return Result{}, nil
	}
	someWait := false
	subject := p.subject(n, nil)
	subject.Crashing, subject.Moved = p.Crashing, true
	subject.Waits = func(status drain.WorkloadStatus) bool {
		someWait = someWait || p.evacuationOf(n).Waits(status) || p.failsOnABadNode(status)
		return someWait
	}
	verdict, err := p.checksOf(n).Run(ctx, gate.Drained, p.view, subject)
	if someWait && verdict.Gate != gate.WorkloadsRecovered { // no soak, since the others may fail for want of that pod
		verdict = gate.Verdict{}
	}
	if err != nil || !verdict.Passed() {
		return Result{Verdict: verdict, Untimed: verdict.Problems.Has(gate.Soaking)}, err
	}
	result, err := p.watchRenewed()
	if someWait {
		result.Problems = slices.DeleteFunc(slices.Clone(result.Problems), func(problem wait.Problem) bool { return problem.Code == health.WorkloadFails })
	}
	return result, err
}
