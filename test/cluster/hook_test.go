//go:build cluster

package cluster_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/hook"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// hosts plays the hook on simulated nodes: it fails when its command is "fail", or "fail" and the node's name.
type hosts struct {
	*labtest.Cluster
	mu   sync.Mutex
	seen map[types.UID]bool
	runs []string
}

func newHosts(t *testing.T, names ...string) *hosts {
	h := &hosts{Cluster: labtest.New(t), seen: map[types.UID]bool{}}
	h.AddNodes(lab.Containerd, names...)
	h.Nodes.Behave(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if !h.seen[pod.UID] {
			h.seen[pod.UID], h.runs = true, append(h.runs, machine.Name)
		}
		if command := pod.Spec.InitContainers[0].Command; command[0] == "fail" && (len(command) == 1 || command[1] == machine.Name) {
			lab.HoldInInit(status, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 7, Message: "token s3cr3t-value\nno such package\n"}})
		}
	})
	return h
}

// reached returns the node of each run since the last call.
func (h *hosts) reached() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	nodes := slices.Sorted(slices.Values(h.runs))
	h.runs = nil
	return nodes
}

func (h *hosts) run(wanted hook.Hook, maxParallel string) ([]string, error) {
	ctx, cancel := context.WithTimeout(h.T.Context(), labtest.Patience)
	defer cancel()
	return hook.Run(ctx, h.Client, wanted, hook.Options{Holder: "first", MaxParallel: intstr.Parse(maxParallel), Progress: func(string) {}})
}

func (h *hosts) succeeds(wanted hook.Hook) {
	h.T.Helper()
	silent, err := h.run(wanted, "100%")
	h.Must(err)
	require.Empty(h.T, silent)
}

func (h *hosts) inspect(wanted hook.Hook) *hook.Status {
	h.T.Helper()
	status, err := hook.Inspect(h.T.Context(), h.Client, wanted)
	h.Must(err)
	return status
}

func setup(command ...string) hook.Hook {
	return hook.Hook{
		Namespace: "kube-system", Name: "setup", Image: "example.com/setup:1", PauseImage: "example.com/pause:1",
		Command: command, Environment: map[string]string{"TOKEN": "s3cr3t-value"},
	}
}

func TestAFailingHookStopsAtMaxParallel(t *testing.T) {
	h := newHosts(t, "a", "b", "c", "d", "e")

	_, err := h.run(setup("fail"), "1")
	require.ErrorContains(t, err, "On node a: exit code 7; its log ends:\n  token $TOKEN\n  no such package")
	require.ErrorContains(t, err, "succeeded on 0 of 5 nodes")
	require.Equal(t, []string{"a"}, h.reached())
	require.Empty(t, h.DaemonSets(), "a hook that no state records and no node has run")

	h.succeeds(setup("true"))
	require.Equal(t, []string{"a", "b", "c", "d", "e"}, h.reached())

	for range 2 { // a retry costs no further node
		_, err = h.run(setup("fail"), "50%")
		require.ErrorContains(t, err, "exit code 7")
		h.Eventually("both fail", func() bool { return len(h.inspect(setup()).Failed) == 2 })
		require.Equal(t, []string{"a", "b"}, h.reached())
	}
	status := h.inspect(setup())
	require.Equal(t, map[string]string{"a": "exit code 7", "b": "exit code 7"}, status.Failed)
	require.Len(t, status.Pending, 3)

	h.succeeds(setup("true"))
	require.Equal(t, []string{"a", "b"}, h.reached(), "the others still have this version")
}

func TestAHooksLogIsNotTakenForANetworkError(t *testing.T) {
	h := newHosts(t, "a")
	h.Nodes.Behave(func(_ *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		exited := &corev1.ContainerStateTerminated{ExitCode: 56, Message: "curl: (56) read: connection reset by peer"}
		lab.HoldInInit(status, corev1.ContainerState{Terminated: exited})
	})
	_, err := h.run(setup("curl"), "1")
	problems := wait.Explain(err)
	require.True(t, problems.Has("hook_failed"), err)
	require.False(t, problems.Has(wait.TimedOut), err)
}

func TestAWiderSelectorReachesNewNodesInTurnAndOldOnesNotAgain(t *testing.T) {
	h := newHosts(t, "a", "b", "c", "d", "fargate")
	h.EditNode("a", func(node *corev1.Node) { node.Labels["pool"] = "one" })
	h.EditNode("fargate", func(node *corev1.Node) { node.Labels["eks.amazonaws.com/compute-type"] = "fargate" })
	wanted := setup("fail", "b")
	wanted.NodeSelector = map[string]string{"pool": "one"}
	h.succeeds(wanted)
	require.Equal(t, []string{"a"}, h.reached())

	h.Controllers.Lag(map[string]time.Duration{"daemonsets": time.Second})
	wanted.NodeSelector = nil
	_, err := h.run(wanted, "1")
	require.ErrorContains(t, err, "succeeded on 1 of 4 nodes")
	require.Equal(t, []string{"b"}, h.reached())
}

func TestARunThatIsCutOffContinuesAndRepeatsNothing(t *testing.T) {
	h := newHosts(t, "a", "b")
	for writes, stopped := 0, true; stopped; writes++ {
		resume := h.StopAfter(writes)
		_, err := h.run(setup("true"), "1")
		stopped = resume()
		require.Equal(t, stopped, err != nil, "after %d writes: %v", writes, err)
		h.succeeds(setup("true"))
		require.Equal(t, []string{"a", "b"}, h.reached(), "after %d writes", writes)
		h.Must(hook.Remove(t.Context(), h.Client, setup(), "first"))
	}
}

func TestAnInterruptKillsNoHookThatHasStarted(t *testing.T) {
	h := newHosts(t, "a", "b")
	ctx, interrupt := context.WithCancel(t.Context())
	_, err := hook.Run(ctx, h.Client, setup("true"), hook.Options{Holder: "first", Progress: func(string) { interrupt() }})
	require.ErrorContains(t, err, "was interrupted")
	require.Len(t, h.DaemonSets(), 1)
	h.PodOn("a", hook.Label)
	require.Equal(t, map[string]string{"b": "has not run this version"}, h.inspect(setup()).Pending)
}

func TestANodeWithoutAKubeletBlocksNothingAndRunsTheHookWhenItIsBack(t *testing.T) {
	h := newHosts(t, "a", "b")
	h.Must(h.Nodes.Change(t.Context(), "a", func(m *lab.Machine) { m.Dead = true }))
	silent, err := h.run(setup("true"), "1")
	require.NoError(t, err)
	require.Equal(t, []string{"a"}, silent)
	require.Equal(t, []string{"b"}, h.reached())
	require.Empty(t, h.inspect(setup()).Pending)

	h.Must(h.Nodes.Change(t.Context(), "a", func(m *lab.Machine) { m.Dead = false }))
	h.PodOn("a", hook.Label)
	require.Equal(t, []string{"a"}, h.reached())
}

func TestWhatIsNotTheHooksIsLeftAlone(t *testing.T) {
	h := newHosts(t)
	h.Install(strings.Replace(lab.CNI, "name: aws-node,", "name: kubecycle-hook-setup,", 1))
	_, err := h.run(setup("true"), "1")
	require.ErrorContains(t, err, "is not a hook of this provider")
	h.Must(hook.Remove(t.Context(), h.Client, setup(), ""))
	require.Equal(t, "aws-node", h.DaemonSets()["kubecycle-hook-setup"].Spec.Template.Spec.Containers[0].Name)

	other := setup("true")
	other.Name = "other"
	h.succeeds(other)
	h.Must(hook.Remove(t.Context(), h.Client, other, "superseded"))
	require.NotNil(t, h.inspect(other))
}

func TestANamespaceThatCannotRunTheHookIsRefusedBeforeAnyChange(t *testing.T) {
	h := newHosts(t, "a")
	h.Install(`
apiVersion: v1
kind: Namespace
metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: baseline}}`)
	planner, err := kube.NewClient(h.REST(h.Gateway.URL, lab.Planner))
	require.NoError(t, err)
	wanted := setup("true")
	for namespace, message := range map[string]string{"strict": `Pod Security: its level is "baseline:latest"`, "nowhere": "Namespace nowhere does not exist"} {
		wanted.Namespace = namespace
		_, blockers, err := hook.Forecast(t.Context(), planner, wanted)
		require.NoError(t, err)
		require.Equal(t, namespace == "strict", len(blockers) > 0, "the same apply may create a namespace")
		_, err = h.run(wanted, "1")
		require.ErrorContains(t, err, message)
	}
	require.Empty(t, h.DaemonSets())
}
