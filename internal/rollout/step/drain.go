package step

import (
	"context"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const drainNode Name = "drain"

// Drain evicts the node's pods, and waits for their volumes to detach. An eviction cannot be undone, but a pod that was only
// taken out of its ReplicaSet is given back.
func Drain() Step {
	return Step{
		Name: drainNode, Stage: record.Drain, Doing: "evicting its pods", Title: "Cannot drain node %s", Run: runDrain,
		Rules: []kube.Rule{
			kube.Allow("", "pods/eviction", "create"),
			kube.Allow("", "persistentvolumeclaims", "get"),
			kube.Allow("", "pods", "get", "create", "patch", "delete"),
			kube.Allow("", "events", "list"),
			kube.Allow("", "namespaces", "watch"),
			kube.Allow("", "resourcequotas", "watch"),
			kube.Allow("apps", "deployments", "watch"),
			kube.Allow("apps", "replicasets", "list"),
			kube.Allow("apps", "controllerrevisions", "get"),
			kube.Allow("batch", "jobs", "watch"),
			kube.Allow("storage.k8s.io", "volumeattachments", "list", "watch"),
		},
	}
}

func runDrain(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
	if n.Seen.Old == nil {
		return Result{}, nil
	}
	if n.Surge { // no further pod goes to a replacement that has stopped working
		if err := p.judgeNode(ctx, n); err != nil || !n.NodeVerdict.Passed() {
			return Result{Verdict: n.NodeVerdict, Title: failedChecks}, err
		}
	}
	problems, err := p.evict(ctx, n)
	result := waitingForDrain(problems)
	// A drain that is held up by a pod which has moved, and fails, is not merely blocked.
	failing := slices.IndexFunc(problems, func(problem wait.Problem) bool {
		return problem.Code == drain.NotAvailable || problem.Code != drain.Starting && p.isNew(problem.Source.Node)
	})
	if failing >= 0 {
		result.Gate, result.Final = gate.WorkloadsRecovered, problems.Has(drain.NotAvailable)
		result.Title = movedPodsFailed
		result.Problems = slices.DeleteFunc(problems, func(problem wait.Problem) bool {
			return problem.Source == wait.Source{} && problem.Code != drain.NotAvailable // it only follows the others
		})
	}
	return result, err
}

// evict keeps the workloads serving that the user has not left out of the gates.
func (p *Pass) evict(ctx context.Context, n *Renewal) (wait.Problems, error) {
	return p.evacuationOf(n).Evict(ctx, slices.DeleteFunc(slices.Clone(n.Workloads), p.Health.Ignore.HasWorkload))
}

// waitingForDrain names first what blocks it.
func waitingForDrain(problems wait.Problems) Result {
	moving := slices.DeleteFunc(slices.Clone(problems), drain.Blocks)
	blocking := slices.DeleteFunc(slices.Clone(problems), func(problem wait.Problem) bool { return !drain.Blocks(problem) })
	result := Waiting(slices.Concat(blocking, moving))
	result.Untimed = problems.Has(balancer.Deregistering) || problems.Has(drain.Starting)
	result.Blocked = len(blocking) > 0 && len(moving) == 0
	return result
}

// DrainedReason is that of the Event for a node that is about to be changed or terminated.
const DrainedReason = "Drained"

// beginRenewal is for the step that follows a drain with no surge.
func beginRenewal(_ *Roll, n *Renewal) {
	if n.Replacement == (record.Ref{}) { // whatever joined during the drain came for another reason
		n.awaitNewNodes()
	}
	n.Launched = n.Launched || !n.TerminationBegan()
}

// act calls a method's action on a drained node. With recheck it first admits and drains the node again, since time has passed.
func (p *Pass) act(ctx context.Context, n *Renewal, action Action, recheck bool) (wait.Problems, error) {
	if recheck && !n.TerminationBegan() {
		if problems, err := p.drainAgain(ctx, n); err != nil || len(problems) > 0 {
			return problems, err
		}
	}
	if n.TerminationBegan() && n.Seen.Old != nil && n.evacuation != nil && n.evacuation.KeepsPod() {
		if _, err := p.evict(ctx, n); err != nil {
			return nil, err
		}
	}
	if p.halts(n) {
		return nil, ErrHalted
	}
	problems, err := action(ctx, p.Cluster, n.Record, n.Seen.State)
	// Only a refusal shows that the call did not land.
	n.acted = n.acted || err == nil || ctx.Err() != nil || wait.Transient(err)
	n.Healthy = false
	return problems, err
}

func (p *Pass) drainAgain(ctx context.Context, n *Renewal) (wait.Problems, error) {
	verdict, err := p.mayDisrupt(ctx, n)
	switch {
	case err != nil:
		return nil, err
	case verdict.Final:
		return nil, verdict.Problems
	case !verdict.Passed() || n.Seen.Old == nil:
		return verdict.Problems, nil
	}
	return p.evict(ctx, n)
}
