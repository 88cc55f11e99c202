// Package annotate only marks a node for kops rolling-update. A marked node is done.
package annotate

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Method implements rollout.Method.
type Method struct{ rollout.Basic }

// Traits implements rollout.Method.
func (Method) Traits() rollout.Traits {
	traits := rollout.BasicTraits("annotate", rollout.IsMarked)
	traits.Renewing = "marked for kops rolling-update"
	return traits
}

// Renew implements rollout.Method.
func (Method) Renew(ctx context.Context, cluster rollout.Locked, record rollout.Record, _ rollout.MachineState) (wait.Problems, error) {
	return nil, cluster.EditNode(ctx, record.NodeRef, func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, rollout.NeedsUpdate, "")
	})
}
