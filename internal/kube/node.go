package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// NodeReady reports whether the kubelet says Ready and the node has a network.
func NodeReady(node *corev1.Node) bool {
	return NodeCondition(node, corev1.NodeReady).Status == corev1.ConditionTrue &&
		NodeCondition(node, corev1.NodeNetworkUnavailable).Status != corev1.ConditionTrue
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

// IsServerless reports a Fargate, Auto Mode or hybrid node, whose machine is not the cluster owner's to renew through EC2.
func IsServerless(node metav1.Object) bool {
	return slices.Contains([]string{"fargate", "auto", "hybrid"}, node.GetLabels()["eks.amazonaws.com/compute-type"])
}

// NodeRef names one incarnation of a node: names are reused, UIDs are not.
type NodeRef struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
}

// RefTo returns the reference to a node.
func RefTo(node metav1.Object) NodeRef { return NodeRef{Name: node.GetName(), UID: node.GetUID()} }

// Node returns the node, or nil when that incarnation is gone.
func (c *Client) Node(ctx context.Context, ref NodeRef) (*corev1.Node, error) {
	node, err := c.CoreV1().Nodes().Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && node.UID != ref.UID:
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read node %s: %w", ref.Name, err)
	}
	return node, nil
}

// EditNode applies a pure change to the node as it is now. A node that is gone is no error.
func (c *Client) EditNode(ctx context.Context, ref NodeRef, change func(*corev1.Node)) error {
	return wait.Retry(ctx, func(ctx context.Context) error {
		node, err := c.Node(ctx, ref)
		if node == nil {
			return err
		}
		patch, err := PatchFor(node, change)
		if patch == nil {
			return err
		}
		_, err = c.CoreV1().Nodes().Patch(ctx, ref.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return IgnoreNotFound("update node "+ref.Name, err)
	})
}

// PatchFor returns the merge patch that makes a change to this very version of an object,
// or nil when the change changes nothing. Fields that the Go type lacks are not touched,
// unless they lie inside a list that changes.
func PatchFor[T interface {
	metav1.Object
	DeepCopy() T
}](object T, change func(T)) ([]byte, error) {
	changed := object.DeepCopy()
	change(changed)
	before, err := json.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", object.GetName(), err)
	}
	after, err := json.Marshal(changed)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", object.GetName(), err)
	}
	return MergePatch(before, after, object.GetResourceVersion())
}

// MergePatch returns the patch from before to after, which the server accepts only at
// resourceVersion, or nil when they are the same.
func MergePatch(before, after []byte, resourceVersion string) ([]byte, error) {
	if jsonpatch.Equal(before, after) {
		return nil, nil
	}
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err == nil {
		patch, err = jsonpatch.MergeMergePatches(patch, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, resourceVersion))
	}
	if err != nil {
		return nil, fmt.Errorf("build a patch: %w", err)
	}
	return patch, nil
}

// IgnoreNotFound treats a write to an object that is gone as done, and names the action in any other error.
func IgnoreNotFound(action string, err error) error {
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("%s: %w", action, err)
}
