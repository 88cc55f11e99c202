package drain

import (
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	// releasedLabel holds a pod's pod-template-hash while it is out of its ReplicaSet. It is stored on pods, so it never changes.
	releasedLabel = "kubecycle.io/pod-template-hash"
	// adoptionTime is how long a ReplicaSet gets to take a pod back.
	adoptionTime = 20 * time.Second
)

// Released reports a pod that a drain has taken out of its ReplicaSet, so that its replacement starts first.
func Released(pod *corev1.Pod) bool { return metav1.HasLabel(pod.ObjectMeta, releasedLabel) }

func isDeployment(owner metav1.OwnerReference) bool {
	return owner.APIVersion == appsv1.SchemeGroupVersion.String() && owner.Kind == Deployment
}

// ReleasedPods leaves out those that are terminating.
func ReleasedPods(ctx context.Context, client *kube.Client) ([]*corev1.Pod, error) {
	pods, err := client.Pods(ctx, metav1.NamespaceAll, metav1.ListOptions{LabelSelector: releasedLabel})
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }), err
}

// RestorePods gives every released pod back to its ReplicaSet, which then deletes the pod that it has too many. Left
// alone, such a pod would serve its old image for ever. The caller holds the Lease, and no drain of its own is under way.
func RestorePods(ctx context.Context, client *kube.Client, spared ...*corev1.Pod) error {
	return restorePods(ctx, client, func(pod *corev1.Pod) bool { return !IsAmong(spared, pod) })
}

// RestorePodsOn is RestorePods for one node whose drain has ended.
func RestorePodsOn(ctx context.Context, client *kube.Client, node string) error {
	return restorePods(ctx, client, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
}

// IsAmong goes by the pods' UIDs.
func IsAmong(pods []*corev1.Pod, pod *corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(other *corev1.Pod) bool { return other.UID == pod.UID })
}

func restorePods(ctx context.Context, client *kube.Client, chosen func(*corev1.Pod) bool) error {
	pods, err := ReleasedPods(ctx, client)
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !chosen(pod) })
	if err == nil {
		err = wait.Each(ctx, pods, func(ctx context.Context, pod *corev1.Pod) error { return takeBack(ctx, client, pod) })
	}
	return wait.Fail("Cannot give pods back to their ReplicaSets", err)
}

// takeBack evicts the pod if its ReplicaSet is gone, as after a new version of the Deployment.
func takeBack(ctx context.Context, client *kube.Client, pod *corev1.Pod) error {
	hash := labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: pod.Labels[releasedLabel]}
	ofHash := metav1.ListOptions{LabelSelector: hash.String()}
	sets, err := kube.List[*appsv1.ReplicaSet](ctx, "ReplicaSets", client.AppsV1().ReplicaSets(pod.Namespace).List, ofHash)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(sets, func(set *appsv1.ReplicaSet) bool {
		owner := metav1.GetControllerOf(set)
		return set.DeletionTimestamp == nil && owner != nil && owner.Name == WorkloadOf(pod).Name
	})
	if i < 0 {
		return wait.Until(ctx, adoptionTime, func(ctx context.Context) (wait.Problems, error) { return evict(ctx, client, pod, nil) })
	}
	if err := deleteUnavailableFirst(ctx, client, sets[i]); err != nil {
		return err
	}
	err = editPod(ctx, client, pod, func(pod *corev1.Pod) {
		pod.Labels = labels.Merge(pod.Labels, hash)
		delete(pod.Labels, releasedLabel)
		pod.OwnerReferences = slices.DeleteFunc(pod.OwnerReferences, isDeployment)
	})
	if err != nil {
		return err
	}
	// The next eviction must not count on the very pod that the ReplicaSet is about to delete. A controller that takes
	// longer than this is down, and then deletes nothing either.
	_ = wait.Until(ctx, adoptionTime, func(ctx context.Context) (wait.Problems, error) {
		pods, err := activePods(ctx, client, sets[i])
		if len(pods) <= int(*sets[i].Spec.Replicas) {
			return nil, err
		}
		return wait.Problems{{Code: "replicaset_scaling_down", Object: "ReplicaSet " + kube.Key(sets[i]), Cause: "has a pod too many"}}, err
	})
	return nil
}

// deleteUnavailableFirst tells a ReplicaSet which pods to give up. It does not look at minReadySeconds when it scales down,
// and would delete a good pod that shares its node before a replacement that is Ready between two crashes.
func deleteUnavailableFirst(ctx context.Context, client *kube.Client, set *appsv1.ReplicaSet) error {
	minReady := time.Duration(set.Spec.MinReadySeconds) * time.Second
	if minReady == 0 {
		return nil
	}
	pods, err := activePods(ctx, client, set)
	if err != nil {
		return err
	}
	unavailable := slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return kube.PodAvailable(pod, minReady, time.Now()) })
	return wait.Each(ctx, unavailable, func(ctx context.Context, pod *corev1.Pod) error {
		return setDeletionCost(ctx, client, pod, costOfUnavailable)
	})
}

// Of its Ready pods, a ReplicaSet deletes those first that cost least.
const (
	costOfUnavailable  = -math.MaxInt32
	costOfDeregistered = costOfUnavailable + 1
)

func setDeletionCost(ctx context.Context, client *kube.Client, pod *corev1.Pod, cost int) error {
	if pod.Annotations[corev1.PodDeletionCost] == strconv.Itoa(cost) {
		return nil
	}
	return editPod(ctx, client, pod, func(pod *corev1.Pod) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, corev1.PodDeletionCost, strconv.Itoa(cost))
	})
}

func activePods(ctx context.Context, client *kube.Client, set *appsv1.ReplicaSet) ([]*corev1.Pod, error) {
	pods, err := client.Pods(ctx, set.Namespace, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)})
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !kube.PodActive(pod) }), err
}

// editPod applies a pure change to this very pod as it is now. One that is gone is no error.
func editPod(ctx context.Context, client *kube.Client, pod *corev1.Pod, change func(*corev1.Pod)) error {
	pods := client.CoreV1().Pods(pod.Namespace)
	return wait.Retry(ctx, func(ctx context.Context) error {
		live, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil || live.UID != pod.UID {
			return kube.IgnoreNotFound("read pod "+kube.Key(pod), err)
		}
		patch, err := kube.PatchFor(live, change)
		if patch != nil {
			_, err = pods.Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		return kube.IgnoreNotFound("change the labels of pod "+kube.Key(pod), err)
	})
}
