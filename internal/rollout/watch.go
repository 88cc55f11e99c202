package rollout

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// mostBlamed is how many closed records a failure opens again. The watch of the next run finds any other node.
const mostBlamed = 20

// upToDate leaves out the nodes of pools that have none to renew, and those whose failure the user accepts.
func (s *Status) upToDate() sets.Set[types.UID] {
	pools, nodes := sets.New[string](), sets.New[types.UID]()
	if s.Rollback != nil { // they are the good nodes, which the others are compared with
		return nodes
	}
	for _, node := range s.Outdated {
		pools.Insert(node.Pool)
	}
	for _, node := range s.Selected {
		if node.Reason == "" && pools.Has(node.Pool) {
			nodes.Insert(node.UID)
		}
	}
	return nodes.Difference(s.accepted.Nodes())
}

// failingUpToDate is what the watch would find before a run's first node. It reads every pod, unless no node is up to date.
func (s *Status) failingUpToDate(ctx context.Context, roll *step.Roll) (wait.Problems, error) {
	pass := roll.NewPass(ctx, s.nodes, s.renewals)
	pass.Progress = step.Progress{Queue: s.Outdated, UpToDate: s.upToDate()}
	if pass.UpToDate.Len() == 0 {
		return nil, nil
	}
	result, err := pass.WatchRenewed(ctx)
	return result.Problems, err
}

// watchOnceMore is the last look at what the run has renewed, before it reports success.
func (r *run) watchOnceMore(ctx context.Context) error {
	if len(r.passed) == 0 {
		return nil
	}
	r.upToDate = nil
	var cutShort wait.Problems
	left, err := wait.AWhile(ctx, r.GateTimeout, func(ctx context.Context) (wait.Problems, error) {
		if err := r.poll(ctx); err != nil {
			return nil, err
		}
		result, err := r.newPass(ctx).WatchRenewed(ctx)
		if err != nil || result.Passed() {
			return nil, err
		}
		r.say(ctx, Event{Doing: "Waiting for what the run has renewed", Waiting: result.Problems})
		if r.stop.Requested() || len(r.roll.Firing(ctx)) > 0 { // the error names either
			cutShort = result.Problems
			return nil, nil
		}
		return result.Problems, nil
	})
	if len(left) == 0 && len(cutShort) == 0 {
		return err
	}
	failed := gate.Verdict{Gate: step.RenewedNodesWork, Problems: cutShort}
	if len(left) > 0 {
		failed.Problems = slices.Concat(left, wait.Problems{gaveUp(r.GateTimeout)})
	}
	r.blame(failed)
	r.noteFailure(step.RenewedNodeFailed, failed)
	if err := wait.Retry(ctx, r.store); err != nil {
		r.failure.Err = slices.Concat(failed.Problems, wait.Explain(err))
	}
	return r.failure
}

// blame opens the records of the nodes that have passed, and on which a gate now fails. Any run then waits for them,
// and one with a corrected image or command repairs them first.
func (r *run) blame(failed gate.Verdict) {
	if failed.Gate == "" {
		return
	}
	for _, problem := range failed.Problems {
		if problem.Source.Node == "" {
			continue
		}
		r.failedOn = append(r.failedOn, problem)
		i := slices.IndexFunc(r.passed, func(n *step.Renewal) bool { return broughtAbout(n, problem) })
		if i < 0 || len(r.renewals.Where(func(n *step.Renewal) bool { return n.Phase == step.Stopped })) >= mostBlamed {
			continue
		}
		n := new(*r.passed[i])
		r.passed = slices.Concat(r.passed[:i], r.passed[i+1:])
		n.Reopen(r.nodes)
		n.Fail(gate.Verdict{Gate: failed.Gate, Problems: wait.Problems{problem}})
		r.keepWorkloadOf(n, problem)
		r.renewals = append(r.renewals, n)
		r.end(n, step.Stopped)
		r.journal.blame(n.String())
		if n.Scope >= step.Own {
			r.done--
			delete(r.Tally.Durations, n.String())
		}
	}
}

// broughtAbout reports a record whose new node has the problem, or for a guard, whose workload has.
func broughtAbout(n *step.Renewal, problem wait.Problem) bool {
	if node := n.NewNode(); node != nil {
		return node.Name == problem.Source.Node
	}
	return slices.ContainsFunc(n.Workloads, func(w drain.Workload) bool { return w.String() == problem.Object })
}

// keepWorkloadOf has a record wait for the workload that fails on its node, whichever node that has come from.
func (r *run) keepWorkloadOf(n *step.Renewal, problem wait.Problem) {
	for _, other := range slices.Concat(r.renewals, r.passed) {
		for _, workload := range other.Workloads {
			if workload.String() == problem.Object {
				n.Workloads = withWorkload(n.Workloads, workload)
			}
		}
	}
}
