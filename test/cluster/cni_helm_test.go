//go:build slow

package cluster_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const (
	adoption        = `resource "kubecycle_cni_daemonset" "this" { name = "aws-node" }`
	migrationConfig = `
resource "kubecycle_cni_migration" "this" {
  from = "kube-system/aws-node"
  to   = "kube-system/cilium"
}`
)

// release is the chart as aws-node, on three nodes.
type release struct {
	*labtest.Cluster
	command []string
}

func eachHelm(t *testing.T, test func(t *testing.T, r release, version string)) {
	for _, version := range []string{"helm3", "helm4"} {
		t.Run(version, func(t *testing.T) {
			c := labtest.New(t)
			helm, err := lab.Tool(version, "helm")
			c.Must(err)
			r := release{c, []string{helm, "--kubeconfig", prepareHelm(c), "--namespace", "kube-system", "upgrade", "--install", "aws-node", chart}}
			c.AddNodes(lab.Containerd, "a", "b", "c")
			c.Must(r.upgrade())
			c.Settled(3)
			test(t, r, version)
		})
	}
}

func (r release) upgrade(arguments ...string) error {
	cmd := exec.CommandContext(r.T.Context(), r.command[0], slices.Concat(r.command[1:], arguments)...)
	cmd.Env = append(lab.Environment(), "HOME="+r.T.TempDir())
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

var suggested = regexp.MustCompile(`Give the release these values.*:\n((?:  .*\n?)+)`)

// suggestedValues saves the values that the plan's warning gives.
func suggestedValues(tf *labtest.Terraform) string {
	_, output := tf.Background("plan", "-json").Wait()
	for line := range strings.Lines(output) {
		var message struct{ Diagnostic struct{ Detail string } }
		require.NoError(tf.T, json.Unmarshal([]byte(line), &message), line)
		if values := suggested.FindStringSubmatch(message.Diagnostic.Detail); values != nil {
			path := filepath.Join(tf.Dir, "values.yaml")
			require.NoError(tf.T, os.WriteFile(path, []byte(values[1]), 0o600))
			return path
		}
	}
	require.FailNow(tf.T, "the plan suggests no values", output)
	return ""
}

func TestControlWithoutTheValuesHelmRestartsEveryPodOrConflicts(t *testing.T) {
	for name, test := range map[string]struct{ configuration, tag string }{"strategy": {adoption, "2"}, "affinity": {migrationConfig, "1"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachHelm(t, func(t *testing.T, r release, version string) {
				r.Terraform(test.configuration).Apply()
				before := r.PodNames(labtest.CNISelector)
				err := r.upgrade("--set", "tag="+test.tag)
				if version == "helm4" {
					require.ErrorContains(t, err, `conflict with "kubecycle"`)
					return
				}
				require.NoError(t, err)
				r.Eventually("every pod has restarted", func() bool {
					return !slices.ContainsFunc(r.PodNames(labtest.CNISelector), func(name string) bool { return slices.Contains(before, name) })
				})
			})
		})
	}
}

func podDeletions(c *labtest.Cluster) int {
	return len(slices.DeleteFunc(c.Changes(), func(r lab.Request) bool { return r.Method != http.MethodDelete || !strings.Contains(r.Path, "/pods/") }))
}

func TestWithTheSuggestedValuesAnUpgradeRestartsNothingAndARolloutFollowsIt(t *testing.T) {
	eachHelm(t, func(t *testing.T, r release, _ string) {
		tf := r.Terraform(adoption)
		values := suggestedValues(tf)
		watcher := r.Watch(labtest.Promises{CNI: labtest.CNISelector})
		tf.Apply()
		require.NoError(t, r.upgrade("--values", values, "--set", "tag=2"))
		r.DrainLag()
		watcher.Kept()
		requireImage(r.Cluster, labtest.CNISelector, "1")
		tf.EmptyPlan()

		tf.Env = append(tf.Env, "HOME="+tf.Dir)
		tf.Configure(adoption + fmt.Sprintf(`
variable "tag" {}
resource "terraform_data" "release" {
  triggers_replace = var.tag
  provisioner "local-exec" { command = "%s --values %s --set tag=${var.tag}" }
}
resource "kubecycle_node_rollout" "this" {
  daemonsets = ["kube-system/aws-node"]
  method     = "restart_pods"
  triggers   = { release = terraform_data.release.id }
}`, strings.Join(r.command, " "), values))
		tf.Apply("-var=tag=1")
		r.Gateway.Reset()
		tf.Apply("-var=tag=3")
		requireImage(r.Cluster, labtest.CNISelector, "3")
		require.Equal(t, 3, podDeletions(r.Cluster), "the rollout has restarted each pod, and Kubernetes none")
	})
}

func TestWithTheSuggestedValuesAnUpgradeKeepsTheOldCNIConfined(t *testing.T) {
	eachHelm(t, func(t *testing.T, r release, _ string) {
		tf := r.Terraform(migrationConfig)
		values := suggestedValues(tf)
		watcher := r.Watch(labtest.Promises{CNI: labtest.CNISelector})
		tf.Apply()
		r.AddNodes(lab.Containerd, "new")
		require.NoError(t, r.upgrade("--values", values))
		r.DrainLag()
		watcher.Kept()
		require.Len(t, r.Pods(labtest.CNISelector), 3)
		tf.EmptyPlan()
	})
}

func TestTheExampleLetsTheChartSetOnDelete(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Containerd, "a", "b")
	tf := example(c, "cni-with-helm", "")
	tf.Apply()
	c.Settled(2)
	c.Gateway.Reset()
	require.Contains(t, tf.Apply("-var=cilium_version=2"), "Up to 2 nodes planned for renewal by restart_pods")
	requireImage(c, "k8s-app=cilium", "2")
	require.Equal(t, 2, podDeletions(c))
	tf.Run("plan", "-detailed-exitcode", "-var=cilium_version=2")
}
