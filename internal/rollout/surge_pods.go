package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// A group's own load balancers send requests to a surge until it is terminated, so the pods that answer them stay until then.

// keepPodsOnSurges finds those whose predecessors still run on the old node, and returns these. A ReplicaSet that took one back
// now would delete one of the two. It passes over what it cannot read.
func (r *run) keepPodsOnSurges(ctx context.Context) (spared []*corev1.Pod) {
	r.keptOnSurges = nil
	for _, n := range r.renewals.Where(func(n *step.Renewal) bool { return losesSurge(n) && n.Replacement.Name != "" }) {
		pods, _ := r.cluster.PodsOn(ctx, n.Name, n.Replacement.Name)
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !kube.PodReady(pod) || !kube.PodActive(pod) })
		for _, old := range slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !drain.Released(pod) }) {
			onSurge := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
				return pod.Spec.NodeName == n.Name || !drain.WorkloadOf(old).Owns(pod)
			})
			if len(onSurge) == 1 && r.answersOnSurge(ctx, n, onSurge[0]) {
				spared = append(spared, old)
				r.keptOnSurges = append(r.keptOnSurges, onSurge[0])
			}
		}
	}
	return spared
}

func (r *run) isKeptOnSurge(pod *corev1.Pod) bool { return drain.IsAmong(r.keptOnSurges, pod) }

func (r *run) answersOnSurge(ctx context.Context, n *step.Renewal, pod *corev1.Pod) bool {
	own, _ := r.cluster.Balancers.Through(n.By.Balancers(n.Record)).OwnRegistrations(ctx, n.Replacement.Machine)
	return slices.ContainsFunc(own, func(registration balancer.Registration) bool {
		return registration.IsHealthy() && registration.MayNeed(pod)
	})
}

// endKeptPods lets those of a surge stop in good order, once that gets no new requests.
func (r *run) endKeptPods(ctx context.Context, n *step.Renewal) error {
	idle := slices.DeleteFunc(slices.Clone(r.keptOnSurges), func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != n.Replacement.Name || r.answersOnSurge(ctx, n, pod)
	})
	if err := wait.Each(ctx, idle, r.cluster.DeletePod); err != nil {
		return err
	}
	r.keptOnSurges = slices.DeleteFunc(r.keptOnSurges, func(pod *corev1.Pod) bool { return drain.IsAmong(idle, pod) })
	return nil
}
