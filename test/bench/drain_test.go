//go:build cluster

package bench

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// The provider's side is a whole apply: Terraform's start, the plan, the Lease, the drain and the gates.
func BenchmarkDrain(b *testing.B) {
	cluster := newCluster(b).Cluster
	crowded := func() *labtest.Cluster {
		c := labtest.Adopt(b, cluster)
		c.AddNodes(lab.Docker, nodeName(0))
		addPods(c, 0, 1, 100)
		c.Eventually("the pods run", func() bool {
			return !slices.ContainsFunc(c.Pods(""), func(pod *corev1.Pod) bool { return !kube.PodReady(pod) })
		})
		return c
	}
	c := crowded()
	reference := kubectl(c, "drain", nodeName(0), "--force")

	c = crowded()
	tf := c.Terraform(migration)
	c.WhenDrained(func(ctx context.Context, node string) error {
		return c.Nodes.Change(ctx, node, func(m *lab.Machine) { m.Image = lab.Containerd })
	})
	ours := terraform(c, tf, "apply", "-auto-approve")
	require.Empty(b, c.Pods(""))
	b.ReportMetric(ours.seconds, "s/apply")
	b.ReportMetric(reference.seconds, "s/kubectl")
	b.ReportMetric(ours.seconds/reference.seconds, "of-kubectl")
}
