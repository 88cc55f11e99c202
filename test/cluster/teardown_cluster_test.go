//go:build cluster

package cluster_test

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/vpccni"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const (
	agent = `---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: shop}
spec:
  selector: {matchLabels: {daemon: agent}}
  template:
    metadata: {labels: {daemon: agent}}
    spec: {nodeSelector: {kubernetes.io/os: linux}, containers: [{name: agent, image: "example.com/agent:1"}]}
`
	binding = "---\n{apiVersion: elbv2.k8s.aws/v1beta1, kind: TargetGroupBinding, metadata: {name: web, namespace: shop}}"
)

func TestWithoutAGuardTheNodeSecurityGroupCannotGoUntilASweep(t *testing.T) {
	p := newProd(t, 2)
	p.RunCNIChurn(p.network, true)
	p.awaitFindings(sweep.Interfaces, 4)
	require.ErrorContains(t, p.destroyRest(), "DependencyViolation: resource "+p.network.NodeSecurityGroup)

	_, err := sweep.Run(t.Context(), p.Cloud, sweep.Scope{Cluster: "prod", VPC: p.network.VPC, Parts: sweep.Everything, OrphansOnly: true})
	require.NoError(t, err)
	require.NoError(t, p.network.Delete(t.Context()))
}

func TestTheGuardAloneLetsTheDestroyFinish(t *testing.T) {
	p := busy(t)
	planner := p.guard()
	var err error
	planner.Kube, err = kube.NewClient(p.REST(p.Gateway.URL, lab.Planner))
	p.Must(err)
	check := p.unchanged()
	preview, err := planner.Preview(t.Context())
	require.NoError(t, err)
	check()
	require.Empty(t, preview.Blockers)
	require.Regexp(
		t,
		`(?s)delete Gateway shop/edge.*delete Ingress shop/web.*delete Service shop/db.*delete TargetGroupBinding shop/web.*delete load balancer k8s-`+
			`.*delete NodePool spot.*terminate instance i-.*drain 3 nodes`+
			`.*stop DaemonSet shop/agent.*add-on vpc-cni.*stop DaemonSet kube-system/aws-node.*delete network interface`,
		strings.Join(preview.Work, "\n"),
	)

	var agentsAtStop atomic.Int64
	p.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/aws-node") {
			agentsAtStop.Add(int64(len(p.Pods("daemon=agent"))))
		}
		next.ServeHTTP(w, r)
	})
	notes, err := p.run(p.guard())
	require.NoError(t, err)
	require.Empty(t, notes, "the controllers did their own clean-up")
	require.Zero(t, agentsAtStop.Load())
	require.Empty(t, p.Pods(""))
	require.True(t, slices.ContainsFunc(p.AWS.Writes(), func(call *awsproxy.Call) bool {
		return call.Action == "DeleteAddon" && call.Request.URL.Query().Get("preserve") == "true"
	}))

	check = p.unchanged()
	_, err = p.run(p.guard())
	require.NoError(t, err)
	check()
	require.NoError(t, p.destroyRest())
}

func TestAnAbandonedTeardownIsUndone(t *testing.T) {
	p := newProd(t, 2)
	p.addAddon()
	p.Install(agent, lab.Workload("coredns", 2, 1))
	p.Settled(2)
	theirs := p.AllNodes()[0].Name
	p.EditNode(theirs, func(node *corev1.Node) { node.Spec.Unschedulable = true })
	addon := vpccni.Addon{Cloud: p.Cloud, Cluster: "prod"}
	settings, err := addon.Settings(t.Context())
	p.Must(err)
	before := p.DaemonSets()

	_, err = p.run(p.guard(teardown.Nodes))
	require.NoError(t, err)
	status, err := p.guard().Status(t.Context())
	require.NoError(t, err)
	require.Equal(t, map[string]string{"nodes": "finished"}, status.Progress)

	require.NoError(t, p.guard().Recover(t.Context()))
	p.Settled(2)
	for name, set := range p.DaemonSets() {
		require.Equal(t, before[name].Spec, set.Spec)
	}
	for _, node := range p.AllNodes() {
		require.Equal(t, node.Name == theirs, node.Spec.Unschedulable)
	}
	require.Equal(t, "ACTIVE", p.addonStatus())
	restored, err := addon.Settings(t.Context())
	require.NoError(t, err)
	require.Equal(t, settings, restored)
	status, err = p.guard().Status(t.Context())
	require.NoError(t, err)
	require.Empty(t, status.Progress)
}

func TestAnAddonThatDoesNotComeBackFailsTheUndoUntilItDoes(t *testing.T) {
	p := newProd(t, 1)
	p.addAddon()
	_, err := p.run(p.guard(teardown.Nodes))
	require.NoError(t, err)
	p.AWS.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
		if call.Action == "CreateAddon" {
			call.Body = bytes.Replace(call.Body, []byte("{"), []byte(`{"tags":{"`+awsproxy.CreateFailsTag+`":"a policy forbids it"},`), 1)
		}
		return next(call)
	})
	require.ErrorContains(t, p.guard().Recover(t.Context()), "is CREATE_FAILED: AdmissionRequestDenied: a policy forbids it")
	p.Settled(1)
	require.Len(t, p.Pods(labtest.CNISelector), 1)

	p.AWS.Intercept(nil)
	require.NoError(t, p.guard().Recover(t.Context()))
	require.Equal(t, "ACTIVE", p.addonStatus())
}

func TestStopsOnlyTheListedDaemonSetsAndTheirVariants(t *testing.T) {
	p := newProd(t, 1)
	variant := strings.NewReplacer(
		"{name: agent, namespace: shop}",
		"{name: agent-docker, namespace: shop, annotations: {kubecycle.io/variant-of: agent}}",
		"daemon: agent",
		"daemon: old",
	)
	p.Install(agent, variant.Replace(agent), strings.ReplaceAll(agent, "agent", "logs"))
	p.Settled(1)
	guard := p.guard()
	guard.StopDaemonSets = []types.NamespacedName{{Namespace: "shop", Name: "agent"}}
	_, err := p.run(guard)
	require.NoError(t, err)
	require.Equal(t, p.PodNames("daemon=logs"), p.PodNames(""))
	require.Len(t, p.Pods(""), 1)
}

func TestRefusesBeforeTheFirstDelete(t *testing.T) {
	p := newProd(t, 1)
	p.Must(p.RunLoadBalancerController(t.Context(), p.network))
	p.Install(lab.LoadBalancerService("db"), `---
{apiVersion: v1, kind: Pod, metadata: {name: job, namespace: shop, annotations: {karpenter.sh/do-not-disrupt: "true"}},
  spec: {containers: [{name: job, image: job}]}}`)
	p.awaitFindings(sweep.LoadBalancers, 4)
	p.PodOn(p.AllNodes()[0].Name, "!k8s-app,!controller")
	p.AWS.Interfaces.Put(p.network.CNIInterface("i-0123456789abcdef0"))
	balancer := p.findings(sweep.LoadBalancers)[0].ID
	p.Must(p.network.Protect(t.Context(), balancer, true))
	check := p.unchanged()

	_, err := p.run(p.guard())
	require.ErrorContains(t, err, "has deletion protection")
	require.ErrorContains(t, err, "Pod shop/job")

	p.Must(p.network.Protect(t.Context(), balancer, false))
	p.Must(p.Kube.CoreV1().Pods("shop").Delete(t.Context(), "job", *metav1.NewDeleteOptions(0)))
	p.AWS.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
		if call.Action == "DeleteNetworkInterface" {
			return call.Fail(http.StatusForbidden, "UnauthorizedOperation", "refused")
		}
		return next(call)
	})
	_, err = p.run(p.guard())
	require.ErrorContains(t, err, "UnauthorizedOperation")

	p.AWS.Intercept(nil)
	p.Must(p.Kube.RbacV1().ClusterRoleBindings().Delete(t.Context(), "kubecycle-teardown-apply", metav1.DeleteOptions{}))
	p.Eventually("the right is gone", func() bool {
		return apierrors.IsForbidden(p.Client.CoreV1().Services("shop").Delete(t.Context(), "none", metav1.DeleteOptions{}))
	})
	p.Gateway.Reset()
	_, err = p.run(p.guard())
	require.ErrorContains(t, err, `resources: ["services"], verbs: [delete]`)
	check()
}

func TestAfterTheWrongOrderItDeletesInAWSAndNamesWhatHangs(t *testing.T) {
	p := busy(t)
	_, err := p.run(p.guard(teardown.Nodes))
	require.NoError(t, err)
	p.Install(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: controller}, webhooks: [{
		name: vingress.elbv2.k8s.aws, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: kube-system, name: absent}},
		rules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [ingresses]}]}]}`)

	guard := p.guard(teardown.LoadBalancers, teardown.Karpenter)
	guard.ControllerTimeout = 300 * time.Millisecond
	notes, err := p.run(guard)
	require.NoError(t, err)
	require.Contains(t, notes, "No controller removed load balancer k8s-db-")
	require.Contains(t, notes, "No controller removed instance i-")
	require.Contains(t, notes, "Service shop/db is still held by finalizer service.k8s.aws/resources")

	p.Install(
		strings.Replace(lab.LoadBalancerService("other"), "namespace: shop", "namespace: shop, finalizers: [service.k8s.aws/resources, example.com/audit]", 1),
	)
	guard = p.guard(teardown.LoadBalancers)
	guard.ControllerTimeout, guard.RemoveFinalizers = 300*time.Millisecond, true
	notes, err = p.run(guard)
	require.NoError(t, err)
	require.NotContains(t, notes, "shop/db")
	require.Contains(t, notes, "Ingress shop/web cannot be changed: the admission webhook vingress.elbv2.k8s.aws does not answer")
	require.Contains(t, notes, "Service shop/other is still held by finalizer example.com/audit")
	require.NoError(t, p.destroyRest())
}

func TestNamesWhoRecreatesAnObject(t *testing.T) {
	p := newProd(t, 1)
	p.Install(lab.Ingress("web"))
	p.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/ingresses") {
			p.Install(lab.Ingress("web"))
		}
		next.ServeHTTP(w, r)
	})
	_, err := p.run(p.guard())
	require.ErrorContains(t, err, "Ingress shop/web keeps being recreated by kubectl")
}

func TestARefusalThatPassesSkipsNoDrain(t *testing.T) {
	p := newProd(t, 1)
	p.Settled(1)
	var since atomic.Pointer[time.Time]
	p.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch {
			since.CompareAndSwap(nil, new(time.Now()))
		}
		if began := since.Load(); began != nil && time.Since(*began) < teardown.Outage/2 {
			lab.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
	notes, err := p.run(p.guard(teardown.Nodes))
	require.Error(t, err)
	require.NotContains(t, notes, "Only AWS is cleaned up")
}

func TestWhenItsAccessGoesHalfWayOnlyAnAllowedAWSOnlyCleanupRuns(t *testing.T) {
	p := busy(t)
	var revoked atomic.Bool
	stop := sync.OnceFunc(p.StopControllers)
	p.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodDelete || revoked.Load() {
			revoked.Store(true)
			stop()
			lab.Refuse(w, http.StatusUnauthorized, metav1.StatusReasonUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
	writes := len(p.AWS.Writes())
	_, err := p.run(p.guard())
	require.ErrorContains(t, err, "is ACTIVE, but its API server is out of reach")
	require.Len(t, p.AWS.Writes(), writes)

	guard := p.guard()
	guard.AllowAWSOnly = true
	notes, err := p.run(guard)
	require.NoError(t, err)
	require.Contains(t, notes, "skips deleting Gateways, Ingresses and Services; deleting NodePools; the drain and stopping the CNI")
	require.Contains(t, notes, "Unauthorized")
	require.NoError(t, p.destroyRest())
}

func TestALaterGuardTakesOverOnlyItsOwnSteps(t *testing.T) {
	p := newProd(t, 0)
	first, second := p.guard(), p.guard(teardown.Nodes)
	second.Guard = "later"
	p.Must(first.Claim(t.Context()))
	p.Must(second.Claim(t.Context()))
	status, err := first.Status(t.Context())
	require.NoError(t, err)
	require.Equal(t, []teardown.Step{teardown.LoadBalancers, teardown.Karpenter}, status.Held)
}
