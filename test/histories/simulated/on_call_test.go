package simulated

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

var surgingWorkers = histories.Rollout{Method: histories.AutoScaling, TemplateDrift: true, Group: histories.Workers, MaxSurge: 1}

func TestRunsOfAnHourEachFinishALongRoll(t *testing.T) {
	if testing.Short() {
		t.Skip("it plays two hours")
	}
	withNewImage(t, histories.NewKubelet, func(ctx context.Context, t *testing.T, c *connection) {
		var pending []int
		for len(pending) == 0 || pending[len(pending)-1] > 0 {
			engine, started := c.engine(surgingWorkers, nil), time.Now()
			engine.MaxDuration, engine.Soak = 30*time.Minute, new(20*time.Minute)
			left, err := engine.Apply(context.WithoutCancel(ctx), c.client, c.locker(), rollout.AnyNode)
			require.NoError(t, err)
			require.Less(t, time.Since(started), time.Hour)
			require.Empty(t, left.Records)
			pending = append(pending, len(left.Pending()))
		}
		require.Equal(t, []int{4, 2, 0}, pending)
	})
}

func TestThreeTimeoutsInARowStopARollThatSkips(t *testing.T) {
	withNewImage(t, histories.NewKubelet, func(ctx context.Context, t *testing.T, c *connection) {
		engine := c.engine(surgingWorkers, nil)
		engine.SkipBlocked, engine.Drain.Rules = true, []drain.Rule{{Action: drain.Wait}}
		_, err := c.eventsOf(ctx, engine)
		require.ErrorContains(t, err, "Node node-03 makes 3 in a row that have timed out")
		require.Len(t, engine.Tally.Skipped, 2)
		instances, _ := c.workers()
		require.Len(t, instances, histories.Replicas+1, "they share one surge")
	})
}

func TestAFailedGateStopsARollThatSkips(t *testing.T) {
	withNewImage(t, histories.RunsNoPods, func(ctx context.Context, t *testing.T, c *connection) {
		engine := c.engine(surgingWorkers, nil)
		engine.SkipBlocked = true
		_, err := c.eventsOf(ctx, engine)
		require.ErrorContains(t, err, "Deployment shop/web")
		require.Empty(t, engine.Tally.Skipped)
	})
}

func TestRefusedNodesDoNotUseUpTheLimitOfARun(t *testing.T) {
	withNewImage(t, histories.NewKubelet, func(ctx context.Context, t *testing.T, c *connection) {
		c.change(func() { c.SetDoNotDisrupt(histories.Machine{ID: "i-01"}, true) })
		engine := c.engine(surgingWorkers, nil)
		engine.SkipBlocked, engine.MaxNodes = true, 1
		_, err := c.eventsOf(ctx, engine)
		require.NoError(t, err)
		require.Contains(t, engine.Tally.Durations, "node-02")
		require.Len(t, engine.Tally.Durations, 1)
	})
}

func TestARollbackWithNothingRevertedTakesNoFurtherNode(t *testing.T) {
	withNewImage(t, histories.RunsNoPods, func(ctx context.Context, t *testing.T, c *connection) {
		failed := c.engine(replacingWorkers, nil)
		_, err := c.eventsOf(ctx, failed)
		require.Error(t, err)
		before, _ := c.workers()
		engine := c.engine(replacingWorkers, nil)
		engine.RollbackOf = failed.Tally.RunID

		_, err = c.eventsOf(ctx, engine)
		require.Error(t, err)
		after, _ := c.workers()
		require.Equal(t, before, after)

		c.change(func() { c.SetNodeImage(histories.NewKubelet) })
		events, err := c.eventsOf(ctx, engine)
		require.NoError(t, err)
		require.Equal(t, "Rolling back run "+failed.Tally.RunID, events[0].String(), "it may lead to a new target")
	})
}
