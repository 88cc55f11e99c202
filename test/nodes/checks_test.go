//go:build nodes

package nodes

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

const agent = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: monitoring}
spec:
  selector: {matchLabels: {app: agent}}
  updateStrategy: {type: OnDelete}
  template:
    metadata: {labels: {app: agent}, annotations: {revision: "1"}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: "` + box + `"}]
`

// Node a is renewed in place, so it stands for the replacement, and b for the old node.
func TestChecksRunOnRealKubelets(t *testing.T) {
	t.Parallel()
	c := newCluster(t, today)
	c.Install(strings.Replace(cni, "{path: /var/run/dockershim.sock}", "{path: /run/containerd/containerd.sock}", 1), agent)
	a, b := c.addNode("a", cri.Containerd), c.addNode("b", cri.Containerd)
	c.Settled(2)
	c.Install(strings.Replace(agent, `revision: "1"`, `revision: "2"`, 1))
	c.Settled(2)
	tf := c.Terraform(`
variable "script" {}
variable "patience" { default = "2m" }
resource "kubecycle_node_rollout" "this" {
  daemonsets = ["monitoring/agent"]
  method     = "restart_pods"
  checks = {
    network = { pod_network = { image = "busybox", timeout = var.patience } }
    smoke   = { job = { image = "` + box + `", command = ["sh", "-c", var.script, "sh", "$(NODE_NAME) $$ 'text'"] } }
  }
}`)
	noPodIsLeft := func() {
		c.Eventually("the pods of the checks are gone", func() bool {
			pods, err := c.Kube.Pods(t.Context(), "", metav1.ListOptions{LabelSelector: lab.CheckPods})
			return err == nil && len(pods) == 0
		})
	}
	failed := tf.Fails("apply", "-auto-approve", `-var=script=echo "on $NODE_NAME: $1"; exit 7`)
	require.Contains(t, failed, "Check smoke: its Job on node a failed with exit code 7 (Error). Its log ends: on a: $(NODE_NAME) $$ 'text'")
	require.NotContains(t, failed, "Check network:")
	noPodIsLeft()

	// The pods of a can connect to those of b, and get their replies. Nothing from b can connect to them.
	tf.Env = append(tf.Env, "TF_VAR_script=true")
	oneWay := []string{"FORWARD", "-p", "tcp", "--syn", "-s", fmt.Sprintf("10.78.%d.0/24", b.index), "-j", "DROP"}
	a.run(append([]string{"iptables", "-I"}, oneWay...)...)
	failed = tf.Fails("apply", "-auto-approve", "-var=patience=30s")
	require.Regexp(t, `Check network: its pod on node b \(\S+\) cannot connect to its pod on node a`, failed)
	require.NotContains(t, failed, "cannot connect to its pod on node b")
	require.True(t, c.Node("a").Spec.Unschedulable)
	require.False(t, c.Node("b").Spec.Unschedulable)
	noPodIsLeft()

	// A kill, after which Kubernetes is left to itself.
	apply := tf.Background("apply", "-auto-approve", "-lock=false", "-var=patience=10s")
	c.Eventually("the probes run", func() bool { return len(c.Pods(lab.CheckPods)) >= 2 })
	apply.Kill()
	c.Eventually("their deadline has passed", func() bool { return len(c.Pods(lab.CheckPods)) == 0 })
	c.Eventually("their Jobs are gone", func() bool {
		jobs, err := c.Kube.BatchV1().Jobs("").List(t.Context(), metav1.ListOptions{})
		return err == nil && len(jobs.Items) == 0
	})
	noPodIsLeft()

	a.run(append([]string{"iptables", "-D"}, oneWay...)...)
	tf.Apply("-lock=false")
	c.RequireUnmarked()
	noPodIsLeft()
	tf.EmptyPlan()
}

// The API server proxies only to a pod's address, and never to loopback, so this needs a network of its own.
func TestChecksReachPrometheusThroughTheAPIServer(t *testing.T) {
	t.Parallel()
	c := newCluster(t, today)
	prometheus, err := lab.StartPrometheus(t.Context(), t.TempDir(), gateway, "")
	c.Must(err)
	t.Cleanup(prometheus.Stop)
	address, err := url.Parse(prometheus.URL)
	c.Must(err)
	c.Nodes.Behave(func(_ *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		status.PodIP, status.PodIPs = gateway, []corev1.PodIP{{IP: gateway}}
	})
	c.AddNodes(lab.Containerd, "a")
	c.Install(strings.ReplaceAll(lab.Workload("prometheus", 1, 0), "shop", "monitoring"), `
apiVersion: v1
kind: Service
metadata: {name: prometheus, namespace: monitoring}
spec: {selector: {app: prometheus}, ports: [{name: web, port: 9090, targetPort: `+address.Port()+`}]}`)
	c.Settled(1)
	tf := c.Terraform(`
data "kubecycle_rollout_preview" "this" {
  all_nodes = true
  checks    = { errors = { prometheus = { service = "monitoring/prometheus:9090", query = "shop_errors > 5" } } }
}
output "blockers" { value = join(",", [for blocker in data.kubecycle_rollout_preview.this.blockers : "${blocker.code}: ${blocker.cause}"]) }`)
	c.Eventually("the query passes", func() bool { return strings.Contains(tf.Plan(), `blockers = ""`) })
	c.Must(prometheus.SetErrors(t.Context(), 9))
	require.Contains(t, tf.Plan(), `blockers = "query_firing: the query shop_errors > 5 returns 1 series`)
	require.Empty(t, c.Gateway.Writes())
}
