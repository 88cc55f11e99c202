package gate

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// nodeReady wants a node that can take pods.
func nodeReady() Gate {
	check := func(_ context.Context, _ Cluster, subject Subject) (wait.Problems, error) {
		return notServing(subject), nil
	}
	return Gate{Name: "node_ready", At: OnReplacement, Always: true, New: func(string) Check { return check }}
}

func notServing(subject Subject) wait.Problems {
	node := subject.Node
	problem := func(code wait.Code, cause, remedy string) wait.Problems {
		return wait.Problems{{Code: code, Object: "Node " + node.Name, Cause: cause, Remedy: remedy}}
	}
	if !kube.NodeReady(node) {
		message := cmp.Or(kube.NodeCondition(node, corev1.NodeReady).Message, "it has not said why")
		return problem("node_not_ready", "is not Ready: "+message, subject.Remedy)
	}
	for _, taint := range node.Spec.Taints {
		if isStartupTaint(taint.Key) {
			return problem("node_starting", "still has the start-up taint "+taint.Key, subject.Remedy)
		}
	}
	if node.Spec.Unschedulable && !subject.InPlace {
		return problem("replacement_cordoned", "is a replacement, and is cordoned", "Uncordon it, then apply again to continue.")
	}
	return nil
}

// isStartupTaint covers Kubernetes' own, Cilium's, the CSI drivers' and Karpenter's.
func isStartupTaint(key string) bool {
	return strings.HasSuffix(key, "not-ready") || slices.Contains([]string{
		corev1.TaintNodeNetworkUnavailable, "node.cloudprovider.kubernetes.io/uninitialized", "karpenter.sh/unregistered",
	}, key)
}
