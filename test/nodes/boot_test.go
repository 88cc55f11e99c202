//go:build nodes

package nodes

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/hook"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// awkward is text that a shell, systemd, Kubernetes or a runtime's flags might take for their own.
var awkward = []string{
	"", " ", "two words", `'`, `"`, `\`, `\n`, `\x41`, "$", "$$", "$HOME", "${HOME}", "$(A)", "$image", "%", "%%", "%n", ";", "`id`", "\n", "\r", "\t",
	"\nEND_OF_UNIT\n", "#", "*", "~", ",", "=", "--rm", "-e", "&", "é", "日本語", "🚀", "\x01", "\x7f",
}

// report is what the stand-in's role of that name should find.
type report struct {
	Arguments   []string
	Environment map[string]string
}

func (r report) command() []string { return append([]string{"/bin/standin", "report"}, r.Arguments...) }

func (r report) arrivedOn(t testing.TB, m *machine) {
	t.Helper()
	var found struct{ Arguments, Environment []string }
	require.NoError(t, json.Unmarshal([]byte(m.read("/report.json")), &found), "on %s", m.name)
	require.Equal(t, r.Arguments, found.Arguments, "on %s", m.name)
	for name, value := range r.Environment {
		require.Contains(t, found.Environment, name+"="+value, "on %s", m.name)
	}
	require.NoError(t, os.Remove(m.path("/report.json")))
}

// install runs a hook's script as cloud-init would, and has systemd check the unit.
func (m *machine) install(boot hook.Boot) error {
	m.t.Helper()
	boot.Timeout = labtest.Patience
	_, script, err := boot.Render()
	require.NoError(m.t, err)
	m.write("/user-data", script)
	m.run("systemctl", "reset-failed") // which also resets the limit on starts
	output, err := m.try("sh", "/user-data")
	require.Empty(m.t, m.run("systemd-analyze", "verify", "/etc/systemd/system/"+boot.UnitName()))
	if err != nil {
		return fmt.Errorf("%w: %s%s", err, output, m.read("/var/log/kubecycle-hook-"+boot.Name+".log"))
	}
	return nil
}

// containers lists what the runtime's own client has of hooks.
func (m *machine) containers() []string {
	m.t.Helper()
	if m.runtime == cri.Docker {
		return strings.Fields(m.run("docker", "ps", "--all", "--format", "{{.Names}}"))
	}
	return strings.Fields(m.run("ctr", "--namespace", "k8s.io", "containers", "list", "--quiet"))
}

func TestBootHook(t *testing.T) {
	checks := map[string]func(*testing.T, *machine){
		"text arrives unchanged":                bootTextArrivesUnchanged,
		"command replaces the entrypoint":       bootCommandReplacesTheEntrypoint,
		"short image names are pulled":          bootShortNamesArePulled,
		"a container left by a crash gives way": bootAfterACrash,
	}
	for _, runtime := range []cri.Runtime{cri.Docker, cri.Containerd} {
		for name, check := range checks {
			t.Run(string(runtime)+"/"+name, func(t *testing.T) {
				t.Parallel()
				m := newMachine(t, today, string(runtime), runtime)
				check(t, m)
				require.Empty(t, m.containers())
			})
		}
	}
}

func bootTextArrivesUnchanged(t *testing.T, m *machine) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() (joined string) {
		for range random.IntN(6) {
			joined += awkward[random.IntN(len(awkward))]
		}
		return joined
	}
	standin, err := os.ReadFile(tools("standin"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(m.path("/usr/bin/standin"), standin, 0o755))
	m.run("ln", "-s", "/", "/rootfs") // for the rounds with no container

	for round := range 12 {
		want := report{Environment: map[string]string{}}
		for i, word := range awkward {
			if round >= 3 {
				word = text()
			}
			want.Arguments, want.Environment[fmt.Sprint("V", i)] = append(want.Arguments, word), word
		}
		boot := []hook.Boot{{Image: box}, {Image: box, Runtime: m.runtime}, {}}[round%3]
		boot.Name, boot.Command, boot.Environment = "text", want.command(), want.Environment
		require.NoError(t, m.install(boot))
		want.arrivedOn(t, m)
	}
}

func bootCommandReplacesTheEntrypoint(t *testing.T, m *machine) {
	require.NoError(t, m.install(hook.Boot{Name: "replaced", Image: box, Command: onHost("systemctl start network-online.target; ip address >/etc/hook-ran")}))
	require.Contains(t, m.read("/etc/hook-ran"), fmt.Sprintf("10.77.0.%d/24", m.index), "the host's network")

	require.NoError(t, m.install(hook.Boot{Name: "kept", Image: reporter}))
	report{Arguments: []string{"from CMD"}}.arrivedOn(t, m)

	require.Error(t, m.install(hook.Boot{Name: "failing", Image: box, Command: onHost("exit 42")}))
	require.Equal(t, "42\n", m.run("systemctl", "show", "--value", "--property=ExecMainStatus", "kubecycle-hook-failing"))
}

func bootShortNamesArePulled(t *testing.T, m *machine) {
	for _, image := range []string{"busybox", "org/img", "org/img:2", registry + "/img"} {
		want := report{Arguments: []string{image}}
		require.NoError(t, m.install(hook.Boot{Name: "short", Image: image, Command: want.command()}))
		want.arrivedOn(t, m)
	}
}

func bootAfterACrash(t *testing.T, m *machine) {
	boot := hook.Boot{Name: "crash", Image: box, Command: onHost("echo run >>/etc/runs; while [ -e /etc/hold ]; do sleep 0.2; done")}
	ran := func(times int) {
		t.Helper()
		require.Eventually(t, func() bool { return m.read("/etc/runs") == strings.Repeat("run\n", times) }, labtest.Patience, 50*time.Millisecond)
	}
	require.NoError(t, m.install(boot))
	m.write("/etc/hold", "")
	m.run("systemctl", "restart", "--no-block", boot.UnitName())
	ran(2)

	// The client dies, and its container runs on.
	m.run("systemctl", "kill", "--signal=KILL", "--kill-whom=main", boot.UnitName())
	require.Equal(t, []string{"kubecycle-hook-crash"}, m.containers())
	m.run("systemctl", "restart", "--no-block", boot.UnitName())
	ran(3)

	// The power fails.
	m.reboot()
	ran(4)
	m.run("rm", "/etc/hold")
	m.run("systemctl", "start", boot.UnitName())
	ran(4)
}

func TestTheKubeletStartsOnlyAfterItsBootHookHasSucceeded(t *testing.T) {
	t.Parallel()
	c := newCluster(t, today)
	tf := c.Terraform(fmt.Sprintf(`
data "kubecycle_boot_hook" "first" {
  name    = "first"
  image   = "busybox"
  command = %s
}
output "script" { value = data.kubecycle_boot_hook.first.script }
`, hcl(onHost("[ -e /etc/mended ]; sleep 1; systemctl is-active kubelet >>/etc/kubelet-was || true"))))
	tf.Apply()
	code, script := tf.Background("output", "-raw", "script").Wait()
	require.Zero(t, code, script)

	m := newMachine(t, today, "node", cri.Containerd)
	c.configure(m)
	m.write("/user-data", script)
	for _, command := range [][]string{{"sh", "/user-data"}, {"systemctl", "enable", "--now", "kubelet"}} {
		output, err := m.try(command...)
		require.Error(t, err, output)
	}
	m.write("/etc/mended", "")
	m.reboot()
	c.registered(m)
	require.Equal(t, "inactive\n", m.read("/etc/kubelet-was"))
	_, err := m.try("systemctl", "is-active", "docker")
	require.Error(t, err, "Docker is installed and off, and stays so")
}
