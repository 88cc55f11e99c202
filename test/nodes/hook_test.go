//go:build nodes

package nodes

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/hook"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// hcl writes a value as HCL that has no templates in it.
func hcl[T string | []string | map[string]string](value T) string {
	encoded, _ := json.Marshal(value) // strings always encode
	return strings.NewReplacer("${", "$${", "%{", "%%{", `\b`, `\u0008`, `\f`, `\u000c`, `\\`, `\\`).Replace(string(encoded))
}

// nodeHook gives up sooner than a test does, so that a wait that should not happen shows as the wrong error.
func nodeHook(name, image string, command []string, more ...string) string {
	return fmt.Sprintf(`
resource "kubecycle_node_hook" %[1]q {
  name        = %[1]q
  image       = %[2]q
  pause_image = %[3]q
  command     = %[4]s
  timeouts    = { create = "3m", update = "3m" }
  %[5]s
}
`, name, image, box, hcl(command), strings.Join(more, "\n  "))
}

func onHost(script string) []string { return []string{"chroot", "/rootfs", "/bin/sh", "-euc", script} }

func having(file string, machines []*machine) []string {
	var names []string
	for _, m := range machines {
		if m.has(file) {
			names = append(names, m.name)
		}
	}
	return names
}

// None of these nodes has a CNI, which a hook must not need.
func TestNodeHook(t *testing.T) {
	for kubernetes, first := range map[string]cri.Runtime{withDockershim: cri.Docker, today: cri.Containerd} {
		t.Run(kubernetes, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, kubernetes)
			machines := []*machine{c.addNode("a", first), c.addNode("b", cri.Containerd)}
			c.registered(machines...)
			tf := c.Terraform("")

			machines = append(machines, hookChangesEveryHost(c, tf, machines, first))
			laterFailureIsDrift(c, tf, machines[2])
			textArrivesUnchanged(c, tf, machines)
			failuresAreExplainedAndContained(c, tf, machines)
		})
	}
}

// hookChangesEveryHost returns a node that it has added.
func hookChangesEveryHost(c *cluster, tf *labtest.Terraform, machines []*machine, runtime cri.Runtime) *machine {
	t := c.T
	tf.Configure(nodeHook("setup", box, onHost(`
		if [ -e /etc/broken ]; then echo disk is full; exit 9; fi
		while [ -e /etc/hold ]; do sleep 0.2; done
		systemctl start network-online.target
		echo "$(hostname)" >>/etc/hook-ran`)))
	require.Contains(t, tf.Plan(), "Hook setup is planned to run on 2 nodes")
	require.Empty(t, c.Changes())

	machines[0].write("/etc/hold", "")
	apply := tf.Background("apply", "-auto-approve")
	c.Eventually("the hook runs with privilege", func() bool { return len(machines[0].privilegedProcesses()) > 0 })
	machines[0].run("rm", "/etc/hold")
	code, output := apply.Wait()
	require.Zero(t, code, output)

	late := c.addNode("late", runtime)
	c.Eventually("the hook has run on a node that joined without Terraform", func() bool { return kube.PodReady(c.PodOn(late.name, hook.Label)) })
	for _, m := range append(slices.Clone(machines), late) {
		require.Equal(t, m.name+"\n", m.read("/etc/hook-ran"))
		m.run("systemctl", "is-active", "network-online.target")
		require.Empty(t, m.privilegedProcesses())
	}
	tf.EmptyPlan()
	return late
}

func laterFailureIsDrift(c *cluster, tf *labtest.Terraform, m *machine) {
	t := c.T
	m.write("/etc/broken", "")
	m.reboot()
	c.Eventually("the hook fails after the reboot", func() bool {
		status, err := hook.Inspect(t.Context(), c.Kube, hook.Hook{Namespace: "kube-system", Name: "setup"})
		c.Must(err)
		return len(status.Failed) > 0
	})
	require.Contains(t, tf.Plan(), `~ failed_nodes = { - "late" = "exit code 9" -> null }`)
	require.False(t, kube.PodReady(c.PodOn(m.name, hook.Label)))
	m.run("rm", "/etc/broken")
	tf.Apply()
	require.Contains(t, m.read("/etc/hook-ran"), "late\nlate\n")
	tf.EmptyPlan()
}

func textArrivesUnchanged(c *cluster, tf *labtest.Terraform, machines []*machine) {
	want := report{Arguments: awkward, Environment: map[string]string{"A": "first", "B": "$(A)", "EMPTY": "", "ALL": strings.Join(awkward, "")}}
	tf.Configure(nodeHook("setup", box, want.command(), "environment = "+hcl(want.Environment), `max_parallel = "100%"`))
	tf.Apply()
	for _, m := range machines {
		want.arrivedOn(c.T, m)
	}
	tf.EmptyPlan()
}

func failuresAreExplainedAndContained(c *cluster, tf *labtest.Terraform, machines []*machine) {
	t := c.T
	failing := func(mark string) []string {
		return onHost("touch " + mark + "; seq 500; echo no such package; exit 42")
	}

	tf.Configure(nodeHook("setup", box, failing("/etc/changed"), "max_parallel = 2"))
	require.Regexp(t, "On node [ab]: exit code 42; its log ends: .*no such package", tf.Fails("apply", "-auto-approve"))

	tf.Configure(nodeHook("new", box, failing("/etc/created"), "max_parallel = 1"))
	output := tf.Fails("apply", "-auto-approve")
	require.Regexp(t, "On node a: exit code 42; its log ends: .*499 .*no such package", output)
	require.Contains(t, output, "succeeded on 0 of 3 nodes")

	tf.Configure(nodeHook("new", registry+"/missing:1", onHost("true")))
	output = tf.Fails("apply", "-auto-approve")
	require.Contains(t, output, "On node a: cannot pull image "+registry+"/missing:1")
	require.NotContains(t, output, "Gave up")

	tf.Configure(nodeHook("new", box, []string{"/no/such/program"}))
	require.Regexp(t, "On node a: exit code 12[78]; .*no such file or directory", tf.Fails("apply", "-auto-approve"))

	c.Install("apiVersion: v1\nkind: Namespace\nmetadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: baseline}}")
	tf.Configure(nodeHook("new", box, onHost("true"), `namespace = "strict"`))
	output = tf.Fails("apply", "-auto-approve")
	require.Regexp(
		t,
		"Warning: Hook new is blocked .* Error: Cannot run hook new .* Namespace strict forbids the hook's privileged pod through Pod Security",
		output,
	)

	// By now a hook that had been let loose would have arrived.
	require.Subset(t, []string{"a", "b"}, having("/etc/changed", machines))
	require.Equal(t, []string{"a"}, having("/etc/created", machines))
	require.Empty(t, c.DaemonSets())
}
