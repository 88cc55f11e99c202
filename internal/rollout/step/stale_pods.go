package step

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// replaceStalePods lets a DaemonSet that has been corrected reach the node on which it failed, which under OnDelete nothing else would.
// One that is among the criteria has the node repaired instead.
func (p *Pass) replaceStalePods(ctx context.Context, n *Renewal) error {
	node := n.NewNode()
	if node == nil || n.Phase != Rechecking || n.NodeVerdict.Passed() {
		return nil
	}
	daemons, err := p.Cluster.Daemons(ctx)
	if err != nil {
		return err
	}
	pods, err := p.Cluster.PodsOn(ctx, node.Name)
	if err != nil {
		return err
	}
	var failing []types.NamespacedName
	for _, daemon := range daemons {
		key := types.NamespacedName{Namespace: daemon.Namespace, Name: daemon.Name}
		fails := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return daemon.Owns(pod) && !kube.PodReady(pod) })
		if fails && daemon.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType && !slices.Contains(p.Criteria.StaleDaemonSets(), key) {
			failing = append(failing, key)
		}
	}
	return p.Cluster.DeleteStalePods(ctx, failing, node.Name)
}
