package gate

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// NodeWorks asks what no_worse cannot: that the node has no new problem condition, and runs the DaemonSets that the old one did not.
func NodeWorks() Definition { return Definition{Name: "node_works"} }

func nodeWorks() Gate {
	check := func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
		if subject.InPlace && subject.Before.Kubelet == "" { // an earlier release's record cannot tell an old fault from a new one
			return nil, nil
		}
		daemons, err := cluster.Daemons(ctx)
		if err != nil {
			return nil, err
		}
		pods, err := cluster.PodsOn(ctx, subject.Node.Name)
		if err != nil {
			return nil, err
		}
		problems := subject.Before.NewConditions(subject.Node, subject.Ignore)
		for _, newcomer := range daemons.Newcomers(subject.Daemons, subject.Before, subject.Node, pods, subject.Ignore, time.Now()) {
			excused, err := failsOnAnOldNode(ctx, cluster, subject, newcomer.Daemon)
			if err != nil {
				return nil, err
			}
			if !excused {
				problems = append(problems, newcomer.Problem)
			}
		}
		return problems, nil
	}
	return Gate{Name: NodeWorks().Name, At: OnReplacement, New: func(string) Check { return check }}
}

func failsOnAnOldNode(ctx context.Context, cluster Cluster, subject Subject, daemon *health.Daemon) (bool, error) {
	if !daemon.MayFailElsewhere() {
		return false, nil
	}
	podsOn := map[string][]*corev1.Pod{}
	err := cluster.VisitPods(ctx, daemon.Namespace, metav1.FormatLabelSelector(daemon.Spec.Selector), func(pod *corev1.Pod) {
		podsOn[pod.Spec.NodeName] = append(podsOn[pod.Spec.NodeName], pod)
	})
	return err == nil && slices.ContainsFunc(subject.Nodes, func(node *corev1.Node) bool {
		return node.UID != subject.Node.UID && subject.IsOld(node) && health.Serves(node) && daemon.Lacks(node, podsOn[node.Name], time.Now())
	}), err
}

// kubeletSupported fails a kubelet that the roll has made newer than the API server. A control plane node brings its own.
func kubeletSupported() Gate {
	check := func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
		kubelet := subject.Node.Status.NodeInfo.KubeletVersion
		if kube.IsControlPlane(subject.Node) || !health.NewerMinor(kubelet, subject.Before.Kubelet) {
			return nil, nil
		}
		server, err := cluster.ServerVersion(ctx)
		if err != nil || !health.NewerMinor(kubelet, server.String()) {
			return nil, err
		}
		return nil, Fails(wait.Problems{{
			Code: "kubelet_too_new", Object: "Node " + subject.Node.Name,
			Cause:  fmt.Sprintf("has kubelet %s, which Kubernetes does not support with an API server of %d.%d", kubelet, server.Major(), server.Minor()),
			Remedy: "Upgrade the control plane first, or go back to an image with an older kubelet. Then apply again.",
		}})
	}
	return Gate{Name: "kubelet_supported", At: OnReplacement, Always: true, New: func(string) Check { return check }}
}
