//go:build nodes

package nodes

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var machinesMade atomic.Int32

// machine is a host with systemd and a container runtime, in namespaces of its own.
type machine struct {
	t        testing.TB
	name     string
	runtime  cri.Runtime
	index    int
	dir      string
	programs string
	process  *lab.Process
	// init is the process id of its systemd.
	init string
}

// newMachine boots a host that is no node yet.
func newMachine(t testing.TB, kubernetes, name string, runtime cri.Runtime) *machine {
	t.Helper()
	m := &machine{t: t, name: name, runtime: runtime, index: 10 + int(machinesMade.Add(1)), dir: t.TempDir(), programs: tools(kubernetes, "bin")}
	m.boot()
	t.Cleanup(m.halt)
	for _, host := range []string{registry, "docker.io", "ghcr.io", "quay.io", "public.ecr.aws"} {
		m.write("/etc/containerd/certs.d/"+host+"/hosts.toml", fmt.Sprintf("server = %[1]q\n[host.%[1]q]\n", "http://"+registry))
	}
	if runtime == cri.Docker {
		// As Docker's packages have it: containerd runs, and serves no CRI.
		m.write("/etc/containerd/config.toml", `disabled_plugins = ["cri"]`)
		m.run("systemctl", "enable", "--now", "docker")
	}
	return m
}

func (m *machine) boot() {
	m.t.Helper()
	cmd := exec.Command(filepath.Join(lab.Root(), "test", "nodes", "boot.sh"), m.dir, m.name, strconv.Itoa(m.index), tools(), m.programs)
	cmd.Env = append(lab.Environment(), "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "NODE_CGROUPS="+os.Getenv("NODE_CGROUPS"))
	var err error
	m.process, err = lab.StartProcess(cmd, filepath.Join(m.dir, "boot.log"))
	require.NoError(m.t, err)
	require.NoError(m.t, wait.Until(m.t.Context(), labtest.Patience, func(context.Context) (wait.Problems, error) {
		// Until its root has changed, the first process still sees the machine's files.
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", cmd.Process.Pid))
		m.init = strings.TrimSpace(string(children))
		if program, _ := os.ReadFile("/proc/" + m.init + "/comm"); string(program) != "systemd\n" || !m.has("/run/systemd/private") {
			return wait.Problems{{Object: m.name, Cause: "has not booted"}}, m.process.Err()
		}
		return nil, nil
	}))
}

// halt cuts the power.
func (m *machine) halt() {
	if m.t.Failed() && m.process.Err() == nil {
		logs, _ := m.try("bash", "-c", "tail -n 12 /var/log/{container,docker,kube}*.log 2>/dev/null | grep -v level=info | cut -c 1-600")
		m.t.Logf("logs of %s:\n%s", m.name, logs)
	}
	m.process.Kill()
	// The first process is the last to go.
	require.Eventually(m.t, func() bool {
		_, err := os.Stat("/proc/" + m.init)
		return err != nil
	}, labtest.Patience, 50*time.Millisecond)
}

func (m *machine) reboot() {
	m.t.Helper()
	m.halt()
	m.boot()
}

func (m *machine) try(command ...string) (string, error) {
	cmd := exec.Command("nsenter", append([]string{"--target", m.init, "--mount", "--uts", "--ipc", "--net", "--pid"}, command...)...)
	cmd.Env = append(lab.Environment(), "PATH=/usr/local/sbin:/usr/sbin:/usr/bin")
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (m *machine) run(command ...string) string {
	m.t.Helper()
	output, err := m.try(command...)
	require.NoError(m.t, err, "%q on %s: %s", command, m.name, output)
	return output
}

func (m *machine) path(name string) string { return filepath.Join("/proc", m.init, "root", name) }

func (m *machine) has(name string) bool {
	_, err := os.Lstat(m.path(name))
	return err == nil
}

// read gives nothing for a file that does not exist.
func (m *machine) read(name string) string {
	content, _ := os.ReadFile(m.path(name))
	return string(content)
}

func (m *machine) write(name, content string) {
	m.t.Helper()
	require.NoError(m.t, os.MkdirAll(filepath.Dir(m.path(name)), 0o755))
	require.NoError(m.t, os.WriteFile(m.path(name), []byte(content), 0o644))
}

// privilegedProcesses asks the kernel, not Kubernetes, for the processes in containers that hold CAP_SYS_ADMIN.
func (m *machine) privilegedProcesses() []string {
	m.t.Helper()
	return strings.Fields(m.run("bash", "-c", `for process in /proc/[0-9]*; do
		effective=$(sed -n 's/^CapEff:\s*//p' $process/status 2>/dev/null)
		if ! [ $process/ns/pid -ef /proc/1/ns/pid ] && (( 0x${effective:-0} >> 21 & 1 )); then cat $process/comm 2>/dev/null; fi
	done; true`))
}

// addNode boots a machine and starts its kubelet, and any further services. It does not wait for the Node.
func (c *cluster) addNode(name string, runtime cri.Runtime, services ...string) *machine {
	c.T.Helper()
	m := newMachine(c.T, c.kubernetes, name, runtime)
	c.configure(m)
	m.run(append([]string{"systemctl", "enable", "--now", "kubelet"}, services...)...)
	return m
}

// configure gives the kubelet its flags. Node worker-1 gets the label pool=worker.
func (c *cluster) configure(m *machine) {
	c.T.Helper()
	flags := fmt.Sprintf("--node-ip=10.77.0.%d --container-runtime-endpoint=unix:///run/containerd/containerd.sock", m.index)
	switch {
	case m.runtime == cri.Docker:
		flags = fmt.Sprintf("--node-ip=10.77.0.%d --network-plugin=cni --cni-bin-dir=/usr/lib/cni --pod-infra-container-image=%s", m.index, box)
	case c.kubernetes == withDockershim:
		flags += " --container-runtime=remote"
	}
	pool, _, _ := strings.Cut(m.name, "-")
	m.write("/etc/kubernetes/flags", "KUBELET_FLAGS="+flags+" --node-labels=pool="+pool)
	c.Must(c.WriteKubeconfig(m.path("/etc/kubernetes/kubeconfig"), c.URL, lab.Admin))
}

// removeNode ends a machine and deletes its Node, as a cloud controller does.
func (c *cluster) removeNode(m *machine) {
	c.T.Helper()
	m.halt()
	c.Must(c.Kube.CoreV1().Nodes().Delete(c.T.Context(), m.name, metav1.DeleteOptions{}))
}

// registered waits until each machine has a Node, Ready or not.
func (c *cluster) registered(machines ...*machine) {
	c.T.Helper()
	for _, m := range machines {
		c.Eventually(m.name+" has registered", func() bool {
			return slices.ContainsFunc(c.AllNodes(), func(node *corev1.Node) bool {
				return node.Name == m.name && strings.HasPrefix(node.Status.NodeInfo.ContainerRuntimeVersion, string(m.runtime))
			})
		})
	}
}

// rebootIfAsked plays the firmware: the nodes' reboot.target only leaves a file.
func (m *machine) rebootIfAsked() {
	m.t.Helper()
	if m.has("/run/reboot-requested") {
		m.reboot()
	}
}
