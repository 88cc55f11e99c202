//go:build nodes

package nodes

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

func TestACrashLoopIsMendedAndTheLastDockerNodeUpgradedInPlace(t *testing.T) {
	t.Parallel()
	c := newCluster(t, withDockershim)
	c.Install(cni)
	old, fresh := c.addNode("old", cri.Docker), c.addNode("fresh", cri.Containerd)
	c.crashLoops(fresh.name)
	c.Eventually("the CNI works on Docker", func() bool { return kube.PodReady(c.PodOn(old.name, cniPods)) })
	healthy := c.PodOn(old.name, cniPods)

	const split = `
resource "kubecycle_cni_daemonset" "aws_node" {
  name              = "aws-node"
  container_runtime = "containerd"
}`
	tf := c.Terraform(split)
	tf.Apply()
	c.Settled(2)

	// A kubelet that starts admits its pods anew, the one that was handed over too.
	old.reboot()
	c.Eventually("the same pod is Ready after a reboot", func() bool {
		pod := c.PodOn(old.name, cniPods)
		return pod.UID == healthy.UID && kube.PodReady(pod) && pod.Status.ContainerStatuses[0].RestartCount > 0
	})
	tf.EmptyPlan()

	tf.Configure(split + `
resource "kubecycle_node_runtime_migration" "this" {
  runtime             = "containerd"
  method              = "external"
  wait_for_daemonsets = [kubecycle_cni_daemonset.aws_node.ref]
  timeouts            = { create = "3m" }
}`)
	apply := tf.Background("apply", "-auto-approve")
	c.drained(apply, []*machine{old})
	withCRI, err := os.ReadFile(filepath.Join(lab.Root(), "test", "nodes", "root", "etc", "containerd", "config.toml"))
	require.NoError(t, err)
	old.write("/etc/containerd/config.toml", string(withCRI))
	old.run("systemctl", "disable", "docker")
	old.runtime = cri.Containerd
	c.configure(old)
	old.reboot()

	code, output := apply.Wait()
	require.Zero(t, code, output)
	c.registered(old)
	c.Settled(2)
	require.False(t, c.Node(old.name).Spec.Unschedulable)
	require.Len(t, c.DaemonSets(), 1)
	tf.EmptyPlan()
}
