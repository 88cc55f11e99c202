package teardown

import (
	"context"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return schedulinghelper.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &taint, true)
}

func requestsOf(pod *corev1.Pod) corev1.ResourceList {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return requests
}

// room is a node that stays, whose Allocatable counts down as pods are placed on it.
type room struct{ *corev1.Node }

func (r room) take(requests corev1.ResourceList) {
	for name, amount := range requests {
		left := r.Status.Allocatable[name]
		left.Sub(amount)
		r.Status.Allocatable[name] = left
	}
}

func (r room) fits(pod *corev1.Pod, requests corev1.ResourceList) bool {
	for name, amount := range requests {
		if !amount.IsZero() && amount.Cmp(r.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(r.Node) // a selector that does not parse matches nothing
	return matches && !slices.ContainsFunc(r.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(pod, taint)
	})
}

// unschedulable places the leaving pods by selector, taints and requests, largest first. The
// scheduler knows more, such as volume zones; the wait for recovery covers those.
func (g *Group) unschedulable(ctx context.Context, leaving []*corev1.Node) (wait.Problems, error) {
	if !g.RequireCapacity || g.WholeCluster || len(leaving) == 0 {
		return nil, nil
	}
	names := namesOf(leaving)
	staying, err := g.nodes(ctx, func(node *corev1.Node) bool {
		return kube.NodeReady(node) && !node.Spec.Unschedulable && !slices.Contains(names, node.Name) && node.Status.Allocatable != nil
	})
	if err != nil {
		return nil, err
	}
	rooms := map[string]room{}
	for _, node := range staying {
		rooms[node.Name] = room{node}
	}
	var moving []*corev1.Pod
	err = kube.Visit(ctx, "pods", g.Kube.CoreV1().Pods("").List, metav1.ListOptions{}, func(pod *corev1.Pod) {
		if host, stays := rooms[pod.Spec.NodeName]; stays && !kube.PodFinished(pod) {
			host.take(requestsOf(pod))
		} else if slices.Contains(names, pod.Spec.NodeName) && drain.Evictable(pod) && kube.PodActive(pod) && metav1.GetControllerOf(pod) != nil {
			moving = append(moving, pod)
		}
	})
	slices.SortStableFunc(moving, func(a, b *corev1.Pod) int { return new(requestsOf(b)).Memory().Cmp(*new(requestsOf(a)).Memory()) })
	var problems wait.Problems
	for _, pod := range moving {
		requests := requestsOf(pod)
		if i := slices.IndexFunc(staying, func(node *corev1.Node) bool { return room{node}.fits(pod, requests) }); i >= 0 {
			room{staying[i]}.take(requests)
			continue
		}
		problems = append(problems, wait.Problem{
			Code: "pod_unschedulable", Object: "Pod " + kube.Key(pod),
			Cause:  "has nowhere to go: no Ready node outside the group matches it and has room",
			Remedy: "Add capacity first, or set require_capacity = false if an autoscaler adds it on demand.",
		})
	}
	return problems, err
}
