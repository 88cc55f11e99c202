//go:build release

// Package release installs the provider as users do, and migrates a cluster with it.
package release

import (
	"archive/zip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var onePlatform = flag.Bool("one-platform", false, "package only this platform, which takes a sixth of the time")

func TestMain(m *testing.M) { labtest.Main(m, 1) }

func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func clone(t *testing.T) string {
	dir := t.TempDir()
	run(t, dir, nil, "git", "clone", "--quiet", "file://"+lab.Root(), ".")
	return dir
}

func tool(t *testing.T, environment, name string) string {
	path, err := lab.Tool(environment, name)
	require.NoError(t, err)
	return path
}

func plugins(home string) string { return filepath.Join(home, ".terraform.d", "plugins") }

func install(t *testing.T, checkout, version, home string) {
	run(t, checkout, nil, "make", "install", "VERSION="+version, "PLUGINS="+plugins(home), "BIN="+home)
}

// readyToMigrate finds the provider only where a CLI looks by itself, under home.
func readyToMigrate(t *testing.T, cli, home string) (*labtest.Cluster, *labtest.Terraform, string) {
	c := labtest.NewWithAWS(t)
	c.DockerFleet(2)
	c.Must(c.SetImage(t.Context(), lab.Workers, lab.Containerd))
	workspace, err := c.NewWorkspace(t.TempDir(), lab.Applier)
	c.Must(err)
	workspace.CLI, workspace.Env = cli, append(workspace.Env, "HOME="+home, "TF_CLI_CONFIG_FILE=")
	configuration, err := lab.Example("runtime-migration")
	c.Must(err)
	return c, &labtest.Terraform{Workspace: workspace, T: t}, configuration
}

// rollOnBothCLIs uses the provider and the plugin that are installed under home.
func rollOnBothCLIs(t *testing.T, home string) {
	for environment, cli := range map[string]string{"env": "terraform", "opentofu": "tofu"} {
		t.Run(cli, func(t *testing.T) {
			c, tf, configuration := readyToMigrate(t, tool(t, environment, cli), home)
			plugin := func(command string) string {
				return run(t, home, []string{"PATH=" + home}, tool(t, "env", "kubectl"), "kubecycle", command, "--kubeconfig", c.Kubeconfig())
			}
			plugin("check")
			tf.Configure(configuration)
			tf.Run("init")
			tf.Apply()
			require.Equal(t, map[string]int{lab.Containerd.Runtime: 2}, c.Runtimes())
			require.Contains(t, plugin("history"), "auto_scaling")
		})
	}
}

func TestMakeInstallFromAClone(t *testing.T) {
	home := t.TempDir()
	install(t, clone(t), "0.3.0", home)
	rollOnBothCLIs(t, home)
}

func TestTheUpgradeStepsFinishARollOfTheLastRelease(t *testing.T) {
	const lastRelease = "518c942"
	home, old := t.TempDir(), clone(t)
	run(t, old, nil, "git", "checkout", "--quiet", lastRelease)
	install(t, old, "0.2.0", home)
	c, tf, configuration := readyToMigrate(t, tool(t, "env", "terraform"), home)
	grant := func(checkout string) {
		roles := filepath.Join(checkout, "examples", "permissions")
		run(t, roles, nil, tool(t, "env", "kubectl"), "--kubeconfig", c.Kubeconfig(), "apply", "-f", "rbac-plan.yaml", "-f", "rbac-apply.yaml")
	}
	grant(old)
	tf.Configure(strings.Replace(configuration, "  method ", "  max_nodes_per_apply = 1\n  method ", 1))
	require.Contains(t, tf.Run("init"), "v0.2.0")
	tf.Run("apply", "-auto-approve")
	halfWay := map[string]int{lab.Docker.Runtime: 1, lab.Containerd.Runtime: 1}
	require.Equal(t, halfWay, c.Runtimes())

	install(t, clone(t), "0.3.0", home)
	require.Contains(t, tf.Run("init", "-upgrade"), "v0.3.0")
	require.Contains(t, tf.Fails("apply", "-auto-approve"), "kubecycle-history")
	require.Equal(t, halfWay, c.Runtimes())
	c.Gateway.Reset() // or the test would fail for the refused requests

	grant(lab.Root())
	tf.Apply()
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 2}, c.Runtimes())
	tf.EmptyPlan()
}

func TestSnapshotRelease(t *testing.T) {
	const prefix = "terraform-provider-kubecycle_0.3.0_"
	dir, keyring := clone(t), []string{"GNUPGHOME=" + t.TempDir(), "GPG_FINGERPRINT=release@example.com"}
	t.Cleanup(func() {
		stop := exec.Command("gpgconf", "--kill", "gpg-agent")
		stop.Env = keyring
		_ = stop.Run()
	})
	run(t, dir, keyring, "gpg", "--batch", "--passphrase", "", "--quick-generate-key", "release@example.com", "rsa2048")
	own := runtime.GOOS + "_" + runtime.GOARCH
	platforms := strings.Fields("linux_amd64 linux_arm64 darwin_amd64 darwin_arm64 windows_amd64 windows_arm64")
	if *onePlatform {
		platforms = []string{own}
		run(t, dir, nil, "sed", "-i", "s/goos: .*/goos: ["+runtime.GOOS+"]/; s/goarch: .*/goarch: ["+runtime.GOARCH+"]/", ".goreleaser.yml")
	}
	run(t, dir, keyring, tool(t, "release", "goreleaser"), "release", "--snapshot", "--timeout", "80m", "--parallelism", "1")
	dist := filepath.Join(dir, "dist")
	run(t, dist, keyring, "gpg", "--verify", prefix+"SHA256SUMS.sig", prefix+"SHA256SUMS")

	sums, err := os.ReadFile(filepath.Join(dist, prefix+"SHA256SUMS"))
	require.NoError(t, err)
	require.Contains(t, string(sums), prefix+"manifest.json")
	require.NotContains(t, string(sums), "kubectl")
	krew, err := os.ReadFile(filepath.Join(dist, "krew", "kubecycle.yaml"))
	require.NoError(t, err)
	for _, platform := range platforms {
		path := filepath.Join(dist, prefix+platform+".zip")
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Contains(t, string(sums), fmt.Sprintf("%x  %s", sha256.Sum256(content), filepath.Base(path)))
		archive, err := zip.OpenReader(path)
		require.NoError(t, err)
		binaries, err := fs.Glob(archive, "terraform-provider-kubecycle_v0.3.0*")
		require.NoError(t, errors.Join(err, archive.Close()))
		require.Len(t, binaries, 1)
		plugin, err := os.ReadFile(filepath.Join(dist, "kubectl-kubecycle_0.3.0_"+platform+".tar.gz"))
		require.NoError(t, err)
		require.Contains(t, string(krew), fmt.Sprintf("%x", sha256.Sum256(plugin)))
	}

	home, name := t.TempDir(), prefix+own+".zip"
	packed := filepath.Join(plugins(home), "registry.terraform.io", "kubecycle", "kubecycle")
	require.NoError(t, os.MkdirAll(packed, 0o700))
	require.NoError(t, os.Rename(filepath.Join(dist, name), filepath.Join(packed, name)))
	run(t, home, nil, "tar", "-xf", filepath.Join(dist, "kubectl-kubecycle_0.3.0_"+own+".tar.gz"))
	rollOnBothCLIs(t, home)
}
