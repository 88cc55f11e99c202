//go:build cluster

package scenarios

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

func TestTheGuardedTeardownModulePassesItsOwnTest(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network := c.EKS("prod", 1)
	c.Settled(1)
	c.AWS.Interfaces.Put(network.CNIInterface(endedInstance))
	dir := t.TempDir()
	c.Must(os.CopyFS(dir, os.DirFS(filepath.Join(lab.Root(), "examples", "modules", "guarded-teardown"))))
	tf := c.TerraformIn(dir)
	tf.Env = append(tf.Env, "KUBECYCLE_ALLOW_TEARDOWN=prod")

	require.Contains(t, tf.Run("test", "-var=cluster_name=prod", "-var=vpc_id="+network.VPC), "2 passed, 0 failed")
	require.Equal(t, 1, cordonedNodes(c))
	require.Empty(t, leakedInterfaces(c))
}

func TestTheGuardedTeardownModuleOrdersADestroy(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network := c.EKS("prod", 0)
	eksModule := t.TempDir()
	c.Must(os.WriteFile(filepath.Join(eksModule, "main.tf"), []byte(`
variable "vpc_id" {}
resource "terraform_data" "cluster" { input = var.vpc_id }
resource "terraform_data" "access_entry" { input = terraform_data.cluster.id }
output "id" { value = terraform_data.cluster.id }`), 0o600))
	tf := c.Terraform(allowVariable + fmt.Sprintf(`
resource "terraform_data" "vpc" { input = %q }
module "teardown" {
  source       = %q
  cluster_name = "prod"
  vpc_id       = terraform_data.vpc.output
  cluster      = [module.eks]
  controllers  = [terraform_data.release]
}
module "eks" {
  source = %q
  vpc_id = module.teardown.vpc_id
}
resource "terraform_data" "release" { input = module.teardown.controllers_cluster_name }
resource "terraform_data" "workload" { input = module.teardown.workloads_cluster_name }
`, network.VPC, filepath.Join(lab.Root(), "examples", "modules", "guarded-teardown"), eksModule))
	tf.Apply()

	var order []string
	for _, name := range []string{"workload", "guard.controllers", "release", "guard.nodes", "access_entry", "cluster", "sweep.this", "vpc"} {
		order = append(order, name+": Destroying.*"+name+": Destruction complete")
	}
	output := tf.Run("destroy", "-auto-approve", allowProd)
	require.Regexp(t, strings.Join(order, ".*"), output)
	require.Contains(t, output, "This destroy empties EKS cluster prod [nodes]")
	require.Contains(t, output, "This destroy empties EKS cluster prod [load_balancers karpenter]")
}

func TestRuntimeMigrationModule(t *testing.T) {
	c, _ := readyToMigrate(t, 2, lab.Containerd)
	dir := t.TempDir()
	c.Must(os.CopyFS(dir, os.DirFS(filepath.Join(lab.Root(), "examples", "modules", "runtime-migration"))))
	tf := c.TerraformIn(dir)
	require.Contains(t, tf.Run("test"), "2 passed, 0 failed")
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 2}, c.Runtimes())
}
