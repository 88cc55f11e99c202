package lab

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// collectAfter lets a watcher see a node go before the pods on it do.
const collectAfter = 500 * time.Millisecond

func (n *Nodes) noteRemoval(name string) {
	n.mu.Lock()
	n.removed[name] = time.Now()
	n.mu.Unlock()
	n.pods.revisit(name)
}

// collect plays the pod garbage collector for a Detailed machine that was removed.
func (n *Nodes) collect(ctx context.Context, pod *corev1.Pod) error {
	n.mu.Lock()
	removed, orphaned := n.removed[pod.Spec.NodeName]
	n.mu.Unlock()
	if !orphaned || n.revisitIn(pod, time.Until(removed.Add(collectAfter))) {
		return nil
	}
	return n.finishDeleting(ctx, pod)
}

// markNotReady plays the node controller, which does so only for a node that it has itself found to be silent.
func (n *Nodes) markNotReady(ctx context.Context, pod *corev1.Pod) error {
	updated := pod.DeepCopy()
	SetReady(&updated.Status, corev1.ConditionFalse)
	timeReadiness(pod, &updated.Status)
	_, err := n.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return ignoreOutdated(err)
}

// waitsForVolumes reports a pod with a CSI volume that is not attached to its node, and queues it to look again.
func (n *Nodes) waitsForVolumes(ctx context.Context, pod *corev1.Pod) (bool, error) {
	core := n.client.CoreV1()
	for _, mounted := range pod.Spec.Volumes {
		if mounted.PersistentVolumeClaim == nil {
			continue
		}
		claim, err := core.PersistentVolumeClaims(pod.Namespace).Get(ctx, mounted.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		volume, err := core.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		attachments, err := n.client.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		if volume.Spec.CSI != nil && !slices.ContainsFunc(attachments.Items, func(a storagev1.VolumeAttachment) bool {
			name := a.Spec.Source.PersistentVolumeName
			return name != nil && *name == volume.Name && a.Spec.NodeName == pod.Spec.NodeName && a.Status.Attached && a.DeletionTimestamp == nil
		}) {
			return n.revisitIn(pod, reconcileEvery), nil
		}
	}
	return false, nil
}

// assignAddress lets a pod appear in EndpointSlices. The range is reserved for documentation, and nothing connects to it.
func (n *Nodes) assignAddress(status *corev1.PodStatus) {
	if status.PodIP == "" {
		status.PodIP = fmt.Sprintf("192.0.2.%d", 1+n.addresses.Add(1)%254)
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	}
}
