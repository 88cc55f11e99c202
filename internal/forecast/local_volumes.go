package forecast

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	listVolumes      = "list persistentvolumes"
	volumesUnchecked = "nothing checks for local volumes that would be lost with their node, or for the zones of volumes"
)

// checkLocalVolumes refuses a node whose machine would end with the only copy of a volume, mounted or not.
func (in *inspection) checkLocalVolumes(ctx context.Context) error {
	ending := slices.DeleteFunc(in.Request.nodes(), func(node Node) bool { return node.Fate == placement.Returns })
	asked := in.Drain.DeletesLocalVolumes()
	if len(ending) > 0 && in.volumesDenied != nil {
		return in.skip(in.volumesDenied, asked, listVolumes, volumesUnchecked)
	}
	if !slices.ContainsFunc(ending, func(node Node) bool { return len(in.local[node.Name]) > 0 }) {
		return nil
	}
	claims := map[types.NamespacedName]*corev1.PersistentVolumeClaim{}
	err := kube.Visit(ctx, "PersistentVolumeClaims", in.client.CoreV1().PersistentVolumeClaims("").List, metav1.ListOptions{},
		func(claim *corev1.PersistentVolumeClaim) {
			claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim
		})
	if err != nil {
		return in.skip(err, asked, "list persistentvolumeclaims", "nothing checks for local volumes that would be lost with their node")
	}
	for _, node := range ending {
		for _, volume := range in.local[node.Name] {
			key, _ := placement.ClaimOf(volume)
			if claim := claims[key]; claim != nil && claim.Spec.VolumeName == volume.Name && !ownedByPod(claim) {
				in.judgeLocalVolume(node.Name, volume, claim)
			}
		}
	}
	return nil
}

// ownedByPod reports the claim of an ephemeral volume, whose data never outlives the pod.
func ownedByPod(claim *corev1.PersistentVolumeClaim) bool {
	owner := metav1.GetControllerOf(claim)
	return owner != nil && owner.Kind == "Pod"
}

func (in *inspection) judgeLocalVolume(node string, volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
	key, _ := placement.ClaimOf(volume)
	object := "PersistentVolume " + volume.Name + " of claim " + key.String()
	if claim.DeletionTimestamp == nil && !in.givenUp(key, claim.Labels) {
		in.Refusals = append(in.Refusals, wait.Problem{
			Code: "local_volume", Object: object, Cause: "is stored on node " + node + ", and its data would be lost with that node",
			Remedy: "Move the data first. If it may be lost, add a rule with delete_local_volumes = true " +
				"for its pods or its claim to drain.rules.",
		})
		return
	}
	in.Plan.LocalClaims = append(in.Plan.LocalClaims, claim)
	in.DataLoss = append(in.DataLoss, wait.Problem{
		Code: "local_volume_deleted", Object: object, Cause: "will be lost with node " + node + ", and the claim will be deleted",
	})
}

// givenUp reports a claim that a rule gives up by its own labels, or by those of a pod that names it.
func (in *inspection) givenUp(claim types.NamespacedName, claimLabels labels.Set) bool {
	return slices.ContainsFunc(append([]labels.Set{claimLabels}, in.users[claim]...), func(each labels.Set) bool {
		return in.Drain.RuleFor(claim.Namespace, each).DeleteLocalVolumes
	})
}
