package rollout

import (
	"context"
	"slices"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const karpenterFinalizer = "karpenter.sh/termination"

// karpenter deletes a drained Node, which makes Karpenter end its instance.
type karpenter struct{}

func (karpenter) String() string        { return "karpenter" }
func (karpenter) pool(node Node) string { return node.Labels[kube.NodePoolLabel] }
func (karpenter) endsMachines() bool    { return true }

func (karpenter) refusals(_ context.Context, _ *Survey, nodes []Node) (wait.Problems, error) {
	var problems wait.Problems
	for _, node := range nodes {
		if node.Labels[kube.NodePoolLabel] == "" || !slices.Contains(node.Finalizers, karpenterFinalizer) {
			problems = append(problems, wait.Problem{
				Object: "Node " + node.Name, Cause: "is not Karpenter's, so deleting it would leave its instance running",
				Remedy: `Narrow the roll, as in node_selector = { "` + kube.NodePoolLabel + `" = "default" }.`,
			})
		}
	}
	return problems, nil
}

func (karpenter) retire(ctx context.Context, r *roll, _ *batch, members []member) error {
	return wait.Until(ctx, r.GateTimeout, func(ctx context.Context) (wait.Problems, error) {
		return wait.Gather(ctx, members, func(ctx context.Context, m member) (wait.Problems, error) {
			node, err := r.Kube.Node(ctx, m.NodeRef)
			if node == nil {
				return nil, err
			}
			if node.DeletionTimestamp == nil {
				err = r.deleteNode(ctx, m.NodeRef)
			}
			return wait.Problems{{
				Object: "Node " + m.Name, Cause: "is deleted, but still held by " + strings.Join(node.Finalizers, ", "),
				Remedy: "Check that Karpenter is running, then apply again to continue.",
			}}, err
		})
	})
}

// arrivals requires no new node, since Karpenter launches one only for pods that fit nowhere.
func (k karpenter) arrivals(ctx context.Context, r *roll, b *batch, members []member) (arrivals, error) {
	joined, err := r.joinedSince(ctx, b)
	joined = slices.DeleteFunc(joined, func(node Node) bool { return k.pool(node) != b.Pool })
	return arrivals{joined: joined, need: min(len(joined), len(members)), final: true}, err
}
