package drain

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// Scalable reports whether the workload says how many pods it wants, and returns it with its Scale.
func (w Workload) Scalable(ctx context.Context, client *kube.Client) (Workload, bool, error) {
	if w.APIVersion == "" {
		return w, slices.Contains([]string{Deployment, ReplicaSet, StatefulSet}, w.Kind), nil
	}
	object, hasScale, err := w.discover(ctx, client)
	if !hasScale {
		return w, false, err
	}
	w.Scale = path.Join(object, "scale")
	_, err = getJSON[autoscalingv1.Scale](ctx, client, w.Scale)
	if apierrors.IsInternalError(err) { // the answer for a custom resource that leaves its replicas unset
		return w, false, nil
	}
	return w, err == nil, kube.IgnoreNotFound("read the scale of "+w.String(), err)
}

// discover returns the path of a workload that is not built in. It is empty for a kind that is not served.
func (w Workload) discover(ctx context.Context, client *kube.Client) (object string, hasScale bool, _ error) {
	group := path.Join("/apis", w.APIVersion)
	if w.APIVersion == "v1" {
		group = "/api/v1"
	}
	served, err := getJSON[metav1.APIResourceList](ctx, client, group)
	if err != nil {
		return "", false, kube.IgnoreNotFound("discover "+w.APIVersion, err)
	}
	for _, resource := range served.APIResources {
		if resource.Kind != w.Kind || strings.Contains(resource.Name, "/") {
			continue
		}
		if resource.Namespaced {
			group = path.Join(group, "namespaces", w.Namespace)
		}
		isItsScale := func(other metav1.APIResource) bool { return other.Name == resource.Name+"/scale" }
		return path.Join(group, resource.Name, w.Name), slices.ContainsFunc(served.APIResources, isItsScale), nil
	}
	return "", false, nil
}

// ownerState is what the metadata and status of an owner with no scale show.
type ownerState struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		ObservedGeneration int64 `json:"observedGeneration"`
	} `json:"status"`
}

// readOwner returns a zero state unless the API server answers. No role can list every kind of owner, so the user may be refused.
func (w Workload) readOwner(ctx context.Context, client *kube.Client) (state ownerState, deleted bool) {
	object, _, _ := w.discover(ctx, client)
	if object == "" {
		return state, false
	}
	state, err := getJSON[ownerState](ctx, client, object)
	return state, apierrors.IsNotFound(err) || state.DeletionTimestamp != nil
}

// wantsFewer reports an owner with no scale that has only some pods left, and shows that it means to.
func (w Workload) wantsFewer(ctx context.Context, client *kube.Client, pods int) bool {
	if pods == 0 && w.Ready > w.Here { // no drain takes the pods on other nodes
		return true
	}
	state, deleted := w.readOwner(ctx, client)
	observed := cmp.Or(state.Status.ObservedGeneration, state.Generation)
	return deleted || w.Generation > 0 && observed > w.Generation
}

func getJSON[T any](ctx context.Context, client *kube.Client, absolutePath string) (object T, err error) {
	result := client.CoreV1().RESTClient().Get().AbsPath(absolutePath).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return object, err
	}
	text, _ := result.Raw() // it has no other error
	err = json.Unmarshal(text, &object)
	return object, err
}
