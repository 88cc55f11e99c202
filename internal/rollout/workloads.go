package rollout

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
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

// noteWorkloads adds the members' workloads to the batch. One that is there already keeps its first count.
func (r *roll) noteWorkloads(ctx context.Context, b *batch, members []member) error {
	var found []*workload
	for _, m := range members {
		pods, err := r.Kube.PodsOn(ctx, m.Name)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			owner := metav1.GetControllerOf(pod)
			if !drain.Evictable(pod) || owner == nil || owner.APIVersion != "apps/v1" {
				continue
			}
			w := workload{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
			if !slices.ContainsFunc(b.Workloads, w.is) && !slices.ContainsFunc(found, func(other *workload) bool { return w.is(*other) }) {
				found = append(found, &w)
			}
		}
	}
	err := wait.Each(ctx, found, func(ctx context.Context, w *workload) error {
		state, err := r.stateOf(ctx, *w)
		w.Ready = state.ready
		return err
	})
	if err != nil {
		return err
	}
	for _, w := range found {
		b.Workloads = append(b.Workloads, *w)
	}
	return nil
}

func (w workload) is(other workload) bool {
	other.Ready = w.Ready
	return w == other
}

type workloadState struct {
	desired, ready int
	unready        *corev1.Pod
}

// stateOf counts pods itself, since the workload's status may not show the evictions yet.
func (r *roll) stateOf(ctx context.Context, w workload) (workloadState, error) {
	var (
		state    workloadState
		owner    metav1.Object
		replicas *int32
		selector *metav1.LabelSelector
		err      error
	)
	if apps := r.Kube.AppsV1(); w.Kind == "StatefulSet" {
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
	err = kube.Visit(ctx, "pods", r.Kube.CoreV1().Pods(w.Namespace).List, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)}, func(pod *corev1.Pod) {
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

// shortfall asks no more of a workload than it had before, or than it wants now.
func (g *gate) shortfall(ctx context.Context, w workload) (wait.Problems, error) {
	state, err := g.stateOf(ctx, w)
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
		Remedy: "Mend the workload or the new node's image, or raise gate_timeout, then apply again to continue.",
	}}, nil
}
