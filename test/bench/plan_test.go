//go:build cluster

package bench

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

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
	tinyCluster, smallCluster, largeCluster = 100, 500, 5000
)

func plan(c *labtest.Cluster, tf *labtest.Terraform) sample {
	return median(func() sample { return terraform(c, tf, "plan") })
}

// firstAndLaterPlan plans with no state, and again from the state of an apply that changed nothing.
func firstAndLaterPlan(c *labtest.Cluster, configuration string) (first, later sample) {
	tf := c.Terraform(configuration)
	first = plan(c, tf)
	tf.Configure(strings.Replace(configuration, "  method ", "  paused = true\n  method ", 1))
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

	addHeavyNodes(c, lab.Docker, 0, smallCluster)
	c.Settled(smallCluster)
	small, reference := plan(c, ours), plan(c, theirs)
	b.ReportMetric(small.seconds, "s/kubecycle_nodes@500")
	b.ReportMetric(reference.seconds, "s/kubernetes_nodes@500")
	b.ReportMetric(reference.seconds/small.seconds, "x-faster@500")

	addHeavyNodes(c, lab.Docker, smallCluster, largeCluster)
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
