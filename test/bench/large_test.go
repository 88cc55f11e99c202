//go:build cluster

package bench

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const (
	adoptedCNI = `
resource "kubecycle_cni_daemonset" "aws_node" {
  name              = "aws-node"
  container_runtime = "containerd"
  sockets           = { docker = "/var/run/dockershim.sock" }
}`
	everyNode = adoptedCNI + `
resource "kubecycle_node_runtime_migration" "this" {
  runtime             = "containerd"
  runtime_version     = ">= 2"
  method              = "external"
  wait_for_daemonsets = [kubecycle_cni_daemonset.aws_node.ref]
}`
	oneGroup = adoptedCNI + `
resource "kubecycle_node_runtime_migration" "this" {
  runtime             = "containerd"
  method              = "auto_scaling"
  auto_scaling_groups = { %q = "2" }
  max_nodes_per_apply = %d
  health              = { require = "healthy" }
  wait_for_daemonsets = [kubecycle_cni_daemonset.aws_node.ref]
}`
	appsPerNode, replicas = 9, 25
)

// addApps fills nodes to 80% with apps of 25 replicas. One app in nine spreads by hostname, and one has an anti-affinity.
// Their controller is a ConfigMap, so that they are placed like any workload's pods without having to be scheduled first.
func addApps(c *labtest.Cluster, from, to int) {
	owner, err := c.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(c.T.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "apps-"}}, metav1.CreateOptions{})
	c.Must(err)
	c.Must(wait.Each(c.T.Context(), upTo(from*appsPerNode, to*appsPerNode), func(ctx context.Context, i int) error {
		node, slot := i/appsPerNode, i%appsPerNode
		app := map[string]string{"name": fmt.Sprintf("app-%d-%d", slot, node/replicas)}
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: fmt.Sprint("app-", i), Labels: app,
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID, Controller: new(true)}},
			},
			Spec: corev1.PodSpec{NodeName: nodeName(node), Containers: []corev1.Container{{
				Name: "app", Image: "example.com/app:1",
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(fmt.Sprint(1000+100*slot, "m"))}},
			}}},
		}
		switch selector := (&metav1.LabelSelector{MatchLabels: app}); slot {
		case 0:
			pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
				{MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selector},
			}
		case 1:
			pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: selector}},
			}}
		}
		_, err := c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, pod, metav1.CreateOptions{})
		return err
	}))
}

// grow gives each new node ten pods, the CNI's among them.
func grow(c *labtest.Cluster, from, to int) {
	addHeavyNodes(c, lab.Containerd, from, to)
	addApps(c, from, to)
	c.Must(wait.Until(c.T.Context(), 15*time.Minute, func(ctx context.Context) (wait.Problems, error) {
		pending, err := c.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Pending", Limit: 1})
		return make(wait.Problems, len(pending.Items)), err
	}))
	c.Settled(to)
}

// readsPerNode migrates 3 nodes of a new group in one apply, and 13 in the next. What a run reads only once cancels out.
func readsPerNode(c *labtest.Cluster, size int) float64 {
	const few, many, groupSize = 3, 13, 17
	group := fmt.Sprint("among-", size)
	tf := c.Terraform(adoptedCNI)
	c.Must(c.CreateGroup(c.T.Context(), lab.Group{Name: group, Size: groupSize, Image: lab.Docker}))
	c.Eventually("the group has joined", func() bool { return len(c.AllNodes()) == size+groupSize })
	tf.Apply()
	c.Must(c.SetImage(c.T.Context(), group, lab.Containerd))
	inGroup := "      nodeSelector: {" + lab.GroupLabel + ": " + group + "}\n      containers:"
	c.Install(strings.Replace(lab.Workload(group, 2*groupSize, groupSize), "      containers:", inGroup, 1))
	c.Settled(size + groupSize)
	reads := func(nodes int) float64 {
		var read objectsRead
		tf.Configure(fmt.Sprintf(oneGroup, group, nodes))
		tf.Plan("-out=plan")
		c.Gateway.Intercept(read.intercept)
		defer c.Gateway.Intercept(nil)
		tf.Run("apply", "plan")
		return float64(read.Load())
	}
	fixed := reads(few)
	perNode := (reads(many) - fixed) / (many - few)
	require.Equal(c.T, 1, c.Runtimes()[lab.Docker.Runtime])

	c.Must(c.Kube.AppsV1().Deployments("shop").Delete(c.T.Context(), group, metav1.DeleteOptions{}))
	c.Must(c.Kube.PolicyV1().PodDisruptionBudgets("shop").Delete(c.T.Context(), group, metav1.DeleteOptions{}))
	for _, node := range c.AllNodes() {
		if node.Labels[lab.GroupLabel] == group {
			c.Must(c.Nodes.Remove(c.T.Context(), node.Name))
		}
	}
	tf.Configure(adoptedCNI)
	tf.Apply()
	return perNode
}

func BenchmarkCheck(b *testing.B) {
	c := newCluster(b)
	c.Install(strings.Replace(lab.CNI, "{path: /var/run/dockershim.sock}", "{path: /run/containerd/containerd.sock}", 1))
	grow(c, 0, largeCluster)
	check := median(func() sample { return kubectl(c, "kubecycle", "check") })
	listing := kubectl(c, "get", "nodes,pods", "-A", "-o", "json")
	b.ReportMetric(check.seconds, "s/check@5000")
	b.ReportMetric(check.seconds/listing.seconds, "of-kubectl")
}

// BenchmarkLargeCluster grows one cluster, since that takes most of its time.
func BenchmarkLargeCluster(b *testing.B) {
	c := newCluster(b)
	c.Must(c.StartAWS(b.Context()))
	c.Install(strings.Replace(lab.CNI, "{path: /var/run/dockershim.sock}", "{path: /run/containerd/containerd.sock}", 1))
	tf := c.Terraform(everyNode)

	grow(c, 0, tinyCluster)
	fewReads := readsPerNode(c, tinyCluster)
	grow(c, tinyCluster, smallCluster)
	small := plan(c, tf)
	grow(c, smallCluster, largeCluster)
	large := plan(c, tf)
	require.Contains(b, large.output, "Up to 5000 nodes")
	listing := kubectl(c, "get", "nodes,pods", "-A", "-o", "json")
	manyReads := readsPerNode(c, largeCluster)

	b.ReportMetric(large.seconds, "s/plan@5000")
	b.ReportMetric(large.mebibytes, "MiB/plan@5000")
	b.ReportMetric(listing.seconds, "s/kubectl@5000")
	b.ReportMetric(large.seconds/listing.seconds, "of-kubectl")
	b.ReportMetric(large.seconds/small.seconds, "x-time-of-500")
	b.ReportMetric(fewReads, "objects/node@100")
	b.ReportMetric(manyReads, "objects/node@5000")
	b.ReportMetric(manyReads/fewReads, "x-objects/node")
}
