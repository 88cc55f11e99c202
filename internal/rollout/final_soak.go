package rollout

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	finalSoakGate = "final_soak"
	// crashPatience is how long pods may fail in a final soak. It outlasts a single restart.
	crashPatience = 2 * time.Minute
)

// finalSoak is the part of a run that only a guard has. Its old nodes stay whole to the end, so every pod can go back.
type finalSoak struct {
	// arrived is as in step.Progress.
	arrived []drain.Workload
	// failedAsAWhole means that all the moved workloads are to go back, and not only those that fail.
	failedAsAWhole bool
}

// keepNewGroup keeps an autoscaler from removing its nodes while they are still empty.
func (r *run) keepNewGroup(ctx context.Context) error {
	if r.NewGroup == nil || r.marked == nil {
		return nil
	}
	unkept := slices.DeleteFunc(slices.Clone(r.nodes), func(node *corev1.Node) bool { return !r.NewGroup.Has(node) || drain.Keep.IsOn(node) })
	return wait.Each(ctx, unkept, func(ctx context.Context, node *corev1.Node) error {
		return step.Marker.Set(ctx, r.cluster.Client, kube.RefTo(node), drain.Keep)
	})
}

// allGoBack is for a run that has failed. An alarm or a query does not say which workload is at fault, and nor does an abort.
// What an earlier run has moved counts too.
func (r *run) allGoBack(ctx context.Context) bool {
	if r.NewGroup == nil || r.roll.RollsBack || r.failedAsAWhole {
		return r.failedAsAWhole
	}
	if !r.lastStop.Aborts() && len(r.roll.Firing(ctx)) == 0 {
		return false
	}
	_ = wait.Retry(ctx, r.noteArrived) // without those, the workloads of its own records still go back
	r.failedAsAWhole = len(r.newPass(ctx).MovedWorkloads()) > 0
	return r.failedAsAWhole
}

// soakFinally gives the new group its whole size, and then watches it for FinalSoak. Time in which something is amiss does not count.
func (r *run) soakFinally(ctx context.Context) error {
	if r.roll.RollsBack || len(r.passed) == 0 {
		return nil
	}
	if err := r.growNewGroup(ctx); err != nil || r.FinalSoak == 0 {
		return err
	}
	if err := r.noteArrived(ctx); err != nil {
		return err
	}
	var failed wait.Problems
	left, looked, wasWell := r.FinalSoak, r.elapsed(), r.elapsed()
	end := time.Now().Add(left)
	err := wait.Until(ctx, 0, func(ctx context.Context) (wait.Problems, error) {
		problems, patience, err := r.lookAtSoak(ctx)
		if err != nil {
			return nil, err
		}
		now := r.elapsed()
		if len(problems) == 0 {
			left, wasWell = left-(now-looked), now
		} else {
			end = time.Now().Add(left)
		}
		looked = now
		switch {
		case len(problems) > 0 && now-wasWell >= patience:
			failed = problems
			return nil, nil
		case len(problems) > 0:
		case left <= 0:
			return nil, nil
		default:
			problems = wait.Problems{{Code: gate.Soaking, Object: "The final soak", Cause: "lasts until " + end.UTC().Format(time.RFC3339)}}
		}
		r.say(ctx, Event{Doing: "The old nodes are empty, and stay whole", Waiting: problems, EventReason: "FinalSoak"})
		return problems, nil
	})
	if err != nil || len(failed) == 0 {
		return err
	}
	if r.stop.Requested() && !r.stop.Aborts() {
		return r.stopped()
	}
	r.failedAsAWhole = true
	r.failedOn = slices.DeleteFunc(slices.Clone(failed), func(problem wait.Problem) bool { return problem.Source.Node == "" })
	r.noteFailure("The final soak has failed", gate.Verdict{Gate: finalSoakGate, Problems: failed})
	return r.failure
}

func (r *run) growNewGroup(ctx context.Context) error {
	if r.NewGroup == nil {
		return nil
	}
	return wait.Fail("Cannot grow the new group", wait.Until(ctx, r.GateTimeout, func(ctx context.Context) (wait.Problems, error) {
		if err := r.poll(ctx); err != nil {
			return nil, err
		}
		return r.NewGroup.Grow(ctx, r.nodes, true)
	}))
}

// lookAtSoak returns what is amiss, and for how long that may be so.
func (r *run) lookAtSoak(ctx context.Context) (_ wait.Problems, patience time.Duration, _ error) {
	if err := r.poll(ctx); err != nil {
		return nil, 0, err
	}
	if r.stop.Requested() {
		return wait.Problems{r.stop.Problem()}, 0, nil
	}
	view := r.roll.View()
	if firing := gate.Firing(ctx, view, r.roll.Gates); !firing.Passed() {
		return firing.Problems, 0, nil
	}
	watched, err := r.newPass(ctx).WatchRenewed(ctx)
	if err != nil {
		return nil, 0, err
	}
	if watched.Problems.Has(health.WorkloadFails) || watched.Problems.Has(health.DaemonSetFails) {
		return watched.Problems, min(crashPatience, r.GateTimeout), nil
	}
	checked, err := r.roll.CheckCluster(ctx, view, gate.Subject{Nodes: r.nodes, InFlight: r.passed.Nodes()})
	return slices.Concat(watched.Problems, checked.Problems), r.GateTimeout, err
}

// noteArrived also finds what a run has moved that was stopped or killed.
func (r *run) noteArrived(ctx context.Context) error {
	if r.NewGroup == nil {
		return nil
	}
	isNew, arrived, ready := r.newPass(ctx).NewNodes(), sets.New[drain.Workload](), map[drain.Workload]int{}
	err := r.cluster.FollowPods(ctx, func(pod *corev1.Pod) {
		workload := drain.WorkloadOf(pod)
		if !r.isWorking(pod) || workload.Kind != drain.Deployment && workload.Kind != drain.StatefulSet || workload.APIVersion != "" {
			return
		}
		ready[workload]++
		if isNew.Has(pod.Spec.NodeName) {
			arrived.Insert(workload)
		}
	})
	r.arrived = nil
	for workload := range arrived {
		workload.Ready = ready[workload]
		r.arrived = append(r.arrived, workload)
	}
	return err
}
