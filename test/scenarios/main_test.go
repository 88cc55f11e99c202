//go:build cluster

// Package scenarios drives the built provider with a real CLI, as an operator would.
package scenarios

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m, 3) }

func requirePhrases(t testing.TB, output string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		require.Contains(t, output, phrase)
	}
}

// readOnly runs a command as the user who may only read, and shows that nothing tried to write.
func readOnly(c *labtest.Cluster, tf *labtest.Terraform, run func(...string) string, args ...string) string {
	c.T.Helper()
	kubeconfig, env := c.T.TempDir()+"/kubeconfig", tf.Env
	c.Must(c.WriteKubeconfig(kubeconfig, c.Gateway.URL, lab.Planner))
	tf.Env = append(tf.Env, "KUBE_CONFIG_PATH="+kubeconfig)
	defer func() { tf.Env = env }()
	c.Gateway.Reset()
	var output string
	c.OnlyReading(func() { output = run(args...) })
	require.Empty(c.T, c.Gateway.Writes())
	require.NotContains(c.T, output, "forbidden")
	return output
}
