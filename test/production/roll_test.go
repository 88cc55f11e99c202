//go:build cluster

package production_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// eligible are the RollingUpdate Deployments with no volume.
var eligible = []string{
	"shop/web", "shop/api", "shop/search", "shop/edge", "shop/cache", "shop/checkout", "shop/admin",
	"ingress/ingress", "ml/inference", "kube-system/csi-controller", "kube-system/postgres-operator",
}

// outdated is the production cluster with a new launch template version in every group, and the example's configuration.
func outdated(t *testing.T) (c *labtest.Cluster, configuration string) {
	c = labtest.NewWithAWS(t)
	c.Production()
	for _, group := range lab.ProductionGroups {
		c.Must(c.SetImage(t.Context(), group, lab.Docker))
	}
	configuration, err := lab.Example("stateful-workloads")
	c.Must(err)
	return c, strings.Replace(configuration, "drain = {", "gate_timeout = \"2m\"\ndrain = {\ntimeout = \"2m\"\nload_balancer_delay = \"1s\"", 1)
}

// rollAll applies, and holds the roll to what its plan said.
func rollAll(c *labtest.Cluster, configuration string) labtest.Downtime {
	t, old, tf := c.T, c.NodeNames(), c.Terraform(configuration)
	if *control { // with the canaries' soak
		c.Must(tf.Write(lab.Requirements + configuration))
	}
	plan := tf.Plan("-out=tfplan")
	require.NotContains(t, plan, "to refuse")
	require.NotContains(t, plan, "skipped")
	require.Regexp(t, `The roll deletes data .* of claim data/data-cassandra-0 will be lost with node`, plan)
	watcher := c.WatchDowntime()
	tf.Run("apply", "tfplan")
	downtime := watcher.Report()
	t.Logf("\n%s", downtime)

	require.Len(t, c.NodeNames(), lab.ProductionNodes)
	for _, name := range c.NodeNames() {
		require.NotContains(t, old, name)
	}
	c.Must(c.SettleProduction(t.Context(), lab.ProductionNodes))
	c.RequireUnmarked()
	tf.EmptyPlan()
	require.Zero(t, downtime.Dark["ingress/ingress"])
	for _, workload := range downtime.Outages() {
		require.Regexp(t, ` `+regexp.QuoteMeta(workload)+` (will|may) be down`, plan)
	}
	jobs, err := c.Kube.BatchV1().Jobs("ci").List(t.Context(), metav1.ListOptions{})
	c.Must(err)
	require.False(t, slices.ContainsFunc(jobs.Items, func(job batchv1.Job) bool { return job.Status.Failed > 0 }), "no Job was cut short")
	return downtime
}

func TestRollUnderDefaultSettings(t *testing.T) {
	c, configuration := outdated(t)
	downtime := rollAll(c, configuration)
	for _, workload := range eligible {
		require.Contains(t, downtime.Workloads, workload)
		require.Zero(t, downtime.Workloads[workload].PodSeconds, workload)
	}
	require.Equal(t, []string{"monitoring/grafana"}, downtime.Outages())
}

func TestRollByEvictionAlone(t *testing.T) {
	if !*control {
		t.Skip("runs only with -control")
	}
	c, configuration := outdated(t)
	const evictFirst = "start_replacements_first = false\n" + `rules = [{ selector = "app=checkout", force_after = "1s" },`
	configuration = strings.Replace(configuration, "rules = [", evictFirst, 1)
	require.Subset(t, rollAll(c, configuration).Outages(), []string{"shop/checkout", "shop/admin", "ml/inference"})
}

func TestAPlanWithNoRulesSaysWhatIsInTheWay(t *testing.T) {
	c, _ := outdated(t)
	c.Must(c.AddPinnedWorkload(t.Context(), c.Pods("app=kafka")[0].Spec.NodeName))
	c.Must(c.SettleProduction(t.Context(), lab.ProductionNodes))
	tf := c.Terraform(`resource "kubecycle_node_rollout" "this" {
  launch_template_drift = true
  method                = "auto_scaling"
}`)
	plan := tf.Plan()
	for _, want := range []string{
		`reasons to refuse to start the roll`, `Pod shop/reports-\S+ on node \S+ has nowhere to go`,
		`of claim data/data-cassandra-0 is stored on node`, `Deployment monitoring/grafana will be down until its only Ready pod has started again`,
	} {
		require.Regexp(t, want, plan)
	}
	require.NotContains(t, plan, "shop/web")
	require.NotContains(t, plan, "shop/edge")
	require.NotContains(t, plan, "shop/checkout")

	c.Gateway.Reset()
	require.Contains(t, tf.Fails("apply", "-auto-approve"), "has nowhere to go")
	require.Empty(t, c.Changes())
}
