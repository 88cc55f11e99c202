package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

type containerID struct {
	pod  types.UID
	name string
}

// soak watches the replacements for the whole period. The first sign of trouble fails it.
func (g *gate) soak(ctx context.Context) error {
	nodes := slices.Concat(g.last.inPlace, g.passed)
	var baseline map[containerID]corev1.ContainerStatus
	var end time.Time
	return wait.Until(ctx, g.Soak+g.GateTimeout, func(ctx context.Context) (wait.Problems, error) {
		over := baseline != nil && time.Now().After(end)
		trouble, err := g.replaced(ctx)
		if err != nil {
			return nil, err
		}
		statuses := map[containerID]corev1.ContainerStatus{}
		for _, node := range nodes {
			pods, err := g.Kube.PodsOn(ctx, node.Name)
			if err != nil {
				return nil, err
			}
			for _, pod := range pods {
				for _, status := range kube.ContainerStatuses(pod) {
					id := containerID{pod.UID, status.Name}
					statuses[id] = status
					if cause := crashed(baseline[id], status); baseline != nil && cause != "" {
						trouble = append(trouble, wait.Problem{
							Object: fmt.Sprintf("Container %s of pod %s on node %s", status.Name, kube.Key(pod), node.Name),
							Cause:  cause + " during the soak", Remedy: "Mend the workload or the new node's image, then apply again to continue.",
						})
					}
				}
			}
		}
		switch {
		case len(trouble) > 0:
			return nil, trouble
		case baseline == nil:
			baseline, end = statuses, time.Now().Add(g.Soak)
		case over:
			return g.recovered(ctx)
		}
		return wait.Problems{{Object: "The soak", Cause: "lasts until " + end.UTC().Format(time.RFC3339)}}, nil
	})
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
