package drain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// budgets holds PodDisruptionBudgets by namespace. It only explains: the API server decides.
type budgets map[string][]budget

type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

func loadBudgets(ctx context.Context, client *kube.Client) (budgets, error) {
	loaded := budgets{}
	err := kube.Visit(ctx, "PodDisruptionBudgets", client.PolicyV1().PodDisruptionBudgets("").List, metav1.ListOptions{},
		func(pdb *policyv1.PodDisruptionBudget) {
			// The eviction API also ignores a budget whose selector is invalid.
			if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil {
				loaded[pdb.Namespace] = append(loaded[pdb.Namespace], budget{pdb, selector})
			}
		})
	return loaded, err
}

func (b budgets) covering(pod *corev1.Pod) []budget {
	if pod.Status.Phase == corev1.PodPending {
		return nil
	}
	var covering []budget
	for _, candidate := range b[pod.Namespace] {
		if candidate.selector.Matches(labels.Set(pod.Labels)) {
			covering = append(covering, candidate)
		}
	}
	return covering
}

// overlap finds a pod under two budgets, which Kubernetes refuses to evict however long one waits.
func (b budgets) overlap(pod *corev1.Pod) wait.Problems {
	covering := b.covering(pod)
	if len(covering) < 2 {
		return nil
	}
	var names []string
	for _, each := range covering {
		names = append(names, kube.Key(each))
	}
	return podProblem("budgets_overlap", pod, "can never be evicted: more than one PodDisruptionBudget selects it ("+wait.Names(names)+")",
		"Change the budgets' selectors so that each pod has at most one.")
}

// block says why the pod's budget does not let it go now, if it does not.
func (b budgets) block(pod *corev1.Pod) wait.Problems {
	covering := b.covering(pod)
	if len(covering) != 1 || covering[0].Status.DisruptionsAllowed > 0 {
		return nil
	}
	pdb, status, name := covering[0], covering[0].Status, kube.Key(covering[0])
	needs := fmt.Sprintf("PodDisruptionBudget %s needs %d of %d replicas", name, status.DesiredHealthy, status.ExpectedPods)
	notYet := fmt.Sprintf("cannot be evicted yet: %s and has %d healthy", needs, status.CurrentHealthy)
	switch {
	case !kube.PodReady(pod):
		policy := pdb.Spec.UnhealthyPodEvictionPolicy
		if (policy != nil && *policy == policyv1.AlwaysAllow) || (status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy) {
			return nil
		}
		return podProblem("budget_holds_unready_pod", pod, "is not Ready and "+notYet,
			"Fix the pod, or set unhealthyPodEvictionPolicy: AlwaysAllow on "+name+", then apply again to continue.")
	case status.ExpectedPods > 0 && status.DesiredHealthy >= status.ExpectedPods:
		return podProblem("budget_needs_every_replica", pod, "can never be evicted: "+needs,
			"Scale up the workload of "+name+" or relax the budget, then apply again to continue.")
	default:
		return podProblem("budget_spent", pod, notYet,
			"Let the other pods of "+name+" become Ready, or raise drain.timeout, then apply again to continue.")
	}
}
