package drain

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	deployment  = "Deployment"
	replicaSet  = "ReplicaSet"
	statefulSet = "StatefulSet"
)

// Workload is a Deployment, ReplicaSet or StatefulSet that had pods on a drained node. Other
// controllers do not say how many pods they want, so only their budgets hold a roll up.
type Workload struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Ready is how many of its pods were Ready before the drain.
	Ready int `json:"ready"`
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Is ignores the count.
func (w Workload) Is(other Workload) bool {
	other.Ready = w.Ready
	return w == other
}

// WorkloadsOn returns the top-level controllers of the pods that a drain of the node would move.
func WorkloadsOn(ctx context.Context, client *kube.Client, node string) ([]Workload, error) {
	pods, err := client.PodsOn(ctx, node)
	if err != nil {
		return nil, err
	}
	var owners []Workload
	for _, pod := range pods {
		if owner := metav1.GetControllerOf(pod); Evictable(pod) && owner != nil && owner.APIVersion == "apps/v1" {
			if w := (Workload{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}); !slices.Contains(owners, w) {
				owners = append(owners, w)
			}
		}
	}
	return wait.Collect(ctx, owners, func(ctx context.Context, owner Workload) ([]Workload, error) {
		w, err := owner.topLevel(ctx, client)
		if err != nil {
			return nil, err
		}
		status, err := w.Status(ctx, client)
		w.Ready = status.Ready
		return []Workload{w}, err
	})
}

// topLevel names a ReplicaSet's Deployment, since a new version of that would scale the ReplicaSet to nothing.
func (w Workload) topLevel(ctx context.Context, client *kube.Client) (Workload, error) {
	if w.Kind != replicaSet {
		return w, nil
	}
	set, err := client.AppsV1().ReplicaSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
	if owner := metav1.GetControllerOf(set); err == nil && owner != nil && owner.APIVersion == "apps/v1" && owner.Kind == deployment {
		w.Kind, w.Name = deployment, owner.Name
	}
	return w, kube.IgnoreNotFound("read "+w.String(), err)
}

// WorkloadStatus is empty for a workload that is gone.
type WorkloadStatus struct {
	Desired, Ready int
	// Unready is one of its pods that is not Ready, if there is one.
	Unready *corev1.Pod
}

// Status counts pods itself, since the workload's own status may not show the evictions yet.
func (w Workload) Status(ctx context.Context, client *kube.Client) (WorkloadStatus, error) {
	var status WorkloadStatus
	replicas, selector, err := w.spec(ctx, client)
	if err != nil || replicas == nil {
		return status, kube.IgnoreNotFound("read "+w.String(), err)
	}
	status.Desired = int(*replicas)
	options := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)}
	err = kube.Visit(ctx, "pods", client.CoreV1().Pods(w.Namespace).List, options, func(pod *corev1.Pod) {
		switch {
		case !w.controls(pod), !kube.PodActive(pod):
		case kube.PodReady(pod):
			status.Ready++
		default:
			status.Unready = pod
		}
	})
	return status, err
}

func (w Workload) spec(ctx context.Context, client *kube.Client) (replicas *int32, selector *metav1.LabelSelector, err error) {
	switch apps := client.AppsV1(); w.Kind {
	case deployment: // the roles may list Deployments, but not get them
		byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, w.Name).String()}
		list, err := apps.Deployments(w.Namespace).List(ctx, byName)
		if err != nil || len(list.Items) == 0 {
			return nil, nil, err
		}
		return list.Items[0].Spec.Replicas, list.Items[0].Spec.Selector, nil
	case statefulSet:
		set, err := apps.StatefulSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		return set.Spec.Replicas, set.Spec.Selector, err
	default:
		set, err := apps.ReplicaSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		return set.Spec.Replicas, set.Spec.Selector, err
	}
}

// controls tells the workload's pods from others that its selector matches.
func (w Workload) controls(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || w.Kind != deployment {
		return owner != nil && owner.Kind == w.Kind && owner.Name == w.Name
	}
	// A Deployment names each ReplicaSet after itself, cut short if need be, and the template's hash.
	name, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	return owner.Kind == replicaSet && hashed &&
		(name == w.Name || len(owner.Name) == validation.DNS1123SubdomainMaxLength && strings.HasPrefix(w.Name, name))
}
