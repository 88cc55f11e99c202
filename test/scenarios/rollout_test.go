//go:build cluster

package scenarios

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestCNIUpgradeRestartsNothingUntilUnpaused(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a", "b")
	c.Install(lab.CNI, lab.Workload("web", 3, 2), lab.Unevictable("db"))
	c.Settled(2)
	configuration, err := lab.Example("cni-upgrade")
	c.Must(err)
	tf := c.Terraform(configuration)
	tf.Env = append(tf.Env, "TF_VAR_cni_image=example.com/cni:v1.11.5")

	watcher := c.Watch(labtest.Promises{CNI: labtest.CNISelector})
	requirePhrases(
		t,
		tf.Apply(),
		"2 pods will be stale until replaced, on a, b",
		"A DaemonSet may be left on two versions",
		`"a" = "stale pod of kube-system/aws-node"`,
	)
	tf.EmptyPlan()
	watcher.Kept()

	db := c.Pods("app=db")[0]
	requirePhrases(t, tf.Plan("-var=paused=false"),
		`- "b" = "stale pod of kube-system/aws-node" -> null`,
		"Pod shop/"+db.Name+" on node "+db.Spec.NodeName+" can never be evicted: PodDisruptionBudget shop/db needs 1 of 1 replicas")

	c.Install(lab.Workload("db", 2, 1))
	c.Settled(2)
	watcher = c.Watch(labtest.Promises{Budgets: map[string]int{"web": 2, "db": 1}, MinInService: 1})
	tf.Apply("-var=paused=false")
	for _, pod := range c.Pods(labtest.CNISelector) {
		require.Equal(t, "example.com/cni:v1.11.5", pod.Spec.Containers[0].Image)
	}
	watcher.Kept()
}

func TestALaterPlanListsTheNodesOnceAndWarnsByTheNewArguments(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	c.Install("---\n{apiVersion: v1, kind: Pod, metadata: {name: bare, namespace: shop}, spec: {nodeName: a, containers: [{name: c, image: c}]}}")
	configuration := func(argument string) string {
		return `resource "kubecycle_node_runtime_migration" "this" {
  runtime = "containerd"
  method  = "external"
  ` + argument + "\n}"
	}
	tf := c.Terraform(configuration("paused = true"))
	tf.Apply()

	tf.Configure(configuration(""))
	require.Contains(t, tf.Plan(), "Pod shop/bare on node a has no controller")
	tf.Configure(configuration("drain = { evict_unmanaged_pods = true }"))
	c.Gateway.Reset()
	plan := tf.Plan()
	require.NotContains(t, plan, "to refuse")
	require.Contains(t, plan, "Pod shop/bare will be gone for good")
	require.Len(t, slices.DeleteFunc(c.Gateway.Requests(), func(r lab.Request) bool { return r.Path != "/api/v1/nodes" }), 1)
}

// The template is changed from outside between plan and apply, as aws_launch_template would during the apply.
func TestTemplateChangeRollsInTheSameApplyWithTwoRollouts(t *testing.T) {
	c := labtest.NewWithAWS(t)
	for _, group := range []string{"blue", "green"} {
		c.Must(c.CreateGroup(t.Context(), lab.Group{Name: group, Size: 1, Image: lab.Containerd}))
	}
	c.Settled(2)
	configuration := func(version int) string {
		return fmt.Sprintf(`
resource "terraform_data" "template" { input = %d }

resource "kubecycle_node_rollout" "this" {
  for_each              = toset(["blue", "green"])
  launch_template_drift = true
  method                = "auto_scaling"
  max_surge             = 0
  auto_scaling_groups   = { (each.key) = terraform_data.template.output }
}`, version)
	}
	tf := c.Terraform(configuration(1))
	tf.Apply()
	require.Empty(t, c.Gateway.Writes())

	tf.Configure(configuration(2))
	requirePhrases(t, tf.Plan("-out=plan"), "Up to 1 node planned for renewal by auto_scaling (blue)", "by auto_scaling (green)",
		"may put these out of date")
	for _, group := range []string{"blue", "green"} {
		c.Must(c.SetImage(t.Context(), group, lab.Containerd2))
	}
	watcher := c.Watch(labtest.Promises{MinInService: 1})
	tf.Run("apply", "plan")
	require.Equal(t, map[string]int{lab.Containerd2.Runtime: 2}, c.Runtimes())
	tf.EmptyPlan()
	watcher.Kept()
}

func TestActionPrintsProgress(t *testing.T) {
	c := labtest.NewWithAWS(t)
	c.Must(c.CreateGroup(t.Context(), lab.Group{Name: lab.Workers, Size: 2, Image: lab.Containerd}))
	c.Settled(2)
	c.Must(c.SetImage(t.Context(), lab.Workers, lab.Containerd2))
	tf := c.Terraform(`
action "kubecycle_roll_nodes" "this" {
  config {
    runtime         = "containerd"
    runtime_version = ">= 2.0"
    method          = "auto_scaling"
    drain           = { timeout = "5m" }
  }
}`)
	requirePhrases(t, tf.Apply("-invoke=action.kubecycle_roll_nodes.this"), "node 1 of 2 (ip-10-0-1-11): draining", "node 2 of 2 (ip-10-0-1-12): done")
	require.Equal(t, map[string]int{lab.Containerd2.Runtime: 2}, c.Runtimes())
}

func TestADeadNodeStaysInPendingNodesAndThePlanIsEmpty(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a", "b")
	c.Install(lab.CNI)
	c.Settled(2)
	configuration, err := lab.Example("cni-upgrade")
	c.Must(err)
	tf := c.Terraform(configuration)
	tf.Env = append(tf.Env, "TF_VAR_cni_image=example.com/cni:v1.11.5")
	tf.Apply()
	c.Must(c.Nodes.Change(t.Context(), "a", func(m *lab.Machine) { m.Dead = true }))

	tf.Env = append(tf.Env, "TF_VAR_paused=false")
	requirePhrases(t, tf.Apply(), `- "b" = "stale pod of kube-system/aws-node" -> null`, `"a" = "left out of date until its kubelet reports again"`)
	require.Equal(t, "example.com/cni:v1.11.5", c.PodOn("b", labtest.CNISelector).Spec.Containers[0].Image)
	require.Contains(t, tf.EmptyPlan(), "No pod can be started on a.")

	c.Must(c.Nodes.Change(t.Context(), "a", func(m *lab.Machine) { m.Dead = false }))
	require.Contains(t, tf.Plan(), `- "a" = "stale pod of kube-system/aws-node" -> null`)
}
