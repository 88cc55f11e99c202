package balancer

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// readinessGate begins the condition by which the controller keeps a pod from being Ready until its target is healthy.
const readinessGate = "target-health.elbv2.k8s.aws/"

// IsTarget implements drain.Targets.
func (v View) IsTarget(ctx context.Context, pod *corev1.Pod) (bool, error) {
	found, err := v.inCluster(ctx)
	return slices.ContainsFunc(found.bound, func(set Set) bool { return !v.ignores(set) && set.takesUngated(pod) }), err
}

// HasPodSets reports a target group whose targets are pods.
func (v View) HasPodSets(ctx context.Context) (bool, error) {
	found, err := v.inCluster(ctx)
	return slices.ContainsFunc(found.bound, func(set Set) bool { return set.ByIP }), err
}

// AmongPods returns those that get requests by their address.
func (v View) AmongPods(ctx context.Context, pods []*corev1.Pod) ([]*corev1.Pod, error) {
	found, err := v.inCluster(ctx)
	if err != nil {
		return nil, err
	}
	refused, err := v.NotHealthy(ctx, pods)
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		takes := func(set Set) bool { return set.ByIP && !v.ignores(set) && selects(set.Service, pod) }
		return !kube.PodReady(pod) || refused[pod.UID] != "" || !slices.ContainsFunc(found.bound, takes)
	}), err
}

func (s Set) takesUngated(pod *corev1.Pod) bool {
	return s.ByIP && selects(s.Service, pod) && !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return strings.HasPrefix(string(gate.ConditionType), readinessGate)
	})
}

// NotHealthy implements drain.Targets.
func (v View) NotHealthy(ctx context.Context, pods []*corev1.Pod) (map[types.UID]string, error) {
	found, err := v.inCluster(ctx)
	if err != nil {
		return nil, err
	}
	causes := map[types.UID]string{}
	for _, set := range found.bound {
		ready := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !kube.PodReady(pod) || !set.takesUngated(pod) })
		if len(ready) == 0 || v.ignores(set) {
			continue
		}
		targets, err := v.Targets(ctx, set)
		if err != nil {
			return nil, err
		}
		for _, pod := range ready {
			switch target := targetOf(pod, targets); {
			case !v.reads(set) && !kube.PodAvailable(pod, v.Delay, time.Now()):
				causes[pod.UID] = "is given drain.load_balancer_delay to turn healthy in " + set.String()
			case v.reads(set) && target.State != healthy && isInUse(targets):
				causes[pod.UID] = "is no healthy target of " + set.String() + ": " + describe(target)
			}
		}
	}
	return causes, nil
}

// Refused implements drain.Targets.
func (v View) Refused(ctx context.Context, pods []*corev1.Pod) (int, error) {
	v.Delay = 0
	causes, err := v.NotHealthy(ctx, pods)
	return len(causes), err
}

// targetOf tries each of the pod's addresses, since a target group has one family.
func targetOf(pod *corev1.Pod, targets map[string]Target) Target {
	for _, address := range pod.Status.PodIPs {
		if target, registered := targets[address.IP]; registered {
			return target
		}
	}
	return targets[pod.Status.PodIP]
}

// isInUse is false for a target group that is gone, or in no load balancer.
func isInUse(targets map[string]Target) bool {
	for _, target := range targets {
		if target.State != unused {
			return true
		}
	}
	return targets != nil && len(targets) == 0
}
