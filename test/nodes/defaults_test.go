//go:build nodes

package nodes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

func singleReplica(name, podSpec string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: shop}
spec:
  minReadySeconds: 2
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      %[2]s
      terminationGracePeriodSeconds: 2
      containers:
      - {name: web, image: "%[3]s", args: [serve], readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 10}}
`, name, podSpec, box)
}

func TestDefaultsStopAtANodeThatStartsNoPodAndGoOnWithACorrectedCommand(t *testing.T) {
	t.Parallel()
	c := newCluster(t, today)
	c.Install(strings.Replace(cni, "{path: /var/run/dockershim.sock}", "{path: /run/containerd/containerd.sock}", 1))
	a := c.addNode("a", cri.Containerd)
	c.Settled(1)
	c.Install(singleReplica("web", ""), singleReplica("operator", "tolerations: [{operator: Exists}]"))
	c.Settled(1)
	b := c.addNode("b", cri.Containerd)
	c.Settled(2)
	tf := c.Terraform("")
	c.Must(tf.Write(lab.Requirements + `
variable "script" {}
variable "timeout" { default = "2m" }
resource "kubecycle_node_rollout" "this" {
  matching     = "patched != yes"
  method       = "in_place"
  gate_timeout = var.timeout
  in_place     = { image = "` + box + `", command = ["sh", "-c", var.script], set_labels = { patched = "yes" } }
}`))
	downtime := c.WatchDowntime()

	// The node stays Ready, and so does its CNI's pod.
	for range 2 {
		failed := tf.Fails("apply", "-auto-approve", "-var=timeout=30s", "-var=script=touch /ran; mv /usr/lib/cni /usr/lib/cni.away")
		require.Regexp(t, `on node b was kept.* on node a: container web is in ContainerCreating. Its latest warning is FailedCreatePodSandBox`, failed)
		require.Equal(t, []bool{true, false}, []bool{a.has("/ran"), b.has("/ran")})
		require.Equal(t, []string{"a"}, c.Held())
	}

	// It also restarts its own unit, as needrestart would.
	tf.Apply("-var=script=[ ! -e /usr/lib/cni.away ] || mv /usr/lib/cni.away /usr/lib/cni; systemctl restart 'kubecycle-in-place-*'; sleep 2; touch /finished")
	require.True(t, a.has("/finished") && b.has("/finished"))
	require.Zero(t, downtime.Report().PodSeconds())
	require.Empty(t, c.Pods(kube.PlaceholderLabel))
	c.RequireUnmarked()
}
