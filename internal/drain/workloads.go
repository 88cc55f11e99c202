package drain

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// The kinds of controller that need no discovery.
const (
	Deployment  = "Deployment"
	ReplicaSet  = "ReplicaSet"
	StatefulSet = "StatefulSet"
	Job         = "Job"
)

// Workload is the top-level controller of some pods.
type Workload struct {
	// APIVersion is empty for the built-in kinds above.
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	// Scale is the path of its scale subresource, for a kind that is not built in.
	Scale string `json:"scale,omitempty"`
	// Ready is how many of its pods were Ready before the drain.
	Ready int `json:"ready"`
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Is ignores the count.
func (w Workload) Is(other Workload) bool {
	other.Ready = w.Ready
	return w == other
}

func ownerIn(namespace string, owner metav1.OwnerReference) Workload {
	w := Workload{Kind: owner.Kind, Namespace: namespace, Name: owner.Name}
	if owner.APIVersion != "apps/v1" && owner.APIVersion != "batch/v1" {
		w.APIVersion = owner.APIVersion
	}
	return w
}

// WorkloadOf goes by the pod alone: a Deployment names each ReplicaSet after itself and the template's hash.
// It is zero for a pod with no controller.
func WorkloadOf(pod *corev1.Pod) Workload {
	if i := slices.IndexFunc(pod.OwnerReferences, isDeployment); i >= 0 && Released(pod) {
		return ownerIn(pod.Namespace, pod.OwnerReferences[i])
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return Workload{}
	}
	w := ownerIn(pod.Namespace, *owner)
	if name, hashed := strings.CutSuffix(w.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); hashed && w.Kind == ReplicaSet {
		w.Kind, w.Name = Deployment, name
	}
	return w
}

// WorkloadsOn returns the workloads that must recover from a drain of the node. A controller with no scale subresource
// does not say how many pods it wants, so only its budget holds a roll up.
func WorkloadsOn(ctx context.Context, client *kube.Client, node string, options Options) ([]Workload, error) {
	pods, err := client.PodsOn(ctx, node)
	if err != nil {
		return nil, err
	}
	var owners []Workload
	for _, pod := range pods {
		owner, rule := metav1.GetControllerOf(pod), options.RuleFor(pod.Namespace, pod.Labels)
		placeholder := pod.Spec.Priority != nil && *pod.Spec.Priority < 0
		if owner == nil || !Evictable(pod) || rule.AllowStranded || rule.Action == Leave || placeholder {
			continue
		}
		if w := ownerIn(pod.Namespace, *owner); !slices.Contains(owners, w) {
			owners = append(owners, w)
		}
	}
	return wait.Collect(ctx, owners, func(ctx context.Context, owner Workload) ([]Workload, error) {
		candidates, err := owner.withParent(ctx, client)
		for _, w := range candidates {
			w, scalable, err := w.Scalable(ctx, client)
			if err != nil {
				return nil, err
			}
			if scalable {
				status, err := w.Status(ctx, client)
				w.Ready = status.Ready
				return []Workload{w}, err
			}
		}
		return nil, err
	})
}

// withParent puts a ReplicaSet's own controller first, since a new version of that would scale the ReplicaSet to nothing.
func (w Workload) withParent(ctx context.Context, client *kube.Client) ([]Workload, error) {
	if w.Kind != ReplicaSet || w.APIVersion != "" {
		return []Workload{w}, nil
	}
	set, err := client.AppsV1().ReplicaSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
	if err != nil {
		return nil, kube.IgnoreNotFound("read "+w.String(), err)
	}
	if owner := metav1.GetControllerOf(set); owner != nil {
		return []Workload{ownerIn(w.Namespace, *owner), w}, nil
	}
	return []Workload{w}, nil
}

// WorkloadStatus is empty for a workload that is gone.
type WorkloadStatus struct {
	Desired, Ready int
	// Released counts the pods that run outside their ReplicaSet, and are not among the Ready ones.
	Released int
	// Unready is one of its pods that is not Ready, if there is one.
	Unready *corev1.Pod
}

// Trouble is a clause to append, about a pod that is not Ready.
func (s WorkloadStatus) Trouble() string {
	if s.Unready == nil {
		return ""
	}
	return "; pod " + s.Unready.Name + ": " + kube.WhyNotReady(s.Unready)
}

// Status counts pods itself, since the workload's own status may not show the evictions yet.
func (w Workload) Status(ctx context.Context, client *kube.Client) (WorkloadStatus, error) {
	var status WorkloadStatus
	replicas, selector, err := w.spec(ctx, client)
	if err != nil || replicas == nil {
		return status, kube.IgnoreNotFound("read "+w.String(), err)
	}
	status.Desired = int(*replicas)
	err = client.VisitPods(ctx, w.Namespace, selector, func(pod *corev1.Pod) {
		switch {
		case !kube.PodActive(pod):
		case Released(pod) && WorkloadOf(pod).Is(w):
			status.Released++
		case !w.controls(pod):
		case kube.PodReady(pod):
			status.Ready++
		default:
			status.Unready = pod
		}
	})
	return status, err
}

func (w Workload) spec(ctx context.Context, client *kube.Client) (replicas *int32, selector string, err error) {
	switch apps := client.AppsV1(); {
	case w.Scale != "":
		scale, err := getJSON[autoscalingv1.Scale](ctx, client, w.Scale)
		return &scale.Spec.Replicas, scale.Status.Selector, err
	case w.Kind == Deployment:
		deployment, err := w.deployment(ctx, client)
		if deployment == nil {
			return nil, "", err
		}
		return deployment.Spec.Replicas, metav1.FormatLabelSelector(deployment.Spec.Selector), nil
	case w.Kind == StatefulSet:
		set, err := apps.StatefulSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		return set.Spec.Replicas, metav1.FormatLabelSelector(set.Spec.Selector), err
	default:
		set, err := apps.ReplicaSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		return set.Spec.Replicas, metav1.FormatLabelSelector(set.Spec.Selector), err
	}
}

// deployment is nil when it is gone. The roles may list Deployments, but not get them.
func (w Workload) deployment(ctx context.Context, client *kube.Client) (found *appsv1.Deployment, err error) {
	byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, w.Name).String()}
	err = kube.Visit(ctx, "Deployments", client.AppsV1().Deployments(w.Namespace).List, byName, func(d *appsv1.Deployment) { found = d })
	return found, err
}

// controls tells the workload's pods from others that its selector matches.
func (w Workload) controls(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	switch {
	case owner == nil:
		return false
	case owner.Kind != ReplicaSet || w.Kind == ReplicaSet:
		return owner.Kind == w.Kind && owner.Name == w.Name
	case w.Scale != "":
		return strings.HasPrefix(owner.Name, w.Name+"-")
	}
	// The ReplicaSet's name is cut short if need be.
	of := WorkloadOf(pod)
	return of.Kind == w.Kind && (of.Name == w.Name || len(owner.Name) == validation.DNS1123SubdomainMaxLength && strings.HasPrefix(w.Name, of.Name))
}
