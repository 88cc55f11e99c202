package health

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// BeingRemoved reports a node that an autoscaler, a spot reclaim, an administrator or a node group guard is taking away.
func BeingRemoved(node *corev1.Node) bool {
	return node.DeletionTimestamp != nil || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return slices.Contains([]string{
			"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption",
			"aws-node-termination-handler/spot-itn", "aws-node-termination-handler/asg-lifecycle-termination",
			corev1.TaintNodeOutOfService, drain.LeavingTaint,
		}, taint.Key)
	})
}

// Serves reports a node that is Ready, and is staying.
func Serves(node *corev1.Node) bool { return kube.NodeReady(node) && !BeingRemoved(node) }

// IsDown reports a node that should be Ready, and is not. A Fargate node ends with its pod, so none counts.
func (i Ignored) IsDown(node *corev1.Node) bool {
	return !kube.NodeReady(node) && !BeingRemoved(node) && !i.Has(node.Name) && node.Labels[kube.ComputeTypeLabel] != "fargate"
}

func whyNotReady(node *corev1.Node) string {
	condition := kube.NodeCondition(node, corev1.NodeReady)
	if condition.Status == corev1.ConditionTrue {
		condition = kube.NodeCondition(node, corev1.NodeNetworkUnavailable)
	}
	return strings.TrimSuffix(cmp.Or(condition.Message, "it has not said why"), ".")
}

// NodeLost is the problem of a node that a roll has seen Ready.
func NodeLost(node *corev1.Node) wait.Problem {
	return wait.Problem{
		Code: "node_lost", Object: "Node " + node.Name,
		Cause:  "was Ready earlier in the roll, and now counts against max_surge and max_unavailable: " + whyNotReady(node),
		Remedy: orIgnore("Find out whether the roll caused this. Bring the node back or remove it", node.Name),
	}
}

// NodesDown has a problem for each node that is down.
func (i Ignored) NodesDown(nodes []*corev1.Node) (problems wait.Problems) {
	for _, node := range nodes {
		if i.IsDown(node) {
			problems = append(problems, wait.Problem{
				Code: "node_unhealthy", Object: "Node " + node.Name, Cause: "is not Ready: " + whyNotReady(node),
				Remedy: orIgnore("Bring the node back or remove it", node.Name),
			})
		}
	}
	return problems
}

// CriticalPodDown has a problem for a critical pod that is not Ready.
func (i Ignored) CriticalPodDown(pod *corev1.Pod) wait.Problems {
	if !kube.IsCritical(pod) || !kube.PodActive(pod) || kube.PodReady(pod) || i.HasPod(pod) {
		return nil
	}
	name := kube.Key(pod)
	if workload := drain.WorkloadOf(pod); workload.Name != "" && workload.Kind != "Node" {
		name = workload.Namespace + "/" + workload.Name
	}
	return wait.Problems{{
		Code: "critical_pod_not_ready", Object: "Critical pod " + kube.Key(pod), Cause: "is not Ready: " + kube.WhyNotReady(pod),
		Remedy: orIgnore("Fix the pod", name), Source: kube.SourceOf(pod),
	}}
}
