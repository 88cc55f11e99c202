package evacuate

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
)

// Shares are the volumes that a pod of the cluster may serve to others. A client that outlives its server cannot unmount,
// and so never ends.
type Shares struct {
	claims sets.Set[types.NamespacedName]
}

// FindShares only reads.
func FindShares(ctx context.Context, client *kube.Client) (Shares, error) {
	shares := Shares{claims: sets.New[types.NamespacedName]()}
	err := kube.Visit(ctx, "PersistentVolumes", client.CoreV1().PersistentVolumes().List, metav1.ListOptions{}, func(volume *corev1.PersistentVolume) {
		spec := volume.Spec
		overNetwork := spec.NFS != nil || spec.CephFS != nil || spec.Glusterfs != nil || spec.ISCSI != nil || isShareDriver(spec.CSI)
		if claim, bound := placement.ClaimOf(volume); bound && (overNetwork || !placement.OneNodeAtATime(volume)) {
			shares.claims.Insert(claim)
		}
	})
	return shares, err
}

// isShareDriver tells a file share whose claim asks for one node only, as many charts do.
func isShareDriver(source *corev1.CSIPersistentVolumeSource) bool {
	return source != nil && slices.ContainsFunc([]string{"nfs", "smb", "cephfs"}, func(name string) bool { return strings.Contains(source.Driver, name) })
}

// HasClient reports a pod that mounts one.
func (s Shares) HasClient(pod *corev1.Pod) bool {
	inline := slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.NFS != nil || volume.CephFS != nil || volume.Glusterfs != nil || volume.ISCSI != nil
	})
	return inline || slices.ContainsFunc(drain.ClaimsOf(pod), func(name string) bool {
		return s.claims.Has(types.NamespacedName{Namespace: pod.Namespace, Name: name})
	})
}
