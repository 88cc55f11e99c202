package drain

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// Here is how many of those were on the drained node.
	Here int `json:"here,omitempty"`
	// NotHealthy is how many of the Ready pods were no healthy targets of their load balancers.
	NotHealthy int `json:"notHealthy,omitempty"`
	// Generation is what an owner with no scale had then, if it could be read.
	Generation int64 `json:"generation,omitempty"`
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Is ignores the counts.
func (w Workload) Is(other Workload) bool { return w.Identity() == other.Identity() }

// Identity is the workload without its counts.
func (w Workload) Identity() Workload {
	w.Ready, w.Here, w.NotHealthy, w.Generation = 0, 0, 0, 0
	return w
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

// WorkloadsOn returns the workloads that must recover from a drain of the node.
func WorkloadsOn(ctx context.Context, client *kube.Client, node string, options Options) ([]Workload, error) {
	pods, err := client.PodsOn(ctx, node)
	if err != nil {
		return nil, err
	}
	var owners []Workload
	for _, pod := range slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !options.MustRecover(pod) }) {
		if w := ownerIn(pod.Namespace, *metav1.GetControllerOf(pod)); !slices.Contains(owners, w) {
			owners = append(owners, w)
		}
	}
	return wait.Collect(ctx, owners, func(ctx context.Context, owner Workload) ([]Workload, error) {
		w, err := owner.topLevel(ctx, client)
		if err != nil || w == (Workload{}) {
			return nil, err
		}
		if w.IsUnscaled() {
			state, _ := w.readOwner(ctx, client)
			w.Generation = state.Generation
		}
		status, err := w.Status(ctx, client, nil)
		w.Ready = status.Ready()
		w.Here = status.readyOn(node)
		if err == nil && options.Targets != nil {
			w.NotHealthy, err = options.Targets.Refused(ctx, status.Pods)
		}
		return []Workload{w}, err
	})
}

// topLevel returns the controller that says how many pods it wants, or else the pods' own. It is zero if that is gone.
func (w Workload) topLevel(ctx context.Context, client *kube.Client) (Workload, error) {
	candidates, err := w.withParent(ctx, client)
	if len(candidates) == 0 {
		return Workload{}, err
	}
	for _, candidate := range candidates {
		if scaled, scalable, err := candidate.Scalable(ctx, client); scalable || err != nil {
			return scaled, err
		}
	}
	return w, nil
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

// Owns tells the workload's pods from others that its selector matches. A released pod is still its own.
func (w Workload) Owns(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case pod.Namespace != w.Namespace:
		return false
	case Released(pod):
		return WorkloadOf(pod).Is(w)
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
