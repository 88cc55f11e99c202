package rollout

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// mostTimeouts in a row point to the cluster, and not to some nodes.
const mostTimeouts = 3

// limitAhead is the limit on a run's nodes before their drains are looked at. Nodes that are then skipped must not use it up.
func (s Spec) limitAhead(maxNodes int) int {
	if s.SkipBlocked {
		return 0
	}
	return maxNodes
}

// skipRefused leaves out the nodes that a finding refuses. That finding then blocks nothing.
func (p *Plan) skipRefused() {
	var kept Findings
	var skipped wait.Problems
	nodes := sets.New[string]()
	for _, finding := range p.Findings {
		if finding.Node != "" && slices.Contains([]Kind{Refusal, NoRoom, NoRoomYet, LastNodeRefused}, finding.Kind) {
			skipped = append(skipped, finding.Problem)
			nodes.Insert(finding.Node)
		} else {
			kept = append(kept, finding)
		}
	}
	kept.add(Skipped, skipped...)
	p.Findings = slices.DeleteFunc(kept, func(finding Finding) bool { return finding.Kind == Delay && nodes.Has(finding.Node) })
	p.Nodes = slices.DeleteFunc(p.Nodes, func(node selection.Node) bool { return nodes.Has(node.Name) })
}

// noteSkipped is for the nodes that were refused before the run began.
func (r *run) noteSkipped(refusals wait.Problems) {
	for _, refusal := range refusals {
		if !slices.ContainsFunc(r.Tally.Skipped, func(known wait.Problem) bool { return known.Node == refusal.Node }) {
			r.Tally.Skipped = append(r.Tally.Skipped, refusal)
			r.journal.Add(history.Node{Name: refusal.Node, Outcome: history.Skipped})
			r.total++
		}
	}
}

// skipOrFail is for a node whose step has failed, or has timed out.
func (r *run) skipOrFail(n *step.Renewal, title string, outcome step.Outcome) {
	timedOut := outcome.Problems.Has(wait.TimedOut)
	switch {
	case !r.SkipBlocked || !n.CanBeLeft() || !isBlocked(n, outcome):
	case timedOut && r.timeouts+1 == mostTimeouts:
		outcome.Problems = append(outcome.Problems, wait.Problem{
			Code: "too_many_timeouts", Object: "Node " + n.Name, Cause: fmt.Sprintf("makes %d in a row that have timed out, so it is not skipped", mostTimeouts),
		})
	default:
		if timedOut {
			r.timeouts++
		}
		r.skip(n, outcome.Problems[0])
		return
	}
	r.fail(n, title, outcome.Verdict)
}

// isBlocked reports a drain that has timed out, or a refusal of just this node. No gate has failed then.
func isBlocked(n *step.Renewal, outcome step.Outcome) bool {
	switch {
	case outcome.Unsure, outcome.Gate != "" && (outcome.Gate != gate.CanDrain || n.Phase != step.Admitting):
		return false
	case outcome.Step.IsDrain() && outcome.Problems.Has(wait.TimedOut):
		return true
	}
	return !slices.ContainsFunc(outcome.Problems, func(problem wait.Problem) bool { return problem.Node != n.Name && problem.Code != wait.TimedOut })
}

// skip puts a node back in service. Its record is then like one that an earlier run left, so no node starts until its workloads have recovered.
func (r *run) skip(n *step.Renewal, why wait.Problem) {
	why.Node = n.Name
	r.Tally.Skipped = append(r.Tally.Skipped, why)
	r.journal.Add(history.Node{Name: n.Name, Seconds: seconds(r.elapsed() - r.of(n).began), Outcome: history.Skipped})
	r.tell(n, Event{Doing: "skipped", Waiting: wait.Problems{why}, EventReason: "Skipped"})
	n.Scope = step.Selected
	r.of(n).worked = false
	r.of(n).restartWait()
	r.end(n, step.Rechecking)
}

// lendsSurge reports a node that is back in service, and whose surge the next nodes may use in place of their own.
func (r *run) lendsSurge(n *step.Renewal) bool {
	if n.Phase != step.Parked || n.Seen.State != step.Surplus || n.Seen.Old == nil {
		return false
	}
	return r.SkipBlocked || selection.IsSkipped(n.Seen.Old.Node) || r.roll.RollsBack && !r.bad.Has(n.UID)
}
