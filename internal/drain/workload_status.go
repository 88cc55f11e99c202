package drain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// justEnded is how long a pod that a kubelet has ended explains why its workload is short.
const justEnded = 30 * time.Second

// WorkloadStatus has no pods, and wants none, for a workload that is gone.
type WorkloadStatus struct {
	Workload
	// Desired is what it had Ready before the drain, for a controller that does not say.
	Desired int
	// Pods are neither finished nor terminating. Released run outside their ReplicaSet, and are not among them.
	Pods, Released []*corev1.Pod
	MinReady       time.Duration
	// CannotCreate is what the controller reports of a pod that it has failed to make.
	CannotCreate string
	// Ended is the pod that a kubelet has ended last, or nil.
	Ended *corev1.Pod
	// notHealthy is as Targets gives it, for Pods.
	notHealthy map[types.UID]string
	// Each of these is nil for any other kind.
	deployment  *appsv1.Deployment
	statefulSet *appsv1.StatefulSet
}

// Status counts pods itself, since the workload's own status may not show the evictions yet. Targets may be nil.
func (w Workload) Status(ctx context.Context, client *kube.Client, targets Targets) (WorkloadStatus, error) {
	status := WorkloadStatus{Workload: w}
	selector, exists, err := status.readSpec(ctx, client)
	if err != nil || !exists {
		return WorkloadStatus{Workload: w}, kube.IgnoreNotFound("read "+w.String(), err)
	}
	err = client.VisitPods(ctx, w.Namespace, selector, func(pod *corev1.Pod) {
		switch {
		case !w.Owns(pod):
		case !kube.PodActive(pod):
			status.noteEnded(pod)
		case Released(pod):
			status.Released = append(status.Released, pod)
		default:
			status.Pods = append(status.Pods, pod)
		}
	})
	if left := len(status.Pods); err == nil && w.IsUnscaled() && left < w.Ready && w.wantsFewer(ctx, client, left) {
		status.Desired = left
	}
	if err == nil && targets != nil {
		status.notHealthy, err = targets.NotHealthy(ctx, status.Pods)
	}
	return status, err
}

func (s *WorkloadStatus) noteEnded(pod *corev1.Pod) {
	if _, ended := kube.EndedByKubelet(pod); ended && (s.Ended == nil || s.Ended.CreationTimestamp.Before(&pod.CreationTimestamp)) {
		s.Ended = pod
	}
}

// IsUnscaled reports a controller that does not say how many pods it wants.
func (w Workload) IsUnscaled() bool {
	return w.Scale == "" && (w.APIVersion != "" || !slices.Contains([]string{Deployment, StatefulSet, ReplicaSet}, w.Kind))
}

func (s *WorkloadStatus) readSpec(ctx context.Context, client *kube.Client) (selector string, exists bool, err error) {
	take := func(replicas *int32, minReadySeconds int32, pods *metav1.LabelSelector) {
		s.Desired = int(ptr.Deref(replicas, 0))
		s.MinReady = time.Duration(minReadySeconds) * time.Second
		selector, exists = metav1.FormatLabelSelector(pods), replicas != nil
	}
	switch apps := client.AppsV1(); {
	case s.Scale != "":
		scale, err := getJSON[autoscalingv1.Scale](ctx, client, s.Scale)
		s.Desired = int(scale.Spec.Replicas)
		return scale.Status.Selector, true, err
	case s.IsUnscaled():
		s.Desired = s.Workload.Ready
		return "", true, nil
	case s.Kind == Deployment: // the roles may list Deployments, but not get them
		byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, s.Name).String()}
		err = kube.Visit(ctx, "Deployments", apps.Deployments(s.Namespace).List, byName, func(found *appsv1.Deployment) {
			s.deployment = found
			s.CannotCreate = deploymentCondition(found, appsv1.DeploymentReplicaFailure).Message
			take(found.Spec.Replicas, found.Spec.MinReadySeconds, found.Spec.Selector)
		})
	case s.Kind == StatefulSet:
		s.statefulSet, err = apps.StatefulSets(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{})
		take(s.statefulSet.Spec.Replicas, s.statefulSet.Spec.MinReadySeconds, s.statefulSet.Spec.Selector)
	default:
		var set *appsv1.ReplicaSet
		set, err = apps.ReplicaSets(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{})
		take(set.Spec.Replicas, set.Spec.MinReadySeconds, set.Spec.Selector)
	}
	return selector, exists, err
}

func deploymentCondition(deployment *appsv1.Deployment, kind appsv1.DeploymentConditionType) appsv1.DeploymentCondition {
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return appsv1.DeploymentCondition{}
}

func count(pods []*corev1.Pod, is func(*corev1.Pod) bool) (n int) {
	for _, pod := range pods {
		if is(pod) {
			n++
		}
	}
	return n
}

// Ready leaves out the released pods.
func (s WorkloadStatus) Ready() int { return count(s.Pods, kube.PodReady) }

func (s WorkloadStatus) readyOn(node string) int {
	return count(slices.Concat(s.Pods, s.Released), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node && kube.PodReady(pod) })
}

// Available counts the pods that have been Ready for minReadySeconds and get their requests, on any node but the one that is leaving.
func (s WorkloadStatus) Available(leaving string, now time.Time) int {
	ready := slices.DeleteFunc(slices.Clone(s.Pods), func(pod *corev1.Pod) bool {
		return leaving != "" && pod.Spec.NodeName == leaving || !kube.PodAvailable(pod, s.MinReady, now)
	})
	return len(ready) - min(s.lacking(), count(ready, s.isNoTarget))
}

// Unready returns the pods that are not Ready, the newest first, since an older one may have been broken all along.
func (s WorkloadStatus) Unready() []*corev1.Pod {
	pods := slices.DeleteFunc(slices.Clone(s.Pods), kube.PodReady)
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return pods
}

// Trouble says why the workload has fewer available pods than it wants, as a clause to append.
func (s WorkloadStatus) Trouble(leaving string, now time.Time) (string, wait.Source) {
	own := wait.Source{Kind: s.Kind, Namespace: s.Namespace, Name: s.Name}
	if s.CannotCreate != "" {
		return "; it cannot create a pod: " + s.CannotCreate, own
	}
	if s.Ended != nil && !slices.ContainsFunc(s.Unready(), kube.PodCrashing) {
		if at, _ := kube.EndedByKubelet(s.Ended); now.Sub(at) < justEnded {
			return "; " + describe(s.Ended) + ": " + kube.WhyNotReady(s.Ended), kube.SourceOf(s.Ended)
		}
	}
	if unready := s.Unready(); len(unready) > 0 {
		return "; " + describe(unready[0]) + ": " + kube.WhyNotReady(unready[0]), kube.SourceOf(unready[0])
	}
	if len(s.Pods) < s.Desired {
		return "; it has not created a new pod", own
	}
	for _, pod := range s.Pods {
		if pod.Spec.NodeName == leaving {
			return "; pod " + pod.Name + " runs on the very node that is leaving", wait.Source{}
		}
		if !kube.PodAvailable(pod, s.MinReady, now) {
			exit := kube.LastExit(slices.MaxFunc(append(kube.ContainerStatuses(pod), corev1.ContainerStatus{}), byRestarts))
			return fmt.Sprintf("; %s has not stayed Ready for minReadySeconds (%s)%s", describe(pod), wait.Brief(s.MinReady), exit), kube.SourceOf(pod)
		}
	}
	if waiting := slices.DeleteFunc(slices.Clone(s.Pods), func(pod *corev1.Pod) bool { return !s.isNoTarget(pod) }); len(waiting) > 0 {
		newest := slices.MaxFunc(waiting, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		return "; " + describe(newest) + " " + s.notHealthy[newest.UID], kube.SourceOf(newest)
	}
	return "", wait.Source{}
}

func byRestarts(a, b corev1.ContainerStatus) int { return cmp.Compare(a.RestartCount, b.RestartCount) }

func describe(pod *corev1.Pod) string {
	if pod.Spec.NodeName == "" {
		return "pod " + pod.Name
	}
	return "pod " + pod.Name + " on node " + pod.Spec.NodeName
}

// without is the status once the pod has been evicted.
func (s WorkloadStatus) without(pod *corev1.Pod) WorkloadStatus {
	same := func(other *corev1.Pod) bool { return other.UID == pod.UID }
	s.Pods = slices.DeleteFunc(slices.Clone(s.Pods), same)
	s.Released = slices.DeleteFunc(slices.Clone(s.Released), same)
	s.notHealthy = maps.Clone(s.notHealthy)
	delete(s.notHealthy, pod.UID)
	return s
}
