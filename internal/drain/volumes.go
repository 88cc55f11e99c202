package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// attachedVolumes names the volumes still attached for pods that have left. Terminating the
// machine before they detach keeps those pods waiting six minutes on their next node.
func attachedVolumes(ctx context.Context, client *kube.Client, node string, staying []*corev1.Pod) (wait.Problems, error) {
	var attached []string
	err := kube.Visit(ctx, "VolumeAttachments", client.StorageV1().VolumeAttachments().List, metav1.ListOptions{},
		func(attachment *storagev1.VolumeAttachment) {
			if volume := attachment.Spec.Source.PersistentVolumeName; attachment.Spec.NodeName == node && volume != nil {
				attached = append(attached, *volume)
			}
		})
	if err != nil || len(attached) == 0 {
		return nil, err
	}
	for _, pod := range staying {
		for _, name := range claimsOf(pod) {
			claim, err := client.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
			if err := kube.IgnoreNotFound("read PersistentVolumeClaim "+pod.Namespace+"/"+name, err); err != nil {
				return nil, err
			}
			attached = slices.DeleteFunc(attached, func(volume string) bool { return volume == claim.Spec.VolumeName })
		}
	}
	var problems wait.Problems
	for _, volume := range attached {
		problems = append(problems, wait.Problem{
			Code: "volume_attached", Object: "PersistentVolume " + volume, Cause: "is still attached to node " + node,
			Remedy: "Check the volume's CSI driver, or raise drain.timeout, then apply again to continue.",
		})
	}
	return problems, nil
}

func claimsOf(pod *corev1.Pod) []string {
	var claims []string
	for _, volume := range pod.Spec.Volumes {
		switch {
		case kube.PodFinished(pod):
		case volume.PersistentVolumeClaim != nil:
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			claims = append(claims, ephemeral.VolumeClaimName(pod, &volume))
		}
	}
	return claims
}
