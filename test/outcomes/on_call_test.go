//go:build cluster

package outcomes_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kubectl"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// kubectl runs the plugin as whoever is on call, and requires an exit code.
func (c *cluster) kubectl(code int, args ...string) string {
	c.T.Helper()
	var out bytes.Buffer
	args = append(args, "--kubeconfig", c.Kubeconfig(), "--as", "kubecycle-on-call")
	require.Equal(c.T, code, kubectl.Run(c.T.Context(), "test", args, &out, &out), out.String())
	c.T.Log(out.String())
	return out.String()
}

func (c *cluster) applyInBackground() <-chan error {
	result := make(chan error, 1)
	go func() { result <- c.apply() }()
	return result
}

// holdAt makes a roll wait for some action the first time that its progress has a text, and then for its Lease to be renewed.
func (c *cluster) holdAt(text string, action func()) {
	var once sync.Once
	c.onProgress = func(line string) {
		if strings.Contains(line, text) {
			once.Do(func() {
				action()
				time.Sleep(2500 * time.Millisecond)
			})
		}
	}
}

func (c *cluster) events(reason string) string {
	list, err := c.API.CoreV1().Events("").List(c.T.Context(), metav1.ListOptions{FieldSelector: "source=kubecycle,reason=" + reason})
	c.Must(err)
	var messages []string
	for _, event := range list.Items {
		if !event.LastTimestamp.Time.Before(c.began.Truncate(time.Second)) {
			messages = append(messages, event.Message)
		}
	}
	return strings.Join(messages, "\n")
}

// installOn starts a workload on one node, from which it may then move.
func (c *cluster) installOn(node string, manifests ...string) {
	others := slices.DeleteFunc(slices.Clone(c.old), func(name string) bool { return name == node })
	for _, name := range others {
		c.EditNode(name, func(node *corev1.Node) { node.Spec.Unschedulable = true })
	}
	c.Install(manifests...)
	c.Eventually("its pods are bound", func() bool {
		return slices.ContainsFunc(c.Pods("app"), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
	})
	for _, name := range others {
		c.EditNode(name, func(node *corev1.Node) { node.Spec.Unschedulable = false })
	}
}

const longJob = `
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, namespace: shop}
spec:
  backoffLimit: 0
  template:
    metadata: {labels: {app: migrate}}
    spec: {restartPolicy: Never, containers: [{name: app, image: "example.com/migrate:1"}]}
`

func TestAStopEndsARollWhereverItIs(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.prepare(longJob)
	c.awaitReady("migrate", 1)

	c.kubectl(0, "stop", "before", "any", "roll")
	require.ErrorContains(t, c.apply(), `kubecycle.io/stop="before any roll (`)
	require.Contains(t, c.events("RollStopped"), "before any roll")
	require.Equal(t, c.old, c.NodeNames())

	c.kubectl(0, "resume")
	c.holdAt("waiting for its replacement", func() { c.kubectl(0, "stop", "while it boots") })
	require.ErrorContains(t, c.apply(), "while it boots")
	require.Empty(t, c.events("Draining"))

	c.kubectl(0, "resume")
	result := c.applyInBackground()
	c.Eventually("an Event names the Job", func() bool { return strings.Contains(c.events("Waiting"), "Job shop/migrate") })
	c.Eventually("so does the status", func() bool { return strings.Contains(c.kubectl(0, "status"), "Job shop/migrate") })
	c.kubectl(0, "stop", "while it waits")
	err := <-result
	require.ErrorContains(t, err, "while it waits")
	require.NotContains(t, err.Error(), "Gave up")
	c.RequireUnmarked()
	require.Equal(t, 3, strings.Count(c.kubectl(0, "history"), "stopped, with 0 of 1 node done"))
}

func TestAnAbortPutsTheNodeInFlightBack(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.soak = 8 * time.Second
	c.prepare(deployment("web", 2, ""))
	c.holdAt("soaking", func() { c.kubectl(0, "abort", "latency is up") })
	downtime := c.WatchDowntime()

	require.Regexp(t, `was aborted: .*latency is up`, c.apply())
	c.Eventually("the pods are back", func() bool { return len(c.Pods("app=web")) == 2 })
	c.requireOnOldNodes("web")
	require.Zero(t, downtime.Report().PodSeconds())
	c.RequireOneHeld()
	require.Regexp(t, `(?s)No roll is running.*Abort:.*Outcome: +failed.*OPEN RECORD`, c.kubectl(0, "status"))
	require.ErrorContains(t, c.apply(), "latency is up")

	c.kubectl(0, "resume")
	c.soak = time.Second
	require.NoError(t, c.apply())
	c.RequireUnmarked()
}

func TestBlockedNodesAreSkippedAndTheNextUsesTheSurge(t *testing.T) {
	c := newCluster(t, surge, 4)
	c.soak = time.Second
	c.installOn(c.old[0], statefulSet("db", 1, ""))
	c.prepare(deployment("web", 4, oneOnEachNode("web")))
	c.EditNode(c.old[1], func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, drain.DoNotDisrupt, "true") })
	c.edit = func(roll *labtest.Roll) { roll.SkipBlocked, roll.Drain.Timeout = true, 2*brief }
	plan := c.PlanRoll(c.roll())
	require.Empty(t, plan.Findings.Where(rollout.Kind.Blocks))
	require.ErrorContains(t, plan.Findings.Of(rollout.Skipped), c.old[1])
	c.holdAt("renewing by", func() { c.Install(budget("db", "minAvailable: 1")) })
	most := 0
	block := c.onProgress
	c.onProgress = func(line string) {
		block(line)
		most = max(most, len(c.AllNodes()))
	}

	require.NoError(t, c.apply())
	require.Equal(t, 5, most)
	require.Subset(t, c.NodeNames(), c.old[:2])
	require.Len(t, c.PlanRoll(c.roll()).Pending(), 2)
	c.RequireUnmarked()

	c.Must(c.API.PolicyV1().PodDisruptionBudgets("shop").Delete(t.Context(), "db", metav1.DeleteOptions{}))
	require.NoError(t, c.apply())
	require.Len(t, c.NodeNames(), 4)
	require.Equal(t, 3, c.renewedNodes())
}

func TestASkippedNodeIsLeftOutByARunUnderWay(t *testing.T) {
	c := newCluster(t, inPlace, 3)
	c.soak = time.Second
	c.installOn(c.old[0], longJob)
	c.prepare()
	c.awaitReady("migrate", 1)
	c.holdAt("node 1 of 3", func() { c.kubectl(0, "skip", c.old[2]) })
	result := c.applyInBackground()
	c.Eventually("the drain waits for the Job", func() bool { return strings.Contains(c.events("Waiting"), "Job shop/migrate") })
	c.kubectl(0, "skip", c.old[0])

	require.NoError(t, <-result)
	require.Equal(t, 1, c.renewedNodes())
	require.False(t, c.Node(c.old[0]).Spec.Unschedulable)
	pending := c.PlanRoll(c.roll()).Pending()
	require.True(t, len(pending) == 2 && rollout.StaysPending(pending[c.old[0]]), pending)

	c.kubectl(2, "skip", "--undo", c.old[2], "no-such-node")
	c.kubectl(0, "skip", "--undo", c.old[2])
	require.NoError(t, c.apply())
	require.Equal(t, 2, c.renewedNodes())
}

func TestCheckGroupsItsFindingsByWorkload(t *testing.T) {
	c := newCluster(t, inPlace, 2)
	c.Install(deployment("web", 2, ""))
	c.Settled(2)
	require.Contains(t, c.kubectl(0, "check"), "nothing would go down or be lost")
	c.Install(statefulSet("queue", 1, ""), statefulSet("db", 2, ""), budget("db", "minAvailable: 2"),
		deployment("cache", 2, "volumes: [{name: data, emptyDir: {}}]"))
	c.Settled(2)
	c.Eventually("the budget is counted", func() bool { return c.PlanRoll(c.roll()).Findings.Of(rollout.Delay).Has("budget_needs_every_replica") })

	worstFirst := `(?s)^Deployment shop/cache\n  data loss .*StatefulSet shop/db\n  blocker .*remedy .*StatefulSet shop/queue\n  downtime `
	require.Regexp(t, worstFirst, c.kubectl(1, "check"))
	var report struct {
		Subjects []struct{ Name, Severity string }
	}
	require.NoError(t, json.Unmarshal([]byte(c.kubectl(1, "check", "-o", "json", "--delete-emptydir-data", "-l", lab.GroupLabel+"="+blue)), &report))
	require.Equal(t, "StatefulSet shop/db", report.Subjects[0].Name)
	require.Contains(t, c.kubectl(2, "check", "-l", "group=none"), "no node to check")
	require.Contains(t, c.kubectl(2, "check", "no-such-node"), `no node "no-such-node"`)
}

func TestStatusTellsADeadRunFromALiveOne(t *testing.T) {
	c := newCluster(t, inPlace, 1)
	c.Install(`
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: kubecycle
  namespace: kube-system
  annotations: {kubecycle.io/progress: '{"id": "\u001b[2J", "total": 2, "nodes": [{"name": "a", "step": "drain"}]}'}
spec: {holderIdentity: killed, renewTime: "2099-01-01T00:00:00.000000Z"}
`)
	status := c.kubectl(0, "status")
	require.Regexp(t, `(?s)Dead.*0 of 2 nodes.*drain`, status)
	require.NotContains(t, status, "\x1b")
}
