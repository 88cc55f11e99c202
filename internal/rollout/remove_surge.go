package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// removeSurges gives each pool that a stopped record has grown its size back, once the workloads are back on the old nodes.
// Terraform or an autoscaler would otherwise lower the size, and the pool would then choose the node to end.
func (r *run) removeSurges(ctx context.Context) (sentences []string) {
	for _, n := range r.renewals.Where(losesSurge) {
		replacement := n.Replacement.String()
		removed, err := r.removeSurge(ctx, n)
		switch {
		case err != nil:
			sentences = append(sentences, "The surge of "+n.String()+" could not be removed: "+wait.Explain(err)[0].Headline()+".")
		case removed && replacement != "":
			sentences = append(sentences, "The surge "+replacement+" was terminated, and its group has its size again.")
		case removed:
			sentences = append(sentences, "Group "+n.Pool+" has its size again.")
		}
	}
	// A ReplicaSet might otherwise give up the pod on the old node for one of these.
	if err := wait.Each(ctx, r.keptOnSurges, r.cluster.DeletePod); err != nil {
		sentences = append(sentences, "A pod on a surge could not be deleted: "+wait.Explain(err)[0].Headline()+".")
	}
	return sentences
}

func losesSurge(n *step.Renewal) bool {
	return n.Phase == step.Stopped && n.HasGrownPool() && n.CanGoBack()
}

// removeSurge leaves a surge on which a workload still runs.
func (r *run) removeSurge(ctx context.Context, n *step.Renewal) (bool, error) {
	if err := r.observe(ctx, r.cluster, step.Renewals{n}, r.renewals, r.nodes); err != nil || !n.HasGrownPool() {
		return false, err
	}
	if n.Replacement.Name != "" {
		if empty, err := r.awaitEmpty(ctx, n.Replacement.NodeRef); !empty {
			return false, err
		}
	}
	err := wait.Until(ctx, r.GateTimeout, func(ctx context.Context) (wait.Problems, error) {
		problems, err := n.Procedure.RemoveSurge(ctx, r.cluster, n.Record, n.Seen.State)
		if err != nil {
			return nil, err
		}
		return problems, r.endKeptPods(ctx, n)
	})
	if err != nil {
		return false, err
	}
	n.Surge, n.Replacement = false, record.Ref{}
	n.Seen.State, n.Seen.Replacement = step.Serving, nil
	return true, wait.Retry(ctx, r.writeRecords)
}

// awaitEmpty holds a node, waits for the pods that are leaving it, and reports whether none is left that would have to move.
func (r *run) awaitEmpty(ctx context.Context, node kube.NodeRef) (bool, error) {
	if err := r.cluster.EditNode(ctx, node, drain.Holding(drain.Hold)); err != nil {
		return false, err
	}
	var pods []*corev1.Pod
	_, err := wait.AWhile(ctx, r.Drain.Timeout, func(ctx context.Context) (_ wait.Problems, err error) {
		pods, err = r.cluster.PodsOn(ctx, node.Name)
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
			return r.isKeptOnSurge(pod) || !drain.Evictable(pod) || kube.PodFinished(pod) || kube.IsOwnPod(pod.Labels) || kube.Overdue(pod, 0)
		})
		if len(pods) == 0 || slices.ContainsFunc(pods, kube.PodActive) {
			return nil, err
		}
		return wait.Problems{{Code: "pod_terminating", Object: "Pod " + kube.Key(pods[0]), Cause: "is still terminating"}}, err
	})
	return err == nil && len(pods) == 0, err
}
