package rollout

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// mostCrashing keeps a Baseline within its share of the ConfigMap.
const mostCrashing = 500

// Baseline is what was broken before a roll began, and so is none of its doing. One of the open records holds it, so
// that a retry does not take the roll's own damage for that.
type Baseline struct {
	// Nodes tells those that had joined. NeverReady holds a digest of each of them that no run has seen Ready.
	Nodes      Watermark `json:"nodes"`
	NeverReady []string  `json:"neverReady,omitempty"`
	// Crashing is as health.Crashing gives it. It is nil until a run with a soak has looked.
	Crashing []string `json:"crashing,omitzero"`
}

func digestOf(node *corev1.Node) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(node.UID))) }

// mayHoldBaseline passes over a parked record, which may stay open for weeks, unless a node that was Ready is down.
func (s *state) mayHoldBaseline(n *renewal) bool {
	return n.Step != stepParked || slices.ContainsFunc(s.nodes, func(node *corev1.Node) bool { return s.wasReady.Has(node.UID) && !kube.NodeReady(node) })
}

func (s *state) inheritBaseline() {
	for _, n := range s.renewals {
		if n.Baseline != nil {
			s.baseline = *n.Baseline
		}
	}
	neverReady := sets.New(s.baseline.NeverReady...)
	for _, node := range s.nodes {
		if kube.NodeReady(node) || !s.baseline.Nodes.precedes(node) && !neverReady.Has(digestOf(node)) {
			s.wasReady.Insert(node.UID)
		}
	}
	s.updateBaseline()
}

// updateBaseline adds the nodes that have been Ready since, such as the replacements that have passed.
func (s *state) updateBaseline() {
	s.baseline.Nodes, s.baseline.NeverReady = watermarkOf(s.nodes), nil
	for _, node := range s.nodes {
		if !s.wasReady.Has(node.UID) && !kube.NodeReady(node) {
			s.baseline.NeverReady = append(s.baseline.NeverReady, digestOf(node))
		}
	}
}

// findCrashing reads every pod, so only a run that will soak does.
func (r *run) findCrashing(ctx context.Context) error {
	soaks := gate.Soaks(r.Gates) || slices.ContainsFunc(r.renewals, func(n *renewal) bool { return gate.Soaks(n.Gates) })
	if !soaks || r.baseline.Crashing != nil {
		return nil
	}
	inFlight, settled, crashing := r.inFlight(), sets.New[string](), sets.New[string]()
	for _, node := range r.nodes {
		if kube.NodeReady(node) && !inFlight.Has(node.UID) {
			settled.Insert(node.Name)
		}
	}
	err := r.cluster.VisitPods(ctx, metav1.NamespaceAll, "", func(pod *corev1.Pod) {
		if settled.Has(pod.Spec.NodeName) && crashing.Len() < mostCrashing {
			crashing.Insert(health.Crashing(pod, time.Now())...)
		}
	})
	r.baseline.Crashing = sets.List(crashing)
	return err
}

func (s *state) inFlight() sets.Set[types.UID] { return inFlightOf(s.renewals) }

// inFlightOf holds the nodes of the open records, and their replacements.
func inFlightOf(renewals []*renewal) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, n := range where(renewals, func(n *renewal) bool { return n.phase != closed }) {
		uids.Insert(n.UID, n.Replacement.UID)
	}
	return uids
}

// lostNode was Ready, is not now, and is not being removed. It takes a slot of every window.
type lostNode struct {
	*corev1.Node
	since time.Time
}

func (s *state) noteLostNodes(now time.Time) {
	inFlight, earlier := s.inFlight(), s.lost
	s.lost = nil
	for _, node := range s.nodes {
		switch {
		case kube.NodeReady(node):
			s.wasReady.Insert(node.UID)
		case s.Health.Require != health.Off && s.wasReady.Has(node.UID) && !inFlight.Has(node.UID) && s.Health.Ignore.IsDown(node):
			lost := lostNode{node, now}
			if i := slices.IndexFunc(earlier, func(other lostNode) bool { return other.UID == node.UID }); i >= 0 {
				lost.since = earlier[i].since
			} else {
				s.news = append(s.news, sentence(health.NodeLost(node)))
			}
			s.lost = append(s.lost, lost)
		}
	}
}

func problemsOf(lost []lostNode) (problems wait.Problems) {
	for _, node := range lost {
		problems = append(problems, health.NodeLost(node.Node))
	}
	return problems
}

// giveUpOnLostNodes stops a run whose window the same nodes have filled for the whole of gate_timeout. Each node has its
// own clock, so that one spot reclaim after another is no failure.
func (s *state) giveUpOnLostNodes(now time.Time) {
	overdue := slices.DeleteFunc(slices.Clone(s.lost), func(lost lostNode) bool { return now.Sub(lost.since) < s.GateTimeout })
	if len(overdue) == 0 || !s.mayStart() || slices.ContainsFunc(s.renewals, (*renewal).watched) {
		return
	}
	if i, _ := s.nextNode(len(overdue)); i < 0 {
		gaveUp := wait.Problem{Code: wait.TimedOut, Object: "Gave up", Cause: "after " + s.GateTimeout.String()}
		s.failure = &wait.Failure{Summary: "The cluster has got worse during the roll", Err: append(problemsOf(overdue), gaveUp)}
		s.changed = true
	}
}
