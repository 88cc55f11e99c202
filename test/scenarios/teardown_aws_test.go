//go:build aws

package scenarios

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestDestroyWithTheRealAWSProvider(t *testing.T) {
	configuration, err := os.ReadFile(filepath.Join("testdata", "real_aws_provider.tf"))
	require.NoError(t, err)
	for _, with := range []string{"nothing", "guard", "sweep"} {
		t.Run(with, func(t *testing.T) {
			c := labtest.NewWithAWS(t)
			dir := t.TempDir()
			c.Must(os.WriteFile(filepath.Join(dir, "main.tf"), configuration, 0o600))
			tf := c.TerraformIn(dir, awsProviderMirror())
			tf.Env = append(tf.Env, "TF_VAR_with="+with, "TF_VAR_image="+lab.Docker.ID,
				"TF_VAR_endpoint="+c.Gateway.URL, "TF_VAR_authority="+base64.StdEncoding.EncodeToString(c.Certificate))
			tf.Apply()

			node := c.AWS.Instances.Running()[0]
			network := &lab.Network{AWS: c.AWS, Cluster: "prod", VPC: node.VPC, Subnet: node.Subnet, NodeSecurityGroup: node.SecurityGroups[0]}
			c.Install(lab.CNI, lab.Workload("coredns", 2, 1))
			c.Settled(2)
			c.RunCNIChurn(network, true)
			c.Eventually("the CNI has made its interfaces", func() bool { return len(leakedInterfaces(c)) == 4 })

			tf.Env = append(tf.Env, "KUBECYCLE_ALLOW_TEARDOWN=prod")
			if with == "nothing" {
				require.Regexp(t, `deleting Security Group \(`+network.NodeSecurityGroup+`\).*DependencyViolation`, tf.Fails("destroy", "-auto-approve"))
				return
			}
			require.Contains(t, tf.Run("destroy", "-auto-approve"), "aws_vpc.this: Destruction complete")
			require.Empty(t, c.AWS.Interfaces.All())
		})
	}
}
