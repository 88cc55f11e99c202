//go:build cluster

package scenarios

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// These have no test of their own. Each is applied as it is printed, to a cluster that it needs little of.
func TestTheSmallExamplesAreApplied(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network := c.Network("prod")
	c.Must(c.CreateEKSCluster(t.Context(), "prod", network.Subnet))
	workers := network.Group(lab.Workers, 1)
	workers.Image = lab.Containerd2
	c.Must(c.CreateNodeGroup(t.Context(), "prod", workers))
	c.Install(strings.Replace(lab.CNI, "{path: /var/run/dockershim.sock}", "{path: /run/containerd/containerd.sock}", 1))
	c.Settled(1)
	node := c.NodeNames()[0]
	c.EditNode(node, func(node *corev1.Node) { node.Labels["patch-level"] = "2026-12" })
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/configz") { // a simulated node has no kubelet to ask
			_, _ = io.WriteString(w, `{"kubeletconfig": {}}`)
			return
		}
		next.ServeHTTP(w, r)
	})

	variables := []string{
		"TF_VAR_token=secret", "TF_VAR_vpc_id=" + network.VPC, "TF_VAR_node_group=" + lab.Workers,
		`TF_VAR_cluster={name = "prod", endpoint = "https://example.com", certificate_authority = "Y2E=", service_cidr = "10.100.0.0/16"}`,
	}
	apply := func(file string, arguments ...string) string {
		text, err := os.ReadFile(filepath.Join(lab.Root(), "examples", file))
		c.Must(err)
		configuration, dir := string(text), t.TempDir()
		if !strings.Contains(configuration, "required_providers") {
			configuration = lab.Requirements + configuration
		}
		c.Must((&lab.Workspace{Dir: dir}).Write(configuration))
		tf := c.TerraformIn(dir)
		tf.Env = append(tf.Env, variables...)
		return tf.Apply(arguments...)
	}
	require.Contains(t, apply("actions/kubecycle_roll_nodes/action.tf", "-invoke=action.kubecycle_roll_nodes.workers"), "1 invoked")
	for _, example := range []struct{ file, says string }{
		{"provider/provider.tf", "No changes"},
		{"prometheus-credentials/main.tf", "No changes"},
		{"gates/main.tf", "1 added"},
		{"rollback/main.tf", "1 added"},
		{"in-place/main.tf", "3 added"},
		{"graceful-shutdown/main.tf", node},
		{"hooks/from-kops/main.tf", "1 added"},
		{"hooks/user-data/main.tf", "al2023"},
		{"data-sources/kubecycle_boot_hook/data-source.tf", "glusterfs-client"},
		{"data-sources/kubecycle_nodes/data-source.tf", "docker_nodes = []"},
		{"data-sources/kubecycle_socket_mounts/data-source.tf", "fix_before_migrating"},
		{"data-sources/kubecycle_teardown_blockers/data-source.tf", "would_be_deleted"},
		{"resources/kubecycle_node_rollout/resource.tf", "2 added"},
		{"resources/kubecycle_node_runtime_migration/resource.tf", "1 added"},
		{"resources/kubecycle_node_group_guard/resource.tf", "1 added"},
		{"resources/kubecycle_network_sweep/resource.tf", network.VPC},
		{"resources/kubecycle_node_hook/resource.tf", "1 added"},
		{"resources/kubecycle_cni_daemonset/resource.tf", "1 added"},
		{"resources/kubecycle_cni_migration/resource.tf", "kubecycle.io/cni"},
	} {
		require.Contains(t, apply(example.file), example.says, example.file)
	}

	c.Must(c.Nodes.Remove(t.Context(), node))
	c.Install(lab.OtherCNI)
	apply("resources/kubecycle_vpc_cni_removal/resource.tf")
	require.NotContains(t, c.DaemonSets(), "aws-node")
}
