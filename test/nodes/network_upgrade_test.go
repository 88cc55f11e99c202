//go:build nodes && peers

package nodes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// The backends. A node with another port reaches no pod of the others, and is Ready.
const (
	vxlan     = `"Type": "vxlan"`
	otherPort = `"Type": "vxlan", "Port": 8473`
)

func onFlannel(t *testing.T) (*network, *traffic) {
	n := newNetwork(t)
	n.Install(n.flannel(vxlan))
	for i := range 3 {
		n.join(fmt.Sprint("node-", i+1), "")
	}
	return n, n.sendRequests(3)
}

// releaseOfFlannel is the same program under another tag, with its settings.
func (n *network) releaseOfFlannel(tag, backend string) string {
	return strings.ReplaceAll(n.flannel(backend), "flannel-io/flannel:v", "flannel-io/flannel:"+tag+"-v")
}

func TestNetworkControlARollingUpdateSplitsIt(t *testing.T) {
	t.Parallel()
	n, seen := onFlannel(t)
	update := func(tag, backend string) {
		n.Install(n.releaseOfFlannel(tag, backend))
		n.Eventually("every pod is updated", func() bool {
			set, err := n.API.AppsV1().DaemonSets("kube-flannel").Get(t.Context(), "kube-flannel-ds", metav1.GetOptions{})
			n.Must(err)
			return set.Status.ObservedGeneration == set.Generation && set.Status.UpdatedNumberScheduled == 3 && set.Status.NumberAvailable == 3
		})
	}
	update("good", vxlan)
	n.tally(seen, "RollingUpdate to a good version")
	update("bad", otherPort)
	require.NotEmpty(t, n.tally(seen, "RollingUpdate to a version that splits the network"))
}

func TestNetworkUpgradeLosesNoRequest(t *testing.T) {
	t.Parallel()
	n, seen := onFlannel(t)
	tf := n.Terraform("")
	n.Must(tf.Write(lab.Requirements + `
variable "tag" {}
resource "kubecycle_cni_daemonset" "flannel" {
  namespace = "kube-flannel"
  name      = "kube-flannel-ds"
  images    = { kube-flannel = "ghcr.io/flannel-io/flannel:${var.tag}" }
}
resource "kubecycle_node_rollout" "this" {
  daemonsets = [kubecycle_cni_daemonset.flannel.ref]
  method     = "restart_pods"
}`))
	// apply changes the settings first, which no running pod reads.
	apply := func(tag, backend string) (int, string) {
		manifest := n.flannel(backend)
		n.Install(manifest[:strings.LastIndex(manifest, "---\napiVersion: apps/v1")])
		code, output := tf.Background("apply", "-auto-approve", "-var=tag="+tag).Wait()
		return code, labtest.Flatten(output)
	}
	code, output := apply("good", vxlan)
	require.Zero(t, code, output)
	n.requireNoneLost(seen, "a roll to a good version")

	code, output = apply("bad", otherPort)
	require.NotZero(t, code, output)
	require.Regexp(t, `Check pod_network \(default\): its pod on node node-\d \S+ cannot connect to its pod`, output)
	cordoned := slices.DeleteFunc(n.AllNodes(), func(node *corev1.Node) bool { return !node.Spec.Unschedulable })
	require.Len(t, cordoned, 1)
	n.requireNoneLost(seen, "a roll to a version that splits the network")

	canary := n.machines[cordoned[0].Name]
	code, output = apply("good", vxlan)
	require.NotZero(t, code, output)
	require.Contains(t, output, "even after a revert. If the CNI's settings are right, replace the node, or reboot it")
	canary.reboot()
	canary.routeByDefault()
	code, output = apply("good", vxlan)
	require.Zero(t, code, output)
	n.RequireUnmarked()
	n.requireNoneLost(seen, "its revert, with a reboot of the canary")
}
