//go:build cluster

package scenarios

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const adoptCNI = `
resource "kubecycle_cni_daemonset" "this" {
  name = "aws-node"
}
`

func withoutKubeconfig(tf *labtest.Terraform) {
	tf.Env = slices.DeleteFunc(tf.Env, func(variable string) bool { return strings.HasPrefix(variable, "KUBE_CONFIG_PATH=") })
}

// requireNoLeak looks for secrets in what the CLI printed, in its state and in its trace log.
func requireNoLeak(t *testing.T, tf *labtest.Terraform, log, output string, secrets ...string) {
	t.Helper()
	state, err := os.ReadFile(filepath.Join(tf.Dir, "terraform.tfstate"))
	require.NoError(t, err)
	trace, err := os.ReadFile(log)
	require.NoError(t, err)
	require.True(t, strings.Contains(string(trace), "tf_rpc=ApplyResourceChange"), "the provider's own trace is missing")
	for _, secret := range secrets {
		require.False(t, strings.Contains(output+string(state)+string(trace), secret), "leaked %s", secret)
	}
}

func TestEveryWayToConnectAndNoSecretInStateOrLog(t *testing.T) {
	c := labtest.NewWithAWS(t)
	c.Install(lab.CNI)
	c.Must(c.CreateEKSCluster(t.Context(), "prod"))
	dir, token := t.TempDir(), c.Tokens[lab.Applier]
	plugin := filepath.Join(dir, "plugin")
	c.Must(os.WriteFile(plugin, []byte(`#!/bin/sh
echo "{\"apiVersion\":\"client.authentication.k8s.io/v1\",\"kind\":\"ExecCredential\",\"status\":{\"token\":\"$SECRET\"}}"`), 0o700))
	server := fmt.Sprintf("host = %q, cluster_ca_certificate = %q", strings.TrimPrefix(c.URL, "https://"), base64.StdEncoding.EncodeToString(c.Certificate))
	var configuration string
	for alias, block := range map[string]string{
		"kubeconfig": fmt.Sprintf("kubernetes = { config_paths = [%q], config_context = \"lab\" }", c.Kubeconfig()),
		"token":      fmt.Sprintf("kubernetes = { %s, token = \"%s\\n\" }", server, token),
		"certificate": fmt.Sprintf("kubernetes = { %s, client_certificate = %q, client_key = %q }",
			server, c.Certificate, strings.ReplaceAll(string(c.Key), "\n", "\r\n")),
		"exec": fmt.Sprintf(`kubernetes = { %s, exec = { api_version = "client.authentication.k8s.io/v1", command = %q, env = { SECRET = %q } } }`,
			server, plugin, token),
		"eks": `eks = { cluster_name = "prod" }`,
		"role": `eks = { cluster_name = "prod" }
aws = { access_key = "lab", secret_key = "very-secret-key", assume_role = { role_arn = "arn:aws:iam::123456789012:role/deploy", duration = "1h" } }`,
	} {
		configuration += fmt.Sprintf("provider \"kubecycle\" {\nalias = %q\n%s\n}\n", alias, block) +
			strings.NewReplacer(`"this"`, `"`+alias+`"`, "  name", "  provider = kubecycle."+alias+"\n  name").Replace(adoptCNI)
	}
	tf := c.Terraform(configuration)
	withoutKubeconfig(tf)
	log := filepath.Join(dir, "trace.log")
	tf.Env = append(tf.Env, "TF_LOG=TRACE", "TF_LOG_PATH="+log)

	output := tf.Apply()

	require.Contains(t, output, "6 added")
	require.True(t, slices.ContainsFunc(c.AWS.Calls(), func(call *awsproxy.Call) bool { return call.Action == "AssumeRole" }))
	requireNoLeak(t, tf, log, output, token, c.Tokens[lab.Admin], strings.Split(string(c.Key), "\n")[1], "very-secret-key", "k8s-aws-v1.")
}

func TestATokenThatExpiresDuringAnApplyIsRenewed(t *testing.T) {
	c := labtest.New(t)
	c.Install(lab.CNI)
	plugin, expired := filepath.Join(t.TempDir(), "plugin"), atomic.Pointer[string]{}
	c.Must(os.WriteFile(plugin, []byte(`#!/bin/sh
echo "{\"apiVersion\":\"client.authentication.k8s.io/v1\",\"kind\":\"ExecCredential\",\"status\":{\"token\":\"token-$$\"}}"`), 0o700))
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		token := r.Header.Get("Authorization")
		if r.Method == http.MethodPatch {
			expired.CompareAndSwap(nil, &token)
		}
		if old := expired.Load(); old != nil && *old == token {
			lab.Refuse(w, http.StatusUnauthorized, metav1.StatusReasonUnauthorized)
			return
		}
		r.Header.Set("Authorization", "Bearer "+c.Tokens[lab.Applier])
		next.ServeHTTP(w, r)
	})
	tf := c.Terraform(fmt.Sprintf(`provider "kubecycle" {
  kubernetes = { host = %q, cluster_ca_certificate = %q, exec = { api_version = "client.authentication.k8s.io/v1", command = %q } }
}`, c.Gateway.URL, c.Certificate, plugin) + adoptCNI)
	withoutKubeconfig(tf)
	tf.Apply()
	require.NotNil(t, expired.Load())
	require.EqualValues(t, "OnDelete", c.DaemonSets()["aws-node"].Spec.UpdateStrategy.Type)
}

func TestBadConnectionsChangeNothing(t *testing.T) {
	c := labtest.New(t)
	c.Install(lab.CNI)
	tf := c.Terraform(adoptCNI)
	withoutKubeconfig(tf)
	// An ambient kubeconfig is never used.
	tf.Env = append(tf.Env, "KUBECONFIG="+filepath.Join(tf.Dir, "kubeconfig"))
	requirePhrases(t, tf.Fails("plan"), "has no connection to a cluster", "Set eks.cluster_name, kubernetes.config_path or kubernetes.host")
	require.Empty(t, c.Gateway.Requests())

	as := func(token string) string {
		return fmt.Sprintf("host = %q, cluster_ca_certificate = %q, token = %q", c.Gateway.URL, c.Certificate, token)
	}
	for settings, phrases := range map[string][]string{
		`host = "127.0.0.1:1"`: {"connection refused", "Check the address"},
		as("x") + `, proxy_url = "http://me:a-secret@127.0.0.1:1"`: {"proxyconnect", "Check the address"},
		`config_path = "/no/such"`:                                 {"kubernetes.config_path cannot be read"},
		`host = "` + c.URL + `"`:                                   {"Check cluster_ca_certificate"},
		as("a-secret"):                                             {"The cluster rejected the credentials"},
		as(c.Tokens[lab.Nobody]):                                   {`User "nobody" cannot get resource "namespaces"`, "Grant that permission"},
		as(c.Tokens[lab.Planner]):                                  {`resources: ["leases"]`, "Add those rules to its role"},
		as("x") + `, client_key = "a-secret"`:                      {"kubernetes.client_key is neither PEM text nor its base64"},
	} {
		tf.Configure(`provider "kubecycle" { kubernetes = { ` + settings + ` } }` + adoptCNI)
		output := tf.Fails("apply", "-auto-approve")
		require.NotContains(t, output, "a-secret")
		_, failure, _ := strings.Cut(output, "Error:")
		requirePhrases(t, failure, phrases...)
	}
	require.EqualValues(t, 1, c.DaemonSets()["aws-node"].Generation)
}

func TestClusterCreatedInTheSameApplyThenRecreatedThenDeleted(t *testing.T) {
	c := labtest.NewWithAWS(t)
	c.Install(lab.CNI)
	resources := adoptCNI + `
resource "kubecycle_node_runtime_migration" "this" {
  runtime             = "containerd"
  method              = "auto_scaling"
  wait_for_daemonsets = [kubecycle_cni_daemonset.this.ref]
}
resource "terraform_data" "cluster" { input = "prod" }
`
	byName := `provider "kubecycle" { eks = { cluster_name = "prod" } }` + resources
	tf := c.Terraform(byName)
	require.NotContains(t, tf.Plan(), "Error")

	tf.Configure(`provider "kubecycle" { eks = { cluster_name = terraform_data.cluster.output } }` + resources)
	require.NotContains(t, tf.Plan("-out=plan"), "Warning")
	c.Must(c.CreateEKSCluster(t.Context(), "prod"))
	tf.Run("apply", "plan")
	tf.EmptyPlan()

	// In another region "no such cluster" proves nothing.
	tf.Configure(`provider "kubecycle" {
  aws = { region = "us-east-2" }
  eks = { cluster_name = "prod" }
}` + resources)
	requirePhrases(t, tf.Fails("apply", "-auto-approve"), "Wrong cluster", "belongs to arn:aws:eks:eu-west-1")

	tf.Configure(byName)
	for _, recreate := range []bool{true, false} {
		_, err := c.AWS.Inside.EKS.DeleteCluster(t.Context(), &eks.DeleteClusterInput{Name: aws.String("prod")})
		c.Must(err)
		c.Eventually("the cluster is gone", func() bool { found, err := c.Cloud.Cluster(t.Context(), "prod"); return found == nil && err == nil })
		if recreate {
			c.Must(c.CreateEKSCluster(t.Context(), "prod"))
			require.Contains(t, tf.Apply(), "2 added")
		}
	}
	require.Contains(t, tf.Run("destroy", "-auto-approve"), "1 destroyed")
}

func TestAnotherClusterBehindTheSameAddressIsRefused(t *testing.T) {
	c := labtest.New(t)
	c.Install(lab.CNI)
	tf := c.Terraform(adoptCNI)
	tf.Apply()
	uid, err := c.Kube.ClusterUID(t.Context())
	c.Must(err)
	path := filepath.Join(tf.Dir, "terraform.tfstate")
	state, err := os.ReadFile(path)
	c.Must(err)
	c.Must(os.WriteFile(path, []byte(strings.ReplaceAll(string(state), uid, "another")), 0o600))
	c.Install(lab.CNI)
	c.Gateway.Reset()

	requirePhrases(t, tf.Fails("apply", "-auto-approve"), "Error: Wrong cluster", "apply with -replace")
	require.Empty(t, c.Gateway.Writes())
	tf.Apply("-replace=kubecycle_cni_daemonset.this")
	tf.EmptyPlan()
}

func TestALeftoverKubeconfigLendsNothingToAnotherHost(t *testing.T) {
	c := labtest.New(t)
	c.Install(lab.CNI)
	var strayed atomic.Bool
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.Header.Get("Authorization"), c.Tokens[lab.Admin]) {
			strayed.Store(true)
		}
		next.ServeHTTP(w, r)
	})
	tf, dir := c.Terraform(adoptCNI), t.TempDir()
	leftover, private := filepath.Join(dir, "leftover"), filepath.Join(dir, "private")
	c.Must(c.WriteKubeconfig(leftover, "https://127.0.0.1:1", lab.Admin))
	c.Must(c.WriteKubeconfig(private, "https://127.0.0.1:2", lab.Applier))
	tf.Env = append(tf.Env, "KUBE_CONFIG_PATH="+leftover)
	with := func(settings string, values ...any) {
		tf.Configure(fmt.Sprintf(`provider "kubecycle" { kubernetes = { host = %q, %s } }`, c.Gateway.URL, fmt.Sprintf(settings, values...)) + adoptCNI)
	}

	with("cluster_ca_certificate = %q", c.Certificate)
	requirePhrases(t, tf.Fails("apply", "-auto-approve"), "those of the KUBE_ variables are for 127.0.0.1:1", "For a tunnel, set config_path in the block")
	require.Empty(t, c.Gateway.Requests())

	with("cluster_ca_certificate = %q, client_certificate = %[1]q, client_key = %q", c.Certificate, c.Key)
	tf.Background("plan").Wait() // the gateway takes no certificates, so only what it saw counts
	require.NotEmpty(t, c.Gateway.Requests())

	with("config_path = %q", private)
	require.Contains(t, tf.Apply(), "1 added")

	tf.Env = append(tf.Env, "KUBE_INSECURE=true")
	with("insecure = false, token = %q", c.Tokens[lab.Applier])
	require.Contains(t, tf.Fails("plan"), "Check cluster_ca_certificate")
	require.False(t, strayed.Load())
}

func TestAPlannedRollWarnsOfAnEKSTokenThatCannotBeRenewed(t *testing.T) {
	c := labtest.NewWithAWS(t)
	c.DockerFleet(1)
	c.Must(c.CreateEKSCluster(t.Context(), "prod"))
	const roll = `
resource "kubecycle_node_runtime_migration" "this" {
  runtime = "containerd"
  method  = "auto_scaling"
}`
	signed := "https://sts.example/?X-Amz-SignedHeaders=x-k8s-aws-id&X-Amz-Date=" + time.Now().UTC().Format("20060102T150405Z")
	token := "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(signed))
	tf := c.Terraform(roll)
	tf.Env = append(tf.Env, "KUBE_TOKEN="+token)
	plan := tf.Plan()
	requirePhrases(t, plan, "The connection may expire before the work is done", "expires 15 minutes after", "eks = { cluster_name")
	require.NotContains(t, plan, token)

	tf.Configure(`provider "kubecycle" { eks = { cluster_name = "prod" } }` + roll)
	require.NotContains(t, tf.Plan(), "may expire")
}

func TestADestroyOfAClusterOutsideEKSThatIsGoneNamesTheWayOut(t *testing.T) {
	c := labtest.New(t)
	c.Install(lab.CNI)
	tf := c.Terraform(adoptCNI)
	tf.Apply()
	c.Must(c.WriteKubeconfig(filepath.Join(tf.Dir, "kubeconfig"), "https://127.0.0.1:1", lab.Applier))
	requirePhrases(t, tf.Fails("destroy", "-auto-approve"), "Check the address", "If the cluster is gone for good, set KUBECYCLE_ALLOW_TEARDOWN")
	tf.Env = append(tf.Env, "KUBECYCLE_ALLOW_TEARDOWN=prod")
	require.Contains(t, tf.Run("destroy", "-auto-approve"), "1 destroyed")
}
