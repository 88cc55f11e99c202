//go:build cluster

package upgrade

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func requireSplit(c *site, left view) {
	sets := c.DaemonSets()
	require.Len(c.T, sets, 2)
	require.Contains(c.T, encode(sets["aws-node"].Spec.Template), "/run/containerd/containerd.sock")
	require.Contains(c.T, encode(sets["aws-node-docker"].Spec.Template), `{"path":"/var/run/dockershim.sock"`)
	for _, node := range c.AllNodes() {
		require.Equal(c.T, "docker", node.Labels[runtimeLabel], node.Name)
		require.Equal(c.T, "aws-node-docker", ownerOf(*c.PodOn(node.Name, labtest.CNISelector)), node.Name)
	}
	c.requireCNIEverywhere()
	c.requireKept(left, "example.com/cni:v1.11.4")
}

func requireMigrated(size int) func(*site, view) {
	return func(c *site, _ view) {
		require.Equal(c.T, map[string]int{lab.Containerd.Runtime: size}, c.Runtimes())
		// With as many instances running as the group has, none is detached.
		require.Equal(c.T, [4]int32{1, int32(size), int32(size) + 2, int32(size)}, c.GroupSizes(lab.Workers))
		require.Len(c.T, c.DaemonSets(), 1)
		c.requireCNIEverywhere()
	}
}

func requireRestarted(c *site, left view) {
	c.requireCNIEverywhere()
	for _, pod := range c.Pods(labtest.CNISelector) {
		require.Equal(c.T, newCNIImage, pod.Spec.Containers[0].Image, pod.Spec.NodeName)
	}
	require.Equal(c.T, appsv1.OnDeleteDaemonSetStrategyType, c.DaemonSets()["aws-node"].Spec.UpdateStrategy.Type)
	c.requireKept(left, newCNIImage)
}

func requireUpgraded(c *site, _ view) {
	require.Equal(c.T, []string{"a", "after-b"}, c.NodeNames())
	require.Equal(c.T, map[string]int{lab.Containerd2.Runtime: 2}, c.Runtimes())
}

func requireOneReplica(c *site, _ view) {
	require.Equal(c.T, map[string]int{lab.Containerd2.Runtime: 2}, c.Runtimes())
	c.Eventually("one replica is left, under its ReplicaSet", func() bool {
		pods := c.look().pods
		return len(pods) == 1 && ownerOf(pods[0]) == "web" && isReady(pods[0])
	})
}

func requireConfined(c *site, left view) {
	cni := c.DaemonSets()["aws-node"]
	require.Contains(c.T, encode(cni.Spec.Template.Spec.Affinity), "kubecycle.io/cni")
	require.Empty(c.T, cni.Spec.Template.Spec.TopologySpreadConstraints)
	require.Equal(c.T, appsv1.RollingUpdateDaemonSetStrategyType, cni.Spec.UpdateStrategy.Type)
	c.requireCNIEverywhere()
	c.requireKept(left, "example.com/cni:v1.11.4")
}

func requireTornDown(c *site, _ view) {
	require.Empty(c.T, c.PodNames(""))
	require.Empty(c.T, c.look().services)
	require.Zero(c.T, c.loadBalancers())
	addon := &eks.DescribeAddonInput{ClusterName: aws.String("prod"), AddonName: aws.String("vpc-cni")}
	_, err := c.AWS.Inside.EKS.DescribeAddon(c.T.Context(), addon)
	require.ErrorAs(c.T, err, new(*ekstypes.ResourceNotFoundException))
	c.requireNoLeak()
}

// The group's node keeps its marks, since Terraform deletes the group next.
func requireGroupEmptied(c *site, _ view) {
	for _, pod := range c.Pods("k8s-app!=aws-node") {
		require.Equal(c.T, "spare", pod.Spec.NodeName, pod.Name)
	}
	for _, node := range c.AllNodes() {
		require.Equal(c.T, node.Name != "spare", node.Spec.Unschedulable, node.Name)
	}
	require.Empty(c.T, c.records("kubecycle-teardown"))
	c.requireNoLeak()
}

// requireNoMark looks for any of the provider's annotations, since later code may name its own differently.
func (c *site) requireNoMark() {
	c.RequireUnmarked()
	for _, node := range c.AllNodes() {
		require.NotContains(c.T, encode(node.Annotations), "kubecycle.io/", node.Name)
	}
}

func (c *site) requireCNIEverywhere() {
	for _, node := range c.NodeNames() {
		require.True(c.T, isReady(*c.PodOn(node, labtest.CNISelector)), "the CNI on %s", node)
	}
}

// requireKept fails if a Ready CNI pod with this image has been replaced.
func (c *site) requireKept(left view, image string) {
	names := c.PodNames(labtest.CNISelector)
	for _, pod := range left.pods {
		if isReady(pod) && pod.Spec.Containers[0].Image == image {
			require.True(c.T, slices.Contains(names, pod.Name), "the CNI pod on %s was restarted", pod.Spec.NodeName)
		}
	}
}

func (c *site) requireNoLeak() {
	for _, eni := range c.AWS.Interfaces.All() {
		require.True(c.T, eni.DeleteOnTermination || eni.Service != "", "%s (%s) would be left", eni.ID, eni.Description)
	}
}

func (c *site) records(configMap string) map[string]string {
	stored, err := c.Kube.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(c.T.Context(), configMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	c.Must(err)
	return stored.Data
}

func (c *site) loadBalancers() int {
	out, err := c.AWS.Inside.ELBv2.DescribeLoadBalancers(c.T.Context(), &elbv2.DescribeLoadBalancersInput{})
	c.Must(err)
	return len(out.LoadBalancers)
}
