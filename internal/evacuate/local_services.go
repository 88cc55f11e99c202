package evacuate

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// localService has externalTrafficPolicy: Local, so only a node that runs one of its pods can serve it.
type localService struct {
	*corev1.Service
	// moved are the pods that were picked to go first.
	moved sets.Set[types.UID]
}

// endpoints are a Service's pods, seen from one node.
type endpoints struct {
	// here are Ready on the node, and movable those of them that a drain evicts.
	here, movable []*corev1.Pod
	// servedElsewhere means that one is Ready on a node that is in the load balancers.
	servedElsewhere bool
	// onTheirWay means that there are others, which are starting, stopping or about to be moved.
	onTheirWay bool
}

// next decides for a node with a Ready pod of the Service, and no other node that serves it. It adds to the pods that
// move first, and reports whether the node must stay in. The last one moves only if no other is coming, or none came in time.
func (s *localService) next(found endpoints, overdue bool) (stay bool) {
	switch {
	case overdue:
		for _, pod := range found.movable {
			s.moved.Insert(pod.UID)
		}
		return len(found.movable) > 0
	case s.moved.Len() == 0 && len(found.movable) > 0 && (len(found.here) > 1 || !found.onTheirWay):
		s.moved.Insert(found.movable[0].UID)
	}
	return s.moved.Len() > 0 || found.onTheirWay
}

// stillNeeded says which Local Services only this node serves.
func (e *evacuation) stillNeeded(ctx context.Context) (problems wait.Problems, mustMove sets.Set[types.UID], err error) {
	pods, err := e.client.PodsOn(ctx, e.node.Name)
	if err != nil {
		return nil, nil, err
	}
	mustMove, handedOver := sets.New[types.UID](), false
	for _, service := range e.local {
		selector := labels.ValidatedSetSelector(service.Spec.Selector)
		if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			return pod.Namespace == service.Namespace && kube.PodReady(pod) && selector.Matches(labels.Set(pod.Labels))
		}) {
			continue
		}
		found, err := e.endpointsOf(ctx, service.Service)
		if err != nil {
			return nil, nil, err
		}
		if handedOver = handedOver || found.servedElsewhere; !found.servedElsewhere && service.next(found, e.sinceCordon() > e.Drain.Timeout/2) {
			mustMove = mustMove.Union(service.moved)
			problems = append(problems, wait.Problem{
				Code: "last_serving_node", Object: "Node " + e.node.Name,
				Cause:  "is the last that serves Service " + kube.Key(service) + ", and stays in its load balancer until a pod is Ready elsewhere",
				Remedy: "Make room for that Service's pods on another node, then apply again to continue.",
			})
		}
	}
	if len(problems) == 0 && handedOver {
		problems, err = e.lastHealthyTarget(ctx)
	}
	return problems, mustMove, err
}

func (e *evacuation) endpointsOf(ctx context.Context, service *corev1.Service) (found endpoints, err error) {
	pods, err := e.client.Pods(ctx, service.Namespace, metav1.ListOptions{LabelSelector: labels.Set(service.Spec.Selector).String()})
	for _, pod := range pods {
		switch rule := e.Drain.RuleFor(pod.Namespace, pod.Labels); {
		case kube.PodFinished(pod), found.servedElsewhere:
		case !kube.PodReady(pod):
			found.onTheirWay = true
		case pod.Spec.NodeName == e.node.Name:
			if found.here = append(found.here, pod); drain.Evictable(pod) && rule.Evicts() {
				found.movable = append(found.movable, pod)
			}
		default:
			node, err := e.client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
			if err := kube.IgnoreNotFound("read node "+pod.Spec.NodeName, err); err != nil {
				return found, err
			}
			found.servedElsewhere = err == nil && !drain.LeaveLoadBalancers.IsOn(node)
			found.onTheirWay = found.onTheirWay || node.Spec.Unschedulable
		}
	}
	return found, err
}

// lastHealthyTarget waits for the load balancer's own health checks, which pass some time after a pod is Ready.
func (e *evacuation) lastHealthyTarget(ctx context.Context) (wait.Problems, error) {
	registrations, err := e.Balancers.Registrations(ctx, e.Instance)
	registrations = slices.DeleteFunc(registrations, func(r balancer.Registration) bool { return r.IsOwn() || !r.IsHealthy() })
	if err != nil || len(registrations) == 0 {
		return nil, err
	}
	// A machine that has been told to leave shows as healthy for a while longer.
	leaving := sets.New[string]()
	err = kube.Visit(ctx, "nodes", e.client.CoreV1().Nodes().List, metav1.ListOptions{LabelSelector: corev1.LabelNodeExcludeBalancers},
		func(node *corev1.Node) { leaving.Insert(balancer.InstanceOf(node)) })
	return e.lastBeside(leaving, registrations), err
}

// lastBeside names the sets whose other healthy targets are all among some instances that are leaving.
func (e *evacuation) lastBeside(leaving sets.Set[string], registrations []balancer.Registration) (problems wait.Problems) {
	for _, registration := range registrations {
		if leaving.HasAll(registration.HealthyBeside(e.Instance)...) {
			problems = append(problems, wait.Problem{
				Code: "last_healthy_target", Object: "Node " + e.node.Name, Cause: "is the only healthy target of " + registration.String(),
				Remedy: "Find out why the new nodes fail the load balancer's health check, then apply again to continue.",
			})
		}
	}
	return problems
}
