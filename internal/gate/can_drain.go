package gate

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// canDrain refuses a node that is protected, or whose pods would lose something that the user has not given up.
func canDrain() Gate {
	check := func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
		forecast, err := cluster.Forecast(ctx, []*corev1.Node{subject.Node}, subject.Drain)
		if err != nil {
			return nil, err
		}
		return nil, Fails(forecast.Refusals)
	}
	return Gate{Name: "can_drain", Stage: BeforeNode, Always: true, New: func(string) Check { return check }}
}
