package gate

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Soaking is the code of a soak that is under way. It ends by itself, so no timeout runs meanwhile.
const Soaking wait.Code = "soaking"

// Soak asks that no container on the replacement restarts or runs out of memory for a period.
func Soak(period time.Duration) Definition {
	return Definition{Name: "soak", Argument: period.String()}
}

type containerID struct {
	pod  types.UID
	name string
}

func soak() Gate {
	return Gate{Name: Soak(0).Name, Stage: AfterMove, New: func(argument string) Check {
		period, err := time.ParseDuration(argument)
		if err != nil {
			return unusable(Definition{Name: Soak(0).Name, Argument: argument})
		}
		return (&soaker{period: period}).check
	}}
}

type soaker struct {
	period   time.Duration
	end      time.Time
	baseline map[containerID]corev1.ContainerStatus
}

func (s *soaker) check(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
	if subject.Node == nil {
		return nil, nil
	}
	over := s.baseline != nil && time.Now().After(s.end)
	pods, err := cluster.PodsOn(ctx, subject.Node.Name)
	if err != nil {
		return nil, err
	}
	statuses := map[containerID]corev1.ContainerStatus{}
	var trouble wait.Problems
	for _, pod := range pods {
		for _, status := range kube.ContainerStatuses(pod) {
			id := containerID{pod.UID, status.Name}
			statuses[id] = status
			if cause := crashed(s.baseline[id], status); s.baseline != nil && cause != "" {
				trouble = append(trouble, wait.Problem{
					Code: "container_crashed", Object: fmt.Sprintf("Container %s of pod %s on node %s", status.Name, kube.Key(pod), subject.Node.Name),
					Cause: cause + " during the soak", Remedy: "Fix the workload or the new node's image, then apply again to continue.",
				})
			}
		}
	}
	if len(trouble) > 0 || over {
		return nil, Fails(trouble)
	}
	if s.baseline == nil {
		s.baseline, s.end = statuses, time.Now().Add(s.period)
	}
	return wait.Problems{{
		Code: Soaking, Object: "The soak of node " + subject.Node.Name, Cause: "lasts until " + s.end.UTC().Format(time.RFC3339),
	}}, nil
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
