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

// wave is a pod's turn. Ordinary pods go first, since they may need the critical ones while they stop.
type wave int

const (
	ordinaryWave wave = iota
	criticalWave
	lastWave
)

func (o Options) waveOf(pod *corev1.Pod) wave {
	switch {
	case o.RuleFor(pod.Namespace, pod.Labels).Action == Last:
		return lastWave
	case kube.IsCritical(pod):
		return criticalWave
	}
	return ordinaryWave
}

// patience is how long every pod before a wave must have been refused for that wave to begin anyway. A budget is
// often spent only until a replacement is Ready, and the user has asked for the last wave to be last.
func (o Options) patience(next wave) time.Duration {
	if next == lastWave {
		return o.Timeout / 2
	}
	return min(o.Timeout/4, 10*time.Second)
}

// evictInWaves goes on to the next wave when all that is left is refused, since a later pod may be what holds the budget.
func (d *Drainer) evictInWaves(ctx context.Context, now *look) (left wait.Problems, err error) {
	waves := map[wave][]*corev1.Pod{}
	for _, pod := range now.leaving {
		waves[d.options.waveOf(pod)] = append(waves[d.options.waveOf(pod)], pod)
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
