//go:build cluster

package groups_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// killedAtEachResize runs until a run is not killed, and counts the kills. Each write of a group's size kills two runs: one before it
// lands, and one before its answer comes. A run that is killed can undo nothing.
func (c cluster) killedAtEachResize(run func(context.Context) error, afterKill func()) (kills int, result error) {
	var writes atomic.Int64
	defer c.AWS.Intercept(nil)
	for ; ; kills++ {
		require.Less(c.T, kills, 20)
		ctx, kill := context.WithCancel(c.T.Context())
		c.AWS.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
			if call.Service != "autoscaling" || !call.IsWrite() {
				return next(call)
			}
			if writes.Add(1)%2 == 0 {
				next(call)
			}
			c.Gateway.Intercept(refuseAllButTheLease)
			kill()
			return call.Fail(http.StatusServiceUnavailable, "ServiceUnavailable", "The run was killed.")
		})
		result = run(ctx)
		wasKilled := ctx.Err() != nil
		kill()
		c.Gateway.Intercept(nil)
		if !wasKilled {
			return kills, result
		}
		afterKill()
	}
}

// refuseAllButTheLease spares the next run the wait for that to expire.
func refuseAllButTheLease(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.Method == http.MethodGet || strings.Contains(r.URL.Path, "/leases") {
		next.ServeHTTP(w, r)
		return
	}
	lab.Refuse(w, http.StatusBadRequest, metav1.StatusReasonBadRequest)
}

func TestAKillAtEachWriteLeavesTheSizeRight(t *testing.T) {
	for name, zones := range map[string][]string{"one zone": nil, "two zones": threeZones[:2]} {
		t.Run(name, func(t *testing.T) {
			c, traffic := balanced(t, awsproxy.Shape{Min: 2, Desired: 2, Max: 4, Zones: zones})
			c.runAutoscaler(2)
			var warnings wait.Problems
			kills, err := c.killedAtEachResize(
				func(ctx context.Context) error { return c.RunEngine(ctx, c.Engine(replacing()), rollout.AnyNode) },
				func() { warnings = append(warnings, c.PlanRoll(replacing()).Findings.Of(rollout.OpenRecord)...) })
			require.NoError(t, err)
			require.Equal(t, 8, kills)
			require.ErrorContains(t, warnings, "ignore_changes = [desired_capacity]")
			c.RequireNoneLost(traffic)
			c.requireRolled(2)
			launched, _ := c.Instances()
			require.Equal(t, 4, launched)
		})
	}
}

func TestAKillAtEachWriteAroundAFailedSurgeCostsNoNode(t *testing.T) {
	c, traffic := balanced(t, awsproxy.Shape{Min: 1, Desired: 1, Max: 3})
	c.runAutoscaler(1)
	c.setImage(lab.Broken)
	old, roll := c.NodeNames(), replacing()
	roll.GateTimeout = 2 * labtest.Brief
	runs := 0
	kills, err := c.killedAtEachResize(func(ctx context.Context) error {
		runs++
		if runs > 4 { // each further retry would surge again
			c.AWS.Intercept(nil)
		}
		return c.RunEngine(ctx, c.Engine(roll), rollout.AnyNode)
	}, func() {})
	require.ErrorContains(t, err, "has its size again")
	require.Equal(t, 4, kills)
	c.requireSize(1)
	require.Equal(t, old, c.NodeNames())
	c.RequireNoneLost(traffic)
}

func TestAKillAtEachWriteOfANewGroupsSize(t *testing.T) {
	c := withBlue(t)
	c.addGroup(green, 0, lab.Containerd2)
	c.Must(c.AWS.Scaling.Shape(t.Context(), "eks-green", awsproxy.Shape{Max: 5}))
	c.runAutoscaler(3)
	watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"web": 3}})
	kills, err := c.killedAtEachResize(func(ctx context.Context) error {
		_, err := c.guard().Leave(ctx, green, blue)
		return err
	}, func() {})
	require.NoError(t, err)
	require.Equal(t, 4, kills)
	watcher.Kept()
	require.Equal(t, 3, c.Runtimes()[lab.Containerd2.Runtime])
}
