package drain

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// OverlapPatience is how long two budgets may select one pod, as they do while an operator swaps them.
const OverlapPatience = 20 * time.Second

const (
	budgetsOverlap          wait.Code = "budgets_overlap"
	budgetHoldsUnreadyPod   wait.Code = "budget_holds_unready_pod"
	budgetNeedsEveryReplica wait.Code = "budget_needs_every_replica"
	budgetSpent             wait.Code = "budget_spent"
)

// OnlyOverlaps reports refusals that may pass by themselves within OverlapPatience.
func OnlyOverlaps(refusals wait.Problems) bool {
	return len(refusals) > 0 && !slices.ContainsFunc(refusals, func(p wait.Problem) bool { return p.Code != budgetsOverlap })
}

// Budgets holds PodDisruptionBudgets by namespace. It only explains: the API server decides.
type Budgets map[string][]budget

type budget struct {
	*policyv1.PodDisruptionBudget
	// selector is parsed on first use, since a drain needs few of a cluster's budgets.
	selector func() labels.Selector
}

// forbidsEviction reports a budget that says so outright, whatever its workload's size.
func (b budget) forbidsEviction() bool {
	return b.Spec.MaxUnavailable != nil && kube.IsZero(b.Spec.MaxUnavailable) || b.Spec.MinAvailable != nil && b.Spec.MinAvailable.String() == "100%"
}

// Budgets reads those that the drain honours.
func (o Options) Budgets(ctx context.Context, client *kube.Client) (Budgets, error) {
	loaded := Budgets{}
	if o.IgnoreBudgets {
		return loaded, nil
	}
	err := kube.Follow(ctx, client, "PodDisruptionBudgets", client.PolicyV1().PodDisruptionBudgets(""),
		func(pdb *policyv1.PodDisruptionBudget) {
			selector := sync.OnceValue(func() labels.Selector { return selectorOf(pdb) })
			loaded[pdb.Namespace] = append(loaded[pdb.Namespace], budget{pdb, selector})
		})
	return loaded, err
}

// selectorOf ignores a budget whose selector is invalid, as the eviction API does.
func selectorOf(pdb *policyv1.PodDisruptionBudget) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

func (b Budgets) covering(pod *corev1.Pod) []budget {
	if pod.Status.Phase == corev1.PodPending {
		return nil
	}
	return b.selecting(pod.Namespace, pod.Labels)
}

func (b Budgets) selecting(namespace string, podLabels labels.Set) (found []budget) {
	for _, candidate := range b[namespace] {
		if candidate.selector().Matches(podLabels) {
			found = append(found, candidate)
		}
	}
	return found
}

// Cover reports whether pods with these labels have a budget.
func (b Budgets) Cover(namespace string, podLabels labels.Set) bool {
	return len(b.selecting(namespace, podLabels)) > 0
}

// KeepOneReady reports whether a budget stops a drain from evicting the last Ready pod with these labels.
func (b Budgets) KeepOneReady(namespace string, podLabels labels.Set) bool {
	return slices.ContainsFunc(b.selecting(namespace, podLabels), func(each budget) bool { return each.Status.DesiredHealthy > 0 })
}

// Allow says how many pods with these labels their budget lets go now. The name is empty if they have none.
func (b Budgets) Allow(namespace string, podLabels labels.Set) (name string, pods int) {
	for _, each := range b.selecting(namespace, podLabels) {
		return kube.Key(each), int(each.Status.DisruptionsAllowed)
	}
	return "", 0
}

// overlap finds a pod under two budgets, which Kubernetes refuses to evict however long one waits.
func (b Budgets) overlap(pod *corev1.Pod) wait.Problems {
	covering := b.covering(pod)
	if len(covering) < 2 {
		return nil
	}
	var names []string
	for _, each := range covering {
		names = append(names, kube.Key(each))
	}
	return podProblem(budgetsOverlap, pod, "can never be evicted: more than one PodDisruptionBudget selects it ("+wait.Names(names)+")",
		"Change the budgets' selectors so that each pod has at most one.")
}

// block says why the pod's budget does not let it go now, if it does not.
func (b Budgets) block(pod *corev1.Pod) wait.Problems {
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
		return podProblem(budgetHoldsUnreadyPod, pod, "is not Ready and "+notYet,
			"Fix the pod, or set unhealthyPodEvictionPolicy: AlwaysAllow on "+name+", then apply again to continue.")
	case status.ExpectedPods > 0 && status.DesiredHealthy >= status.ExpectedPods:
		remedy := "Scale up the workload of " + name + " or relax the budget, then apply again to continue."
		if CanRunTwice(pod) {
			remedy += "\nIf its Deployment allows a surge and it has no ReadWriteOnce volume, " +
				"drain.start_replacements_first = true moves the pod with no downtime."
		}
		return podProblem(budgetNeedsEveryReplica, pod, "can never be evicted: "+needs, remedy)
	default:
		return podProblem(budgetSpent, pod, notYet,
			"Let the other pods of "+name+" become Ready, or raise drain.timeout, then apply again to continue.")
	}
}
