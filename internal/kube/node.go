package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	// NodePoolLabel is on each of Karpenter's nodes, and a tag on its instance.
	NodePoolLabel = "karpenter.sh/nodepool"
	// ComputeTypeLabel tells Fargate, Auto Mode and hybrid nodes from EC2's.
	ComputeTypeLabel = "eks.amazonaws.com/compute-type"
)

// NodeReady reports whether the kubelet says Ready and the node has a network.
func NodeReady(node *corev1.Node) bool {
	return NodeCondition(node, corev1.NodeReady).Status == corev1.ConditionTrue &&
		NodeCondition(node, corev1.NodeNetworkUnavailable).Status != corev1.ConditionTrue
}

// NodeSilent reports a node whose kubelet has stopped reporting, so that its pods neither start nor stop.
func NodeSilent(node *corev1.Node) bool {
	return NodeCondition(node, corev1.NodeReady).Status == corev1.ConditionUnknown
}

// NodeCondition returns the condition, or an empty one when the node does not report it.
func NodeCondition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// IsControlPlane goes by the role labels of kubeadm, kops and k3s.
func IsControlPlane(node metav1.Object) bool {
	return slices.ContainsFunc([]string{"control-plane", "master", "api-server", "etcd"}, func(role string) bool {
		_, has := node.GetLabels()["node-role.kubernetes.io/"+role]
		return has
	})
}

// IsServerless reports a Fargate or Auto Mode node, whose machine is AWS's to renew.
func IsServerless(node metav1.Object) bool {
	return slices.Contains([]string{"fargate", "auto"}, node.GetLabels()[ComputeTypeLabel])
}

// IsHybrid reports an EKS node on a machine outside AWS.
func IsHybrid(node metav1.Object) bool { return node.GetLabels()[ComputeTypeLabel] == "hybrid" }

// NodeRef names one incarnation of a node: names are reused, UIDs are not.
type NodeRef struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
}

// RefTo returns the reference to a node.
func RefTo(node metav1.Object) NodeRef { return NodeRef{Name: node.GetName(), UID: node.GetUID()} }

// Node returns the node, or nil when that incarnation is gone.
func (c *Client) Node(ctx context.Context, ref NodeRef) (found *corev1.Node, err error) {
	err = wait.Retry(ctx, func(ctx context.Context) error {
		node, err := c.CoreV1().Nodes().Get(ctx, ref.Name, metav1.GetOptions{})
		if err == nil && node.UID == ref.UID {
			found = node
			c.Saw(node)
		}
		return IgnoreNotFound("read node "+ref.Name, err)
	})
	return found, err
}

// EditNode applies a pure change to the node as it is now. A node that is gone is no error.
func (c *Client) EditNode(ctx context.Context, ref NodeRef, change func(*corev1.Node)) error {
	_, err := c.EditedNode(ctx, ref, change)
	return err
}

// EditedNode is EditNode, and returns the node as it then is, or nil.
func (c *Client) EditedNode(ctx context.Context, ref NodeRef, change func(*corev1.Node)) (node *corev1.Node, err error) {
	err = wait.Retry(ctx, func(ctx context.Context) (err error) {
		if node, err = c.Node(ctx, ref); node != nil {
			node, err = c.PatchNode(ctx, node, change)
		}
		return err
	})
	return node, err
}

// PatchNode changes this very version of the node, and returns the next. That is nil if the node is gone.
func (c *Client) PatchNode(ctx context.Context, node *corev1.Node, change func(*corev1.Node)) (*corev1.Node, error) {
	patch, err := PatchFor(node, change)
	if patch == nil {
		return node, err
	}
	changed, err := c.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return nil, IgnoreNotFound("update node "+node.Name, err)
	}
	c.Saw(changed)
	return changed, nil
}
