//go:build cluster

package scenarios

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestNoCredentialOfACheckIsKeptOrShown(t *testing.T) {
	const password, tenant = "the-prometheus-password", "the-tenant-key"
	c, _ := readyToMigrate(t, 1, lab.Docker)
	prometheus, err := lab.StartPrometheus(t.Context(), t.TempDir(), "", password)
	c.Must(err)
	t.Cleanup(prometheus.Stop)
	host := strings.TrimPrefix(prometheus.URL, "http://")
	configuration := func(url string) string {
		return fmt.Sprintf(`
provider "kubecycle" {
  prometheus = [{ url = "HTTP://%s/", username = %q, password = file("password"), headers = { X-Key = file("tenant") } }]
}
resource "kubecycle_node_rollout" "this" {
  launch_template_drift = true
  method                = "auto_scaling"
  checks                = { errors = { prometheus = { url = %q, query = "shop_errors > 5" } } }
}`, host, lab.PrometheusUser, url)
	}
	tf, trace := c.Terraform(configuration("http://ops:"+password+"@"+host)), filepath.Join(t.TempDir(), "trace.log")
	for name, secret := range map[string]string{"password": password, "tenant": tenant} {
		c.Must(os.WriteFile(filepath.Join(tf.Dir, name), []byte(secret+"\r\n"), 0o600))
	}
	tf.Env = append(tf.Env, "TF_LOG=TRACE", "TF_LOG_PATH="+trace, "NO_PROXY="+host+",127.0.0.1,"+strings.TrimPrefix(c.URL, "https://"))
	seen := tf.Fails("validate")
	require.Contains(t, seen, "put credentials into the provider block's prometheus")

	tf.Configure(configuration(prometheus.URL))
	c.BeforeEviction(func() { c.Must(prometheus.SetErrors(t.Context(), 9)) })
	failed := tf.Fails("apply", "-auto-approve")
	require.Contains(t, failed, "Check errors: the query shop_errors > 5 returns 1 series")
	records, err := c.Kube.CoreV1().ConfigMaps("kube-system").Get(t.Context(), "kubecycle-rollout", metav1.GetOptions{})
	c.Must(err)
	require.Contains(t, fmt.Sprint(records.Data), prometheus.URL)
	events, err := c.Kube.CoreV1().Events("").List(t.Context(), metav1.ListOptions{})
	c.Must(err)

	c.Must(prometheus.SetErrors(t.Context(), 0))
	requireNoLeak(t, tf, trace, seen+failed+fmt.Sprint(records.Data, events.Items)+tf.Apply(), password, tenant)
}

func TestTheActionHasTheSameGates(t *testing.T) {
	c, _ := readyToMigrate(t, 1, lab.Docker)
	c.AWS.Alarms.Set("checkout-5xx", "ALARM")
	action := func(name, argument string) string {
		return fmt.Sprintf(`
action "kubecycle_roll_nodes" %q {
  config {
    launch_template_drift = true
    method                = "auto_scaling"
    %s
  }
}`, name, argument)
	}
	tf := c.Terraform(action("gated", `checks = { errors = { cloudwatch_alarm = "checkout-5xx" } }`) +
		action("later", `windows = [{ start = "0 0 29 2 *", duration = "1s" }]`))
	requirePhrases(t, tf.Fails("apply", "-auto-approve", "-invoke=action.kubecycle_roll_nodes.gated"), "Cannot renew node ip-10-0-1-11", "is in ALARM")
	require.Contains(t, tf.Apply("-invoke=action.kubecycle_roll_nodes.later"), "-02-29T00:00:00Z (UTC)")
	require.Empty(t, c.Changes())
	require.Empty(t, c.AWS.Writes())
}

func TestAGroupGuardHasTheSameGates(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network := c.EKS("prod", 2)
	c.Install(lab.Agent, lab.Workload("web", 4, 2))
	c.Settled(2)
	c.AWS.Alarms.Set("checkout-5xx", "OK")
	tf := c.Terraform(`
variable "group" { default = "green" }
variable "patience" { default = "2m" }
variable "soak" { default = "1s" }
resource "kubecycle_node_group_guard" "this" {
  cluster_name       = "prod"
  auto_scaling_group = var.group
  drain              = { timeout = var.patience }
  soak               = var.soak
  checks = {
    errors  = { cloudwatch_alarm = "checkout-5xx" }
    smoke   = { job = { image = "example.com/smoke:1", command = ["/smoke"] } }
    network = { pod_network = { image = "busybox" } }
  }
}`)
	tf.Apply("-var=group=nodes")
	c.Must(c.CreateGroup(t.Context(), network.Group("green", 1)))
	c.Settled(3)
	inGreen := func(machine lab.Machine) bool { return machine.Labels[lab.GroupLabel] == "green" }
	web := c.PodNames("app=web")
	stops := func(want string, arguments ...string) {
		t.Helper()
		require.Contains(t, tf.Fails(append([]string{"apply", "-auto-approve"}, arguments...)...), want)
		require.Zero(t, cordonedNodes(c))
	}

	c.Nodes.Behave(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if pod.Labels["app"] == "agent" && inGreen(machine) {
			lab.CrashLoop(status, 3)
		}
	})
	stops("DaemonSet monitoring/agent fails on node ip-10-0-1-13", "-var=patience=2s")
	exitingWith := func(code int32) {
		c.Nodes.Behave(lab.PlayChecks(func([]string, lab.Machine) int32 { return code }, func(lab.Machine) bool { return true }))
	}
	exitingWith(7)
	stops("Check smoke: its Job on node ip-10-0-1-13 failed with exit code 7")
	require.Equal(t, web, c.PodNames("app=web"))

	// The alarm fires only once the first node's soak has begun.
	exitingWith(0)
	var fire sync.Once
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte("Soaking")) {
			fire.Do(func() { c.AWS.Alarms.Set("checkout-5xx", "ALARM") })
		}
		next.ServeHTTP(w, r)
	})
	stops("is in ALARM", "-var=soak=2s")

	c.AWS.Alarms.Set("checkout-5xx", "OK")
	tf.Apply()
	require.Equal(t, 2, cordonedNodes(c))
}

func TestTheClusterUpgradeModuleKeepsItsOrderStopsAtAnAlarmAndReverts(t *testing.T) {
	c := labtest.NewWithAWS(t)
	groups := []lab.Group{
		{Name: "api", Zone: "eu-west-1b"}, {Name: "system", Zone: "eu-west-1b"}, {Name: "web", Zone: "eu-west-1a"},
	}
	for _, group := range groups {
		group.Size, group.Image, group.Tags = 1, lab.Containerd, map[string]string{lab.LabelTag + "pool": group.Name}
		c.Must(c.CreateGroup(t.Context(), group))
	}
	c.Settled(3)
	c.Install(lab.Workload("shop", 3, 2))
	c.Settled(3)
	c.AWS.Alarms.Set("checkout-5xx", "OK")
	tf := c.Terraform(fmt.Sprintf(`
variable "template" {}
variable "revert" { default = false }
module "upgrade" {
  source                = %q
  control_plane_version = "1.34"
  groups                = { api = var.template, system = var.template, web = var.template }
  alarm                 = "checkout-5xx"
  soak                  = "1s"
  revert                = var.revert
}
output "complete" { value = module.upgrade.complete }`, filepath.Join(lab.Root(), "examples", "modules", "cluster-upgrade")))
	tf.Apply("-var=template=1")
	setImages := func(image lab.Image) {
		for _, group := range groups {
			c.Must(c.SetImage(t.Context(), group.Name, image))
		}
	}

	// The alarm fires at the third group, and goes on firing for as long as any node has the new image.
	var order []string
	c.AWS.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
		if call.Action == "DetachInstances" {
			if order = append(order, call.Form.Get("AutoScalingGroupName")); len(slices.Compact(slices.Clone(order))) == 3 {
				c.AWS.Alarms.Set("checkout-5xx", "ALARM")
			}
		}
		return next(call)
	})
	setImages(lab.Containerd2)
	require.Contains(t, tf.Fails("apply", "-auto-approve", "-var=template=2"), "Done: 2 of 3 nodes")
	require.Equal(t, []string{"system", "web", "api"}, slices.Compact(order))

	setImages(lab.Containerd)
	tf.Apply("-var=template=3", "-var=revert=true")
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 3}, c.Runtimes())
	require.True(t, outputOf[bool](tf, "complete"))
	c.RequireUnmarked()
}
