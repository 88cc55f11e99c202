//go:build karpenter

package karpenter

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// app asks for CPU, and podSpec holds a further line.
func app(name string, replicas int, cpu, podSpec string) string {
	return strings.NewReplacer("{name: app,", "{name: app, resources: {requests: {cpu: "+cpu+"}},", "      containers:", "      "+podSpec+"\n      containers:").
		Replace(lab.Workload(name, replicas, replicas-1))
}

func (c cluster) failAppsOn(image lab.Image) {
	c.Nodes.Behave(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if pod.Namespace == "shop" && machine.Image.ID == image.ID {
			lab.FailProbe(status)
		}
	})
}

func TestConsolidationMovesNoPodOntoACanaryAndADestroyLetsGoOfIt(t *testing.T) {
	c := fullPool(t, 1)
	small := pool{Image: lab.Containerd, Spec: "weight: 10,", Requirements: `{key: karpenter.kwok.sh/instance-cpu, operator: Lt, values: ["2"]},`}
	c.Install(strings.Replace(small.Manifest(), "metadata: {name: default}", "metadata: {name: small}", 1), app("cart", 1, "600m", ""))
	c.Settled(2)
	tf := c.Terraform(`
resource "kubecycle_node_rollout" "this" {
  method           = "karpenter"
  node_claim_drift = true
  gate_timeout     = "` + (consolidationActs + 10*time.Second).String() + `"
}`)
	tf.Apply()
	cart := c.PodNames("app=cart")
	c.failAppsOn(lab.Containerd2)
	c.change(pool{Image: lab.Containerd2})
	require.Contains(t, tf.Fails("apply", "-auto-approve"), "shop/web")
	require.Equal(t, cart, c.PodNames("app=cart"))

	tf.Run("destroy", "-auto-approve")
	for _, node := range c.AllNodes() {
		require.NotContains(t, node.Annotations, drain.DoNotDisrupt, node.Name)
		require.Equal(t, "true", node.Labels[drain.InitializedLabel], node.Name)
	}
}

func TestAPodThatSelectsInitializedNodesMovesOntoTheCanary(t *testing.T) {
	c := fullPool(t, 1)
	c.Install(app("cart", 1, "10m", `nodeSelector: {`+drain.InitializedLabel+`: "true"}`))
	c.Settled(1)
	c.change(pool{Image: lab.Containerd2})
	require.NoError(t, c.ApplyRoll(drifted()))
	c.requireRolled(lab.Containerd2, 1)
}

func TestKarpenterChoosesTheZoneOrTypeThatTakesTheOldOnesPlace(t *testing.T) {
	zones := func(names string) string {
		return "{key: topology.kubernetes.io/zone, operator: In, values: [" + names + "]},"
	}
	const spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, " +
		"labelSelector: {matchLabels: {app: web}}}]"
	for name, test := range map[string]struct {
		before, after, workload string
		nodes                   int
	}{
		"a zone":         {zones("test-zone-a, test-zone-b"), zones("test-zone-a, test-zone-c"), app("web", 2, "1200m", spread), 2},
		"a smaller type": {"", `{key: karpenter.kwok.sh/instance-cpu, operator: Lt, values: ["3"]},`, app("web", 2, "1200m", ""), 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := cluster{labtest.New(t)}.start(pool{Image: lab.Containerd, Requirements: test.before}, test.nodes, time.Second, test.workload)
			downtime := c.WatchDowntime()
			c.change(pool{Image: lab.Containerd, Requirements: test.after})
			require.NoError(t, c.ApplyRoll(drifted()))
			require.Empty(t, c.PlanRoll(drifted()).Pending())
			require.Len(t, c.NodeNames(), 2)
			require.Zero(t, c.claimsCreated())
			require.NotContains(t, fmt.Sprint(downtime.Report().Outages()), "shop/web")
		})
	}
}

func TestARollbackAtThePoolsLimitEndsOnceItsPodsHaveANode(t *testing.T) {
	const limit = "limits: {cpu: 4},"
	c := cluster{labtest.New(t)}.start(pool{Image: lab.Containerd, Spec: limit}, 1, time.Second, app("web", 1, "3", ""))
	c.change(pool{Image: lab.Broken, Spec: limit})
	roll := drifted()
	roll.GateTimeout = 7 * labtest.Brief
	require.Error(t, c.ApplyRoll(roll))
	require.Equal(t, map[string]int{lab.Broken.Runtime: 1}, c.Runtimes())

	c.change(pool{Image: lab.Containerd, Spec: limit})
	require.NoError(t, c.ApplyRoll(drifted()))
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 1}, c.Runtimes())
}

func TestAFreezeOfTheNodePoolHoldsNoRollback(t *testing.T) {
	c := fullPool(t, 1)
	c.change(pool{Image: lab.Broken})
	roll := drifted()
	roll.GateTimeout = 7 * labtest.Brief
	require.Error(t, c.ApplyRoll(roll))
	require.Contains(t, c.Runtimes(), lab.Broken.Runtime)

	freeze := fmt.Sprintf(`%s, {nodes: "0", schedule: "0 %d * * *", duration: 3h}`, lab.LeaveDrift, time.Now().UTC().Hour())
	c.change(pool{Image: lab.Containerd, Budgets: freeze})
	require.NoError(t, c.ApplyRoll(drifted()))
	c.Eventually("the bad node is gone", func() bool { return c.Runtimes()[lab.Broken.Runtime] == 0 })
}
