//go:build cluster

package cluster_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func with(options drain.Options, selector string, rule drain.Rule) drain.Options {
	rule.Selector, _ = labels.Parse(selector)
	options.Rules = append(slices.Clip(options.Rules), rule)
	return options
}

func evicted(c *labtest.Cluster) (names []string) {
	for _, write := range c.Changes() {
		if pod, is := strings.CutSuffix(write.Path, "/eviction"); is {
			names = append(names, path.Base(pod))
		}
	}
	return names
}

func TestRulesWaitForPodsLeaveThemAndPutThemLast(t *testing.T) {
	const scratch = "volumes: [{name: scratch, emptyDir: {}}]"
	c, node := crowded(t, pod("app", "", ""), pod("dns", "", "priorityClassName: system-cluster-critical"),
		pod("proxy", "labels: {do: last}", ""), pod("build", "labels: {do: wait}", scratch), pod("engine", "labels: {do: leave}", scratch))
	ruled := func(options drain.Options) drain.Options {
		for _, action := range []drain.Action{drain.Last, drain.Wait, drain.Leave} {
			options = with(options, "do="+string(action), drain.Rule{Action: action})
		}
		return options
	}
	require.ErrorContains(t, drain.Run(t.Context(), c.Client, node, ruled(hasty)), "Pod shop/build on node old is still running")
	require.Equal(t, []string{"app"}, evicted(c))

	c.Nodes.Behave(func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		if pod.Name == "build" {
			status.Phase = corev1.PodSucceeded
		}
	})
	require.NoError(t, drain.Run(t.Context(), c.Client, node, ruled(patient)))
	require.Equal(t, []string{"app", "dns", "proxy"}, evicted(c))
	require.Equal(t, []string{"engine"}, namesOn(c, "old"))
}

func TestForceAfterDeletesOnlyItsOwnPodsAndOnlyThen(t *testing.T) {
	c, node := crowded(t, lab.Workload("dev", 1, 1), lab.Workload("db", 1, 1),
		pod("kept", `labels: {app: kept}, annotations: {karpenter.sh/do-not-disrupt: "true"}`, ""))
	require.Error(t, drain.Run(t.Context(), c.Client, node, with(hasty, "app=dev", drain.Rule{ForceAfter: time.Hour})))
	require.Len(t, namesOn(c, "old"), 3)

	err := drain.Run(t.Context(), c.Client, node, with(hasty, "app in (dev, kept)", drain.Rule{ForceAfter: time.Nanosecond}))
	require.ErrorContains(t, err, "PodDisruptionBudget shop/db")
	require.ElementsMatch(t, append(c.PodNames("app=db"), "kept"), namesOn(c, "old"))
}

func TestACriticalPodThatHoldsABudgetGoesAhead(t *testing.T) {
	c, node := crowded(t, lab.Workload("db", 1, 1), pod("manager", "", "priorityClassName: system-node-critical"))
	c.Meanwhile(func(ctx context.Context) error {
		if slices.Contains(evicted(c), "manager") {
			return kube.IgnoreNotFound("release the budget", c.Kube.PolicyV1().PodDisruptionBudgets("shop").Delete(ctx, "db", metav1.DeleteOptions{}))
		}
		return nil
	})
	require.NoError(t, drain.Run(t.Context(), c.Client, node, patient))
	require.Empty(t, namesOn(c, "old"))
}

func TestAnOverlapOfBudgetsThatPassesIsWaitedFor(t *testing.T) {
	c, node := crowded(t, lab.Workload("web", 1, 0))
	c.Install(secondBudget)
	pass := passes(c, c.Client, node)
	problems, err := pass(t.Context())
	require.NoError(t, err)
	require.ErrorContains(t, problems, "more than one PodDisruptionBudget selects it")

	c.Must(c.Kube.PolicyV1().PodDisruptionBudgets("shop").Delete(t.Context(), "also", metav1.DeleteOptions{}))
	require.NoError(t, wait.Until(t.Context(), labtest.Patience, pass))
}

// refuseEvictions registers a real admission webhook, which refuses with the stored status while that is not zero.
func refuseEvictions(c *labtest.Cluster, status *atomic.Int32) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review) // a bad request shows as a failed webhook
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: status.Load() == 0, Result: &metav1.Status{Code: status.Load(), Message: "the broker is catching up"},
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	c.T.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	c.Install(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: brokers}
webhooks:
- name: brokers.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: %q, caBundle: %q}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}]
`, server.URL, base64.StdEncoding.EncodeToString(authority)))
	c.Eventually("the webhook is in force", func() bool {
		return c.Kube.PolicyV1().Evictions("shop").Evict(c.T.Context(), &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Name: "broker", Namespace: "shop"},
			DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
		}) != nil
	})
}

func TestAWebhooksRefusalIsNotYetAndALackOfPermissionIsFatal(t *testing.T) {
	c, node := crowded(t, pod("broker", "", ""))
	var status atomic.Int32
	status.Store(http.StatusBadRequest)
	refuseEvictions(c, &status)
	pass := passes(c, c.Client, node)
	for _, code := range []int32{http.StatusBadRequest, http.StatusForbidden, http.StatusTooManyRequests} {
		status.Store(code)
		problems, err := pass(t.Context())
		require.NoError(t, err, code)
		require.ErrorContains(t, problems,
			`cannot be evicted yet: admission webhook "brokers.example.com" denied the request: the broker is catching up`)
	}

	planner, err := kube.NewClient(c.REST(c.Gateway.URL, lab.Planner))
	c.Must(err)
	_, err = passes(c, planner, node)(t.Context())
	require.ErrorContains(t, err, `cannot create resource "pods/eviction"`)

	status.Store(0)
	require.NoError(t, wait.Until(t.Context(), labtest.Patience, pass))
}

// passes returns those of one drain.
func passes(c *labtest.Cluster, client *kube.Client, node kube.NodeRef) wait.Check {
	drainer := drain.Start(client, patient, drain.Plan{}, &drain.Turns{})
	return func(ctx context.Context) (wait.Problems, error) { return drainer.Pass(ctx, c.Node(node.Name), nil) }
}
