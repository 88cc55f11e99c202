package step

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// mayWrite is false in a plan, and in Inspect.
func (p *Pass) mayWrite() bool { return p.view.Probes != nil }

// probeDigest stands for the record's checks that run pods, on one node. It is empty when the record has none.
func (n *Renewal) probeDigest(node *corev1.Node) string {
	probes, _ := gate.ProbesIn(n.Gates)
	if len(probes) == 0 {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, node.UID, probes)))
}

func (n *Renewal) isProbed(node *corev1.Node) bool {
	digest := n.probeDigest(node)
	return digest == "" || digest == n.Probed
}

// probe runs the user's Jobs on a node that has passed the other gates, once.
func (p *Pass) probe(ctx context.Context, n *Renewal, node *selection.Node) (gate.Verdict, error) {
	switch {
	case !p.mayWrite() || n.isProbed(node.Node):
		return gate.Verdict{}, nil
	case n.Phase == Rechecking && p.Renewals.RepairUnderWay(): // its node may be the one that is being drained
		return gate.Verdict{Problems: wait.Problems{{
			Code: check.Running, Object: "The checks of record " + n.ID, Cause: "wait for a repair", Remedy: "Apply again to continue.",
		}}}, nil
	}
	subject := p.subject(n, node)
	subject.Peers = func() []*corev1.Node { return p.peersFor(Renewals{n}) }
	subject.GoesBack = p.goesBack()
	verdict, err := p.checksOf(n).Run(ctx, gate.Probe, p.view, subject)
	if err == nil && verdict.Passed() {
		n.Probed = n.probeDigest(node.Node)
	}
	return verdict, err
}

func (r *Roll) goesBack() bool { return r.RollsBack || r.LeftBehind != nil }

// rehearsalPeers is empty on the way back, which a broken network must not stop.
func (p *Pass) rehearsalPeers() []*corev1.Node {
	if p.goesBack() {
		return nil
	}
	return p.peersFor(p.Renewals.Where(func(n *Renewal) bool { return n.Phase == Admitting && !n.Renewed }))
}

// peersFor puts the records' own old nodes first, then the nodes that are out of date and furthest from their turn, then those
// that the run has renewed, and then the oldest.
func (p *Pass) peersFor(own Renewals) []*corev1.Node {
	const renewed = 1
	inFlight, place := p.Renewals.Nodes(), map[types.UID]int{}
	for i, node := range p.Queue {
		place[node.UID] = renewed + 1 + i
	}
	for _, n := range p.Passed {
		if node := n.NewNode(); node != nil && !health.BeingRemoved(node) {
			place[node.UID] = renewed
		}
	}
	for _, n := range own {
		if !n.TerminationBegan() {
			place[n.UID] = renewed + 1 + len(p.Queue)
		}
	}
	peers := slices.DeleteFunc(slices.Clone(p.Nodes), func(node *corev1.Node) bool {
		leaving := place[node.UID] == 0 && (inFlight.Has(node.UID) || health.BeingRemoved(node))
		leftBehind := p.LeftBehind.Has(node.UID) && place[node.UID] != renewed
		return !kube.NodeReady(node) || kube.IsServerless(node) || leaving || leftBehind || p.isBad(node)
	})
	slices.SortStableFunc(peers, func(a, b *corev1.Node) int {
		return cmp.Or(cmp.Compare(place[b.UID], place[a.UID]), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	return peers
}
