//go:build slow

package cluster_test

import (
	"net/http"
	"os"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestADeadNodeIsLeftPendingAndTheOthersRoll(t *testing.T) {
	c := withoutAWS(t, "a", "b", "c")
	c.newAgent()
	c.Must(c.Nodes.Change(t.Context(), "a", func(m *lab.Machine) { m.Dead = true }))
	for range 2 {
		require.NoError(t, c.ApplyRoll(restarting()))
		require.Equal(t, map[string]string{"a": rollout.LeftPending}, c.PlanRoll(restarting()).Pending())
	}

	c.Must(c.Nodes.Change(t.Context(), "a", func(m *lab.Machine) { m.Dead = false }))
	c.Eventually("its taints are gone", func() bool { return len(c.Node("a").Spec.Taints) == 0 })
	require.NoError(t, c.ApplyRoll(restarting()))
	require.Empty(t, c.PlanRoll(restarting()).Pending())
}

func TestAPodThatWouldNotComeBackIsNotRestarted(t *testing.T) {
	c := withoutAWS(t, "a", "b")
	c.Install(lab.Workload("web", 2, 0))
	c.Settled(2)
	c.newAgent()
	taint := func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "maintenance", Effect: corev1.TaintEffectNoSchedule})
	}
	const want = "DaemonSet kube-system/agent does not tolerate the taint maintenance:NoSchedule of node "
	c.EditNode("b", taint)
	c.requireRefused(restarting(), want+"b")

	pod := c.PodOn("a", "daemon=agent")
	c.EditNode("b", func(node *corev1.Node) { node.Spec.Taints = nil })
	c.BeforeEviction(func() { c.EditNode("a", taint) })
	require.ErrorContains(t, c.ApplyRoll(restarting("a")), want+"a")
	require.Equal(t, pod.UID, c.PodOn("a", "daemon=agent").UID)
}

func TestTheRunnersNodeGoesLastAndOnlyWithARule(t *testing.T) {
	c := withoutAWS(t, "a", "b", "c")
	hostname, err := os.Hostname()
	c.Must(err)
	c.installOn("a", shaped("atlantis", 1, 0, "hostname: "+strings.ToLower(strings.Split(hostname, ".")[0])))
	c.newAgent()
	o := restarting()
	o.MaxUnavailable = new(intstr.FromInt32(3))
	require.Empty(t, c.PlanRoll(o).Findings.Of(rollout.LastNodeRefused), "the name alone may be that of a pod in another cluster")

	c.Nodes.Behave(func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		if pod.Labels["app"] == "atlantis" {
			status.PodIP, status.PodIPs = "127.0.0.1", []corev1.PodIP{{IP: "127.0.0.1"}}
		}
	})
	c.Eventually("the pod has its address", func() bool { return c.Pods("app=atlantis")[0].Status.PodIP != "" })
	plan := c.PlanRoll(o)
	require.Equal(t, []string{"b", "c", "a"}, selection.Names(plan.Nodes))
	require.ErrorContains(t, plan.Findings.Of(rollout.LastNodeRefused), "on node a runs Terraform")

	err = c.ApplyRoll(o)
	require.ErrorContains(t, err, "on node a runs Terraform")
	require.ErrorContains(t, err, "Done: 2 of 3 nodes")
	require.Zero(t, c.Evictions())
	c.RequireUnmarked()

	o.Drain.Rules = []drain.Rule{rule("app=atlantis", drain.Rule{Action: drain.Leave})}
	require.NoError(t, c.ApplyRoll(o))
	require.Zero(t, c.Evictions())
}

func TestThePlanNamesProtectionThatARollDoesNotHonour(t *testing.T) {
	c := inGroup(t, 1)
	node := c.AllNodes()[0]
	c.Install(strings.Replace(lab.CNI, "    metadata: {labels:", `    metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}, labels:`, 1))
	c.Settled(1)
	_, err := c.AWS.Inside.AutoScaling.SetInstanceProtection(t.Context(), &autoscaling.SetInstanceProtectionInput{
		AutoScalingGroupName: new(labtest.Workers), InstanceIds: []string{path.Base(node.Spec.ProviderID)}, ProtectedFromScaleIn: new(true),
	})
	c.Must(err)

	notices := c.PlanRoll(replacing()).Findings.Of(rollout.Notice)
	require.ErrorContains(t, notices, "of node "+node.Name+" has scale-in protection")
	require.ErrorContains(t, notices, "has the annotation karpenter.sh/do-not-disrupt, but is never evicted")
}

func TestAnOverlapOfBudgetsThatPassesDoesNotStopARoll(t *testing.T) {
	c := withoutAWS(t, "a", "b")
	c.installOn("a", lab.Workload("web", 1, 0))
	c.Install(`---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: also, namespace: shop}, spec: {minAvailable: 0, selector: {}}}`)
	c.newAgent()
	require.ErrorContains(t, c.PlanRoll(restarting("a")).Findings.Refusals(), "more than one PodDisruptionBudget selects it")
	var once sync.Once
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/poddisruptionbudgets") && r.URL.Query().Has("watch") { // the run has listed both
			once.Do(func() {
				time.AfterFunc(2*time.Second, func() {
					assert.NoError(t, c.Kube.PolicyV1().PodDisruptionBudgets("shop").Delete(t.Context(), "also", metav1.DeleteOptions{}))
				})
			})
		}
		next.ServeHTTP(w, r)
	})
	require.NoError(t, c.ApplyRoll(restarting("a")))
}
