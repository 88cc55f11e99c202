package drain

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Targets gives, for each set, the nodes that must leave it, by instance.
type Targets map[cloud.TargetSet]map[string]string

// AwaitDeregistration waits until no load balancer sends the nodes requests, and reports whether any did.
func AwaitDeregistration(ctx context.Context, client *cloud.Client, timeout time.Duration, leaving Targets) (bool, error) {
	var seen atomic.Bool
	type watch struct {
		set  cloud.TargetSet
		free bool
	}
	var watches []*watch
	for set := range leaving {
		watches = append(watches, &watch{set: set})
	}
	err := wait.Until(ctx, timeout, func(ctx context.Context) (wait.Problems, error) {
		watches = slices.DeleteFunc(watches, func(w *watch) bool { return w.free })
		return wait.Gather(ctx, watches, func(ctx context.Context, w *watch) (problems wait.Problems, err error) {
			instances, err := client.Targets(ctx, w.set)
			for _, instance := range instances {
				if node := leaving[w.set][instance]; node != "" {
					seen.Store(true)
					problems = append(problems, wait.Problem{
						Object: "Node " + node, Cause: "is still a target of " + w.set.ID,
						Remedy: "Check the load balancer's controller, or raise drain.timeout above its deregistration delay, then run again.",
					})
				}
			}
			w.free = err == nil && len(problems) == 0
			return problems, err
		})
	})
	return seen.Load(), err
}
