package simulated

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/nodegroup"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

var replacingWorkers = histories.Rollout{Method: histories.AutoScaling, TemplateDrift: true, Group: histories.Workers, MaxUnavailable: 2}

// withNewImage runs a test on six workers, each with one pod, whose group would now launch another image.
func withNewImage(t *testing.T, image histories.NodeImage, test func(context.Context, *testing.T, *connection)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(shape{methods: methods[0], workers: histories.Replicas, room: histories.Replicas, keepsReady: 1})
		w.SetNodeImage(image)
		ctx, c, disconnect := w.connect()
		defer w.Settle()
		defer disconnect()
		test(ctx, t, c)
	})
}

// eventsOf applies a roll.
func (c *connection) eventsOf(ctx context.Context, engine *rollout.Rollout) (events []rollout.Event, _ error) {
	engine.Progress = func(event rollout.Event) { events = append(events, event) }
	_, err := engine.Apply(ctx, c.client, c.locker(), rollout.AnyNode)
	return events, err
}

func TestASurgedNodeTellsEachOfItsStepsAndWaits(t *testing.T) {
	withNewImage(t, histories.NewKubelet, func(ctx context.Context, t *testing.T, c *connection) {
		events, err := c.eventsOf(ctx, c.engine(histories.Rollout{Method: histories.AutoScaling, TemplateDrift: true, MaxSurge: 1, MaxNodes: 1}, nil))
		require.NoError(t, err)

		var steps []step.Name
		var waits wait.Problems
		for _, event := range events {
			steps, waits = append(steps, event.Step), append(waits, event.Waiting...)
		}
		require.Subset(t, []step.Name{"", "surge", "verify-surge", "cordon", "drain", "verify-node", "verify-workloads", "terminate"}, steps)
		require.Subset(t, steps, []step.Name{"surge", "verify-surge", "cordon", "drain", "verify-node", "terminate"})
		require.True(t, waits.Has("pod_terminating") && waits.Has("instance_still_running"), waits)
		require.Equal(t, "node 1 of 1 (node-01): done", events[len(events)-1].String())
	})
}

func TestACallThatHangsHoldsUpNoOtherNode(t *testing.T) {
	withNewImage(t, histories.NewKubelet, func(ctx context.Context, t *testing.T, c *connection) {
		c.delay = func(request *http.Request) {
			if strings.HasSuffix(request.URL.Path, replicaSet+"-0004/eviction") {
				time.Sleep(50 * time.Second)
			}
		}
		engine := c.engine(replacingWorkers, nil)
		engine.Drain.Timeout = time.Minute
		events, err := c.eventsOf(ctx, engine)
		require.NoError(t, err)

		var done []string
		for _, event := range events {
			if event.EventReason == rollout.Renewed {
				done = append(done, event.Node.Name)
			}
		}
		require.Equal(t, "node-04", done[5])
	})
}

func TestAGuardDrainsSeveralNodesAtOnceAfterItsCanary(t *testing.T) {
	withNewImage(t, histories.NewKubelet, func(ctx context.Context, t *testing.T, c *connection) {
		instances, _ := c.workers()
		spec := rollout.Spec{MaxUnavailable: new(intstr.FromInt32(3))}
		members := &nodegroup.Members{GroupOf: instances}
		events, err := c.eventsOf(ctx, nodegroup.Rollout(c.clients().Around(nodegroup.Method{Members: members}, spec), members))
		require.NoError(t, err)

		inFlight := []int{0}
		for _, event := range events {
			if change := map[string]int{rollout.Renewing: 1, rollout.Renewed: -1}[event.EventReason]; change != 0 {
				inFlight = append(inFlight, inFlight[len(inFlight)-1]+change)
			}
		}
		require.Equal(t, []int{0, 1, 0}, inFlight[:3])
		require.Equal(t, 3, slices.Max(inFlight))
	})
}

func TestARollThatCanOnlyWaitLetsTheOneThatCanRepairHaveTheLease(t *testing.T) {
	withNewImage(t, histories.NewKubelet, func(ctx context.Context, t *testing.T, c *connection) {
		restarting := histories.Rollout{Method: histories.RestartPods, DaemonSet: histories.CNI, MaxUnavailable: 1}
		c.change(func() { c.SetDaemonImage(histories.CNI, histories.DaemonImage{Version: 1, Broken: true}) })
		_, err := c.eventsOf(ctx, c.engine(restarting, nil))
		require.ErrorContains(t, err, "is not Ready")
		c.change(func() { c.SetDaemonImage(histories.CNI, histories.DaemonImage{}) })
		other := c.engine(histories.Rollout{Method: histories.RestartPods, DaemonSet: histories.Agent, MaxUnavailable: 1}, nil)
		other.GateTimeout = 10 * time.Minute

		started := time.Now()
		_, err = c.eventsOf(ctx, other)
		require.ErrorContains(t, err, "is not Ready")
		require.InDelta(t, other.GateTimeout, time.Since(started), float64(time.Minute), "alone, it waits for gate_timeout")

		waited := make(chan error)
		go func() {
			_, err := c.eventsOf(ctx, other)
			waited <- err
		}()
		time.Sleep(3 * time.Minute)
		_, err = c.eventsOf(ctx, c.engine(restarting, nil))
		require.NoError(t, err)
		require.NoError(t, <-waited)
	})
}

// change is for the world, while a connection keeps it going.
func (c *connection) change(do func()) {
	defer c.lock()()
	do()
}
