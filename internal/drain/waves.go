package drain

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// wave is a pod's turn. Ordinary pods go first, since they may need the critical ones while they stop. Of each kind, those
// that will be down until the node is back go after the others, which may need them in order to start.
type wave int

const (
	ordinaryWave wave = iota
	ordinaryWaitingWave
	criticalWave
	criticalWaitingWave
	lastWave
)

func (d *Drainer) waveOf(pod *corev1.Pod) wave {
	// One that is terminating keeps its wave, or it would hold back the rest of that.
	waits := d.plan.nodeFollows() && d.plan.MayWait.Has(pod.UID) && (kube.PodReady(pod) || pod.DeletionTimestamp != nil)
	switch {
	case d.options.RuleFor(pod.Namespace, pod.Labels).Action == Last:
		return lastWave
	case kube.IsCritical(pod) && waits:
		return criticalWaitingWave
	case kube.IsCritical(pod):
		return criticalWave
	case waits:
		return ordinaryWaitingWave
	}
	return ordinaryWave
}

// patience is how long every pod before a wave must have been refused for that wave to begin anyway. A budget is
// often spent only until a replacement is Ready, and the other waves have more reason to come later than the critical one.
func (o Options) patience(next wave) time.Duration {
	if next == criticalWave {
		return min(o.Timeout/4, 10*time.Second)
	}
	return o.Timeout / 2
}

// evictInWaves goes on to the next wave when all that is left is refused, since a later pod may be what holds the budget.
func (d *Drainer) evictInWaves(ctx context.Context, now *look) (left wait.Problems, err error) {
	waves := map[wave][]*corev1.Pod{}
	for _, pod := range now.leaving {
		turn := d.waveOf(pod)
		waves[turn] = append(waves[turn], pod)
	}
	order := slices.Sorted(maps.Keys(waves))
	for i, turn := range order {
		problems, err := d.removeAll(ctx, waves[turn], now)
		left = append(left, problems...)
		if err != nil || i == len(order)-1 || slices.ContainsFunc(problems, func(p wait.Problem) bool { return !isRefusal(p) }) {
			delete(d.refusedSince, turn)
			return left, err
		}
		if _, known := d.refusedSince[turn]; !known {
			d.refusedSince[turn] = d.elapsed()
		}
		if d.elapsed()-d.refusedSince[turn] < d.options.patience(order[i+1]) {
			break
		}
	}
	return left, nil
}
