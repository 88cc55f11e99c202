package rollout

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

type annotate struct{ keepsMachines }

func (annotate) String() string { return "annotate" }

func (annotate) retire(ctx context.Context, r *roll, _ *batch, members []member) error {
	return wait.Each(ctx, members, func(ctx context.Context, m member) error {
		return r.Kube.EditNode(ctx, m.NodeRef, func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, needsUpdate, "") })
	})
}

// annotate needs no drain, gate or record: a marked node is done.
func (r *roll) annotate(ctx context.Context, nodes []Node) error {
	if len(nodes) == 0 {
		return nil
	}
	b := r.newBatch(nodes, 0)
	if err := r.retire(ctx, b, b.Members); err != nil {
		return err
	}
	r.tell(ctx, b, "Marked", "marked for kops rolling-update")
	return nil
}
