package drain

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Turns has the drains of one run take turns at each workload, so that no two count on each other's pod. The zero value is ready.
type Turns struct{ locks sync.Map }

func (t *Turns) take(workload Workload) (done func()) {
	stored, _ := t.locks.LoadOrStore(workload.Identity(), &wait.Mutex{})
	lock := stored.(*wait.Mutex)
	lock.Lock()
	return lock.Unlock
}

// group is one workload's part of a drain.
type group struct {
	client   *kube.Client
	turns    *Turns
	targets  Targets
	workload Workload
	// mustRecover means that the workload is among those of the drain.
	mustRecover bool
	// labelsAreFixed means that admission has refused to let one of its pods out of its ReplicaSet.
	labelsAreFixed bool
	// admittedAhead means that it has admitted a successor before the first eviction, and is not asked again.
	admittedAhead bool
	surge
	// evictedAt is when a Ready pod was last evicted, by Drainer.elapsed. It is zero until one is.
	evictedAt time.Duration
	// pods and seen are those of the present pass. Seen is nil until the status is needed.
	pods []*corev1.Pod
	seen *WorkloadStatus
	// endTurn is nil until then too.
	endTurn func()
}

// status reads the workload once in a pass. No other drain does so until that is over.
func (g *group) status(ctx context.Context) (WorkloadStatus, error) {
	if g.endTurn == nil {
		g.endTurn = g.turns.take(g.workload)
	}
	if g.seen == nil {
		status, err := g.workload.Status(ctx, g.client, g.targets)
		if err != nil {
			return status, err
		}
		g.seen = &status
	}
	return *g.seen, nil
}

func (g *group) endPass() {
	if g.endTurn != nil {
		g.endTurn()
	}
	g.endTurn = nil
}

func (g *group) noteEviction(pod *corev1.Pod) {
	if g.seen != nil {
		g.seen = new(g.seen.without(pod))
	}
}

// awaitsSuccessor reports that this drain has left the workload short, and that the new pod does not lack a node.
func (g *group) awaitsSuccessor(status WorkloadStatus) bool {
	_, unschedulable := longestUnschedulable(status)
	return g.evictedAt > 0 && unschedulable == 0 && status.Available("", time.Now()) < min(g.workload.Ready, status.Desired)
}

func (g *group) noteRelease(pod *corev1.Pod) {
	g.noteEviction(pod)
	g.seen.Released = append(g.seen.Released, pod)
}

// inEvictionOrder takes first the pods that are released, and then those that are not Ready, from the lowest ordinal up. The others go from
// the highest down. That is since a StatefulSet makes no pod behind one that is not Ready.
func inEvictionOrder(a, b *corev1.Pod) int {
	place := func(pod *corev1.Pod) int {
		if kube.PodReady(pod) {
			return math.MaxInt - Ordinal(pod)
		}
		return Ordinal(pod)
	}
	return cmp.Or(cmp.Compare(b.Labels[releasedLabel], a.Labels[releasedLabel]), cmp.Compare(place(a), place(b)))
}

// eachPod takes workloads side by side, and the pods of each one by one.
func (d *Drainer) eachPod(
	ctx context.Context, pods []*corev1.Pod, workloads []Workload, take func(context.Context, *corev1.Pod, *group) (wait.Problems, error),
) (wait.Problems, error) {
	var groups []*group
	for _, pod := range pods {
		g := d.groupOf(pod, workloads)
		if !slices.Contains(groups, g) {
			g.pods, g.seen = nil, nil
			groups = append(groups, g)
		}
		g.pods = append(g.pods, pod)
	}
	return wait.Gather(ctx, groups, func(ctx context.Context, g *group) (problems wait.Problems, _ error) {
		defer g.endPass()
		slices.SortStableFunc(g.pods, inEvictionOrder)
		for _, pod := range g.pods {
			found, err := take(ctx, pod, g)
			if err != nil {
				return nil, err
			}
			problems = append(problems, found...)
		}
		return problems, nil
	})
}

func (d *Drainer) groupOf(pod *corev1.Pod, workloads []Workload) *group {
	workload := cmp.Or(WorkloadOf(pod), Workload{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name})
	i := slices.IndexFunc(workloads, func(w Workload) bool { return w.Owns(pod) })
	if i >= 0 {
		workload = workloads[i]
	}
	key := workload.Identity()
	if d.groups[key] == nil {
		d.groups[key] = &group{client: d.client, turns: d.turns, targets: d.options.Targets}
	}
	if d.plan.MayWait.Has(pod.UID) {
		d.mayWait.Store(key, true)
	}
	g := d.groups[key]
	g.workload, g.mustRecover = workload, i >= 0
	return g
}
