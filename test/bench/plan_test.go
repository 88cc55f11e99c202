package bench

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const (
	migration = `
resource "kubecycle_node_runtime_migration" "this" {
  runtime = "containerd"
  method  = "external"
  drain   = { evict_unmanaged_pods = true }
}`
	cni = `
resource "kubecycle_cni_daemonset" "aws_node" {
  name              = "aws-node"
  container_runtime = "containerd"
}`
	smallCluster, largeCluster = 500, 5000
)

func plan(c *labtest.Cluster, tf *labtest.Terraform) sample {
	return median(func() sample { return terraform(c, tf, "plan") })
}

// firstAndLaterPlan plans with no state, and again from the state of an apply that changed nothing.
func firstAndLaterPlan(c *labtest.Cluster, configuration string) (first, later sample) {
	tf := c.Terraform(configuration)
	first = plan(c, tf)
	tf.Configure(strings.NewReplacer("  method ", "  paused = true\n  method ", `container_runtime = "containerd"`, `update_strategy = "RollingUpdate"`).Replace(configuration))
	terraform(c, tf, "apply", "-auto-approve")
	tf.Configure(configuration)
	return first, plan(c, tf)
}

func BenchmarkNodes(b *testing.B) {
	c := newCluster(b)
	ours := c.Terraform(`data "kubecycle_nodes" "all" {}`)
	workspace, err := c.NewWorkspace(b.TempDir(), lab.Admin, kubernetesMirror(c))
	c.Must(err)
	theirs := &labtest.Terraform{Workspace: workspace, T: b}
	c.Must(theirs.Write(`data "kubernetes_nodes" "all" {}`))
	theirs.Run("init")

	addHeavyNodes(c, 0, smallCluster)
	c.Settled(smallCluster)
	small, reference := plan(c, ours), plan(c, theirs)
	b.ReportMetric(small.seconds, "s/kubecycle_nodes@500")
	b.ReportMetric(reference.seconds, "s/kubernetes_nodes@500")
	b.ReportMetric(reference.seconds/small.seconds, "x-faster@500")

	addHeavyNodes(c, smallCluster, largeCluster)
	c.Settled(largeCluster)
	b.ReportMetric(plan(c, ours).seconds/small.seconds, "x-time@5000")

	roll, later := firstAndLaterPlan(c, migration)
	listing := median(func() sample { return kubectl(c, "get", "nodes", "-o", "json") })
	require.Contains(b, roll.output, "Up to 5000 nodes")
	b.ReportMetric(roll.seconds, "s/migration-plan@5000")
	b.ReportMetric(listing.seconds, "s/kubectl@5000")
	b.ReportMetric(roll.seconds/listing.seconds, "of-kubectl")
	b.ReportMetric(roll.mebibytes, "MiB/provider")
	require.Equal(b, largeCluster, strings.Count(later.output, `want containerd" -> null`))
	b.ReportMetric(later.seconds, "s/later-plan@5000")
	b.ReportMetric(later.seconds/listing.seconds, "later-of-kubectl")
	b.ReportMetric(later.mebibytes, "later-MiB/provider")
}

func kubernetesMirror(c *labtest.Cluster) string {
	mirror := filepath.Join(lab.Root(), ".tools", "bench", "plugins")
	require.DirExists(c.T, mirror, "run make .tools/bench")
	return mirror
}

func BenchmarkPlanWithCNI(b *testing.B) {
	c := newCluster(b)
	configuration := cni + strings.Replace(migration, "  drain", "  wait_for_daemonsets = [kubecycle_cni_daemonset.aws_node.ref]\n  drain", 1)
	c.Install(lab.CNI)
	grow := func(from, to int) (first, later sample) {
		addHeavyNodes(c, from, to)
		c.Settled(to)
		addPods(c, from, to, 5)
		c.Must(wait.Until(b.Context(), 0, func(ctx context.Context) (wait.Problems, error) {
			pending, err := c.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Pending", Limit: 1})
			return make(wait.Problems, len(pending.Items)), err
		}))
		return firstAndLaterPlan(c, configuration)
	}
	report := func(prefix string, small, large sample) {
		b.ReportMetric(large.seconds, prefix+"s@5000")
		b.ReportMetric(large.mebibytes, prefix+"MiB@5000")
		b.ReportMetric(large.seconds/small.seconds, prefix+"x-time")
		b.ReportMetric(large.mebibytes/small.mebibytes, prefix+"x-memory")
		b.ReportMetric(float64(small.requests), prefix+"requests@500")
		b.ReportMetric(float64(large.requests), prefix+"requests@5000")
		_, warnings, _ := strings.Cut(large.output, "Warning:")
		b.ReportMetric(float64(strings.Count(warnings, "\n")), prefix+"warning-lines@5000")
	}
	small, smallLater := grow(0, smallCluster)
	large, largeLater := grow(smallCluster, largeCluster)
	report("", small, large)
	report("later-", smallLater, largeLater)
}
