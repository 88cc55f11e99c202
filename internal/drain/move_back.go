package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Stays is the code of a pod that is left on a node which has failed.
const Stays wait.Code = "pod_stays"

// MoveBack takes the pods of some workloads off a node that has failed, as far as that costs nothing that works.
// It returns what it still waits for, and with the code Stays what it leaves. It calls note before it evicts a pod.
func (d *Drainer) MoveBack(
	ctx context.Context, node *corev1.Node, workloads []Workload, note func(context.Context, Workload, *corev1.Pod) error,
) (wait.Problems, error) {
	if d.elapsed == nil {
		d.elapsed = wait.Stopwatch(ctx)
	}
	onNode, err := d.client.PodsOn(ctx, node.Name)
	if err != nil {
		return nil, err
	}
	moved := slices.DeleteFunc(slices.Clone(onNode), func(pod *corev1.Pod) bool {
		stays := d.options.Stays != nil && d.options.Stays(pod)
		return stays || !kube.PodActive(pod) || !slices.ContainsFunc(workloads, func(w Workload) bool { return w.Owns(pod) })
	})
	return d.eachPod(ctx, moved, workloads, func(ctx context.Context, pod *corev1.Pod, group *group) (wait.Problems, error) {
		if reason := d.whyItStays(pod); reason != "" {
			return staysOn(pod, reason), nil
		}
		if problems, err := d.keepOff(ctx, node, pod, onNode); problems != nil || err != nil {
			return staysOn(pod, "it would be scheduled there again"), err
		}
		if kube.PodReady(pod) {
			switch move, problems, err := d.startReplacement(ctx, pod, group); {
			case err != nil:
				return nil, err
			case move == evictAsUsual, move == keepPod:
				return staysOn(pod, "it is Ready, and no other could start first"), nil
			case move != evictReplaced:
				return problems, nil
			}
		}
		if kube.PodReady(pod) && d.HandOver != nil && group.allAreLeaving() {
			if keep, problems, err := d.HandOver(ctx, pod); keep {
				return problems, err
			}
		}
		if err := note(ctx, group.workload, pod); err != nil {
			return nil, err
		}
		return d.evictPod(ctx, pod, group, nil, !kube.PodReady(pod))
	})
}

// whyItStays is empty for a pod that may be moved back.
func (d *Drainer) whyItStays(pod *corev1.Pod) string {
	switch {
	case Protected(pod):
		return "it has the annotation " + DoNotDisrupt
	case !d.options.RuleFor(pod.Namespace, pod.Labels).Evicts():
		return "its rule does not let it be evicted"
	case d.plan.MayWait.Has(pod.UID):
		return "no other node is known to have room for it"
	case !kube.PodReady(pod) && !mayBeDeleted(pod):
		return "it has a volume and has not restarted, so it may be replaying its log"
	}
	return ""
}

// mayBeDeleted reports a pod that is not Ready, unless it has a volume and has not restarted.
func mayBeDeleted(pod *corev1.Pod) bool {
	return !kube.PodReady(pod) && (pod.Status.Phase != corev1.PodRunning || len(ClaimsOf(pod)) == 0 || kube.PodCrashing(pod))
}

// EvictUnready has those of some pods on bad nodes made again that are not Ready, the lowest ordinal first.
// It deletes one whose eviction is refused.
func EvictUnready(ctx context.Context, client *kube.Client, options Options, pods []*corev1.Pod) error {
	for _, pod := range slices.SortedStableFunc(slices.Values(pods), inEvictionOrder) {
		rule := options.RuleFor(pod.Namespace, pod.Labels)
		if !kube.PodActive(pod) || !mayBeDeleted(pod) || Protected(pod) || !rule.Evicts() || len(options.needsConsent(pod, rule)) > 0 {
			continue
		}
		refusal, err := evict(ctx, client, pod, nil)
		if refusal != nil {
			err = client.DeletePod(ctx, pod)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func staysOn(pod *corev1.Pod, reason string) wait.Problems {
	return podProblem(Stays, pod, "stays there, since "+reason, "")
}
