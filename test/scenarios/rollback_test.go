//go:build cluster

package scenarios

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// The soak outlasts max_duration, as a node's renewal does the rest of a pipeline's hour.
func TestALongRollIsDoneByGreenRunsAndUndoneByItsID(t *testing.T) {
	c := labtest.NewWithAWS(t)
	c.Must(c.CreateGroup(t.Context(), lab.Group{Name: lab.Workers, Size: 2, Image: lab.Containerd}))
	c.Settled(2)
	c.AWS.Alarms.Set("errors", "OK")
	tf := c.Terraform(`
variable "rollback" { default = null }
variable "limit" { default = null }
resource "kubecycle_node_rollout" "this" {
  method                = "auto_scaling"
  launch_template_drift = true
  soak                  = "6s"
  checks                = { errors = { cloudwatch_alarm = "errors" } }
  max_duration          = var.limit
  rollback              = var.rollback
}
output "complete" { value = kubecycle_node_rollout.this.complete }
output "id" { value = kubecycle_node_rollout.this.last_run.id }`)
	c.Must(c.SetImage(t.Context(), lab.Workers, lab.Containerd2))

	requirePhrases(t, tf.Apply("-var=limit=6s"), "The roll has reached max_duration", "That leaves 1 node out of date")
	require.False(t, outputOf[bool](tf, "complete"))
	tf.Apply("-var=limit=6s")
	require.True(t, outputOf[bool](tf, "complete"))

	id := outputOf[string](tf, "id")
	c.AWS.Alarms.Set("errors", "ALARM")
	c.Must(c.RevertImage(t.Context(), lab.Workers, lab.Containerd))
	requirePhrases(t, tf.Fails("plan", "-var=rollback=latest"), "is not the id of a run")
	requirePhrases(t, tf.Apply("-var=rollback="+id), "The roll is a rollback", "goes back on run "+id)
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 2}, c.Runtimes())
	require.NotContains(t, tf.Run("plan", "-detailed-exitcode", "-var=rollback="+id), "Warning")
}
