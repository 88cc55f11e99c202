package step

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// stopDaemonTargets evicts the DaemonSet pods that a load balancer reaches by their address, before their node is terminated.
// No drain moves them, and they would get requests to the end.
func (p *Pass) stopDaemonTargets(ctx context.Context, n *Renewal) (Result, error) {
	view := p.balancersOf(n)
	if has, err := view.HasPodSets(ctx); err != nil || !has || !n.Procedure.Terminates() {
		return Result{}, err
	}
	pods, err := p.Cluster.PodsOn(ctx, n.Name)
	if err != nil {
		return Result{}, err
	}
	if n.daemonTargets == nil { // one that tolerates the taint is made again, and is left to its node
		targets, err := view.AmongPods(ctx, slices.DeleteFunc(slices.Clone(pods), drain.Evictable))
		if err != nil || len(targets) == 0 {
			return Result{}, err
		}
		if result, err := p.checkNewDaemonTargets(ctx, n, targets); err != nil || !result.Passed() {
			return result, err
		}
		if err := Marker.Set(ctx, p.Cluster.Client, n.NodeRef, drain.NoSchedule); err != nil {
			return Result{}, err
		}
		n.daemonTargets = targets
	}
	left := slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !drain.IsAmong(n.daemonTargets, pod) })
	problems, err := drain.Stop(ctx, p.Cluster.Client, left)
	return Waiting(problems), err
}

// checkNewDaemonTargets is for those DaemonSets' pods on the node's surge, or else on the last replacement.
func (p *Pass) checkNewDaemonTargets(ctx context.Context, n *Renewal, old []*corev1.Pod) (Result, error) {
	node := n.NewNode()
	if node == nil && len(p.Passed) > 0 {
		node = p.Passed[len(p.Passed)-1].NewNode()
	}
	if node == nil {
		return Result{}, nil
	}
	pods, err := p.Cluster.PodsOn(ctx, node.Name)
	if err != nil {
		return Result{}, err
	}
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return !slices.ContainsFunc(old, func(other *corev1.Pod) bool { return drain.WorkloadOf(other).Owns(pod) })
	})
	causes, err := p.balancersOf(n).NotHealthy(ctx, pods)
	verdict := gate.Verdict{Gate: targetsHealthy}
	for _, pod := range pods {
		if cause := causes[pod.UID]; cause != "" {
			verdict.Problems = append(verdict.Problems, wait.Problem{
				Code: "target_not_healthy", Object: "Pod " + kube.Key(pod) + " on node " + node.Name, Cause: cause, Source: kube.SourceOf(pod),
				Remedy: n.Procedure.Remedy,
			})
		}
	}
	return Result{Verdict: verdict, Title: failedChecks}, err
}
