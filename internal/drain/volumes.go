package drain

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// AttachedVolumes names the volumes still attached to the nodes for pods that have left. Terminating the
// machine before they detach keeps those pods waiting six minutes on their next node.
func AttachedVolumes(ctx context.Context, client *kube.Client, nodes ...string) (wait.Problems, error) {
	wanted, attached := sets.New(nodes...), map[string][]string{}
	err := kube.Follow(ctx, client, "VolumeAttachments", client.StorageV1().VolumeAttachments(),
		func(attachment *storagev1.VolumeAttachment) {
			if node, volume := attachment.Spec.NodeName, attachment.Spec.Source.PersistentVolumeName; wanted.Has(node) && volume != nil {
				attached[node] = append(attached[node], *volume)
			}
		})
	if err != nil {
		return nil, err
	}
	return wait.Gather(ctx, slices.Sorted(maps.Keys(attached)), func(ctx context.Context, node string) (wait.Problems, error) {
		return unusedOn(ctx, client, node, attached[node])
	})
}

func unusedOn(ctx context.Context, client *kube.Client, node string, attached []string) (wait.Problems, error) {
	staying, err := client.PodsOn(ctx, node)
	if err != nil {
		return nil, err
	}
	for _, pod := range slices.DeleteFunc(staying, kube.PodFinished) {
		for _, name := range ClaimsOf(pod) {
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

// ClaimsOf names the PersistentVolumeClaims that a pod mounts.
func ClaimsOf(pod *corev1.Pod) []string {
	var claims []string
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			claims = append(claims, ephemeral.VolumeClaimName(pod, &volume))
		}
	}
	return claims
}

func (d *Drainer) noteClaims(pods []*corev1.Pod) {
	for _, pod := range pods {
		if !d.client.IsWatching() || d.seen.Has(pod.UID) {
			continue
		}
		for _, name := range ClaimsOf(pod) {
			d.unreadClaims.Insert(types.NamespacedName{Namespace: pod.Namespace, Name: name})
		}
	}
}

// readVolumes reads the volumes of the drained pods live. The check for local volumes before the node is terminated uses
// a watch, which then cannot lack one of them however far it lags.
func (d *Drainer) readVolumes(ctx context.Context) error {
	err := wait.Each(ctx, d.unreadClaims.UnsortedList(), func(ctx context.Context, key types.NamespacedName) error {
		claim, err := d.client.CoreV1().PersistentVolumeClaims(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		if err == nil && claim.Spec.VolumeName != "" { // the roles may list volumes, but not get them
			byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, claim.Spec.VolumeName).String()}
			err = kube.Visit(ctx, "PersistentVolumes", d.client.CoreV1().PersistentVolumes().List, byName, func(volume *corev1.PersistentVolume) {
				d.client.Saw(volume)
			})
		}
		return kube.IgnoreNotFound("read the volume of PersistentVolumeClaim "+key.String(), err)
	})
	if err == nil {
		d.unreadClaims.Clear()
	}
	return err
}
