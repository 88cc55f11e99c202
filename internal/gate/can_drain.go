package gate

import (
	"context"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// CanDrain is the gate that a node must pass to be drained.
const CanDrain = "can_drain"

// canDrain refuses a node that is protected, or whose pods would lose something that the user has not given up.
// It waits for pods that have nowhere to go, since a new node gets its GPUs and some labels late.
func canDrain() Gate {
	check := func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
		found, err := cluster.Forecast(ctx, subject.Drain)
		if err != nil {
			return nil, err
		}
		return found.Unplaced, Fails(slices.Concat(found.Refusals, found.RunnerRefusal))
	}
	return Gate{Name: CanDrain, At: BeforeNode, Always: true, New: func(string) Check { return check }}
}
