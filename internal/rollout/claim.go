package rollout

import (
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

// claim gives each of some records at most one new machine, and no machine to two of all, so that one healthy replacement
// cannot stand for several nodes. The same zone goes first.
func claim(some, all step.Renewals, criteria selection.Criteria) {
	claiming := some.Where(func(n *step.Renewal) bool { return n.Repairs == "" && !n.SurgePending() })
	for _, n := range claiming {
		renewClaim(n, criteria)
	}
	// A node that still serves may never need a replacement, so its claim comes last and can be taken from it.
	needing := claiming.Where(func(n *step.Renewal) bool { return n.Seen.State != step.Serving })
	serving := claiming.Where(func(n *step.Renewal) bool { return n.Seen.State == step.Serving })
	assign(needing, all)
	assign(needing, all.Where(func(n *step.Renewal) bool { return !slices.Contains(serving, n) }))
	for _, n := range serving {
		if n.Seen.Replacement != nil && needing.Claims(*n.Seen.Replacement) {
			n.Replacement = record.Ref{}
			n.Seen.Replacement = nil
		}
	}
	assign(serving, all)
}

// renewClaim keeps a record's claim for as long as the machine is on offer.
func renewClaim(n *step.Renewal, criteria selection.Criteria) {
	n.Seen.Replacement = nil
	i := slices.IndexFunc(n.Seen.Candidates, func(candidate selection.Node) bool { return candidate.Ref().Is(n.Replacement) })
	switch {
	case i >= 0:
		n.Claim(n.Seen.Candidates[i])
	case n.Replacement != record.Ref{} && !n.Seen.Awaited.Has(methodUnreachable):
		n.LoseReplacement()
		if n.Scope >= step.Selected {
			n.Demands = criteria.Demands()
		}
	}
}

// assign gives those without a claim a candidate that none of the holders has.
func assign(claiming, holders step.Renewals) {
	for _, sameZone := range []bool{true, false} {
		for _, n := range claiming {
			for _, candidate := range n.Seen.Candidates {
				if n.Replacement == (record.Ref{}) && (!sameZone || candidate.Zone() == n.Zone) && !holders.Claims(candidate) {
					n.Claim(candidate)
				}
			}
		}
	}
}

// spendReplacement keeps a closed record's replacement from being claimed again. Every other record of the pool has claimed
// what it could when it was last observed, so its watermark can move up to then.
func spendReplacement(closed *step.Renewal, others step.Renewals) {
	if closed.Replacement == (record.Ref{}) || closed.Seen.State == step.Serving {
		return
	}
	for _, n := range others.Where(func(n *step.Renewal) bool { return n.Pool == closed.Pool }) {
		seen := n.Seen.Nodes
		if !n.Watched() {
			seen = closed.Seen.Nodes
		}
		n.Since = n.Since.Merge(record.WatermarkOf(seen))
		if spent := closed.Seen.Replacement; spent != nil && spent.Node != nil && n.Since.Precedes(spent.Node) { // its step has been slow
			n.Since.UIDs = append(slices.Clip(n.Since.UIDs), spent.UID)
		}
	}
}
