package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Targets knows the pods that load balancers reach by their addresses, and that are Ready before those find them healthy.
type Targets interface {
	IsTarget(ctx context.Context, pod *corev1.Pod) (bool, error)
	// NotHealthy says of each such pod that is Ready, and gets no requests, why that is.
	NotHealthy(ctx context.Context, pods []*corev1.Pod) (map[types.UID]string, error)
	// Refused counts those of them that a load balancer is seen to send none, and not those that are only given time.
	Refused(ctx context.Context, pods []*corev1.Pod) (int, error)
}

// Traffic says how long a load balancer sends requests to a pod through the pod's own node.
type Traffic int

// The kinds of traffic.
const (
	NoTraffic Traffic = iota
	UntilDeregistered
	// UntilTerminated is for the load balancers of the node's own group. The pod is left running if its replacement has started first.
	UntilTerminated
)

// AwaitsBalancer is the code of a pod that has traffic UntilDeregistered.
const AwaitsBalancer wait.Code = "pod_still_gets_requests"

// keepsServing reports a pod that could go now but for its traffic. One that is left running has no problem.
func (d *Drainer) keepsServing(pod *corev1.Pod, move startMove, group *group, now *look) (keeps bool, _ wait.Problems) {
	traffic := NoTraffic
	if d.Traffic != nil {
		traffic = d.Traffic(pod)
	}
	switch {
	case now.onlyStart && move == evictReplaced, !now.onlyStart && traffic == UntilDeregistered:
		return true, podProblem(AwaitsBalancer, pod, "keeps running until its node has left its load balancers", "")
	case traffic == UntilTerminated && move == evictReplaced:
		return group.allAreLeaving(), nil
	}
	return false, nil
}

// allAreLeaving means that a pod may be kept. Another would wait for good for the room that it takes in its Deployment's maxSurge.
func (g *group) allAreLeaving() bool {
	return !slices.ContainsFunc(g.pods, func(pod *corev1.Pod) bool { return !Released(pod) && pod.DeletionTimestamp == nil })
}

// lacking counts the Ready pods that are no healthy targets, beyond those that were none before the drain.
func (s WorkloadStatus) lacking() int { return max(0, len(s.notHealthy)-s.NotHealthy) }

func (s WorkloadStatus) isNoTarget(pod *corev1.Pod) bool { return s.notHealthy[pod.UID] != "" }
