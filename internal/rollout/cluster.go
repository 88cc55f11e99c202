package rollout

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Cluster is all that a roll reads of Kubernetes.
type Cluster interface {
	gate.Reader
	Nodes(ctx context.Context) ([]*corev1.Node, error)
	// NodesWithStalePod looks at one node, or at all when only is empty. A DaemonSet that does not exist is an error.
	NodesWithStalePod(ctx context.Context, key types.NamespacedName, only string) (sets.Set[string], error)
	// DaemonSetRevision changes when the pods' content does. A DaemonSet that does not exist is daemonset.ErrNotFound.
	DaemonSetRevision(ctx context.Context, key types.NamespacedName) (string, error)
	// NotRecreatedOn says why the DaemonSet's pod on the node would not come back.
	NotRecreatedOn(ctx context.Context, key types.NamespacedName, node *corev1.Node) (wait.Problems, error)
	Records(ctx context.Context) (map[string]json.RawMessage, error)
}

// Locked is a cluster whose Lease this run holds, and all that a roll writes to it.
type Locked interface {
	Cluster
	// Poll begins one look at the cluster. Its nodes may lag, so they only serve to find those that have joined.
	Poll(ctx context.Context) ([]*corev1.Node, error)
	// NodesChanged signals that another look is worth taking at once.
	NodesChanged() <-chan struct{}
	// StopRequested reports the stop annotation on the Lease.
	StopRequested() (note string, requested bool)

	Probes() *check.Probes
	WriteRecords(ctx context.Context, set map[string]json.RawMessage, remove []string) error
	EditNode(ctx context.Context, ref kube.NodeRef, change func(*corev1.Node)) error
	DeleteNode(ctx context.Context, ref kube.NodeRef) error
	Evacuate(node kube.NodeRef, options evacuate.Options) evacuate.Evacuation
	// RestorePods gives back to their ReplicaSets the pods that any drain took out.
	RestorePods(ctx context.Context) error
	DeleteStalePods(ctx context.Context, key types.NamespacedName, node string) error
	// SettleDaemonSet keeps a split DaemonSet's variants in step with the nodes.
	SettleDaemonSet(ctx context.Context, key types.NamespacedName) error
	Event(ctx context.Context, about corev1.ObjectReference, kind, reason, message string)
}
