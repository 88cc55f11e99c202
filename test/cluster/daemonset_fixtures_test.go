//go:build cluster

package cluster_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const (
	cni        = labtest.CNISelector
	onDelete   = appsv1.OnDeleteDaemonSetStrategyType
	rolling    = appsv1.RollingUpdateDaemonSetStrategyType
	dockershim = "/var/run/dockershim.sock"
	containerd = "/run/containerd/containerd.sock"
)

var (
	awsNode      = types.NamespacedName{Namespace: "kube-system", Name: "aws-node"}
	nodeLabel    = daemonset.NodeLabel(awsNode)
	toContainerd = daemonset.Spec{Strategy: onDelete, Runtime: cri.Containerd}
)

type daemonSetCluster struct{ *labtest.Cluster }

// onDocker runs the CNI on Docker nodes.
func onDocker(t *testing.T, nodes ...string) daemonSetCluster {
	c := daemonSetCluster{labtest.New(t)}
	c.AddNodes(lab.Docker, nodes...)
	c.Install(lab.CNI)
	c.Settled(len(nodes))
	return c
}

func (c daemonSetCluster) try(key types.NamespacedName, spec daemonset.Spec) (*daemonset.Plan, error) {
	ctx, cancel := context.WithTimeout(c.T.Context(), labtest.Patience)
	defer cancel()
	return labtest.ApplyDaemonSet(ctx, c.Client, key, spec)
}

func (c daemonSetCluster) apply(spec daemonset.Spec) *daemonset.Plan {
	c.T.Helper()
	plan, err := c.try(awsNode, spec)
	require.NoError(c.T, err)
	return plan
}

func (c daemonSetCluster) settle() {
	c.T.Helper()
	ctx, lease, release := c.HoldLease(c.Client, "test")
	c.Must((&daemonset.Settler{Lease: lease, Client: lease.Client}).Settle(ctx, awsNode))
	c.Must(release())
}

func (c daemonSetCluster) plan(spec daemonset.Spec) *daemonset.Plan {
	c.T.Helper()
	plan, err := daemonset.NewPlan(c.T.Context(), c.Client, awsNode, spec)
	require.NoError(c.T, err)
	return plan
}

func (c daemonSetCluster) pending(spec daemonset.Spec) map[string]string {
	c.T.Helper()
	pending, err := c.plan(spec).Pending()
	require.NoError(c.T, err)
	return pending
}

func (c daemonSetCluster) watchCNI() *labtest.Watcher { return c.Watch(labtest.Promises{CNI: cni}) }

// owners maps each node to the DaemonSet that owns its pod.
func (c daemonSetCluster) owners() map[string]string {
	owners := map[string]string{}
	for _, pod := range c.Pods(cni) {
		owners[pod.Spec.NodeName] = pod.OwnerReferences[0].Name
	}
	return owners
}

// recreate deletes a node's pod and returns its successor.
func (c daemonSetCluster) recreate(node, selector string) *corev1.Pod {
	c.T.Helper()
	c.Must(c.Kube.DeletePod(c.T.Context(), c.PodOn(node, selector)))
	return c.PodOn(node, selector)
}

func (c daemonSetCluster) requireSelfHeals(nodes ...string) {
	c.T.Helper()
	for _, node := range nodes {
		pod := c.recreate(node, cni)
		require.True(c.T, kube.PodReady(pod), "the new pod on %s: %s", node, kube.WhyNotReady(pod))
	}
}
