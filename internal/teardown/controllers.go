package teardown

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Gateways come first, since they would recreate their Services.
var balancerKinds = []kind{
	{"Gateway", "gateway.networking.k8s.io", "gateways", []string{"v1", "v1beta1"}, nil},
	{"Ingress", "networking.k8s.io", "ingresses", []string{"v1"}, nil},
	{"Service", "", "services", []string{"v1"}, func(service *unstructured.Unstructured) bool {
		return field(service, "spec", "type") == string(corev1.ServiceTypeLoadBalancer)
	}},
	{"TargetGroupBinding", "elbv2.k8s.aws", "targetgroupbindings", []string{"v1beta1"}, nil},
}

// EKS Auto Mode uses Karpenter's kinds for instances that it owns and deletes itself.
const autoModeGroup = "eks.amazonaws.com"

var (
	nodePools = kind{"NodePool", "karpenter.sh", "nodepools", []string{"v1", "v1beta1"}, func(pool *unstructured.Unstructured) bool {
		return field(pool, "spec", "template", "spec", "nodeClassRef", "group") != autoModeGroup
	}}
	nodeClaims = kind{"NodeClaim", "karpenter.sh", "nodeclaims", []string{"v1", "v1beta1"}, func(claim *unstructured.Unstructured) bool {
		return field(claim, "spec", "nodeClassRef", "group") != autoModeGroup
	}}
	nodeClasses = kind{"EC2NodeClass", "karpenter.k8s.aws", "ec2nodeclasses", []string{"v1", "v1beta1"}, nil}
)

func field(o *unstructured.Unstructured, path ...string) string {
	text, _, _ := unstructured.NestedString(o.Object, path...)
	return text
}

func isKarpenters(node *corev1.Node) bool {
	return node.Labels[kube.NodePoolLabel] != "" && isDrained(node)
}

func (g *Cluster) previewBalancers(ctx context.Context, preview *Preview) error {
	return g.previewDeletions(ctx, preview, balancerKinds...)
}

func (g *Cluster) removeBalancers(ctx context.Context, _ *kube.Lease) error {
	if err := g.deleter(balancerKinds...).await(ctx); err != nil {
		return err
	}
	if err := g.finishInAWS(ctx, sweep.LoadBalancers); err != nil {
		return err
	}
	return g.leftovers(ctx, balancerKinds...)
}

// finishInAWS believes AWS, not the finalizers, and deletes what no controller did.
func (g *Cluster) finishInAWS(ctx context.Context, parts sweep.Part) error {
	scope, err := g.scope(ctx, parts)
	if err != nil {
		return err
	}
	done, err := sweep.Run(ctx, g.Cloud, scope)
	for _, finding := range done {
		if finding.Kind != sweep.Rule {
			g.notes = append(g.notes, wait.Problem{
				Code: "removed_by_guard", Object: "No controller removed " + finding.String() + ",", Cause: "so the guard did",
			})
		}
	}
	return err
}

func (g *Cluster) previewKarpenter(ctx context.Context, preview *Preview) error {
	if err := g.previewDeletions(ctx, preview, nodePools, nodeClaims, nodeClasses); err != nil || slices.Contains(g.Steps, Nodes) {
		return err
	}
	return g.previewDrain(ctx, preview, isKarpenters)
}

// removeKarpenter drains Karpenter's nodes itself: Karpenter would wait for budgets that,
// with its pools gone, may never be met.
func (g *Cluster) removeKarpenter(ctx context.Context, lease *kube.Lease) error {
	pools := g.deleter(nodePools)
	if err := wait.Retry(ctx, func(ctx context.Context) error { _, err := pools.ask(ctx); return err }); err != nil {
		return err
	}
	if err := g.drainAll(ctx, lease, isKarpenters, nil); err != nil {
		return err
	}
	if err := g.deleter(nodePools, nodeClaims).await(ctx); err != nil {
		return err
	}
	if err := g.finishInAWS(ctx, sweep.KarpenterInstances); err != nil {
		return err
	}
	if err := g.deleter(nodeClasses).await(ctx); err != nil {
		return err
	}
	if err := g.finishInAWS(ctx, sweep.NodeClasses); err != nil { // last, or a living Karpenter would make them again
		return err
	}
	return g.leftovers(ctx, nodePools, nodeClaims, nodeClasses)
}
