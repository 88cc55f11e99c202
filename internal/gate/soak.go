package gate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Soaking is the code of a soak that is under way. It ends by itself, so no timeout runs meanwhile.
const Soaking wait.Code = "soaking"

// Soak asks that no container on the replacement restarts or runs out of memory for a period, unless it did so before.
// Where no node stands in for the old one, it asks that of the evicted workloads.
func Soak(period time.Duration) Definition {
	return Definition{Name: "soak", Argument: period.String()}
}

// Soaks reports whether the definitions ask for a soak of any kind.
func Soaks(definitions []Definition) bool {
	return slices.ContainsFunc(definitions, func(definition Definition) bool {
		return slices.Contains([]string{Soak(0).Name, canarySoakGate, movedSoakGate}, definition.Name)
	})
}

type containerID struct {
	pod  types.UID
	name string
}

func soak() Gate {
	return Gate{Name: Soak(0).Name, At: AfterMove, New: func(argument string) Check {
		period, err := time.ParseDuration(argument)
		if err != nil {
			return unusable(Definition{Name: Soak(0).Name, Argument: argument})
		}
		return (&soaker{period: period}).check
	}}
}

type soaker struct {
	period      time.Duration
	end, looked time.Time
	baseline    map[containerID]corev1.ContainerStatus
}

func (s *soaker) check(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
	if !subject.Moved || subject.Node == nil && len(subject.Workloads) == 0 {
		return nil, nil
	}
	if subject.Skipped && s.baseline != nil && s.looked.Before(s.end) { // time in which a signal gave no answer proves nothing
		s.end = s.end.Add(time.Since(s.looked))
	}
	s.looked = time.Now()
	over := s.baseline != nil && s.looked.After(s.end)
	pods, err := soakingPods(ctx, cluster, subject)
	if err != nil {
		return nil, err
	}
	statuses := map[containerID]corev1.ContainerStatus{}
	var trouble wait.Problems
	for _, pod := range pods {
		for _, status := range kube.ContainerStatuses(pod) {
			id := containerID{pod.UID, status.Name}
			statuses[id] = status
			cause := crashed(s.baseline[id], status)
			if s.baseline != nil && cause != "" && !slices.Contains(subject.Crashing, health.CrashKey(pod, status.Name, subject.OldName)) {
				trouble = append(trouble, crashedInSoak(pod, status, cause))
			}
		}
	}
	if len(trouble) > 0 || over {
		return nil, Fails(trouble)
	}
	if s.baseline == nil {
		s.baseline, s.end = statuses, time.Now().Add(s.period)
	}
	return soaking(subject, s.end), nil
}

func soaking(subject Subject, end time.Time) wait.Problems {
	what := "the workloads from node " + subject.OldName
	if subject.Node != nil {
		what = "node " + subject.Node.Name
	}
	return wait.Problems{{Code: Soaking, Object: "The soak of " + what, Cause: "lasts until " + end.UTC().Format(time.RFC3339)}}
}

func crashedInSoak(pod *corev1.Pod, status corev1.ContainerStatus, cause string) wait.Problem {
	return wait.Problem{
		Code: "container_crashed", Object: fmt.Sprintf("Container %s of pod %s on node %s", status.Name, kube.Key(pod), pod.Spec.NodeName),
		Cause: cause + " during the soak" + kube.LastExit(status), Source: kube.SourceOf(pod),
		Remedy: "Fix the workload or the new node's image, then apply again to continue.",
	}
}

func soakingPods(ctx context.Context, cluster Cluster, subject Subject) (pods []*corev1.Pod, err error) {
	if subject.Node != nil {
		pods, err = cluster.PodsOn(ctx, subject.Node.Name)
		return slices.DeleteFunc(pods, subject.Ignore.HasPod), err
	}
	names := map[string][]string{}
	for _, workload := range subject.Workloads {
		names[workload.Namespace] = append(names[workload.Namespace], workload.Name)
	}
	for _, namespace := range slices.Sorted(maps.Keys(names)) {
		err := cluster.VisitPods(ctx, namespace, "", func(pod *corev1.Pod) {
			if slices.Contains(names[namespace], drain.WorkloadOf(pod).Name) && !subject.Ignore.HasPod(pod) {
				pods = append(pods, pod)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return pods, nil
}

func crashed(before, now corev1.ContainerStatus) string {
	outOfMemory := func(state corev1.ContainerState) bool {
		return state.Terminated != nil && state.Terminated.Reason == "OOMKilled"
	}
	restarted := now.RestartCount > before.RestartCount
	switch {
	case restarted && outOfMemory(now.LastTerminationState), outOfMemory(now.State) && !outOfMemory(before.State):
		return "was killed for lack of memory"
	case restarted:
		return "restarted"
	}
	return ""
}
