package gate

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Boot is what a node reported before it was renewed in place. It is stored in records.
type Boot struct {
	ID string `json:"id"`
	// Heartbeat is by the node's own clock, as the start times of its containers are.
	Heartbeat metav1.Time `json:"heartbeat"`
}

// BootOf is zero for a node that reports no boot ID.
func BootOf(node *corev1.Node) Boot {
	if node.Status.NodeInfo.BootID == "" {
		return Boot{}
	}
	return Boot{ID: node.Status.NodeInfo.BootID, Heartbeat: kube.NodeCondition(node, corev1.NodeReady).LastHeartbeatTime}
}

// podsReported keeps the gates after it from trusting a status from before a reboot. A kubelet reports its node before
// its pods, and nothing marks those as not Ready when the node is back within the node monitor's grace period.
func podsReported() Gate {
	check := func(ctx context.Context, cluster Cluster, subject Subject) (problems wait.Problems, err error) {
		if !subject.InPlace || subject.Boot.ID == "" || subject.Boot.ID == subject.Node.Status.NodeInfo.BootID {
			return nil, nil
		}
		fromEarlierBoot := func(status corev1.ContainerStatus) bool {
			return status.State.Running != nil && status.State.Running.StartedAt.Before(&subject.Boot.Heartbeat)
		}
		pods, err := cluster.PodsOn(ctx, subject.Node.Name)
		for _, pod := range pods {
			if drain.BelongsToNode(pod) && !kube.IsOwnPod(pod.Labels) && kube.PodReady(pod) && slices.ContainsFunc(pod.Status.ContainerStatuses, fromEarlierBoot) {
				problems = append(problems, wait.Problem{
					Code: "pod_not_reported", Object: "Pod " + kube.Key(pod), Cause: "has not been reported since node " + subject.Node.Name + " rebooted",
					Remedy: "Check the node's kubelet and clock, or delete the pod, then apply again to continue.",
				})
			}
		}
		return problems, err
	}
	return Gate{Name: "pods_reported", At: OnReplacement, Always: true, New: func(string) Check { return check }}
}
