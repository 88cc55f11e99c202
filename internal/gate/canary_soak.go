package gate

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	canarySoakGate = "canary_soak"
	movedSoakGate  = "moved_soak"
)

// warmUpPeriods is how long a workload may be unsteady on a new node, where its caches are cold.
const warmUpPeriods = 4

// CanarySoak watches the DaemonSets on a pool's first new node, and the first pods that move to the pool. One restart of a
// container begins it again, since many restart once on a new node, and a second fails it. So does a pod that stops
// serving, which fails it only if that goes on for several periods.
func CanarySoak(period time.Duration) Definition {
	return Definition{Name: canarySoakGate, Argument: period.String()}
}

// MovedSoak is CanarySoak for pods that reach the canary from the next node, before that is given up.
func MovedSoak(period time.Duration) Definition {
	return Definition{Name: movedSoakGate, Argument: period.String()}
}

func briefSoak(name string, moment Moment) Gate {
	return Gate{Name: name, At: moment, Watches: true, New: func(argument string) Check {
		period, err := time.ParseDuration(argument)
		if err != nil {
			return unusable(Definition{Name: name, Argument: argument})
		}
		return (&canarySoaker{period: period, first: map[containerID]int32{}, last: map[containerID]int32{}, unsteadySince: map[string]time.Time{}}).check
	}}
}

type canarySoaker struct {
	period time.Duration
	// end is zero until the soak has begun.
	end, looked time.Time
	// first and last are restart counts: as each container was first seen Ready, and at the last look.
	first, last map[containerID]int32

	here, elsewhere interruptions
	// These two go by revision.
	unsteadySince map[string]time.Time
	excused       []string
}

func (s *canarySoaker) check(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
	if !subject.Moved {
		return nil, nil
	}
	if subject.Soaked {
		subject.Node = nil
	}
	pods, siblings, err := canaryPods(ctx, cluster, subject)
	if err != nil || subject.Node == nil && len(pods) == 0 && s.end.IsZero() {
		return nil, err
	}
	now := time.Now()
	restarted, trouble := s.countRestarts(pods, subject)
	interrupted, unsteady := s.findInterruptions(pods, siblings, subject, now)
	switch {
	case len(trouble) > 0 || len(unsteady) > 0:
		return nil, Fails(append(trouble, unsteady...))
	case restarted, interrupted, s.end.IsZero():
		s.end = now.Add(s.period)
	case subject.Skipped && s.looked.Before(s.end): // time in which something was amiss proves nothing
		s.end = s.end.Add(now.Sub(s.looked))
	}
	s.looked = now
	if now.After(s.end) {
		return nil, nil
	}
	return soaking(subject, s.end), nil
}

// countRestarts leaves out those from before a pod was Ready, when it may have waited for something that was moving too.
func (s *canarySoaker) countRestarts(pods []*corev1.Pod, subject Subject) (restarted bool, trouble wait.Problems) {
	for _, pod := range pods {
		for _, status := range kube.ContainerStatuses(pod) {
			id := containerID{pod.UID, status.Name}
			_, watched := s.first[id]
			if !watched && (subject.Skipped || !kube.PodReady(pod)) || slices.Contains(subject.Crashing, health.CrashKey(pod, status.Name, subject.OldName)) {
				continue
			}
			if !watched {
				s.first[id], s.last[id] = status.RestartCount, status.RestartCount
			}
			restarted = restarted || status.RestartCount > s.last[id]
			s.last[id] = status.RestartCount
			if status.RestartCount > s.first[id]+1 {
				trouble = append(trouble, crashedInSoak(pod, status, "restarted twice"))
			}
		}
	}
	return restarted, trouble
}

// findInterruptions excuses a pod that was no steadier before the roll, and a revision that is interrupted on other nodes too.
func (s *canarySoaker) findInterruptions(pods, siblings []*corev1.Pod, subject Subject, now time.Time) (interrupted bool, trouble wait.Problems) {
	if subject.Skipped && s.here.known == nil { // a pod may need one that has yet to recover
		return false, nil
	}
	for _, found := range s.elsewhere.look(siblings) {
		s.excused = append(s.excused, kube.Revision(found.pod))
	}
	for _, found := range s.here.look(pods) {
		revision := kube.Revision(found.pod)
		crashedBefore := slices.ContainsFunc(found.pod.Spec.Containers, func(container corev1.Container) bool {
			return slices.Contains(subject.Crashing, health.CrashKey(found.pod, container.Name, subject.OldName))
		})
		if crashedBefore || slices.Contains(subject.Before.Unsteady, revision) || slices.Contains(s.excused, revision) {
			continue
		}
		interrupted = true
		if since, known := s.unsteadySince[revision]; !known {
			s.unsteadySince[revision] = now
		} else if now.Sub(since) > warmUpPeriods*s.period {
			trouble = append(trouble, found.problem(s.period))
		}
	}
	return interrupted, trouble
}

// canaryPods returns those that soak, and the moved workloads' other pods.
func canaryPods(ctx context.Context, cluster Cluster, subject Subject) (pods, siblings []*corev1.Pod, err error) {
	if subject.Node != nil {
		pods, err = cluster.PodsOn(ctx, subject.Node.Name)
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !kube.IsDaemonPod(pod) })
	}
	if err != nil || subject.IsUnproven == nil {
		return slices.DeleteFunc(pods, subject.Ignore.HasPod), nil, err
	}
	moved, err := wait.Collect(ctx, subject.Workloads, func(ctx context.Context, w drain.Workload) ([]*corev1.Pod, error) {
		status, err := cluster.WorkloadStatus(ctx, w)
		return status.Pods, err
	})
	for _, pod := range moved {
		if subject.IsUnproven(pod.Spec.NodeName) {
			pods = append(pods, pod)
		} else {
			siblings = append(siblings, pod)
		}
	}
	return slices.DeleteFunc(pods, subject.Ignore.HasPod), siblings, err
}
