package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// barring returns the taints that keep a node's pods off its replacement, and that may yet be removed.
func (s *state) barring(n *renewal, replacement *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(n.tolerance.Barring(replacement), func(taint corev1.Taint) bool { return s.lastingTaints.Has(taint.Key) })
}

// awaitsTaints holds a node while its replacement has a start-up taint of the user's own. Nothing tells one from a taint
// that is meant to stay, so after gate_timeout the run takes it for that, and leaves the rest to the placement check.
func (s *state) awaitsTaints(n *renewal, now time.Time) bool {
	if len(n.seen.barring) == 0 {
		return false
	}
	if n.barredSince.IsZero() {
		n.barredSince = now
		n.tell("AwaitingTaint", "waiting for its replacement to lose the taint "+n.seen.barring[0].ToString())
	}
	for _, taint := range n.seen.barring {
		if now.Sub(n.barredSince) >= s.GateTimeout {
			s.lastingTaints.Insert(taint.Key)
		}
	}
	n.since, n.waiting = now, wait.Problems{{
		Code: "node_starting", Object: "Node " + n.Replacement.Name, Cause: "still has the taint " + n.seen.barring[0].ToString(),
		Remedy: "Apply again to continue.",
	}}
	return true
}
