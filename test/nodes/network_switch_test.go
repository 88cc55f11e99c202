//go:build nodes && peers

package nodes

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// switchToCilium has both CNIs take a node's range from its Node, and neither use a tunnel. The image has no Envoy.
const switchToCilium = `
variable "back" { default = false }
variable "accepted" {
  type    = set(string)
  default = ["pod_routes"]
}

provider "helm" { kubernetes = { config_path = %q } }

resource "kubecycle_cni_migration" "this" {
  from              = var.back ? "kube-system/cilium" : "kube-flannel/kube-flannel-ds"
  to                = var.back ? "kube-flannel/kube-flannel-ds" : "kube-system/cilium"
  ignore_safeguards = var.accepted
}

resource "helm_release" "cilium" {
  name      = "cilium"
  namespace = "kube-system"
  chart     = %q
  wait      = false
  values = [yamlencode({
    affinity              = { nodeAffinity = jsondecode(kubecycle_cni_migration.this.node_affinity["kube-system/cilium"]) }
    updateStrategy        = { type = "OnDelete", rollingUpdate = null }
    routingMode           = "native"
    ipam                  = { mode = "kubernetes" }
    ipv4NativeRoutingCIDR = %q
    cni                   = { chainingMode = "portmap" }
    policyEnforcementMode = "never"
    operator              = { replicas = 1, unmanagedPodWatcher = { restart = false } }
    envoy                 = { enabled = false }
    l7Proxy               = false
    hubble                = { enabled = false }
  })]
}

resource "kubecycle_node_rollout" "this" {
  matching            = kubecycle_cni_migration.this.old_nodes
  method              = "auto_scaling"
  wait_for_daemonsets = [kubecycle_cni_migration.this.to]
  ignore_safeguards   = kubecycle_cni_migration.this.ignore_safeguards
  depends_on          = [helm_release.cilium]
}`

const jobsBesideFlannel = `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kubecycle-apply, namespace: kube-flannel}
rules: [{apiGroups: [batch], resources: [jobs], verbs: [create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kubecycle-apply, namespace: kube-flannel}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubecycle-apply}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-apply}]
`

// playCloud gives each instance a machine, which is named after it, and has the gateway route each node's range.
func (n *network) playCloud() {
	running := n.AWS.Instances.Running()
	for _, instance := range running {
		if n.machines[instance.ID] == nil {
			n.join(instance.ID, "--provider-id=aws:///"+instance.Zone+"/"+instance.ID)
		}
	}
	for name, m := range n.machines {
		if m.process.Err() == nil && !slices.ContainsFunc(running, func(instance awsproxy.Instance) bool { return instance.ID == name }) {
			m.halt()
		}
	}
	for _, node := range n.AllNodes() {
		if node.Spec.PodCIDR != "" {
			via := fmt.Sprint("10.77.0.", n.machines[node.Name].index)
			n.Must(exec.Command("chroot", tools("node-root"), "/bin/ip", "route", "replace", node.Spec.PodCIDR, "via", via).Run())
		}
	}
}

func (n *network) applyOnCloud(tf *labtest.Terraform, arguments ...string) {
	apply := tf.Background(append([]string{"apply", "-auto-approve"}, arguments...)...)
	for apply.Err() == nil {
		n.playCloud()
		time.Sleep(time.Second)
	}
	code, output := apply.Wait()
	require.Zero(n.T, code, output)
}

func TestNetworkSwitchToCiliumAndBackLosesNoRequest(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	n.Must(n.StartAWS(t.Context()))
	n.Must(n.CreateGroup(t.Context(), lab.Group{Name: lab.Workers, Size: 2, Image: lab.Silent}))
	n.Install(n.flannel(`"Type": "host-gw"`), jobsBesideFlannel)
	n.Eventually("both nodes have joined", func() bool {
		n.playCloud()
		return len(n.AllNodes()) == 2
	})
	seen := n.sendRequests(2)
	n.playCloud()

	dir := t.TempDir()
	n.Must((&lab.Workspace{Dir: dir}).Write(lab.Requirements + fmt.Sprintf(switchToCilium, n.Kubeconfig(), tools("images", "cilium", "chart"), n.podRange)))
	tf := n.TerraformIn(dir, tools("helm3", "plugins"))
	tf.Env = append(tf.Env, "HOME="+dir)
	require.Contains(t, tf.Fails("apply", "-auto-approve", "-var=accepted=[]"), "splits the pod network: kube-flannel/kube-flannel-ds (flannel)")

	agents := func() [2]int { return [2]int{len(n.Pods("app=flannel")), len(n.Pods("k8s-app=cilium"))} }
	n.applyOnCloud(tf)
	n.Eventually("only Cilium runs", func() bool { return agents() == [2]int{0, 2} })
	n.requireNoneLost(seen, "a switch from flannel to Cilium")

	n.applyOnCloud(tf, "-var=back=true")
	n.Eventually("only flannel runs", func() bool { return agents() == [2]int{2, 0} })
	n.requireNoneLost(seen, "the switch back")
	n.RequireUnmarked()
}
