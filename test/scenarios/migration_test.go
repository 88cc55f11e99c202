//go:build cluster

package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// readyToMigrate is a Docker fleet whose group now launches image, and the README's configuration.
func readyToMigrate(t *testing.T, size int, image lab.Image) (*labtest.Cluster, string) {
	c := labtest.NewWithAWS(t)
	c.DockerFleet(size)
	c.Must(c.SetImage(t.Context(), lab.Workers, image))
	configuration, err := lab.Example("runtime-migration")
	c.Must(err)
	return c, configuration
}

func withMigrationArgument(configuration, argument string) string {
	return strings.Replace(configuration, "  method ", "  "+argument+"\n  method ", 1)
}

func TestMigrationInOneApply(t *testing.T) {
	c, configuration := readyToMigrate(t, 3, lab.Containerd)
	tf := c.Terraform(configuration)
	sizes, watcher := c.GroupSizes(lab.Workers), c.WatchFleet(3)

	plan := readOnly(c, tf, tf.Plan, "-out=plan")
	requirePhrases(t, plan,
		"socket_path: /var/run/dockershim.sock -> /run/containerd/containerd.sock",
		"update_strategy: RollingUpdate (max_unavailable 10%) -> OnDelete",
		"No healthy pod restarts.",
		"Up to 3 nodes planned for renewal by auto_scaling")
	for _, node := range c.NodeNames() {
		require.Contains(t, plan, node+": runtime docker://20.10.24, want containerd")
	}
	require.NotContains(t, plan, "may break")

	tf.Run("apply", "plan")
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 3}, c.Runtimes())
	require.Len(t, c.DaemonSets(), 1)
	require.Equal(t, sizes, c.GroupSizes(lab.Workers))
	c.RequireUnmarked()
	require.NotContains(t, tf.EmptyPlan(), "Warning")
	watcher.Kept()
}

func TestMigrationInStages(t *testing.T) {
	c, configuration := readyToMigrate(t, 3, lab.Containerd)
	old := c.NodeNames()
	_, migration, _ := strings.Cut(configuration, "\n\n")
	adopted := `resource "kubecycle_cni_daemonset" "aws_node" {
  name            = "aws-node"
  update_strategy = "RollingUpdate"
}
` + withMigrationArgument(migration, "paused = true")
	tf := c.Terraform(adopted)
	tf.Apply()
	require.Empty(t, c.Gateway.Writes(), "adoption alone changed something")

	// Later changes show in the diff itself.
	tf.Configure(configuration)
	requirePhrases(t, readOnly(c, tf, tf.Plan),
		`~ socket_path = "/var/run/dockershim.sock" -> "/run/containerd/containerd.sock"`,
		`~ update_strategy = "RollingUpdate" -> "OnDelete"`,
		`- "`+old[2]+`" = "runtime docker://20.10.24, want containerd" -> null`)

	tf.Configure(withMigrationArgument(configuration, "max_nodes_per_apply = 1"))
	requirePhrases(t, tf.Apply(), "Up to 1 node planned for renewal", "A DaemonSet may be left on two versions")
	require.Equal(t, map[string]int{lab.Docker.Runtime: 2, lab.Containerd.Runtime: 1}, c.Runtimes())

	// Half-way, a deleted CNI pod comes back on either runtime.
	for _, node := range c.NodeNames() {
		c.Must(c.Kube.DeletePod(t.Context(), c.PodOn(node, labtest.CNISelector)))
		require.True(t, kube.PodReady(c.PodOn(node, labtest.CNISelector)), node)
	}

	// Letting go of both resources, half-way, touches nothing.
	c.Gateway.Reset()
	tf.Run("destroy", "-auto-approve")
	require.Empty(t, c.Gateway.Writes())
	tf.Configure(withMigrationArgument(configuration, "paused = true"))
	tf.Apply()
	tf.Apply("-replace=kubecycle_cni_daemonset.aws_node", "-replace=kubecycle_node_runtime_migration.this")
	require.Empty(t, c.Gateway.Writes())

	// A node that joins after the plan is given a working CNI, but is not renewed.
	tf.Configure(configuration)
	tf.Plan("-out=plan")
	c.AddNodes(lab.Docker, "late")
	tf.Run("apply", "plan")
	require.Equal(t, map[string]int{lab.Docker.Runtime: 1, lab.Containerd.Runtime: 3}, c.Runtimes())
	require.True(t, kube.PodReady(c.PodOn("late", labtest.CNISelector)))
}

func TestMigrationStopsAtTheCanary(t *testing.T) {
	c, configuration := readyToMigrate(t, 2, lab.Docker)
	tf := c.Terraform(configuration)
	requirePhrases(t, tf.Fails("apply", "-auto-approve"), "is out of date too: runtime docker://20.10.24, want containerd", "Done: 0 of 2 nodes")
	requirePhrases(t, tf.Fails("apply", "-auto-approve"), "An earlier roll stopped at a gate", "is out of date too")
	launched, running := c.Instances()
	require.Equal(t, [2]int{3, 3}, [2]int{launched, running})
}

func TestMigrationSurvivesCtrlCAndKill(t *testing.T) {
	c, configuration := readyToMigrate(t, 2, lab.Containerd)
	tf := c.Terraform(configuration)
	watcher := c.WatchFleet(2)
	stopInADrain := func(stop func(*lab.Process)) {
		reached, proceed := make(chan struct{}), make(chan struct{})
		c.BeforeEviction(func() { close(reached); <-proceed })
		defer close(proceed)
		apply := tf.Background("apply", "-auto-approve")
		c.Eventually("a drain has begun", func() bool {
			require.NoError(t, apply.Err())
			select {
			case <-reached:
				return true
			default:
				return false
			}
		})
		stop(apply)
		apply.Wait()
	}

	stopInADrain((*lab.Process).Interrupt)
	c.RequireUnmarked()

	stopInADrain((*lab.Process).Kill)
	require.True(t, c.AllNodes()[0].Spec.Unschedulable)
	c.ExpireLease()
	require.Contains(t, tf.Apply("-lock=false"), "Apply complete")

	launched, running := c.Instances()
	require.Equal(t, [2]int{4, 2}, [2]int{launched, running})
	c.RequireUnmarked()
	tf.EmptyPlan()
	watcher.Kept()
}
