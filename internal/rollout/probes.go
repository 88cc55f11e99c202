package rollout

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// probeDigest stands for the record's checks that run pods, on one node. It is empty when the record has none.
func (n *renewal) probeDigest(node *corev1.Node) string {
	probes, _ := gate.ProbesIn(n.Gates)
	if len(probes) == 0 {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, node.UID, probes)))
}

func (n *renewal) isProbed(node *corev1.Node) bool {
	digest := n.probeDigest(node)
	return digest == "" || digest == n.Probed
}

// probe runs the user's Jobs on a node that has passed the other gates, once. A plan cannot.
func (j judgement) probe(ctx context.Context, node *Node) (gate.Verdict, error) {
	n := j.n
	switch {
	case j.run == nil || n.isProbed(node.Node):
		return gate.Verdict{}, nil
	case n.phase == checking && j.run.repairUnderWay(): // its node may be the one that is being drained
		return gate.Verdict{Problems: wait.Problems{{
			Code: check.Running, Object: "The checks of record " + n.ID, Cause: "wait for a repair", Remedy: "Apply again to continue.",
		}}}, nil
	}
	subject := j.subject(n, node)
	subject.Peers = j.run.peersFor(n)
	verdict, err := n.checks.Run(ctx, gate.Probe, j.gates, subject)
	if err == nil && verdict.Passed() {
		n.Probed = n.probeDigest(node.Node)
	}
	return verdict, err
}

// peersFor puts the record's own old node first, then the nodes that are out of date and furthest from their turn, then the oldest.
func (s *state) peersFor(n *renewal) []*corev1.Node {
	inFlight, place := s.inFlight(), map[types.UID]int{}
	for i, node := range s.queue {
		place[node.UID] = i + 1
	}
	if !n.left() {
		place[n.UID] = len(s.queue) + 1
	}
	peers := slices.DeleteFunc(slices.Clone(s.nodes), func(node *corev1.Node) bool {
		return !kube.NodeReady(node) || kube.IsServerless(node) || place[node.UID] == 0 && (inFlight.Has(node.UID) || health.BeingRemoved(node))
	})
	slices.SortStableFunc(peers, func(a, b *corev1.Node) int {
		return cmp.Or(cmp.Compare(place[b.UID], place[a.UID]), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	return peers
}

// removeLeftProbes removes the Jobs of a run that was killed. It asks for no permission where no check runs pods.
func (r *run) removeLeftProbes(ctx context.Context) error {
	definitions := slices.Clone(r.Gates)
	records, _ := decode(r.stored, nil) // also the accepted ones
	for _, record := range records {
		definitions = append(definitions, record.Gates...)
	}
	_, namespaces := gate.ProbesIn(definitions)
	for _, namespace := range sets.List(sets.New(namespaces...)) {
		if err := r.cluster.Probes().RemoveLeftovers(ctx, namespace); err != nil {
			return wait.Fail("Cannot remove the Jobs of earlier checks", err)
		}
	}
	return nil
}
