package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
)

// claim gives each record at most one new machine, and no machine to two records, so that one healthy replacement
// cannot release several drains. The same zone goes first.
func (r *Rollout) claim(renewals []*renewal) {
	claiming := where(renewals, func(n *renewal) bool { return n.watched() && n.Repairs == "" && !n.seemsAttached() })
	for _, n := range claiming {
		n.seen.replacement = nil
		i := slices.IndexFunc(n.seen.Candidates, func(candidate Node) bool { return candidate.ref().Is(n.Replacement) })
		switch {
		case i >= 0:
			n.take(n.seen.Candidates[i])
		case n.Replacement != Ref{} && n.reachable():
			// What was demanded of the lost one may be what a revert has just given up.
			if n.Replacement, n.Demands, n.checks = (Ref{}), nil, nil; n.covered {
				n.Demands = r.demands()
			}
		}
	}
	// A node that still serves may never need a replacement, so its claim comes last and can be taken from it.
	needing := where(claiming, func(n *renewal) bool { return n.seen.State != Serving })
	serving := where(claiming, func(n *renewal) bool { return n.seen.State == Serving })
	assign(needing, renewals)
	assign(needing, where(renewals, func(n *renewal) bool { return !slices.Contains(serving, n) }))
	for _, n := range serving {
		if n.seen.replacement != nil && isClaimed(needing, *n.seen.replacement) {
			n.Replacement, n.seen.replacement = Ref{}, nil
		}
	}
	assign(serving, renewals)
}

// assign gives those without a claim a candidate that none of the holders has.
func assign(claiming, holders []*renewal) {
	for _, sameZone := range []bool{true, false} {
		for _, n := range claiming {
			for _, candidate := range n.seen.Candidates {
				if n.Replacement == (Ref{}) && (!sameZone || candidate.zone() == n.Zone) && !isClaimed(holders, candidate) {
					n.take(candidate)
				}
			}
		}
	}
}

func (n *renewal) reachable() bool { return !n.seen.Awaited.Has(methodUnreachable) }

func (n *renewal) take(candidate Node) {
	if !n.Replacement.Is(candidate.ref()) && n.seen.State != Serving {
		if !n.silence.Passed() {
			n.vanished++
		}
		n.checks, n.soaking, n.FailedUnder, n.silence = nil, false, "", gate.Verdict{}
	}
	n.Replacement, n.seen.replacement = candidate.ref(), &candidate
}

func isClaimed(renewals []*renewal, candidate Node) bool {
	ref := candidate.ref()
	return slices.ContainsFunc(renewals, func(n *renewal) bool { return n.Replacement.Is(ref) })
}

// release keeps a closed record's replacement from being claimed again. Every other record of the pool has claimed
// what it could in the same look, so its watermark can move up to that look.
func release(done *renewal, renewals []*renewal, nodes []*corev1.Node) {
	if done.Replacement == (Ref{}) || done.seen.State == Serving {
		return
	}
	now := watermarkOf(nodes)
	for _, n := range renewals {
		if n != done && n.Pool == done.Pool {
			n.Since = now
		}
	}
}
