//go:build cluster

package scenarios

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const (
	allowProd     = `-var=allow=["prod"]`
	endedInstance = "i-0123456789abcdef0"

	allowVariable = `
variable "allow" {
  type    = list(string)
  default = []
}
provider "kubecycle" { allow_teardown = var.allow }
`
	prodGuard = allowVariable + `resource "kubecycle_eks_teardown_guard" "this" { cluster_name = "prod" }` + "\n"
)

func allGuards(network *lab.Network, createFirst bool) string {
	return allowVariable + fmt.Sprintf(`
resource "kubecycle_network_sweep" "this" {
  cluster_name = "prod"
  vpc_id       = %q
  lifecycle { create_before_destroy = %[2]t }
}
resource "kubecycle_node_group_guard" "this" {
  cluster_name       = "prod"
  auto_scaling_group = "nodes"
  depends_on         = [kubecycle_network_sweep.this]
  lifecycle { create_before_destroy = %[2]t }
}
resource "kubecycle_eks_teardown_guard" "this" {
  cluster_name = "prod"
  depends_on   = [kubecycle_node_group_guard.this]
  lifecycle { create_before_destroy = %[2]t }
}
`, network.VPC, createFirst)
}

// nothingTornDown returns a check that the provider has written nothing since, but its own records.
func nothingTornDown(c *labtest.Cluster) func() {
	c.Gateway.Reset()
	before := len(c.AWS.Writes())
	return func() {
		c.T.Helper()
		require.Empty(c.T, slices.DeleteFunc(c.Changes(), func(r lab.Request) bool { return strings.Contains(r.Path, "/kube-system/configmaps") }))
		require.Len(c.T, c.AWS.Writes(), before)
	}
}

func leakedInterfaces(c *labtest.Cluster) []awsproxy.Interface {
	return slices.DeleteFunc(c.AWS.Interfaces.All(), func(eni awsproxy.Interface) bool { return eni.DeleteOnTermination || eni.Service != "" })
}

func cordonedNodes(c *labtest.Cluster) int {
	return len(slices.DeleteFunc(c.AllNodes(), func(node *corev1.Node) bool { return !node.Spec.Unschedulable }))
}

func TestOnlyAPlannedAndAllowedDestroyTearsDown(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network := c.EKS("prod", 2)
	c.Install(lab.Workload("coredns", 2, 1), lab.LoadBalancerService("web"))
	c.Settled(2)
	orphan := c.AWS.Interfaces.Put(network.CNIInterface(endedInstance))
	check := nothingTornDown(c)
	tf := c.Terraform(allGuards(network, false))
	tf.Apply()

	refusal := tf.Fails("destroy", "-auto-approve")
	require.Contains(t, refusal, "Teardown of EKS cluster prod is not allowed")
	require.Contains(t, refusal, "KUBECYCLE_ALLOW_TEARDOWN=prod for this run's plan and apply")
	check()

	addresses := []string{"kubecycle_network_sweep.this", "kubecycle_node_group_guard.this", "kubecycle_eks_teardown_guard.this"}
	for _, createFirst := range []bool{false, true} {
		tf.Configure(allGuards(network, createFirst))
		for _, allowed := range []string{"-var=allow=[]", allowProd} {
			require.Contains(t, tf.Apply(allowed, "-replace="+addresses[0], "-replace="+addresses[1], "-replace="+addresses[2]), "3 added, 0 changed, 3 destroyed")
			for _, address := range addresses {
				tf.Run("taint", address)
			}
			require.Contains(t, tf.Apply(allowed), "3 added, 0 changed, 3 destroyed")
			check()
		}
	}
	require.Contains(t, tf.Run("plan", "-detailed-exitcode", allowProd), "Teardown of prod is allowed, and this plan does not tear it down")

	applier := slices.Clone(tf.Env)
	tf.Env = append(tf.Env, "KUBECYCLE_ALLOW_TEARDOWN=prod")
	plan := readOnly(c, tf, tf.Plan, "-destroy", "-out=first")
	for _, line := range []string{
		"delete Service shop/web", "cordon and drain 2 nodes", "stop DaemonSet kube-system/aws-node", "delete network interface " + orphan,
	} {
		require.Contains(t, plan, line)
	}
	tf.Env = applier
	require.Contains(t, tf.Fails("apply", "first"), "is not allowed")
	check()

	require.Contains(t, tf.Run("destroy", "-auto-approve", allowProd), "3 destroyed")
	require.Empty(t, c.Pods(""))
	require.Empty(t, leakedInterfaces(c))
}

func TestAGuardThatALaterOneSupersededIsDestroyedAsANoOp(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network := c.EKS("prod", 1)
	c.Settled(1)
	check := nothingTornDown(c)
	first, later := c.Terraform(allGuards(network, false)), c.Terraform(allGuards(network, false))
	first.Apply()
	later.Apply()
	require.Contains(t, first.Run("destroy", "-auto-approve", allowProd), "A later guard holds all of its steps")

	later.Configure(allowVariable + `
resource "kubecycle_eks_teardown_guard" "this" {
  cluster_name = "prod"
  enabled      = false
}
removed {
  from = kubecycle_node_group_guard.this
  lifecycle { destroy = false }
}`)
	later.Apply()
	later.Run("destroy", "-auto-approve")
	check()
}

func TestAGuardRefusesAnotherCluster(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network := c.EKS("prod", 1)
	c.Settled(1)
	stranger, _, err := cert.GenerateSelfSignedCertKey("staging", nil, nil)
	c.Must(err)
	_, err = c.AWS.Inside.EKS.CreateCluster(t.Context(), &eks.CreateClusterInput{
		Name: aws.String("staging"), RoleArn: aws.String("arn:aws:iam::" + awsproxy.Account + ":role/eks"), ResourcesVpcConfig: &ekstypes.VpcConfigRequest{},
		Tags: map[string]string{awsproxy.EndpointTag: "https://127.0.0.1:1", awsproxy.AuthorityTag: base64.StdEncoding.EncodeToString(stranger)},
	})
	c.Must(err)
	check := nothingTornDown(c)
	tf := c.Terraform(strings.ReplaceAll(prodGuard, "prod", "staging"))
	require.Regexp(t, `Wrong cluster .* is about arn:aws:eks:\S+:cluster/staging, but the provider's Kubernetes connection`, tf.Fails("apply", "-auto-approve"))

	// Through a tunnel, the same cluster has another address.
	tf.Env = append(tf.Env, "KUBE_HOST="+c.URL)
	tf.Configure(allGuards(network, false))
	tf.Apply()
	tf.Configure(
		strings.Replace(allGuards(network, false), "{ allow_teardown = var.allow }", "{\n allow_teardown = var.allow\n eks = { cluster_name = \"staging\" }\n}", 1),
	)
	require.Contains(t, tf.Fails("destroy", "-auto-approve", allowProd), "the provider's eks.cluster_name is staging")

	tf.Configure(allGuards(network, false))
	tf.Env = append(tf.Env, "AWS_REGION=us-east-1")
	require.Contains(t, tf.Fails("destroy", "-auto-approve", allowProd), "in us-east-1 of account")
	check()
}

func TestAKilledTeardownShowsAsDriftAndAnApplyUndoesIt(t *testing.T) {
	c := labtest.NewWithAWS(t)
	c.EKS("prod", 2)
	c.Install(lab.Workload("coredns", 2, 1))
	c.Settled(2)
	tf := c.Terraform(prodGuard)
	tf.Apply()

	stoppedCNI := make(chan struct{})
	var once sync.Once
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r)
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/aws-node") {
			once.Do(func() { close(stoppedCNI); <-r.Context().Done() })
		}
	})
	destroy := tf.Background("destroy", "-auto-approve", allowProd)
	c.Eventually("the CNI is stopped", func() bool {
		select {
		case <-stoppedCNI:
			return true
		default:
			return false
		}
	})
	destroy.Kill()
	c.ExpireLease()

	plan := tf.Plan()
	require.Contains(t, plan, `- "nodes" = "started" -> null`)
	require.Contains(t, plan, "A teardown of prod was abandoned")
	tf.Apply()
	c.Settled(2)
	require.Zero(t, cordonedNodes(c))
	require.Len(t, c.Pods("k8s-app=aws-node"), 2)
	tf.EmptyPlan()
}

func TestWithoutTheAPIServerOnlyAnAllowedAWSOnlyCleanupRuns(t *testing.T) {
	for name, test := range map[string]struct{ variable, cause string }{
		"gone":         {"KUBE_HOST=https://127.0.0.1:1", "connection refused"},
		"unauthorized": {"KUBE_TOKEN=revoked", "Unauthorized"},
	} {
		t.Run(name, func(t *testing.T) {
			c := labtest.NewWithAWS(t)
			network := c.EKS("prod", 1)
			c.Settled(1)
			attached := network.CNIInterface(c.AWS.Instances.Running()[0].ID)
			attached.Instance = c.AWS.Instances.Running()[0].ID
			c.AWS.Interfaces.Put(attached)
			_, err := network.CreateBalancer(t.Context(), "web", "network", network.ControllerTags("shop/web"))
			c.Must(err)
			tf := c.Terraform(prodGuard)
			tf.Apply()

			tf.Plan("-destroy", allowProd, "-out=saved")
			check := nothingTornDown(c)
			tf.Env = append(tf.Env, test.variable)
			for _, command := range [][]string{{"plan", "-destroy", allowProd}, {"apply", "saved"}} {
				requirePhrases(t, tf.Fails(command...), "EKS cluster prod is ACTIVE, but its API server is out of reach", "allow_aws_only_teardown")
			}
			check()

			tf.Env = append(tf.Env, "KUBECYCLE_ALLOW_AWS_ONLY_TEARDOWN=staging, prod")
			_, applied, _ := strings.Cut(tf.Run("destroy", "-auto-approve", allowProd), "Destroying...")
			require.Contains(t, applied, "Only AWS is cleaned up, which skips deleting Gateways")
			require.Contains(t, applied, test.cause)
			c.Must(network.DeleteGroup(t.Context(), "nodes"))
			c.Must(network.DeleteCluster(t.Context()))
			require.NoError(t, network.Delete(t.Context()))
		})
	}
}

func TestAMistypedConnectionIsNotTakenForAClusterThatIsGone(t *testing.T) {
	c := labtest.NewWithAWS(t)
	network := c.EKS("prod", 1)
	_, err := network.CreateBalancer(t.Context(), "web", "network", network.ControllerTags("shop/web"))
	c.Must(err)
	c.Settled(1)
	tf := c.Terraform(allGuards(network, false))
	tf.Apply()
	tf.Plan("-destroy", allowProd, "-out=saved")
	check, right := nothingTornDown(c), slices.Clone(tf.Env)
	for variable, cause := range map[string]string{
		"KUBE_CONFIG_PATH=/no/such":     "cannot be read",
		"KUBE_CTX=lba":                  "context: lba",
		"KUBE_CTX_AUTH_INFO=nobdy":      "nobdy",
		"KUBE_CLIENT_KEY_DATA=nonsense": "is neither PEM text nor its base64",
	} {
		tf.Env = append(slices.Clone(right), variable)
		for _, command := range [][]string{{"destroy", "-auto-approve", allowProd}, {"destroy", "-auto-approve", "-refresh=false", allowProd}} {
			output := tf.Fails(command...)
			require.Contains(t, output, cause)
			require.NotContains(t, output, "Only AWS is cleaned up")
		}
	}
	tf.Env = append(slices.Clone(right), "KUBE_CTX=lba")
	require.Contains(t, tf.Fails("apply", "saved"), "context: lba")
	check()
}
