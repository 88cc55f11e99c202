package drain

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Up to this many nodes, asking for each node's pods is cheaper than listing all pods.
const fewNodes = 10

// Forecast is what would stand in the way of a drain as the cluster is now.
type Forecast struct {
	// Refusals stop a drain before it evicts anything.
	Refusals wait.Problems
	// Delays make a drain wait, at most for its timeout.
	Delays wait.Problems
	// Delayed names the nodes that the delays are on.
	Delayed sets.Set[string]
}

// Inspect reads the nodes' pods and budgets, and changes nothing.
func Inspect(ctx context.Context, client *kube.Client, nodes []*corev1.Node, options Options) (Forecast, error) {
	forecast := Forecast{Delayed: sets.New[string]()}
	if len(nodes) == 0 {
		return forecast, nil
	}
	limits, err := options.budgets(ctx, client)
	if err != nil {
		return forecast, err
	}
	selectors := []string{""}
	if len(nodes) <= fewNodes {
		selectors = nil
		for _, node := range nodes {
			selectors = append(selectors, kube.OnNode(node.Name))
		}
	}
	wanted := sets.New[string]()
	for _, node := range nodes {
		wanted.Insert(node.Name)
		forecast.Refusals = append(forecast.Refusals, protectedNode(node)...)
	}
	for _, selector := range selectors {
		err := kube.Visit(ctx, "pods", client.CoreV1().Pods("").List, metav1.ListOptions{FieldSelector: selector}, func(pod *corev1.Pod) {
			if wanted.Has(pod.Spec.NodeName) && Evictable(pod) && pod.DeletionTimestamp == nil {
				forecast.Refusals = append(forecast.Refusals, options.refusals(pod, limits)...)
				if delays := slices.Concat(protected(pod, time.Now()), limits.block(pod)); len(delays) > 0 {
					forecast.Delays = append(forecast.Delays, delays...)
					forecast.Delayed.Insert(pod.Spec.NodeName)
				}
			}
		})
		if err != nil {
			return forecast, err
		}
	}
	return forecast, nil
}

func (o Options) refusals(pod *corev1.Pod, limits budgets) wait.Problems {
	return slices.Concat(o.needsConsent(pod), limits.overlap(pod))
}

func (o Options) budgets(ctx context.Context, client *kube.Client) (budgets, error) {
	if o.IgnoreBudgets {
		return nil, nil
	}
	return loadBudgets(ctx, client)
}
