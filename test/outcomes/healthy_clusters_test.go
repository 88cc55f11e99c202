//go:build cluster

package outcomes_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// healthy is a cluster that must roll with no argument.
type healthy struct {
	name  string
	nodes int
	// install returns the Deployments that have room to start first, and so must lose no pod time.
	install func(c *cluster) (unharmed []string)
}

const toleratesAll = "tolerations: [{operator: Exists}]"

var healthyClusters = []healthy{
	{"full", 3, func(c *cluster) []string {
		c.Install(inContainer(deployment("web", 3, ""), "resources: {requests: {cpu: 9}}"))
		c.Settled(3)
		c.Install(inContainer(statefulSet("db", 6, ""), "resources: {requests: {cpu: 3}}"))
		return nil
	}},
	{"one node", 1, func(c *cluster) []string {
		c.Install(deployment("dns", 2, "priorityClassName: system-cluster-critical"), statefulSet("db", 3, ""), deployment("operator", 1, toleratesAll))
		c.runOperator("cache", 2, "")
		return nil
	}},
	{"spot churn", 3, (*cluster).churn},
	{"deploys and an HPA", 3, (*cluster).deployAndScale},
	{"leader election", 2, (*cluster).electLeaders},
	{"host ports", 3, func(c *cluster) []string {
		c.Install(inContainer(deployment("edge", 3, ""), "ports: [{containerPort: 80, hostPort: 80}]"),
			inContainer(deployment("web", 2, ""), "ports: [{containerPort: 80, hostPort: 8080}]"))
		return []string{"web"}
	}},
	{"anti-affinity and spreads", 3, func(c *cluster) []string {
		apart := func(name, key string) string {
			return "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
				"[{topologyKey: " + key + ", labelSelector: {matchLabels: {app: " + name + "}}}]}}"
		}
		spread := "topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, " +
			"labelSelector: {matchLabels: {app: web}}}]"
		c.Install(deployment("web", 6, spread), deployment("api", 3, apart("api", corev1.LabelHostname)),
			deployment("zonal", 1, apart("zonal", corev1.LabelTopologyZone)), statefulSet("db", 3, apart("db", corev1.LabelHostname)))
		if c.method == external { // its drained node keeps its hostname, and so its place in the spread
			return nil
		}
		return []string{"web"}
	}},
	{"a webhook", 2, (*cluster).admitThroughWebhook},
	{"sidecars", 2, (*cluster).injectSidecars},
	{"operators that tolerate every taint", 3, func(c *cluster) []string {
		c.Install(deployment("operator", 1, toleratesAll), deployment("web", 3, toleratesAll), statefulSet("db", 2, toleratesAll))
		c.runOperator("cache", 2, toleratesAll)
		return []string{"operator", "web"}
	}},
	{"a long-broken node", 3, func(c *cluster) []string {
		c.Install(deployment("web", 3, ""))
		c.Settled(3)
		c.Must(c.Nodes.Add(c.T.Context(), lab.Machine{Name: "broken", Image: lab.Broken}))
		return []string{"web"}
	}},
	{"a long-broken pod", 3, (*cluster).breakOnePodEach},
	{"a quota that is used up", 2, func(c *cluster) []string {
		c.Install(deployment("web", 2, ""), statefulSet("db", 2, ""))
		c.Settled(2)
		c.Install("{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods, namespace: shop}, spec: {hard: {pods: 4}}}")
		return nil
	}},
	{"DaemonSets that restart once, or follow other pods", 3, (*cluster).runAwkwardDaemonSets},
}

func TestHealthyClusters(t *testing.T) {
	for i, by := range methods {
		for j, shape := range healthyClusters {
			if *everyCell || i == j%len(methods) && j%2 == 1 || i == 0 && j == 6 {
				t.Run(fmt.Sprintf("%s/%s", by, shape.name), func(t *testing.T) { playHealthyRoll(t, by, shape) })
			}
		}
	}
}

func playHealthyRoll(t *testing.T, by method, shape healthy) {
	c := newCluster(t, by, shape.nodes)
	unharmed := shape.install(c)
	if !c.unsettled {
		c.Settled(shape.nodes)
	}
	c.putOutOfDate()
	downtime := c.WatchDowntime()

	require.NoError(t, c.apply())
	report := downtime.Report()
	t.Logf("\n%s", report)
	for _, app := range unharmed {
		require.Contains(t, report.Workloads, "shop/"+app)
		require.Zero(t, report.Workloads["shop/"+app].PodSeconds, app)
	}
	require.Empty(t, c.Pods("kubecycle.io/pod-template-hash"))
	require.Empty(t, c.Pods("kubecycle.io/placeholder"))
	if by == guard {
		require.False(t, slices.ContainsFunc(c.Pods("app"), func(pod *corev1.Pod) bool { return slices.Contains(c.old, pod.Spec.NodeName) }))
		return
	}
	require.Empty(t, c.PlanRoll(c.roll()).Pending())
	c.RequireUnmarked()
}

// churn has spot nodes join, take pods, go silent and be removed, all through the roll.
func (c *cluster) churn() []string {
	c.Install(deployment("web", 6, ""), statefulSet("db", 3, ""))
	c.Settled(3)
	c.unsettled = true
	spots := 0
	c.Meanwhile(func(ctx context.Context) error {
		spots++
		name := fmt.Sprint("spot-", spots)
		err := c.Nodes.Add(ctx, lab.Machine{Name: name, Image: lab.Containerd, Detailed: true})
		time.Sleep(4 * time.Second)
		err = errors.Join(err, c.Nodes.Change(ctx, name, func(machine *lab.Machine) { machine.Dead = true }))
		time.Sleep(time.Second)
		err = errors.Join(err, c.Nodes.Remove(ctx, name))
		time.Sleep(5 * time.Second)
		return err
	})
	return nil
}

func (c *cluster) deployAndScale() []string {
	c.Install(deployment("web", 3, ""), deployment("api", 3, ""), deployment("steady", 2, ""))
	c.Settled(3)
	c.unsettled = true
	round := 0
	patch := func(ctx context.Context, name, text string) error {
		_, err := c.API.AppsV1().Deployments("shop").Patch(ctx, name, types.MergePatchType, []byte(text), metav1.PatchOptions{})
		return err
	}
	c.Meanwhile(func(ctx context.Context) error {
		round++
		time.Sleep(time.Second)
		err := patch(ctx, "web", fmt.Sprintf(`{"spec":{"replicas":%d}}`, []int{3, 5, 8, 6, 4}[round%5]))
		if round%4 == 0 {
			err = errors.Join(err, patch(ctx, "api", fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{"version":"%d"}}}}}`, round)))
		}
		return err
	})
	return []string{"api", "steady"}
}

// electLeaders has two Deployments of which only the oldest pod is Ready, with the strategies that let such a one be deployed.
func (c *cluster) electLeaders() []string {
	c.timeout, c.unsettled = 15*time.Second, true
	leaders := map[string]types.UID{}
	c.setBehaviour(func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if app := pod.Labels["app"]; app != "" && leaders[app] != pod.UID {
			lab.FailProbe(status)
		}
	})
	c.Meanwhile(func(ctx context.Context) error {
		pods, err := c.API.CoreV1().Pods("shop").List(ctx, metav1.ListOptions{})
		running := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, pod := range running {
			if app := pod.Labels["app"]; !slices.ContainsFunc(running, func(other corev1.Pod) bool { return other.UID == leaders[app] }) {
				leaders[app] = pod.UID
			}
		}
		return err
	})
	c.Install(workload("Deployment", "single", 1, "strategy: {rollingUpdate: {maxUnavailable: 1}}", ""),
		workload("Deployment", "pair", 2, "strategy: {type: Recreate}", ""))
	c.awaitReady("single", 1)
	c.awaitReady("pair", 1)
	return nil
}

// webhook is asked about each new pod in shop but its own.
func webhook(url string, authority []byte) string {
	return fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy}
webhooks:
- name: policy.example.com
  clientConfig: {url: %q, caBundle: %q}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}
  objectSelector: {matchExpressions: [{key: app, operator: NotIn, values: [policy]}]}
  admissionReviewVersions: [v1]
  sideEffects: None
`, url, base64.StdEncoding.EncodeToString(authority))
}

// admitThroughWebhook has a webhook that answers only while its one pod is Ready, and whose pod cannot start first.
func (c *cluster) admitThroughWebhook() []string {
	c.Install(workload("Deployment", "policy", 1, "strategy: {type: Recreate}", ""), deployment("web", 4, ""), statefulSet("db", 2, ""))
	c.Settled(2)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		pods, err := c.API.CoreV1().Pods("shop").List(r.Context(), metav1.ListOptions{LabelSelector: "app=policy"})
		if errors.Join(err, json.NewDecoder(r.Body).Decode(&review)) != nil || !slices.ContainsFunc(pods.Items, isReady) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		_ = json.NewEncoder(w).Encode(review)
	}))
	c.T.Cleanup(server.Close)
	c.Install(webhook(server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return []string{"web"}
}

// injectSidecars gives pods Istio's volumes and a native sidecar. Their application restarts once, before the sidecar is up.
func (c *cluster) injectSidecars() []string {
	mesh := func(manifest string) string {
		return strings.Replace(manifest, "    metadata: {labels:", `    metadata: {annotations: {sidecar.istio.io/status: '{"volumes":["istio-data"]}'}, labels:`, 1)
	}
	const sidecar = `volumes: [{name: istio-envoy, emptyDir: {medium: Memory}}, {name: istio-data, emptyDir: {}}]
      initContainers: [{name: istio-proxy, image: "example.com/proxy:1", restartPolicy: Always}]`
	c.setBehaviour(func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		if pod.Namespace == "shop" && time.Since(status.StartTime.Time) > time.Second {
			status.ContainerStatuses[0].RestartCount = 1
		}
	})
	c.Install(mesh(deployment("web", 3, sidecar)), mesh(statefulSet("db", 2, sidecar)))
	return []string{"web"}
}

// breakOnePodEach has a Deployment that has never worked, and one pod each of another and of the DaemonSet that crashes.
func (c *cluster) breakOnePodEach() []string {
	c.Install(deployment("web", 3, oneOnEachNode("web")), deployment("api", 3, oneOnEachNode("api")))
	c.Settled(3)
	c.unsettled = true
	broken, since := []types.UID{c.Pods("app=api")[0].UID, c.PodOn(c.old[2], "daemon=agent").UID}, time.Now().Add(-time.Hour)
	c.setBehaviour(func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		if slices.Contains(broken, pod.UID) || pod.Labels["app"] == "abandoned" {
			lab.Crash(status, since, 0)
		}
	})
	c.Install(deployment("abandoned", 2, ""))
	c.awaitReady("api", 2)
	return []string{"web"}
}

func (c *cluster) runAwkwardDaemonSets() []string {
	const follows = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"[{topologyKey: kubernetes.io/hostname, namespaces: [shop], labelSelector: {matchLabels: {app: web}}}]}}, containers:"
	c.Install(deployment("web", 1, ""), strings.Replace(strings.ReplaceAll(agent(1), "agent", "helper"), "containers:", follows, 1))
	c.awaitReady("web", 1)
	c.unsettled = true
	c.setBehaviour(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if pod.Labels["daemon"] == "agent" && isRenewed(machine) && time.Since(status.StartTime.Time) > 2*time.Second {
			status.ContainerStatuses[0].RestartCount = 1
		}
	})
	return []string{"web"}
}
