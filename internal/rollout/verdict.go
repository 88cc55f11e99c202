package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// verdict is what a gate finds of one node.
type verdict struct {
	Node
	// outdated is why it is out of date, and unhealthy why it is not yet capacity.
	outdated  string
	unhealthy wait.Problems
}

// judgeAll gives one verdict a node, in order.
func (g *gate) judgeAll(ctx context.Context, nodes []Node) ([]verdict, error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	var families []*daemonset.Family
	for _, key := range g.DaemonSets() {
		family, err := daemonset.Load(ctx, g.Kube, key)
		if err != nil {
			return nil, err
		}
		families = append(families, family)
	}
	return wait.Collect(ctx, nodes, func(ctx context.Context, node Node) ([]verdict, error) {
		unhealthy := notServing(node.Node, g.mendRemedy())
		for _, family := range families {
			pods, err := family.PodsOn(ctx, node.Name)
			if err != nil {
				return nil, err
			}
			if slices.Contains(g.staleKeys(), family.Key()) {
				noteStale(family, pods, &node)
			}
			unhealthy = append(unhealthy, family.NotReadyOn(pods, node.Node)...)
		}
		return []verdict{{Node: node, outdated: g.reason(node), unhealthy: unhealthy}}, nil
	})
}

func (g *gate) mendRemedy() string {
	if g.Method == AutoScaling {
		return mendTemplate
	}
	return "Mend the node's image and replace that node, then apply again to continue."
}

func notServing(node *corev1.Node, remedy string) wait.Problems {
	if !kube.NodeReady(node) {
		message := cmp.Or(kube.NodeCondition(node, corev1.NodeReady).Message, "it has not said why")
		return wait.Problems{{Object: "Node " + node.Name, Cause: "is not Ready: " + message, Remedy: remedy}}
	}
	for _, taint := range node.Spec.Taints {
		if isStartupTaint(taint.Key) {
			return wait.Problems{{Object: "Node " + node.Name, Cause: fmt.Sprintf("still has the start-up taint %s", taint.Key), Remedy: remedy}}
		}
	}
	return nil
}

// isStartupTaint covers Kubernetes' own, Cilium's, the CSI drivers' and Karpenter's.
func isStartupTaint(key string) bool {
	return strings.HasSuffix(key, "not-ready") ||
		slices.Contains([]string{corev1.TaintNodeNetworkUnavailable, "node.cloudprovider.kubernetes.io/uninitialized", "karpenter.sh/unregistered"}, key)
}
