//go:build cluster

package bench

import (
	"context"
	"fmt"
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

// BenchmarkLargeCluster grows one cluster, since that takes most of its time.
func BenchmarkLargeCluster(b *testing.B) {
	c := newCluster(b)
	c.Must(c.StartAWS(b.Context()))
	c.Install(cniOnDelete(0))
	tf := c.Terraform(everyNode)

	grow(c, 0, tinyCluster)
	amongFew := furtherNodes(c, tinyCluster)
	grow(c, tinyCluster, largeCluster)
	large := plan(c, tf)
	require.Contains(b, large.output, "Up to 5000 nodes")
	check := median(func() sample { return kubectl(c, "kubecycle", "check") })
	listing := kubectl(c, "get", "nodes,pods", "-A", "-o", "json")
	amongMany := furtherNodes(c, largeCluster)

	b.ReportMetric(large.seconds, "s/plan")
	b.ReportMetric(large.mebibytes, "MiB/plan")
	b.ReportMetric(large.seconds/listing.seconds, "plan/kubectl")
	b.ReportMetric(check.seconds, "s/check")
	b.ReportMetric(check.seconds/listing.seconds, "check/kubectl")
	for method, many := range amongMany {
		b.ReportMetric(amongFew[method].seconds, "s/node@100,"+method)
		b.ReportMetric(many.seconds, "s/node@5000,"+method)
		b.ReportMetric(many.seconds/amongFew[method].seconds, "x-time,"+method)
	}
	b.ReportMetric(max(amongMany["surge"].mebibytes, amongMany["in-place"].mebibytes), "MiB/roll")
}
