//go:build aws

package scenarios

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// runExample works in a copy of all examples, since one may call a module.
func runExample(c *labtest.Cluster, network *lab.Network, name string) *labtest.Terraform {
	root := c.T.TempDir()
	c.Must(os.CopyFS(root, os.DirFS(filepath.Join(lab.Root(), "examples"))))
	c.Must(os.WriteFile(filepath.Join(root, name, "requirements.tf"), []byte(lab.Requirements), 0o600))
	tf := c.TerraformIn(filepath.Join(root, name), awsProviderMirror())
	tf.Env = append(tf.Env, `TF_VAR_subnet_ids=["`+network.Subnet+`"]`, "TF_VAR_node_role_arn=arn:aws:iam::"+awsproxy.Account+":role/node")
	c.AWS.Alarms.Set("checkout-5xx", "OK")
	return tf
}

func TestAReplacementGroupBehindAGuardWithTheRealAWSProvider(t *testing.T) {
	c := labtest.NewWithAWS(t)
	tf := runExample(c, c.EKS("prod", 0), "managed-node-group/replace")
	c.Must(os.WriteFile(filepath.Join(tf.Dir, "override.tf"), []byte(`resource "kubecycle_node_group_guard" "workers" { final_soak = "1s" }`), 0o600))
	tf.Apply("-var=release_version=1.33.5-20251120")
	c.Install(lab.Workload("web", 3, 2))
	c.Settled(2)
	old := c.NodeNames()
	c.Nodes.Behave(lab.PlayChecks(nil, func(lab.Machine) bool { return true }))

	tf.Env = append(tf.Env, "TF_VAR_release_version=1.34.2-20251120")
	c.AWS.Alarms.Set("checkout-5xx", "ALARM")
	require.Contains(t, tf.Fails("apply", "-auto-approve"), "is in ALARM")
	c.Settled(4)
	require.Zero(t, cordonedNodes(c))

	c.AWS.Alarms.Set("checkout-5xx", "OK")
	watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"web": 2}, DrainFirst: true})
	require.Contains(t, tf.Apply(), "1 destroyed")
	c.Settled(2)
	watcher.Kept()
	require.NotContains(t, c.NodeNames(), old[0])
	tf.EmptyPlan()
}

func TestThePreviewAsAGroupsPreconditionWithTheRealAWSProvider(t *testing.T) {
	c := labtest.NewWithAWS(t)
	tf := runExample(c, c.EKS("prod", 0), "managed-node-group/precondition")
	tf.Apply("-var=release_version=1.33.5-20251120", "-var=rolling=true")
	c.Install(lab.Unevictable("db"))
	c.Settled(2)
	tf.Run("plan", "-detailed-exitcode", "-var=release_version=1.33.5-20251120")

	tf.Env = append(tf.Env, "TF_VAR_release_version=1.34.2-20251120", "TF_VAR_rolling=true")
	requirePhrases(t, tf.Fails("plan"), "Resource precondition failed", "can never be evicted")
	c.Install(lab.Workload("db", 2, 1))
	c.Settled(2)
	require.Contains(t, tf.Plan(), "aws_eks_node_group.workers will be updated in-place")
}

func TestAClusterUpgradeAndItsRevertWithTheRealAWSProvider(t *testing.T) {
	c := labtest.NewWithAWS(t)
	tf := runExample(c, c.Network("prod"), "cluster-upgrade")
	images := func(next lab.Image) string {
		return fmt.Sprintf(`TF_VAR_images={old = %q, new = %q}`, lab.Containerd.ID, next.ID)
	}
	tf.Env = append(tf.Env, "TF_VAR_control_plane_version=1.34", "TF_VAR_soak=1s", images(lab.Containerd))
	tf.Apply()
	c.Install(lab.Workload("web", 4, 3))
	c.Settled(4)

	tf.Env = append(tf.Env, images(lab.Containerd2))
	watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"web": 3}})
	c.BeforeEviction(func() { c.AWS.Alarms.Set("checkout-5xx", "ALARM") })
	require.Contains(t, tf.Fails("apply", "-auto-approve"), "is in ALARM")
	require.Positive(t, c.Runtimes()[lab.Containerd2.Runtime])

	c.Meanwhile(func(context.Context) error { // the good node that was detached goes only once the alarm has cleared
		if c.Runtimes()[lab.Containerd2.Runtime] == 0 {
			c.AWS.Alarms.Set("checkout-5xx", "OK")
		}
		return nil
	})
	tf.Apply("-var=revert=true")
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 4}, c.Runtimes())
	watcher.Kept()
}
