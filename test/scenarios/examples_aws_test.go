//go:build aws

package scenarios

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func awsProviderMirror() string { return filepath.Join(lab.Root(), ".tools", "aws", "plugins") }

func TestExamplesWithTheRealAWSProvider(t *testing.T) {
	validateExamples(t, usesAWSProvider.MatchString, awsProviderMirror())
}

func TestLaunchTemplateChangeWithTheRealAWSProvider(t *testing.T) {
	c := labtest.NewWithAWS(t)
	configuration, err := lab.Example("launch-template")
	c.Must(err)
	dir := t.TempDir()
	c.Must((&lab.Workspace{Dir: dir}).Write(lab.Requirements + configuration))
	tf := c.TerraformIn(dir, awsProviderMirror())
	tf.Env = append(tf.Env, `TF_VAR_subnet_ids=["`+c.Network("prod").Subnet+`"]`)

	tf.Apply("-var=image_id=" + lab.Containerd.ID)
	c.Settled(2)
	watcher := c.Watch(labtest.Promises{MinInService: 2})
	require.Contains(t, tf.Apply("-var=image_id="+lab.Containerd2.ID), "Up to 2 nodes will be renewed")
	require.Equal(t, map[string]int{lab.Containerd2.Runtime: 2}, c.Runtimes())
	watcher.Kept()
}
