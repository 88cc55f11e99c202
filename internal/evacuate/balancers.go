package evacuate

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// DefaultLoadBalancerDelay is how long a load balancer gets to add or drop a target that cannot be read.
const DefaultLoadBalancerDelay = 30 * time.Second

// balancing is a node's way out of its load balancers.
type balancing struct {
	// balanced means that the cluster has a load balancer, and wasTarget that one was seen to hold the node.
	balanced, wasTarget bool
	local               []*localService
	// excluded is when the node got the label that takes it out.
	excluded time.Time
	// sinceCordon bounds the wait for another node to serve.
	sinceCordon func() time.Duration
	// registrations and leaving are as of the last look. Leaving is empty once the node is out.
	registrations []balancer.Registration
	leaving       wait.Problems
	// keepsPod means that a pod may have been left running for the load balancers of the node's own group.
	keepsPod atomic.Bool
}

func (e *evacuation) readServices(ctx context.Context) error {
	services, err := e.Balancers.Services(ctx)
	if err != nil {
		return err
	}
	nodeSets, err := e.Balancers.NodeSets(ctx)
	if err != nil {
		return err
	}
	e.sinceCordon, e.local = wait.Stopwatch(ctx), nil
	for _, service := range services {
		hasSet := slices.ContainsFunc(nodeSets, func(set balancer.Set) bool { return set.Service != nil && set.Service.UID == service.UID })
		e.balanced = e.balanced || hasSet || hasBalancer(service)
		isLocal := service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal && len(service.Spec.Selector) > 0
		if kube.BalancesLocally(service) || isLocal && hasSet {
			e.local = append(e.local, &localService{Service: service, moved: sets.New[types.UID]()})
		}
	}
	if len(e.local) == 0 { // then the label goes on with the cordon
		e.excluded = time.Now()
	}
	return nil
}

// exclude tells the load balancers' controllers to drop the node. While that is the last to serve a Local Service it
// stays in, and mustMove holds the pods to move ahead of the others.
func (e *evacuation) exclude(ctx context.Context) (problems wait.Problems, mustMove sets.Set[types.UID], err error) {
	if !e.excluded.IsZero() {
		return nil, nil, nil
	}
	e.excluding.Lock()
	defer e.excluding.Unlock()
	if problems, mustMove, err = e.stillNeeded(ctx); err != nil || len(problems) > 0 {
		return problems, mustMove, err
	}
	if err := e.Marker.Set(ctx, e.client, e.node, drain.LeaveLoadBalancers); err != nil {
		return nil, nil, err
	}
	e.excluded = time.Now()
	return nil, nil, nil
}

// Deregistered waits for the node's targets to go where they can be read, and otherwise, if the cluster has a load
// balancer at all, for a fixed time.
func (e *evacuation) Deregistered(ctx context.Context) (wait.Problems, error) {
	registrations, err := e.Balancers.Registrations(ctx, e.Instance)
	if err != nil {
		return nil, err
	}
	e.registrations, e.leaving = registrations, balancer.Leaving(e.node.Name, registrations)
	e.wasTarget = e.wasTarget || len(e.leaving) > 0
	if e.balanced && !e.wasTarget && time.Since(e.excluded) < e.Balancers.Delay {
		e.leaving = delaying(e.node.Name)
	}
	return e.leaving, nil
}

func delaying(node string) wait.Problems {
	return wait.Problems{{Code: balancer.Deregistering, Object: "Node " + node, Cause: "is waiting out drain.load_balancer_delay"}}
}

func hasBalancer(service *corev1.Service) bool { return len(service.Status.LoadBalancer.Ingress) > 0 }

// AwaitDeregistered is Deregistered for the nodes of a group, which leave side by side. The last was excluded no later than since.
// Timeout is for a target that has not begun to drain.
func AwaitDeregistered(ctx context.Context, view balancer.View, nodes []*corev1.Node, since time.Time, timeout time.Duration) error {
	waited := wait.Stopwatch(ctx)
	return wait.Until(ctx, 0, func(ctx context.Context) (problems wait.Problems, _ error) {
		services, err := view.Services(ctx)
		if err != nil {
			return nil, err
		}
		for _, node := range nodes {
			registrations, err := view.Registrations(ctx, balancer.InstanceOf(node))
			if err != nil {
				return nil, err
			}
			problems = append(problems, balancer.Leaving(node.Name, registrations)...)
			if len(registrations) == 0 && slices.ContainsFunc(services, hasBalancer) && time.Since(since) < view.Delay {
				problems = append(problems, delaying(node.Name)...)
			}
		}
		stuck := slices.DeleteFunc(slices.Clone(problems), func(problem wait.Problem) bool { return problem.Code == balancer.Deregistering })
		if waited() >= timeout {
			return problems, stuck.Err()
		}
		return problems, nil
	})
}

// trafficTo leaves out the requests that the node forwards, since those need none of its pods.
func (e *evacuation) trafficTo(pod *corev1.Pod) drain.Traffic {
	if !kube.PodReady(pod) {
		return drain.NoTraffic
	}
	if e.servesLocally(pod) && len(e.leaving) > 0 {
		return drain.UntilDeregistered
	}
	for _, registration := range e.registrations {
		switch {
		case !registration.IsOwn() || !registration.MayNeed(pod):
		case registration.IsHealthy() && e.Terminates:
			e.keepsPod.Store(true)
			return drain.UntilTerminated
		case registration.IsDraining() && !e.keepsPod.Load():
			return drain.UntilDeregistered
		}
	}
	return drain.NoTraffic
}

func (e *evacuation) servesLocally(pod *corev1.Pod) bool {
	return slices.ContainsFunc(e.local, func(service *localService) bool { return balancer.ServesLocally(service.Service, pod) })
}

func (e *evacuation) KeepsPod() bool { return e.keepsPod.Load() }
