package drain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// workload is a ReplicaSet or StatefulSet that had pods on a drained node. Other
// controllers do not say how many pods they want, so only their budgets hold a roll up.
type workload struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Ready is how many of its pods were Ready before the drain.
	Ready int `json:"ready"`
}

// Workloads are those that must recover after a drain. They are stored with a roll's batch.
type Workloads []workload

// With adds the workloads on these nodes. One that is there already keeps its first count.
func (known Workloads) With(ctx context.Context, client *kube.Client, nodes []string) (Workloads, error) {
	pods, err := client.PodsOn(ctx, nodes...)
	if err != nil {
		return known, err
	}
	var found []*workload
	for _, pod := range pods {
		owner := metav1.GetControllerOf(pod)
		if !Evictable(pod) || owner == nil || owner.APIVersion != "apps/v1" {
			continue
		}
		w := workload{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
		if !slices.ContainsFunc(known, w.is) && !slices.ContainsFunc(found, func(other *workload) bool { return w.is(*other) }) {
			found = append(found, &w)
		}
	}
	err = wait.Each(ctx, found, func(ctx context.Context, w *workload) error {
		return wait.Retry(ctx, func(ctx context.Context) error {
			state, err := w.state(ctx, client)
			w.Ready = state.ready
			return err
		})
	})
	if err != nil {
		return known, err
	}
	for _, w := range found {
		known = append(known, *w)
	}
	return known, nil
}

func (w workload) is(other workload) bool {
	other.Ready = w.Ready
	return w == other
}

type workloadState struct {
	desired, ready int
	unready        *corev1.Pod
}

// state counts pods itself, since the workload's status may not show the evictions yet.
func (w workload) state(ctx context.Context, client *kube.Client) (workloadState, error) {
	var (
		state    workloadState
		owner    metav1.Object
		replicas *int32
		selector *metav1.LabelSelector
		err      error
	)
	if apps := client.AppsV1(); w.Kind == "StatefulSet" {
		set, getErr := apps.StatefulSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		owner, replicas, selector, err = set, set.Spec.Replicas, set.Spec.Selector, getErr
	} else {
		set, getErr := apps.ReplicaSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		owner, replicas, selector, err = set, set.Spec.Replicas, set.Spec.Selector, getErr
	}
	if apierrors.IsNotFound(err) {
		return state, nil
	}
	if err != nil {
		return state, fmt.Errorf("read %s %s/%s: %w", w.Kind, w.Namespace, w.Name, err)
	}
	state.desired = int(*replicas)
	err = kube.Visit(ctx, "pods", client.CoreV1().Pods(w.Namespace).List, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)}, func(pod *corev1.Pod) {
		switch {
		case !metav1.IsControlledBy(pod, owner), !kube.PodActive(pod):
		case kube.PodReady(pod):
			state.ready++
		default:
			state.unready = pod
		}
	})
	return state, err
}

// Shortfall asks no more of a workload than it had before, or than it wants now. Limit is the argument that bounds the wait.
func (known Workloads) Shortfall(ctx context.Context, client *kube.Client, limit string) (wait.Problems, error) {
	return wait.Gather(ctx, known, func(ctx context.Context, w workload) (wait.Problems, error) {
		state, err := w.state(ctx, client)
		want := min(w.Ready, state.desired)
		if err != nil || state.ready >= want {
			return nil, err
		}
		cause := fmt.Sprintf("has %d of the %d Ready pods that it had before the drain", state.ready, want)
		if pod := state.unready; pod != nil {
			cause += fmt.Sprintf("; pod %s: %s", pod.Name, kube.WhyNotReady(pod))
		}
		return wait.Problems{{
			Object: fmt.Sprintf("%s %s/%s", w.Kind, w.Namespace, w.Name), Cause: cause,
			Remedy: "Mend the workload or its new node, or raise " + limit + ", then run again to continue.",
		}}, nil
	})
}
