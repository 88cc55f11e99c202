package rollout

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/schedule"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

// The reasons of pending nodes that no criterion gives. They are stored in state, so they never change.
const (
	onlyMarks         = "only to lift the marks of a roll that did not finish"
	onlyAwaited       = "only to check what an earlier roll left"
	unfinished        = "its renewal did not finish"
	failedReplacement = "a replacement that has not passed its checks"
	// No run changes these two.
	LeftPending = "left out of date until its kubelet reports again"
	leftSkipped = "left out of date while it has the annotation " + selection.SkipAnnotation
)

// StaysPending reports an entry of Pending that no run removes.
func StaysPending(reason string) bool { return reason == LeftPending || reason == leftSkipped }

// MayRenew reports whether a plan that showed this entry of Pending has said that the node may be disrupted.
func MayRenew(reason string) bool {
	return reason != "" && reason != onlyMarks && reason != onlyAwaited && !StaysPending(reason)
}

// Pending maps each node that a run would act on, or wait for, to the reason.
func (s *Status) Pending() map[string]string {
	pending := map[string]string{}
	for _, node := range s.skipped {
		pending[node.Name] = LeftPending
		if selection.IsSkipped(node.Node) {
			pending[node.Name] = leftSkipped
		}
	}
	for _, name := range s.Cordoned {
		pending[name] = onlyMarks
	}
	for _, open := range s.Records {
		switch {
		case open.Intent == Finish:
			pending[open.Node] = unfinished
		case open.Intent != Leave && pending[open.Node] != unfinished:
			pending[open.Node] = onlyAwaited
		}
	}
	for _, open := range s.Records {
		if open.Intent != Accept && open.Replacement != "" && (open.Repair || open.fails()) {
			pending[open.Replacement] = failedReplacement
		}
	}
	for _, node := range s.Outdated {
		pending[node.Name] = node.Reason
	}
	return pending
}

// Complete reports that no node is pending, and that nothing refuses the roll's arguments.
func (s *Status) Complete() bool { return len(s.Pending()) == 0 && len(s.Findings.Refusals()) == 0 }

// AtMost counts the nodes that a run may disrupt, or finish with, if these turn out to be out of date.
func (s *Status) AtMost(nodes []selection.Node, maxNodes int) int {
	own, repairs := sets.New[string](), sets.New[string]()
	for _, open := range s.Records {
		if open.Intent == Finish {
			own.Insert(open.Node)
		}
		if open.Repair {
			repairs.Insert(open.Replacement)
		}
	}
	begun := own.Union(repairs)
	fresh := len(slices.DeleteFunc(selection.Names(nodes), begun.Has))
	if maxNodes > 0 {
		fresh = min(fresh, max(0, maxNodes-own.Len()+s.finishedAfterRollback()))
	}
	return begun.Len() + fresh
}

// finishedAfterRollback counts the run's own records that do not count against its limit, which the bad nodes must have to themselves.
func (s *Status) finishedAfterRollback() int {
	if s.Rollback == nil {
		return 0
	}
	return len(s.renewals.Where(func(n *step.Renewal) bool { return n.Scope >= step.Own && !s.Rollback.Bad.Has(n.UID) }))
}

// nodesOfOneRun returns those of some outdated nodes that earlier runs began, and as many others as mayTake and the limit allow. Total
// also counts the records that the run finishes with no queue.
func (s *Status) nodesOfOneRun(outdated []selection.Node, maxNodes int, mayTake func(selection.Node) bool) (queue []selection.Node, total int) {
	begun := sets.New[string]()
	for _, n := range s.renewals.Where(isDue) {
		begun.Insert(n.Name)
	}
	total = len(s.renewals.Where(func(n *step.Renewal) bool { return n.Scope >= step.Own }))
	limit := maxNodes + s.finishedAfterRollback()
	for _, node := range outdated {
		switch {
		case begun.Has(node.Name):
			queue = append(queue, node)
		case mayTake(node) && (maxNodes == 0 || total < limit):
			queue = append(queue, node)
			total++
		}
	}
	return queue, total
}

// pacesOf gives those of the selected nodes' pools.
func (r *Rollout) pacesOf(s *Status) schedule.Paces {
	sizes := map[string]int{}
	for _, node := range s.Selected {
		sizes[node.Pool]++
	}
	paces := schedule.Paces{}
	for pool, size := range sizes {
		paces[pool] = r.pace(r.By, size)
	}
	return paces
}
