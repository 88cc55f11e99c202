//go:build cluster

package cluster_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/knownvalue"
	"github.com/hashicorp/terraform-plugin-testing/statecheck"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestNodesDataSource(t *testing.T) {
	const address = "data.kubecycle_nodes.this"
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "silent")
	c.Must(c.Nodes.Add(t.Context(), lab.Machine{
		Name: "new", Image: lab.Containerd2, Labels: map[string]string{"eks.amazonaws.com/nodegroup": "blue"},
	}))
	config := providerFor(c) + `data "kubecycle_nodes" "this" { read_kubelet_config = true }`
	// Simulated nodes have no kubelet to ask.
	kubelets := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case r.URL.Path == "/api/v1/nodes/new/proxy/configz":
			_, _ = io.WriteString(w, `{"kubeletconfig":{"containerRuntimeEndpoint":"unix:///run/containerd/containerd.sock","shutdownGracePeriod":"45s"}}`)
		case strings.HasSuffix(r.URL.Path, "/configz"):
			lab.Refuse(w, http.StatusServiceUnavailable, "")
		default:
			next.ServeHTTP(w, r)
		}
	}
	accept(t,
		resource.TestStep{Config: config, ExpectError: says("nodes/proxy", "Grant that permission")},
		resource.TestStep{PreConfig: func() { c.Gateway.Intercept(kubelets) }, Config: config, ConfigStateChecks: []statecheck.StateCheck{
			stateHas(address, "runtimes", exactStrings(map[string]string{"new": "containerd", "silent": "docker"})),
			stateHas(address, "runtime_versions", exactStrings(map[string]string{"new": "2.1.4", "silent": "20.10.24"})),
			stateHas(address, "groups", exactStrings(map[string]string{"new": "blue"})),
			stateHas(address, "sockets", exactStrings(map[string]string{"new": "/run/containerd/containerd.sock"})),
			stateHas(address, "graceful_shutdown", knownvalue.MapExact(map[string]knownvalue.Check{"new": knownvalue.Bool(true)})),
			stateHas(address, "runtime_counts", knownvalue.MapExact(map[string]knownvalue.Check{
				"docker": knownvalue.Int64Exact(1), "containerd": knownvalue.Int64Exact(1), "cri-o": knownvalue.Int64Exact(0),
			})),
		}},
	)
}

func TestSocketMountsDataSource(t *testing.T) {
	c := labtest.New(t)
	mounting := func(name string, paths ...string) string {
		manifest := "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: " + name + ", namespace: ci}, " +
			"spec: {replicas: 0, selector: {matchLabels: {a: b}}, " +
			"template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}], volumes: ["
		for i, path := range paths {
			manifest += "{name: v" + string(rune('a'+i)) + ", hostPath: {path: " + path + "}},"
		}
		return manifest + "]}}}}"
	}
	c.Install(lab.CNI, mounting("builder", "/var/run/docker.sock"), mounting("metrics", "/var/run/", "/var/log"),
		mounting("optional", "/run/docker.sock", "/run/containerd/containerd.sock"), mounting("shipper", "/var/lib/docker/containers"))
	accept(t, resource.TestStep{
		Config: providerFor(c) + `data "kubecycle_socket_mounts" "this" { runtime = "containerd" }
data "kubecycle_socket_mounts" "unjudged" { namespace = "kube-system" }`,
		ConfigStateChecks: []statecheck.StateCheck{
			stateHas("data.kubecycle_socket_mounts.this", "mounts", knownvalue.ListSizeExact(6)),
			stateHas("data.kubecycle_socket_mounts.this", "would_break", knownvalue.ListExact([]knownvalue.Check{
				knownvalue.StringExact("DaemonSet kube-system/aws-node"), knownvalue.StringExact("Deployment ci/builder"),
				knownvalue.StringExact("Deployment ci/shipper"),
			})),
			stateHas("data.kubecycle_socket_mounts.unjudged", "mounts", knownvalue.ListSizeExact(1)),
			stateHas("data.kubecycle_socket_mounts.unjudged", "would_break", knownvalue.Null()),
		},
	})
}
