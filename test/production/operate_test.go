//go:build cluster

package production_test

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func instanceOf(node *corev1.Node) string { return path.Base(node.Spec.ProviderID) }

// pinnedTo returns the value that one of the lab's volumes requires of a node's label, if it requires any.
func pinnedTo(volume *corev1.PersistentVolume, label string) string {
	if required := volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0]; required.Key == label {
		return required.Values[0]
	}
	return ""
}

// startAfresh deletes a StatefulSet's claim and its pod, and waits for a new claim. A pod that was made
// while the old claim still existed has to be deleted again, since the controller does not watch claims.
func startAfresh(c *labtest.Cluster, claim *corev1.ObjectReference) {
	c.T.Helper()
	ctx, claims := c.T.Context(), c.Kube.CoreV1().PersistentVolumeClaims(claim.Namespace)
	c.Must(claims.Delete(ctx, claim.Name, metav1.DeleteOptions{}))
	pods, name := c.Kube.CoreV1().Pods(claim.Namespace), strings.TrimPrefix(claim.Name, "data-")
	c.Eventually("claim "+claim.Name+" is made again", func() bool {
		// The pod is read first, so that one which came with the new claim is never deleted.
		pod, podErr := pods.Get(ctx, name, metav1.GetOptions{})
		now, err := claims.Get(ctx, claim.Name, metav1.GetOptions{})
		if err == nil && now.UID != claim.UID {
			return true
		}
		if podErr == nil && (pod.Spec.NodeName != "" || apierrors.IsNotFound(err)) {
			c.Must(kube.IgnoreNotFound("delete pod "+name, pods.Delete(ctx, name, metav1.DeleteOptions{})))
		}
		return false
	})
}
