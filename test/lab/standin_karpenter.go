package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
)

var (
	nodePools   = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodepools"}
	nodeClaims  = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodeclaims"}
	nodeClasses = schema.GroupVersionResource{Group: "karpenter.k8s.aws", Version: "v1", Resource: "ec2nodeclasses"}
)

const (
	nodePoolLabel  = "karpenter.sh/nodepool"
	claimFinalizer = "karpenter.sh/termination"
	classFinalizer = "karpenter.k8s.aws/termination"
)

// NodePool is a NodePool and its EC2NodeClass.
func NodePool(name string) string {
	return fmt.Sprintf(`---
{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: %[1]s, finalizers: [%[2]s]}}
---
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: %[1]s}, spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: %[1]s}}}}}
`, name, classFinalizer)
}

type karpenter struct {
	*Cluster
	network *Network
}

// RunKarpenter keeps one instance running for each NodePool. It ends the instance of a
// NodeClaim that is deleted only after a drain that honours budgets, as Karpenter does.
func (c *Cluster) RunKarpenter(ctx context.Context, network *Network) error {
	return c.runController(ctx, "karpenter",
		map[string]schema.GroupVersionResource{"NodePool": nodePools, "NodeClaim": nodeClaims, "EC2NodeClass": nodeClasses}, karpenter{c, network}.reconcile)
}

func (k karpenter) reconcile(ctx context.Context) error {
	// Instances are read before pools, so that none is launched for a pool that had already gone.
	running := k.AWS.Instances.Running()
	pools, poolsErr := k.objects(ctx, nodePools)
	claims, claimsErr := k.objects(ctx, nodeClaims)
	classes, classesErr := k.objects(ctx, nodeClasses)
	if err := errors.Join(poolsErr, claimsErr, classesErr); err != nil {
		return err
	}
	var failures []error
	for _, pool := range pools {
		if !slices.ContainsFunc(running, func(instance awsproxy.Instance) bool { return instance.Tags[nodePoolLabel] == pool.Name }) {
			failures = append(failures, k.launch(ctx, pool.Name))
		}
	}
	for _, claim := range claims {
		if claim.DeletionTimestamp != nil {
			failures = append(failures, k.terminate(ctx, claim))
		} else if !slices.ContainsFunc(pools, func(pool *metav1.PartialObjectMetadata) bool { return pool.Name == claim.Labels[nodePoolLabel] }) {
			failures = append(failures, k.Kube.Metadata.Resource(nodeClaims).Delete(ctx, claim.Name, metav1.DeleteOptions{}))
		}
	}
	for _, class := range classes {
		if class.DeletionTimestamp != nil && len(claims) == 0 {
			failures = append(failures, k.setFinalizer(ctx, nodeClasses, class, classFinalizer, false))
		}
	}
	return errors.Join(failures...)
}

// launch names the NodeClaim after its instance.
func (k karpenter) launch(ctx context.Context, pool string) error {
	instance, err := k.network.Launch(ctx, Docker, k.network.Owned(nodePoolLabel, pool, "eks:eks-cluster-name", k.network.Cluster, LabelTag+nodePoolLabel, pool))
	if err != nil {
		return err
	}
	return k.Apply(ctx, fmt.Sprintf("{apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: %s, labels: {%s: %s}, finalizers: [%s]}}",
		instance, nodePoolLabel, pool, claimFinalizer))
}

func (k karpenter) terminate(ctx context.Context, claim *metav1.PartialObjectMetadata) error {
	if node, err := k.Kube.CoreV1().Nodes().Get(ctx, k.NodeOf(claim.Name), metav1.GetOptions{}); err == nil {
		err := errors.Join(
			drain.Marker("lab/karpenter-marks").Set(ctx, k.Kube, kube.RefTo(node), drain.Cordon),
			drain.Run(ctx, k.Kube, kube.RefTo(node), drain.Options{Timeout: time.Second, DeleteEmptyDirData: true, EvictUnmanagedPods: true}))
		if err != nil {
			return err
		}
	}
	if err := k.network.Terminate(ctx, claim.Name); err != nil {
		return err
	}
	return k.setFinalizer(ctx, nodeClaims, claim, claimFinalizer, false)
}
