//go:build nodes

// Package nodes runs the built provider against real kubelets, Docker and containerd. Run it with make test-nodes.
package nodes

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// The environments under .tools: the last Kubernetes with dockershim, and today's.
const (
	withDockershim = "kubernetes-1.23"
	today          = "env"
)

func TestMain(m *testing.M) {
	labtest.Isolate()
	if _, err := net.InterfaceByName("br0"); err != nil || os.Getenv("NODE_CGROUPS") == "" {
		fmt.Println("These tests run only in the namespaces that make test-nodes sets up.")
		os.Exit(1)
	}
	if err := serveRegistry(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	m.Run()
}

func tools(path ...string) string { return filepath.Join(lab.Root(), ".tools", filepath.Join(path...)) }

// cluster is the control plane of the other tests, with real nodes.
type cluster struct {
	*labtest.Cluster
	kubernetes string
}

func newCluster(t *testing.T, kubernetes string) *cluster {
	t.Helper()
	return newClusterWith(t, lab.Options{Kubernetes: kubernetes})
}

func newClusterWith(t *testing.T, options lab.Options) *cluster {
	t.Helper()
	options.Host = gateway
	started, err := lab.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(started.Stop)
	return &cluster{Cluster: labtest.Adopt(t, started), kubernetes: options.Kubernetes}
}

func (c *cluster) logOf(pod *corev1.Pod) string {
	c.T.Helper()
	text, err := c.Kube.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(c.T.Context())
	c.Must(err)
	return string(text)
}
