//go:build karpenter

package karpenter

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// consolidationActs outlasts Karpenter's poll of 10 s, and the 15 s for which it validates a decision.
const consolidationActs = 35 * time.Second

// The pod tolerates the hold on the surge, so only the old node's annotation stands in Karpenter's way.
func TestConsolidationLeavesTheOldNodeOfAnOpenRecord(t *testing.T) {
	const toleration = "      tolerations: [{key: " + drain.HoldTaint + ", operator: Exists}]\n"
	tolerant := strings.Replace(lab.Workload("web", 1, 0), "      containers:", toleration+"      containers:", 1)
	c := cluster{labtest.New(t)}.start(pool{Image: lab.Containerd}, 1, time.Second, tolerant)
	old, web := c.NodeNames()[0], c.PodNames("app=web")
	c.change(pool{Image: lab.Containerd2})
	c.Nodes.Behave(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if pod.Namespace != "shop" && machine.Image.ID == lab.Containerd2.ID {
			lab.FailProbe(status)
		}
	})
	roll := drifted()
	roll.GateTimeout = 4 * labtest.Brief
	require.ErrorContains(t, c.ApplyRoll(roll), "did not pass its gates")
	require.Empty(t, c.PlanRoll(roll).Cordoned)
	time.Sleep(consolidationActs)
	require.Equal(t, web, c.PodNames("app=web"))
	require.Len(t, c.NodeNames(), 2, "the failed node is there to be looked at")

	c.change(pool{Image: lab.Containerd})
	require.NoError(t, c.ApplyRoll(drifted()))
	require.Equal(t, []string{old}, c.NodeNames())
	require.Equal(t, web, c.PodNames("app=web"))
	c.requireRolled(lab.Containerd, 1)
}

func TestAClaimCarriesTheLabelsOfItsRequirementsAndNoUnknownResource(t *testing.T) {
	const tier, fuse = "{key: example.com/tier, operator: In, values: [a, b]},", "example.com/fuse"
	c := cluster{labtest.New(t)}.start(pool{Image: lab.Containerd, Requirements: tier}, 1, time.Second, lab.Workload("web", 1, 0))
	old := c.AllNodes()[0]
	c.Must(c.Nodes.Change(t.Context(), old.Name, func(machine *lab.Machine) { machine.Allocatable[fuse] = resource.MustParse("1") }))
	c.Install("{apiVersion: v1, kind: Pod, metadata: {name: mounter, namespace: shop}, spec: {nodeName: " + old.Name +
		", containers: [{name: app, image: app, resources: {limits: {" + fuse + ": 1}}}]}}")
	c.change(pool{Image: lab.Containerd2, Requirements: tier})
	roll := drifted()
	roll.Drain.EvictUnmanagedPods, roll.Health.Ignore = true, []string{fuse}
	require.NoError(t, c.ApplyRoll(roll))
	c.requireRolled(lab.Containerd2, 1)
	require.Equal(t, old.Labels["example.com/tier"], c.AllNodes()[0].Labels["example.com/tier"])
	require.Empty(t, c.PlanRoll(drifted()).Pending())

	c.change(pool{Image: lab.Containerd2, Requirements: "{key: example.com/tier, operator: In, values: [c]},"})
	require.NoError(t, c.ApplyRoll(drifted()))
	require.Equal(t, "c", c.AllNodes()[0].Labels["example.com/tier"])
}

func TestThePlanSaysWhenKarpenterRollsTheSameNodes(t *testing.T) {
	c := fullPool(t, 1)
	notices := func() string {
		plan, err := c.Engine(drifted()).Plan(t.Context(), step.Reading(c.Client), rollout.PlanOptions{Nodes: rollout.AllSelected})
		c.Must(err)
		return plan.Findings.Of(rollout.Notice).Error()
	}
	require.NotContains(t, notices(), "no standing budget")
	c.change(pool{Image: lab.Containerd, Budgets: `{nodes: "10%"}`})
	require.Contains(t, notices(), "NodePool default has no standing budget against drift")

	guide := filepath.Join(lab.Root(), "examples", "karpenter", "budgets.yaml")
	patch := exec.CommandContext(t.Context(), filepath.Join(lab.Root(), ".tools", "env", "bin", "kubectl"),
		"--kubeconfig", c.Kubeconfig(), "--cache-dir", t.TempDir(), "patch", "nodepool", "default", "--type=merge", "--patch-file", guide)
	c.Must(patch.Run())
	require.NotContains(t, notices(), "no standing budget")
}

func TestTheNextNodeBeginsBesideOneTerminationAndNoMore(t *testing.T) {
	c, roll := fullPool(t, 4), drifted()
	c.change(pool{Image: lab.Containerd2})
	old, engine := c.NodeNames(), c.Engine(roll)
	engine.GateTimeout = 30 * time.Second
	engine.Progress = func(event rollout.Event) {
		if event.EventReason == rollout.Renewing && event.Number > 1 {
			c.EditNode(event.Node.Name, func(node *corev1.Node) { node.Finalizers = append(node.Finalizers, "example.com/stuck") })
		}
	}
	_, err := engine.Apply(t.Context(), c.Client, c.Client.Locker(func(string) {}), rollout.AnyNode)
	require.ErrorContains(t, err, "still held by example.com/stuck")
	var deleted, untouched int
	for _, node := range c.AllNodes() {
		switch {
		case node.DeletionTimestamp != nil:
			deleted++
		case slices.Contains(old, node.Name):
			untouched++
		}
	}
	require.Equal(t, [2]int{2, 1}, [2]int{deleted, untouched}, "the canary is gone, and one node has begun beside one that does not end")
}

func TestANodeThatOthersRemoveSpendsTheBudgetButHoldsNoRollback(t *testing.T) {
	c, roll := fullPool(t, 2), drifted()
	c.change(pool{Image: lab.Containerd2})
	roll.MaxNodes = 1
	require.NoError(t, c.ApplyRoll(roll))
	runs, err := history.Load(t.Context(), c.Client)
	c.Must(err)
	c.AddNodes(lab.Containerd, "reclaimed")
	c.EditNode("reclaimed", func(node *corev1.Node) {
		node.Labels["karpenter.sh/nodepool"] = "default"
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "aws-node-termination-handler/spot-itn", Effect: corev1.TaintEffectNoSchedule})
	})
	roll.GateTimeout = 2 * labtest.Brief
	require.ErrorContains(t, c.ApplyRoll(roll), "these are being removed: reclaimed")

	c.change(pool{Image: lab.Containerd})
	roll.GateTimeout, roll.RollbackOf = labtest.Patience/2, runs[0].ID
	require.NoError(t, c.ApplyRoll(roll))
	require.Zero(t, c.Runtimes()[lab.Containerd2.Runtime])
}
