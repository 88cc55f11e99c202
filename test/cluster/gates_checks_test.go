//go:build slow

package cluster_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestASignalThatFiresStopsAtTheCanary(t *testing.T) {
	for _, step := range []string{"checking its replacement", "draining", "soaking"} {
		t.Run("an alarm while "+step, func(t *testing.T) {
			c, o := fleet(t, 2, nil), gatedRoll(alarm)
			o.Gates = append(o.Gates, gate.Soak(labtest.Patience))
			c.AWS.Alarms.Set(alarm.Alarm, "OK")
			const want = "Check errors: CloudWatch alarm checkout-5xx is in ALARM: The lab set it to ALARM."
			web := c.PodNames("app=web")
			require.ErrorContains(t, c.runWith(o, step, func() { c.AWS.Alarms.Set(alarm.Alarm, "ALARM") }), want)
			c.requireStoppedAtTheCanary()
			require.Equal(t, step == "checking its replacement", slices.Equal(web, c.PodNames("app=web")), "pods stay unless they had begun to move")

			c.FailAt(gatedRoll(), want) // the record holds the check
			c.requireStoppedAtTheCanary()
		})
	}
	t.Run("a query", func(t *testing.T) {
		c := fleet(t, 2, nil)
		prometheus := c.prometheus("")
		o := gatedRoll(query(prometheus.URL, "shop_errors > 5"))
		err := c.runWith(o, "draining", func() { c.Must(prometheus.SetErrors(t.Context(), 9)) })
		require.Regexp(t, `Check latency: the query shop_errors > 5 returns 1 series: shop_errors\{.*service="checkout"\} = 9`, err)
		c.requireStoppedAtTheCanary()

		c.Must(prometheus.SetErrors(t.Context(), 1))
		require.NoError(t, c.ApplyRoll(o))
		c.requireAllOn(lab.Containerd2, 2)
	})
}

func TestTimeWithNoAnswerDoesNotCountForASoak(t *testing.T) {
	c, o := fleet(t, 1, nil), gatedRoll(alarm)
	o.Gates = append(o.Gates, gate.Soak(labtest.Brief))
	c.AWS.Alarms.Set(alarm.Alarm, "OK")
	// The alarm has no data for all of the soak, and is OK once before it fires.
	var answers atomic.Int32
	err := c.runWith(o, "soaking", func() {
		c.AWS.Alarms.Set(alarm.Alarm, "INSUFFICIENT_DATA")
		time.AfterFunc(2*labtest.Brief, func() {
			c.AWS.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
				if call.Action == "DescribeAlarms" {
					c.AWS.Alarms.Set(alarm.Alarm, map[bool]string{true: "OK", false: "ALARM"}[answers.Add(1) == 1])
				}
				return next(call)
			})
		})
	})
	require.ErrorContains(t, err, "is in ALARM")
	c.requireStoppedAtTheCanary()
}

func TestARevertIsNotBlockedByTheAlarmThatItCures(t *testing.T) {
	c, o := fleet(t, 1, nil), gatedRoll(alarm)
	c.AWS.Alarms.Set(alarm.Alarm, "OK")
	require.ErrorContains(t, c.runWith(o, "draining", func() { c.AWS.Alarms.Set(alarm.Alarm, "ALARM") }), "is in ALARM")

	c.Must(c.SetImage(t.Context(), lab.Workers, lab.Containerd))
	// As an alarm does, it fires for a while after its cause has gone.
	require.NoError(t, c.runWith(o, "which an earlier run left: waiting for its replacement", func() {
		time.AfterFunc(labtest.Brief, func() { c.AWS.Alarms.Set(alarm.Alarm, "OK") })
	}))
	c.requireAllOn(lab.Containerd, 1)
}

func TestAFailingProbeStopsAtTheCanaryBeforeAnyPodMoves(t *testing.T) {
	for want, failing := range map[string]check.Check{
		"Check smoke: its Job on node ip-10-0-1-13 failed with exit code 7 (Error).\nIts log ends:\n  GET /cart: 502": job("/smoke"),
		"cannot connect to its pod on node ip-10-0-1-11": {
			Name: "network", PodNetwork: new(barePod(3 * labtest.Brief)),
		},
	} {
		t.Run(failing.Name, func(t *testing.T) {
			c := fleet(t, 2, nil)
			c.playChecks()
			web := c.PodNames("app=web")
			err := c.ApplyRoll(gatedRoll(failing))
			require.ErrorContains(t, err, want)
			require.NotContains(t, err.Error(), "cannot connect to its pod on node ip-10-0-1-13")
			c.requireStoppedAtTheCanary()
			require.Equal(t, web, c.PodNames("app=web"))

			c.Must(c.SetImage(t.Context(), lab.Workers, lab.Containerd))
			if failing.PodNetwork != nil {
				failing.PodNetwork.Timeout = labtest.Patience
			}
			require.NoError(t, c.ApplyRoll(gatedRoll(failing)))
			c.requireAllOn(lab.Containerd, 2)
			c.requireNoChecksLeft()
		})
	}
}

func (c *gateCluster) jobsCreated() int {
	return len(slices.DeleteFunc(c.Changes(), func(r lab.Request) bool { return r.Method != http.MethodPost || !strings.HasSuffix(r.Path, "/jobs") }))
}

func TestOnlyACorrectionOfACheckGetsPastIt(t *testing.T) {
	c := fleet(t, 2, nil)
	c.playChecks()
	require.ErrorContains(t, c.ApplyRoll(gatedRoll(job("/smoke"))), "exit code 7")
	require.ErrorContains(t, c.ApplyRoll(gatedRoll()), "exit code 7")
	c.requireStoppedAtTheCanary()

	c.Gateway.Reset()
	require.NoError(t, c.ApplyRoll(gatedRoll(job("true"))))
	c.requireAllOn(lab.Containerd2, 2)
	require.Equal(t, 2, c.jobsCreated(), "one for each replacement")
}

func TestANodeRenewedInPlaceStaysCordonedUntilItsJobPasses(t *testing.T) {
	c := &gateCluster{Cluster: labtest.New(t)}
	c.AddNodes(lab.Containerd2, "a", "b")
	onDelete := strings.Replace(lab.Agent, "  template:", "  updateStrategy: {type: OnDelete}\n  template:", 1)
	c.Install(onDelete, lab.Workload("web", 3, 2))
	c.Settled(2)
	c.Install(strings.Replace(onDelete, "agent:1", "agent:2", 1))
	c.Settled(2)
	c.playChecks()
	restarting := func(checks ...check.Check) labtest.Roll {
		o := gatedRoll(checks...)
		o.Method = "restart_pods"
		o.Criteria = []selection.Criterion{selection.StalePods{DaemonSets: []types.NamespacedName{{Namespace: "monitoring", Name: "agent"}}}}
		return o
	}
	err := c.ApplyRoll(restarting(job("/smoke")))
	canary := c.AllNodes()[slices.IndexFunc(c.AllNodes(), func(node *corev1.Node) bool { return node.Spec.Unschedulable })].Name
	require.ErrorContains(t, err, "its Job on node "+canary+" failed")
	paused := restarting()
	paused.Paused = true
	require.NoError(t, c.ApplyRoll(paused))
	require.True(t, c.Node(canary).Spec.Unschedulable)

	require.NoError(t, c.ApplyRoll(restarting(job("true"))))
	c.RequireUnmarked()
	c.requireNoChecksLeft()
}

func TestAJobThatCouldNeverRunIsFoundBeforeAnyChange(t *testing.T) {
	c, elsewhere := fleet(t, 1, nil), job("true")
	elsewhere.Job.Namespace = "shop"
	require.ErrorContains(t, c.ApplyRoll(gatedRoll(elsewhere)), `resources: ["jobs"], verbs: [create, delete]} in namespace shop`)
	require.Equal(t, 1, c.launched())

	c.WithholdInAWS("cloudwatch:DescribeAlarms")
	c.AWS.Alarms.Set(alarm.Alarm, "OK")
	require.Regexp(t, "Check errors: CloudWatch alarm checkout-5xx cannot be read.*not authorized", c.ApplyRoll(gatedRoll(alarm)))
	require.Equal(t, 1, c.launched())
}

func (c *gateCluster) awaitJob() (found batchv1.Job) {
	c.Eventually("a check runs", func() bool {
		jobs, err := c.Kube.BatchV1().Jobs("").List(c.T.Context(), metav1.ListOptions{})
		if err == nil && len(jobs.Items) > 0 {
			found = jobs.Items[0]
		}
		return found.Name != "" && len(c.Pods(lab.CheckPods)) > 0
	})
	return found
}

func TestThePodsOfACheckAreRemovedAfterAnInterruptAndAfterAKill(t *testing.T) {
	c, o := fleet(t, 1, nil), gatedRoll(job("sleep"))
	c.playChecks()
	stopWhileItRuns := func(before func()) {
		ctx, interrupt := context.WithCancel(t.Context())
		result := make(chan error, 1)
		go func() { result <- c.RunEngine(ctx, c.Engine(o), rollout.AnyNode) }()
		c.awaitJob()
		before()
		interrupt()
		require.Error(t, <-result)
	}
	stopWhileItRuns(func() {})
	c.requireNoChecksLeft()

	var resume func() bool
	stopWhileItRuns(func() { resume = c.StopAfter(0) })
	resume()
	left := c.awaitJob()
	require.NotNil(t, left.Spec.ActiveDeadlineSeconds, "Kubernetes ends it if no run follows")
	require.NotNil(t, left.Spec.TTLSecondsAfterFinished, "and then removes it")

	paused := gatedRoll()
	paused.Paused = true
	require.NoError(t, c.ApplyRoll(paused))
	c.requireNoChecksLeft()
}
