package nodes

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cnimigration"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

// foreseeingLabels lets the first plan of a CNI switch show the nodes that roll, and what would block that, although
// kubecycle_cni_migration labels them only at apply.
func foreseeingLabels(client *kube.Client, spec rollout.Spec) *step.Cluster {
	cluster := step.Reading(client)
	if matching, set := selection.Find[selection.Matching](spec.Criteria); set {
		cluster.Relabel = func(ctx context.Context, nodes []*corev1.Node) ([]*corev1.Node, error) {
			return cnimigration.AsLabelled(ctx, client, matching.Selector, nodes)
		}
	}
	return cluster
}
