//go:build cluster

package outcomes_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/maintenance"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func budget(app, spec string) string {
	return fmt.Sprintf("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %[1]s, namespace: shop}, "+
		"spec: {%[2]s, selector: {matchLabels: {app: %[1]s}}}}", app, spec)
}

// breakNewNodes has the pods on the new image stop being Ready once turned, and rings an alarm until shortly after the last such node is gone.
func (c *cluster) breakNewNodes() (turned *atomic.Bool) {
	turned = &atomic.Bool{}
	c.AWS.Alarms.Set("errors", "OK")
	c.edit = func(roll *labtest.Roll) {
		roll.Gates = []gate.Definition{gate.UserCheck(check.Check{Name: "errors", Alarm: "errors"})}
	}
	c.setBehaviour(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if turned.Load() && pod.Namespace == "shop" && isRenewed(machine) {
			lab.FailProbe(status)
		}
	})
	var lastBad time.Time
	c.Meanwhile(func(context.Context) error {
		if turned.Load() && c.renewedNodes() > 0 {
			lastBad = time.Now()
		}
		c.AWS.Alarms.Set("errors", map[bool]string{true: "ALARM", false: "OK"}[time.Since(lastBad) < 2*time.Second])
		time.Sleep(200 * time.Millisecond)
		return nil
	})
	return turned
}

// forbidTouchingGoodNodesFirst fails the test if a pod leaves a node of the old image while one of the new is left.
func (c *cluster) forbidTouchingGoodNodesFirst() {
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if path, isPod := strings.CutPrefix(r.URL.Path, "/api/v1/namespaces/shop/pods/"); isPod && r.Method != http.MethodGet {
			pod, err := c.API.CoreV1().Pods("shop").Get(r.Context(), strings.TrimSuffix(path, "/eviction"), metav1.GetOptions{})
			onGoodNode := slices.ContainsFunc(c.AllNodes(), func(node *corev1.Node) bool {
				return err == nil && node.Name == pod.Spec.NodeName && node.Status.NodeInfo.KubeletVersion == lab.Containerd.Kubelet
			})
			if onGoodNode && c.renewedNodes() > 0 {
				c.T.Errorf("pod %s was taken from the good node %s while a bad one was left", pod.Name, pod.Spec.NodeName)
			}
		}
		next.ServeHTTP(w, r)
	})
}

func (c *cluster) history() history.Runs {
	runs, err := history.Load(c.T.Context(), c.Client)
	c.Must(err)
	return runs
}

func closedWindow(t *testing.T) maintenance.Windows {
	start, err := maintenance.ParseStart(fmt.Sprintf("0 %d * * *", (time.Now().UTC().Hour()+12)%24))
	require.NoError(t, err)
	return maintenance.Windows{{Start: start, Duration: time.Hour, Zone: time.UTC}}
}

func TestARevertAfterAFailedRollTakesOneApply(t *testing.T) {
	for i, by := range methodsThatGoBack {
		for j, full := range []bool{false, true} {
			if *everyCell || i == j {
				t.Run(fmt.Sprintf("%s/full: %t", by, full), func(t *testing.T) { playRevert(t, by, full) })
			}
		}
	}
}

func playRevert(t *testing.T, by method, full bool) {
	const size = 5
	c := newCluster(t, by, size)
	c.soak = time.Second
	web := deployment("web", size, oneOnEachNode("web"))
	if full {
		web = inContainer(web, "resources: {requests: {cpu: "+map[bool]string{false: "9", true: "3"}[by == karpenter]+"}}")
	}
	c.prepare(web, statefulSet("db", size, oneOnEachNode("db")), budget("web", "maxUnavailable: 1"))
	turned := c.breakNewNodes()
	c.onProgress = func(line string) {
		if strings.HasPrefix(line, "node 3 of") && strings.HasSuffix(line, ": draining") {
			turned.Store(true)
		}
	}
	err := c.apply()
	t.Log(err)
	require.ErrorContains(t, err, "errors")
	failed := regexp.MustCompile(`This was run (\S+)\.`).FindStringSubmatch(err.Error())[1]
	untouched := slices.DeleteFunc(c.NodeNames(), func(name string) bool {
		return !slices.Contains(c.old, name) || slices.ContainsFunc(c.history()[0].Nodes, func(node history.Node) bool { return node.Name == name })
	})
	require.Len(t, untouched, size-3)

	c.revert()
	c.onProgress = func(string) {}
	withAlarm := c.edit
	c.edit = func(roll *labtest.Roll) {
		withAlarm(roll)
		if by != surge { // the node that was surged is finished under the usual rules
			roll.Windows = closedWindow(t)
		}
	}
	plan := c.PlanRoll(c.roll())
	require.ErrorContains(t, plan.Findings.Of(rollout.GoesBack), "goes back on run "+failed)
	require.Empty(t, plan.Findings.Where(rollout.Kind.Blocks))
	c.forbidTouchingGoodNodesFirst()
	require.NoError(t, c.apply())

	require.Zero(t, c.renewedNodes())
	require.Subset(t, c.NodeNames(), untouched)
	c.Eventually("no node is spare", func() bool { return len(c.NodeNames()) == size }) // Karpenter launches for any pod that has to wait
	require.Empty(t, c.PlanRoll(c.roll()).Pending())
	c.awaitReady("web", size)
	c.awaitReady("db", size)
	c.RequireUnmarked()
	runs := c.history()
	require.Equal(t, []string{"complete " + failed, "failed "}, []string{
		string(runs[0].Outcome) + " " + runs[0].RollbackOf, string(runs[1].Outcome) + " " + runs[1].RollbackOf,
	})
}

func TestAFinishedRollGoesBackOnlyWhenAskedAndOnlyOnce(t *testing.T) {
	c := newCluster(t, surge, 2)
	c.soak = time.Second
	c.prepare(deployment("web", 2, oneOnEachNode("web")), statefulSet("db", 2, oneOnEachNode("db")), budget("web", "minAvailable: 1"))
	turned := c.breakNewNodes()
	require.NoError(t, c.apply())
	finished := c.history()[0].ID
	turned.Store(true)
	c.awaitReady("web", 0)
	withAlarm := c.edit
	asked := func(roll *labtest.Roll) {
		withAlarm(roll)
		roll.RollbackOf = finished
	}
	c.edit = asked
	require.ErrorContains(t, c.PlanRoll(c.roll()).Findings.Of(rollout.UnusedArgument), "Revert the change")

	c.revert()
	c.edit = withAlarm
	require.ErrorContains(t, c.apply(), "errors")
	require.Equal(t, 2, c.renewedNodes())
	c.edit = asked
	require.NoError(t, c.apply())
	require.Zero(t, c.renewedNodes())
	c.awaitReady("web", 2)
	c.awaitReady("db", 2)

	c.putOutOfDate()
	require.Empty(t, c.PlanRoll(c.roll()).Findings.Of(rollout.GoesBack, rollout.UnusedArgument))
}

func TestACorrectedDaemonSetReplacesItsStalePodOnTheFailedNode(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.timeout = 2 * brief
	c.prepare()
	c.Install(strings.Replace(agent(1), "agent:1", "agent"+lab.BrokenTag, 1))
	require.ErrorContains(t, c.apply(), "DaemonSet monitoring/agent")

	c.Install(agent(3))
	c.timeout = labtest.Patience
	require.NoError(t, c.apply())
	launched, _ := c.Instances()
	require.Equal(t, 2, launched)
}

func TestALongRollGoesBackOneNodeAtATimeOnceItsAlarmRings(t *testing.T) {
	c := newCluster(t, noSurge, 4)
	c.soak = time.Second
	c.prepare(deployment("web", 4, oneOnEachNode("web")))
	turned := c.breakNewNodes()
	withAlarm, limit := c.edit, 2
	c.edit = func(roll *labtest.Roll) {
		withAlarm(roll)
		roll.MaxNodes = limit
	}
	require.NoError(t, c.apply())
	c.revert()
	require.Empty(t, c.PlanRoll(c.roll()).Findings.Of(rollout.GoesBack), "nothing has failed")
	turned.Store(true)
	c.Eventually("the alarm rings", func() bool { return len(c.PlanRoll(c.roll()).Findings.Of(rollout.GoesBack)) > 0 })

	limit = 1
	require.NoError(t, c.apply())
	require.Equal(t, 1, c.renewedNodes())
	require.Len(t, c.Held(), 1, "the bad node that is left takes no pod")
	require.Empty(t, c.PlanRoll(c.roll()).Cordoned)
	c.awaitReady("web", 4)
	require.NoError(t, c.apply())
	require.Zero(t, c.renewedNodes())
	c.RequireUnmarked()
}
