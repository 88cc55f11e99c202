package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/schedule"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

// countCanaries proves each pool on whose new nodes a workload runs, or that has none left to move. In the others, a node with
// a workload goes next. It reads every pod, so it does so only between the nodes of a pool that is not proven.
func (r *run) countCanaries(ctx context.Context) error {
	undecided := sets.New[string]()
	for _, node := range r.queue {
		undecided.Insert(node.Pool)
	}
	for _, n := range r.renewals.Where((*step.Renewal).InFlight) {
		undecided.Delete(n.Pool)
	}
	canaries := r.passed.Where(func(n *step.Renewal) bool { return undecided.Has(n.Pool) && !r.proven.Has(n.Pool) && n.IsCanary() })
	if len(canaries) == 0 {
		return nil
	}
	occupied := sets.New[string]()
	err := r.cluster.FollowPods(ctx, func(pod *corev1.Pod) {
		if r.isWorking(pod) {
			occupied.Insert(pod.Spec.NodeName)
		}
	})
	if err != nil {
		return err
	}
	r.proven = r.proven.Clone()
	for _, n := range canaries {
		toMove := slices.ContainsFunc(r.queue, func(node selection.Node) bool { return node.Pool == n.Pool && occupied.Has(node.Name) })
		if node := n.NewNode(); node == nil || occupied.Has(node.Name) || !toMove {
			r.proven.Insert(n.Pool)
		}
	}
	r.hints.Occupied = occupied
	r.queue = slices.Clone(r.queue)
	schedule.Sort(r.queue, r.hints)
	return nil
}

// isWorking reports a pod which shows that its node can run a workload.
func (r *run) isWorking(pod *corev1.Pod) bool { return kube.PodReady(pod) && r.Drain.MustRecover(pod) }
