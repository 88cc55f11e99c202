package rollout

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Method is how a drained node is renewed.
type Method interface {
	// String is stored in records, so it never changes.
	String() string
	// pool groups the nodes that are renewed from the same image.
	pool(node Node) string
	// refusals finds nodes that the method cannot renew.
	refusals(ctx context.Context, s *Survey, nodes []Node) (wait.Problems, error)
	// endsMachines reports whether retire is past undoing.
	endsMachines() bool
	retire(ctx context.Context, r *roll, b *batch, members []member) error
	// arrivals says what stands in for the members so far.
	arrivals(ctx context.Context, r *roll, b *batch, members []member) (arrivals, error)
}

// The methods.
var (
	AutoScaling Method = autoScaling{}
	Karpenter   Method = karpenter{}
	External    Method = external{}
	RestartPods Method = restartPods{}
	Annotate    Method = annotate{}
)

// arrivals is what a gate judges.
type arrivals struct {
	// inPlace are members that stay. Each must pass.
	inPlace []Node
	// joined are new nodes, of which need must pass. Others may have joined for other reasons.
	joined []Node
	need   int
	// missing says what is awaited, should fewer than need pass.
	missing wait.Problems
	// final means that no more nodes are coming.
	final bool
	// unregistered are new instances that have no node yet.
	unregistered []string
}

// joinedSince returns the nodes that are newer than the batch.
func (r *roll) joinedSince(ctx context.Context, b *batch) ([]Node, error) {
	listed, err := r.Kube.NodeMetadata(ctx, labels.Everything())
	if err != nil {
		return nil, err
	}
	var joined []member
	for _, item := range listed {
		if b.Since.precedes(item) && !kube.IsServerless(item) && !slices.ContainsFunc(b.Members, func(m member) bool { return m.UID == item.UID }) {
			joined = append(joined, member{NodeRef: kube.RefTo(item)})
		}
	}
	nodes, err := r.living(ctx, joined)
	return slices.DeleteFunc(nodes, func(node Node) bool { return node.DeletionTimestamp != nil }), err
}

// living returns the members whose node still exists.
func (r *roll) living(ctx context.Context, members []member) ([]Node, error) {
	return wait.Collect(ctx, members, func(ctx context.Context, m member) ([]Node, error) {
		node, err := r.Kube.Node(ctx, m.NodeRef)
		if node == nil {
			return nil, err
		}
		return []Node{{Node: node}}, nil
	})
}

func (r *roll) deleteNode(ctx context.Context, node kube.NodeRef) error {
	err := r.Kube.CoreV1().Nodes().Delete(ctx, node.Name, *metav1.NewPreconditionDeleteOptions(string(node.UID)))
	if apierrors.IsConflict(err) { // its name has a successor
		return nil
	}
	return kube.IgnoreNotFound("delete node "+node.Name, err)
}

// keepsMachines is the common part of the methods that end no machine themselves.
type keepsMachines struct{}

func (keepsMachines) pool(Node) string   { return "" }
func (keepsMachines) endsMachines() bool { return false }

func (keepsMachines) refusals(context.Context, *Survey, []Node) (wait.Problems, error) {
	return nil, nil
}

func (keepsMachines) arrivals(ctx context.Context, r *roll, _ *batch, members []member) (arrivals, error) {
	nodes, err := r.living(ctx, members)
	return arrivals{inPlace: nodes}, err
}
