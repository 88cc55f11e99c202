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
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// mostCrashing keeps a baseline within its share of the ConfigMap.
const mostCrashing = 500

// baseline tells what the roll has broken from what was broken before it.
type baseline struct {
	record.Baseline
	// wasReady holds the nodes that were Ready as the roll began, or have been since.
	wasReady sets.Set[types.UID]
	lost     []lostNode
}

// lostNode was Ready, is not now, and is not being removed.
type lostNode struct {
	*corev1.Node
	since time.Duration
}

func digestOf(node *corev1.Node) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(node.UID))) }

func inheritBaseline(status *Status) baseline {
	b := baseline{wasReady: sets.New[types.UID]()}
	for _, n := range status.renewals {
		if n.Baseline != nil {
			b.Baseline = *n.Baseline
		}
	}
	neverReady := sets.New(b.NeverReady...)
	for _, node := range status.nodes {
		if kube.NodeReady(node) || !b.Nodes.Precedes(node) && !neverReady.Has(digestOf(node)) {
			b.wasReady.Insert(node.UID)
		}
	}
	b.update(status.nodes)
	return b
}

// update adds the nodes that have been Ready since, such as the replacements that have passed.
func (b *baseline) update(nodes []*corev1.Node) {
	b.Nodes, b.NeverReady = record.WatermarkOf(nodes), nil
	for _, node := range nodes {
		if !b.wasReady.Has(node.UID) && !kube.NodeReady(node) {
			b.NeverReady = append(b.NeverReady, digestOf(node))
		}
	}
}

// mayBeHeldBy passes over a parked record, which may stay open for weeks, unless a node that was Ready is down.
func (b *baseline) mayBeHeldBy(open record.Record, nodes []*corev1.Node) bool {
	return open.Stage != record.Parked || slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return b.wasReady.Has(node.UID) && !kube.NodeReady(node) })
}

// findCrashing reads every pod, so only a run that will soak does.
func (r *run) findCrashing(ctx context.Context) error {
	soaks := r.roll.Procedure.Drains() && gate.Soaks(r.roll.Gates) || r.renewals.Any(func(n *step.Renewal) bool { return gate.Soaks(n.Gates) })
	if !soaks || r.roll.RollsBack || r.baseline.Crashing != nil {
		return nil
	}
	inFlight, untouched, crashing := r.renewals.Nodes(), sets.New[string](), sets.New[string]()
	for _, node := range r.nodes {
		if kube.NodeReady(node) && !inFlight.Has(node.UID) {
			untouched.Insert(node.Name)
		}
	}
	err := r.cluster.VisitPods(ctx, metav1.NamespaceAll, "", func(pod *corev1.Pod) {
		if untouched.Has(pod.Spec.NodeName) && crashing.Len() < mostCrashing {
			crashing.Insert(health.Crashing(pod, time.Now())...)
		}
	})
	r.baseline.Crashing = sets.List(crashing)
	return err
}

func (r *run) noteLostNodes() {
	b, inFlight := &r.baseline, r.renewals.Nodes()
	earlier := b.lost
	b.lost = nil
	for _, node := range r.nodes {
		if kube.NodeReady(node) {
			b.wasReady.Insert(node.UID)
			continue
		}
		if r.Health.Require == health.Off || !b.wasReady.Has(node.UID) || inFlight.Has(node.UID) || r.bad.Has(node.UID) || !r.Health.Ignore.IsDown(node) {
			continue
		}
		lost := lostNode{node, r.elapsed()}
		if i := slices.IndexFunc(earlier, func(other lostNode) bool { return other.UID == node.UID }); i >= 0 {
			lost.since = earlier[i].since
		} else {
			r.events = append(r.events, Event{Doing: health.NodeLost(node).Headline()})
		}
		b.lost = append(b.lost, lost)
	}
}

func problemsOf(lost []lostNode) (problems wait.Problems) {
	for _, node := range lost {
		problems = append(problems, health.NodeLost(node.Node))
	}
	return problems
}

// giveUpOnLostNodes stops a run whose slots the same nodes have filled for the whole of gate_timeout. Each node has its
// own clock, so that one spot reclaim after another is no failure.
func (r *run) giveUpOnLostNodes() {
	overdue := slices.DeleteFunc(slices.Clone(r.baseline.lost), func(lost lostNode) bool { return r.elapsed()-lost.since < r.GateTimeout })
	if len(overdue) == 0 || !r.mayStart() || r.renewals.Any((*step.Renewal).Watched) {
		return
	}
	if i, _ := r.schedule(len(overdue)).Next(); i < 0 {
		r.failure = &wait.Failure{Summary: "The cluster has got worse during the roll", Err: append(problemsOf(overdue), gaveUp(r.GateTimeout))}
	}
}
