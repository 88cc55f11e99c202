// Package annotate only marks a node for kops rolling-update. A marked node is done.
package annotate

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

// Method implements rollout.Method.
type Method struct{ rollout.Basic }

// Procedure has no steps.
func (Method) Procedure() step.Procedure { return step.NewProcedure("annotate") }

// IsDone implements rollout.Method.
func (Method) IsDone(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, selection.NeedsUpdate)
}

// Mark implements rollout.Marking.
func (Method) Mark(ctx context.Context, client *kube.Client, ref kube.NodeRef) (string, error) {
	return "marked for kops rolling-update", client.EditNode(ctx, ref, func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, selection.NeedsUpdate, "")
	})
}
