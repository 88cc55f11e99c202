//go:build release

// Package release installs the provider as users do, and migrates a cluster with it.
package release

import (
	"archive/zip"
	"crypto/sha256"
	"errors"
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

func TestMain(m *testing.M) { labtest.Main(m, 1) }

func run(t *testing.T, dir string, env []string, command ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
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

// migrate finds the provider only where a CLI looks by itself, under home.
func migrate(t *testing.T, cli, home string) {
	c := labtest.NewWithAWS(t)
	c.DockerFleet(2)
	c.Must(c.SetImage(t.Context(), lab.Workers, lab.Containerd))
	workspace, err := c.NewWorkspace(t.TempDir(), lab.Applier)
	c.Must(err)
	workspace.CLI, workspace.Env = cli, append(workspace.Env, "HOME="+home, "TF_CLI_CONFIG_FILE=")
	configuration, err := lab.Example("runtime-migration")
	c.Must(err)
	tf := &labtest.Terraform{Workspace: workspace, T: t}
	tf.Configure(configuration)
	tf.Run("init")
	tf.Apply()
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 2}, c.Runtimes())
}

func TestMakeInstallFromAClone(t *testing.T) {
	home := t.TempDir()
	run(t, clone(t), nil, "make", "install", "PLUGINS="+filepath.Join(home, ".terraform.d", "plugins"), "BIN="+home)
	run(t, home, []string{"PATH=" + home}, tool(t, "env", "kubectl"), "kubecycle", "--version")
	t.Run("terraform", func(t *testing.T) { migrate(t, tool(t, "env", "terraform"), home) })
	t.Run("opentofu", func(t *testing.T) { migrate(t, tool(t, "opentofu", "tofu"), home) })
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
	run(t, dir, keyring, tool(t, "release", "goreleaser"), "release", "--snapshot", "--timeout", "80m", "--parallelism", "1")
	dist := filepath.Join(dir, "dist")
	run(t, dist, keyring, "gpg", "--verify", prefix+"SHA256SUMS.sig", prefix+"SHA256SUMS")

	sums, err := os.ReadFile(filepath.Join(dist, prefix+"SHA256SUMS"))
	require.NoError(t, err)
	require.Contains(t, string(sums), prefix+"manifest.json")
	require.NotContains(t, string(sums), "kubectl")
	krew, err := os.ReadFile(filepath.Join(dist, "krew", "kubecycle.yaml"))
	require.NoError(t, err)
	for platform := range strings.FieldsSeq("linux_amd64 linux_arm64 darwin_amd64 darwin_arm64 windows_amd64 windows_arm64") {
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

	home, name := t.TempDir(), prefix+runtime.GOOS+"_"+runtime.GOARCH+".zip"
	packed := filepath.Join(home, ".terraform.d", "plugins", "registry.terraform.io", "kubecycle", "kubecycle")
	require.NoError(t, os.MkdirAll(packed, 0o700))
	require.NoError(t, os.Rename(filepath.Join(dist, name), filepath.Join(packed, name)))
	migrate(t, tool(t, "env", "terraform"), home)
}
