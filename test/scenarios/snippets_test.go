//go:build cluster

package scenarios

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// command runs a file of examples/commands in the workspace, with its CLI as terraform, and kubectl as an administrator.
func command(c *labtest.Cluster, tf *labtest.Terraform, name string) string {
	c.T.Helper()
	output, err := tryCommand(c, tf, name)
	require.NoError(c.T, err, output)
	return output
}

func tryCommand(c *labtest.Cluster, tf *labtest.Terraform, name string) (string, error) {
	c.T.Helper()
	tools, dir := filepath.Join(lab.Root(), ".tools"), c.T.TempDir()
	kubeconfig, path := filepath.Join(dir, "kubeconfig"), dir+":"+tools+"/env/bin:"+tools+"/jq/bin:"+tools+"/bin"
	c.Must(os.Symlink(tf.CLI, filepath.Join(dir, "terraform")))
	c.Must(c.WriteKubeconfig(kubeconfig, c.URL, lab.Admin))
	cmd := exec.CommandContext(c.T.Context(), "bash", "-euo", "pipefail", filepath.Join(lab.Root(), "examples", "commands", name))
	cmd.Dir, cmd.Env = tf.Dir, append([]string{"PATH=" + path, "HOME=" + tf.Dir, "KUBECONFIG=" + kubeconfig}, tf.Env...)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func TestTheCommandsOfTheGuidesDoWhatTheySay(t *testing.T) {
	c := threeNodes(t)
	tf := c.Terraform(cniWithImage(badCNI) + restartingPods("cni", cniRef, impatient))
	tf.Fails("apply", "-auto-approve")
	requirePhrases(t, command(c, tf, "inspect.sh"), "HOLDER", "Draining", "daemonset_not_ready")

	requirePhrases(t, command(c, tf, "on-call.sh"), "DaemonSet kube-system/aws-node is not Ready")
	command(c, tf, "stop.sh")
	tf.Configure(cniWithImage(goodCNI) + restartingPods("cni", cniRef, ""))
	requirePhrases(t, tf.Fails("apply", "-auto-approve"), "why, and who to ask")

	stopped := c.DaemonSets()["aws-node"]
	stopped.Spec.Template.Spec.NodeSelector = map[string]string{"kubecycle.io/stopped-for-teardown": "true"}
	stopped.ResourceVersion = ""
	_, err := c.Kube.AppsV1().DaemonSets(stopped.Namespace).Update(t.Context(), stopped, metav1.UpdateOptions{})
	c.Must(err)
	command(c, tf, "start-cni.sh")
	require.Empty(t, c.DaemonSets()["aws-node"].Spec.Template.Spec.NodeSelector)
}

func TestTheKopsHookIsTheOneThatTheExampleTranslates(t *testing.T) {
	var spec struct {
		Hooks []struct{ ExecContainer struct{ Image string } }
	}
	text, err := os.ReadFile(filepath.Join(lab.Root(), "examples", "hooks", "from-kops", "kops.yaml"))
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &spec))
	translated, err := lab.Example("hooks/from-kops")
	require.NoError(t, err)
	require.Contains(t, translated, `"`+spec.Hooks[0].ExecContainer.Image+`"`)
}

func TestTheExampleMovesNodesFromAL2ToAL2023(t *testing.T) {
	c := labtest.NewWithAWS(t)
	c.DockerFleet(2)
	c.Must(c.SetImage(t.Context(), labtest.Workers, lab.Containerd))
	example, err := lab.Example("al2023")
	c.Must(err)
	watcher := c.WatchFleet(2)
	c.Terraform(strings.Replace(example, `"10m"`, `"1s"`, 1)).Apply()
	watcher.Kept()
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 2}, c.Runtimes())
}
