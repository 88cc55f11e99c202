package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
)

var (
	nodePools   = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodepools"}
	nodeClaims  = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodeclaims"}
	nodeClasses = schema.GroupVersionResource{Group: "karpenter.k8s.aws", Version: "v1", Resource: "ec2nodeclasses"}
)

const (
	nodePoolLabel  = "karpenter.sh/nodepool"
	clusterNameTag = "eks:eks-cluster-name"
	claimFinalizer = "karpenter.sh/termination"
	classFinalizer = "karpenter.k8s.aws/termination"
)

// NodePool is a NodePool and its EC2NodeClass.
func NodePool(name string) string {
	return fmt.Sprintf(`---
{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: %[1]s, finalizers: [%[2]s]}}
---
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: %[1]s},
  spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: %[1]s}}}}}
`, name, classFinalizer)
}

type karpenter struct {
	*Cluster
	network *Network
}

// RunKarpenter keeps one instance running for each NodePool, and an instance profile for each EC2NodeClass. As Karpenter does,
// it ends the instance of a NodeClaim that is deleted only after a drain that honours budgets, and once its volumes are detached.
func (c *Cluster) RunKarpenter(ctx context.Context, network *Network) error {
	return c.runController(ctx, Karpenter,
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
		if !slices.ContainsFunc(running, func(instance awsproxy.Instance) bool {
			return instance.Tags[nodePoolLabel] == pool.Name && instance.Tags[clusterNameTag] == k.network.Cluster
		}) {
			failures = append(failures, k.launch(ctx, pool.Name))
		}
	}
	for _, claim := range claims {
		if claim.DeletionTimestamp != nil {
			failures = append(failures, k.terminate(ctx, claim))
		} else if !slices.ContainsFunc(pools, func(pool *metav1.PartialObjectMetadata) bool { return pool.Name == claim.Labels[nodePoolLabel] }) {
			failures = append(failures, k.API.Metadata.Resource(nodeClaims).Delete(ctx, claim.Name, metav1.DeleteOptions{}))
		}
	}
	for _, class := range classes {
		if class.DeletionTimestamp != nil && len(claims) == 0 {
			if err := k.network.deleteProfile(ctx, class.Name); err != nil {
				return err
			}
			failures = append(failures, k.setFinalizer(ctx, nodeClasses, class, classFinalizer, false))
		}
	}
	return errors.Join(failures...)
}

// launch names the NodeClaim after its instance.
func (k karpenter) launch(ctx context.Context, pool string) error {
	n := k.network
	if err := n.CreateProfile(ctx, pool); err != nil {
		return err
	}
	tags := n.Owned(nodePoolLabel, pool, clusterNameTag, n.Cluster, LabelTag+nodePoolLabel, pool, DetailedTag, fmt.Sprint(n.Detailed))
	instance, err := n.launch(ctx, Docker, tags, &ec2types.IamInstanceProfileSpecification{Name: new(n.ProfileOf(pool))})
	if err != nil {
		return err
	}
	return k.Apply(ctx, fmt.Sprintf("{apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: %s, labels: {%s: %s}, finalizers: [%s]}}",
		instance, nodePoolLabel, pool, claimFinalizer))
}

func (k karpenter) terminate(ctx context.Context, claim *metav1.PartialObjectMetadata) error {
	if err := k.drain(ctx, k.NodeOf(claim.Name)); err != nil {
		return err
	}
	if err := k.network.Terminate(ctx, claim.Name); err != nil {
		return err
	}
	return k.setFinalizer(ctx, nodeClaims, claim, claimFinalizer, false)
}

// drain takes one step, and fails until the node is empty.
func (k karpenter) drain(ctx context.Context, node string) error {
	_, err := k.API.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
	if err != nil {
		return ignore(apierrors.IsNotFound, err)
	}
	pods, left := k.API.pods(ctx, "", metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	for _, pod := range pods {
		if owner := metav1.GetControllerOf(pod); !podFinished(pod) && (owner == nil || owner.Kind != "DaemonSet") {
			eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
			left = errors.Join(left, errors.New(keyOf(pod)+" is left"), k.API.PolicyV1().Evictions(pod.Namespace).Evict(ctx, eviction))
		}
	}
	attachments, err := k.API.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	for _, attachment := range attachments.Items {
		if attachment.Spec.NodeName == node {
			left = errors.Join(left, errors.New(attachment.Name+" is left"))
		}
	}
	return errors.Join(left, err)
}
