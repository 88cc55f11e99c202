//go:build nodes

package nodes

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// finish waits for an apply, and reboots the machines that ask for it meanwhile.
func (c *cluster) finish(apply *lab.Process, machines ...*machine) {
	c.T.Helper()
	for apply.Err() == nil {
		for _, m := range machines {
			m.rebootIfAsked()
		}
		time.Sleep(200 * time.Millisecond)
	}
	code, output := apply.Wait()
	require.Zero(c.T, code, output)
}

func TestInPlaceFromDockerToContainerdDropsNoRequest(t *testing.T) {
	t.Parallel()
	c := newCluster(t, withDockershim)
	c.Install(cni)
	caller := c.addNode("client", cri.Docker, "kube-proxy")
	workers := []*machine{c.addNode("worker-1", cri.Docker), c.addNode("worker-2", cri.Docker)}
	tf := c.Terraform(fmt.Sprintf(`
resource "kubecycle_cni_daemonset" "aws_node" {
  name              = "aws-node"
  container_runtime = "containerd"
}
resource "kubecycle_node_runtime_migration" "this" {
  runtime             = "containerd"
  method              = "in_place"
  in_place            = { image = %q, command = ["/migrate.sh"], environment = { CONTAINERD_CONFIG = file(%q) } }
  node_selector       = { pool = "worker" }
  wait_for_daemonsets = [kubecycle_cni_daemonset.aws_node.ref]
  gate_timeout        = "3m"
}`, box, filepath.Join(lab.Root(), "test", "nodes", "root", "etc", "containerd", "config.toml")))
	calling := c.callWeb(caller)
	watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"web": 1}, MinInService: 2})
	clientsCNI := c.PodOn(caller.name, cniPods)

	tf.Apply()
	watcher.Kept()
	tf.EmptyPlan()
	c.RequireUnmarked()
	for _, m := range workers {
		require.Contains(t, c.Node(m.name).Status.NodeInfo.ContainerRuntimeVersion, "containerd")
		require.Equal(t, m.name+"\n", m.read("/var/lib/migrations"))
		require.True(t, kube.PodReady(c.PodOn(m.name, cniPods)))
	}
	require.Equal(t, clientsCNI.Status.ContainerStatuses, c.PodOn(caller.name, cniPods).Status.ContainerStatuses)
	require.Empty(t, c.Pods(kube.InPlaceLabel))
	calls := c.logOf(calling)
	require.NotContains(t, calls, "failed")
	t.Logf("%d requests", strings.Count(calls, "\n"))
}

func TestInPlaceACommandFailsIsCorrectedAndOutlivesAKill(t *testing.T) {
	t.Parallel()
	const text = "it's \"quoted\" 100% %h %% $HOME $(NODE_NAME) $$ `id` \\n\nsecond line\r\n; exit 3 # é"
	c := newCluster(t, today)
	c.Install(strings.Replace(cni, "{path: /var/run/dockershim.sock}", "{path: /run/containerd/containerd.sock}", 1))
	a, b := c.addNode("a", cri.Containerd), c.addNode("b", cri.Containerd)
	c.Settled(2)
	tf := c.Terraform(`
variable "script" {}
variable "text" {}
resource "kubecycle_node_rollout" "this" {
  matching     = "patched != yes"
  method       = "in_place"
  gate_timeout = "2m"
  in_place = {
    image       = "` + box + `"
    command     = ["/bin/sh", "-c", "echo run >>/var/lib/runs; ${var.script}", "sh", var.text]
    environment = { TEXT = var.text }
    reboot      = true
    set_labels  = { patched = "yes" }
  }
}`)
	tf.Env = append(tf.Env, "TF_VAR_text="+text)
	for range 2 {
		failed := tf.Fails("apply", "-auto-approve", `-var=script=echo "no mirror for $NODE_NAME" >&2; exit 42`)
		require.Contains(t, failed, "The command on node a failed with exit code 42. On the host, its log ends: no mirror for a")
		require.Contains(t, failed, "Cordoned until a run finds it healthy: a.")
		require.Equal(t, "run\n", a.read("/var/lib/runs"))
	}
	require.True(t, c.Node("a").Spec.Unschedulable)
	require.False(t, c.Node("b").Spec.Unschedulable || b.has("/var/lib/kubecycle") || a.has("/run/reboot-requested"))

	tf.Env = append(
		tf.Env,
		`TF_VAR_script=printf %s "$1" >/argument; printf %s "$TEXT" >/variable; test -x migrate.sh || exit 1; until [ -e /go-on ]; do sleep 0.2; done`,
	)
	b.write("/go-on", "")
	boot := c.Node("a").Status.NodeInfo.BootID
	apply := tf.Background("apply", "-auto-approve", "-lock=false")
	c.Eventually("the corrected command runs", func() bool { return a.has("/variable") })
	apply.Kill()
	c.ExpireLease()
	c.Must(c.Kube.DeletePod(t.Context(), c.PodOn("a", kube.InPlaceLabel)))
	apply = tf.Background("apply", "-auto-approve", "-lock=false")
	c.Eventually("the next apply follows the command", func() bool {
		pods := c.Pods(kube.InPlaceLabel)
		return len(pods) == 1 && kube.PodReady(pods[0])
	})
	a.write("/go-on", "")

	// The node is Ready all along, and only its boot ID shows that it has yet to reboot.
	c.Eventually("the host is to reboot", func() bool { return a.has("/run/reboot-requested") })
	time.Sleep(5 * time.Second)
	require.NotContains(t, c.Node("a").Labels, "patched")
	c.finish(apply, a, b)

	require.NotEqual(t, boot, c.Node("a").Status.NodeInfo.BootID)
	require.Equal(t, []string{"run\nrun\n", "run\n"}, []string{a.read("/var/lib/runs"), b.read("/var/lib/runs")})
	require.Equal(t, []string{text, text}, []string{a.read("/argument"), a.read("/variable")})
	c.RequireUnmarked()
	require.Empty(t, c.Pods(kube.InPlaceLabel))
	tf.EmptyPlan()
}
