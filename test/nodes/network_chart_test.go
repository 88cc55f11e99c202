//go:build nodes && peers

package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const dormantPolicy = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all, namespace: shop}
spec: {podSelector: {}, policyTypes: [Ingress]}`

// The nodes are simulated, since ENI mode needs EC2's instance metadata.
func TestNetworkGuideHoldsWithCiliumsOwnChart(t *testing.T) {
	t.Parallel()
	c := newCluster(t, today)
	c.Must(c.StartAWS(t.Context()))
	c.DockerFleet(3)
	c.Install(dormantPolicy, strings.Replace(lab.Workload("ingress", 1, 0), "{name: app,", "{name: app, ports: [{containerPort: 80, hostPort: 80}],", 1))
	c.Settled(3)
	example, err := lab.Example("switch-cni")
	c.Must(err)
	configure := func(dir, configuration string) {
		c.Must((&lab.Workspace{Dir: dir}).Write(lab.Requirements + labtest.WithoutSoak(configuration) +
			fmt.Sprintf("provider \"helm\" { kubernetes = { config_path = %q } }\n", c.Kubeconfig())))
	}
	dir := t.TempDir()
	configure(dir, strings.NewReplacer("enableIPv4Masquerade", "# ", "kubeProxyReplacement", "# ", "policyEnforcementMode", "# ").Replace(example))
	c.Must(os.WriteFile(filepath.Join(dir, "lab_override.tf"), fmt.Appendf(nil, `resource "helm_release" "cilium" {
  repository = null
  version    = null
  chart      = %q
}`, tools("images", "cilium", "chart")), 0o600))
	tf := c.TerraformIn(dir, tools("helm3", "plugins"))
	tf.Env = append(tf.Env, "TF_VAR_cilium_version=1", "HOME="+dir)

	before := c.NodeNames()
	refused := tf.Fails("apply", "-auto-approve")
	for _, loss := range []string{"loses SNAT", "loses the host ports of shop/ingress", "under these NetworkPolicies: shop/deny-all"} {
		require.Contains(t, refused, loss)
	}
	require.Equal(t, before, c.NodeNames())

	configure(dir, example)
	for _, step := range []struct {
		stage    string
		onCilium int
	}{{"canary", 1}, {"all", 3}, {"back", 0}} {
		tf.Apply("-var=stage=" + step.stage)
		c.Settled(3)
		require.Len(t, c.Pods("k8s-app=cilium"), step.onCilium, step.stage)
		require.Len(t, c.Pods("k8s-app=cilium-envoy"), step.onCilium, step.stage)
		require.NotContains(t, tf.Run("plan", "-var=stage="+step.stage), "would lose")
	}
}
