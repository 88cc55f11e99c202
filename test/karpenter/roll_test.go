//go:build karpenter

package karpenter

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func (c cluster) objects(resource string) []unstructured.Unstructured {
	kind := schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: resource}
	list, err := c.API.Dynamic.Resource(kind).List(c.T.Context(), metav1.ListOptions{})
	c.Must(err)
	return list.Items
}

func (c cluster) nodeWith(image lab.Image) (found *corev1.Node) {
	c.Eventually("a new node has registered", func() bool {
		for _, node := range c.AllNodes() {
			if node.Labels[lab.ImageLabel] == image.ID && node.Labels["karpenter.sh/registered"] == "true" {
				found = node
			}
		}
		return found != nil
	})
	return found
}

func TestAReplacementHasThePresentTemplateAndIsKeptFromConsolidation(t *testing.T) {
	c := fullPool(t, 1)
	c.change(pool{Image: lab.Containerd2, Template: "startupTaints: [{key: example.com/starting, effect: NoSchedule}],"})
	web, done := c.PodNames("app=web"), make(chan error, 1)
	go func() { done <- c.ApplyRoll(drifted()) }()

	fresh := c.nodeWith(lab.Containerd2)
	require.Equal(t, "true", fresh.Annotations["karpenter.sh/do-not-disrupt"])
	time.Sleep(3 * time.Second)
	require.Equal(t, web, c.PodNames("app=web"), "the drain began under a start-up taint")
	c.EditNode(fresh.Name, func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == "example.com/starting" })
	})
	require.NoError(t, <-done)
	c.requireRolled(lab.Containerd2, 1)
	require.Equal(t, []string{fresh.Name}, c.NodeNames())
	claim := c.objects("nodeclaims")[0]
	require.NotContains(t, fmt.Sprint(claim.Object["status"]), "Drifted")
	require.Equal(t, c.objects("nodepools")[0].GetUID(), claim.GetOwnerReferences()[0].UID)

	// Karpenter sees the next change of the template on it, as on any of its own.
	c.change(pool{Image: lab.CRIO})
	c.Eventually("the claim has drifted", func() bool {
		return strings.Contains(fmt.Sprint(c.objects("nodeclaims")[0].Object["status"]), "NodePoolDrifted")
	})
}

func TestACanaryLaunchesANodeThoughItsPodsFitElsewhere(t *testing.T) {
	c := fullPool(t, 1)
	c.change(pool{Image: lab.Broken, Budgets: `{nodes: "0"}`}) // so that consolidation leaves the old node to the roll
	c.AddNodes(lab.Containerd2, "roomy")
	c.Settled(2)
	c.FailAt(drifted(), "container runtime is down")
	require.Equal(t, 1, c.Runtimes()[lab.Containerd.Runtime])
}

func TestAKilledApplyLeavesNothingAfterTheNext(t *testing.T) {
	c := fullPool(t, 2)
	c.change(pool{Image: lab.Containerd2})
	tf := c.Terraform(fmt.Sprintf(`
resource "kubecycle_node_rollout" "this" {
  matching = "%s = %s"
  method   = "karpenter"
}`, lab.ImageLabel, lab.Containerd.ID))
	require.NotContains(t, tf.Plan(), "until a node is back or has joined")
	watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"web": 3}, MinInService: 2})
	// Each write lands, and the provider is killed before it hears so.
	for _, write := range []string{"POST /apis/karpenter.sh/v1/nodeclaims", "DELETE /api/v1/nodes/", "PATCH /apis/karpenter.sh/v1/nodeclaims/"} {
		started := make(chan *lab.Process, 1)
		var kill sync.Once
		c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if !strings.HasPrefix(r.Method+" "+r.URL.Path, write) {
				next.ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(httptest.NewRecorder(), r)
			kill.Do(func() { (<-started).Kill() })
		})
		apply := tf.Background("apply", "-auto-approve", "-lock=false")
		started <- apply
		code, output := apply.Wait()
		require.Equal(t, -1, code, output)
		c.ExpireLease()
	}
	c.Gateway.Intercept(nil)
	tf.Apply("-lock=false")
	c.requireRolled(lab.Containerd2, 2)
	require.Equal(t, 2, c.claimsCreated())
	watcher.Kept()
	tf.EmptyPlan()
}

func TestABadTemplateCostsNoPodAndItsCorrectionReplacesTheCanary(t *testing.T) {
	c, o := fullPool(t, 1), drifted()
	c.change(pool{Image: lab.Broken})
	web := c.PodNames("app=web")
	for range 2 {
		c.FailAt(o, "container runtime is down")
	}
	require.Equal(t, 1, c.claimsCreated())
	require.Equal(t, web, c.PodNames("app=web"))

	c.change(pool{Image: lab.Containerd2})
	c.Eventually("the plan shows a repair", func() bool { return c.PlanRoll(o).Records[0].Repair })
	require.NoError(t, c.ApplyRoll(o))
	c.requireRolled(lab.Containerd2, 1)
}

func TestALaunchThatFailsSaysWhyAndLeavesNoClaim(t *testing.T) {
	for want, edit := range map[string][2]string{
		// The kwok cloud reports a NodeClass that it cannot find as a lack of capacity, and Karpenter deletes such a claim.
		"insufficient capacity": {`"KWOKNodeClass","name":"default"`, `"KWOKNodeClass","name":"missing"`},
		"cannot be launched":    {`"node.kubernetes.io/instance-type"`, `"example.com/type"`},
	} {
		t.Run(want, func(t *testing.T) {
			c := fullPool(t, 1)
			c.change(pool{Image: lab.Containerd2})
			c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/nodeclaims") {
					body, _ := io.ReadAll(r.Body)
					body = bytes.Replace(body, []byte(edit[0]), []byte(edit[1]), 1)
					r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
				}
				next.ServeHTTP(w, r)
			})
			web := c.PodNames("app=web")
			require.ErrorContains(t, c.ApplyRoll(drifted()), want)
			require.Equal(t, web, c.PodNames("app=web"))
			c.Eventually("only the old node's claim is left", func() bool { return len(c.claims()) == 1 })

			c.change(pool{Image: lab.Containerd})
			require.NoError(t, c.ApplyRoll(drifted()))
			c.requireRolled(lab.Containerd, 1)
		})
	}
}

func TestAPoolsLimitsAreKept(t *testing.T) {
	c, o := fullPool(t, 2), drifted()
	c.change(pool{Image: lab.Containerd2, Spec: "limits: {cpu: 9},"})
	c.awaitDrift()
	const want = "NodePool default would pass its limit of 9 cpu, so no node can be launched ahead of a drain"
	require.ErrorContains(t, c.PlanRoll(o).Findings.Of(rollout.Notice), want)
	require.True(t, c.PlanRoll(o).Findings.Of(rollout.Downtime).Has("pods_wait_for_node"))
	asked := o
	asked.MaxSurge = new(intstr.FromInt32(1))
	require.ErrorContains(t, c.ApplyRoll(asked), want)

	o.MaxNodes = 1
	require.NoError(t, c.ApplyRoll(o))
	require.Zero(t, c.claimsCreated())
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 1, lab.Containerd2.Runtime: 1}, c.Runtimes())
}

func TestAPoolsBudgetsAreHonoured(t *testing.T) {
	c := fullPool(t, 3)
	tf := c.Terraform(fmt.Sprintf(`
resource "kubecycle_node_rollout" "this" {
  matching        = "%s = %s"
  method          = "karpenter"
  max_unavailable = 3
}
output "complete" { value = kubecycle_node_rollout.this.complete }`, lab.ImageLabel, lab.Containerd.ID))
	start := time.Now().UTC().Truncate(time.Hour)
	freeze := fmt.Sprintf(`%s, {nodes: "0", reasons: [Drifted], schedule: "0 %d * * *", duration: 3h}`, lab.LeaveDrift, start.Hour())
	c.change(pool{Image: lab.Containerd2, Budgets: freeze})
	for range 2 { // as a creation, and as an update
		output := tf.Apply()
		require.Contains(
			t,
			output,
			"NodePool default allows no disruption at this time, which leaves 3 nodes out of date. That ends at "+start.Add(3*time.Hour).Format(time.RFC3339),
		)
		require.Contains(t, output, "complete = false")
	}
	require.Zero(t, c.claimsCreated())
	ignoring := drifted()
	ignoring.Ignored, ignoring.MaxNodes = []rollout.Safeguard{rollout.NodePoolBudgets}, 1
	require.NoError(t, c.ApplyRoll(ignoring))
	require.Equal(t, 1, c.claimsCreated())

	c.change(pool{Image: lab.Containerd2, Budgets: `{nodes: "0"}, {nodes: "10%"}`})
	require.Contains(t, tf.Plan(), `has a standing budget of nodes: "0", which keeps Karpenter from disrupting it, and not this roll`)
	most := 0
	apply := tf.Background("apply", "-auto-approve")
	c.Eventually("the apply has ended", func() bool {
		most = max(most, len(slices.DeleteFunc(c.AllNodes(), func(node *corev1.Node) bool { return node.DeletionTimestamp != nil })))
		return apply.Err() != nil
	})
	code, output := apply.Wait()
	require.Zero(t, code, output)
	require.Equal(t, 4, most)
	c.requireRolled(lab.Containerd2, 3)
}

func TestAnApplyThatMayNotCreateNodeClaimsChangesNothing(t *testing.T) {
	c := fullPool(t, 1)
	c.change(pool{Image: lab.Containerd2})
	c.Withhold(kube.Allow("karpenter.sh", "nodeclaims", "create"))
	c.Gateway.Reset()
	require.ErrorContains(t, c.ApplyRoll(drifted()), `{apiGroups: ["karpenter.sh"], resources: ["nodeclaims"], verbs: [create]}`)
	require.Empty(t, c.Changes())
}

func TestATeardownWaitsForKarpenterToEndItsNodes(t *testing.T) {
	c := cluster{labtest.NewWithAWS(t)}
	c.Must(c.CreateEKSCluster(t.Context(), "prod"))
	c.fill(2, time.Second)
	tf := c.Terraform(`
provider "kubecycle" { allow_teardown = ["prod"] }
resource "kubecycle_eks_teardown_guard" "this" {
  cluster_name = "prod"
  steps        = ["karpenter"]
}`)
	tf.Apply()
	tf.Run("destroy", "-auto-approve")
	require.Empty(t, c.objects("nodepools"))
	require.Empty(t, c.claims())
	require.Empty(t, c.NodeNames())
}
