package evacuate

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Retreat moves workloads back off a node that has failed and is held.
type Retreat struct {
	*drain.Drainer
	// Kept are the pods that are left running until the node is terminated. Their replacements serve already.
	Kept map[types.UID]*corev1.Pod

	evacuation *evacuation
	// excluded is when the node got the label that takes it out of its load balancers.
	excluded time.Time
}

// StartMovingBack makes only reads.
func (v *Evacuator) StartMovingBack(ctx context.Context, node kube.NodeRef, options Options) (*Retreat, error) {
	r := &Retreat{Kept: map[types.UID]*corev1.Pod{}, evacuation: &evacuation{Evacuator: v, Options: options, client: v.Client, node: node}}
	if err := r.evacuation.readServices(ctx); err != nil {
		return nil, err
	}
	found, err := v.forecastAnew(ctx, options.Request)
	r.Drainer = drain.Start(v.Client, options.Drain, found.Plan, &v.turns)
	r.HandOver = r.handOver
	return r, err
}

// handOver keeps a pod that a load balancer reaches through its own node, until an old node gets those requests instead.
// It does not wait for the deregistration delay, since the node has failed.
func (r *Retreat) handOver(ctx context.Context, pod *corev1.Pod) (keep bool, _ wait.Problems, _ error) {
	e := r.evacuation
	e.excluding.Lock()
	defer e.excluding.Unlock()
	registrations, err := e.Balancers.Registrations(ctx, e.Instance)
	if err != nil {
		return true, nil, err
	}
	needs := func(registration balancer.Registration) bool { return registration.MayNeed(pod) }
	cannotBeRead := e.servesLocally(pod) && !slices.ContainsFunc(registrations, needs)
	healthy := slices.DeleteFunc(registrations, func(registration balancer.Registration) bool { return !registration.IsHealthy() })
	byGroup, byController := false, cannotBeRead
	for _, registration := range healthy {
		byGroup = byGroup || registration.IsOwn() && needs(registration)
		byController = byController || !registration.IsOwn() && needs(registration)
	}
	// The label takes the node out of all of a controller's sets.
	affected := slices.DeleteFunc(healthy, func(registration balancer.Registration) bool {
		return !needs(registration) && (registration.IsOwn() || !byController)
	})
	if problems, err := r.onlyHeldAreHealthy(ctx, affected); err != nil || len(problems) > 0 {
		return true, problems, err
	}
	if byController && r.excluded.IsZero() {
		if err := e.Marker.Set(ctx, e.client, e.node, drain.LeaveLoadBalancers); err != nil {
			return true, nil, err
		}
		r.excluded = time.Now()
	}
	if byController && time.Since(r.excluded) < e.Balancers.Delay { // the controller may be among what has failed
		return true, delaying(e.node.Name), nil
	}
	if byGroup && e.Terminates {
		r.Kept[pod.UID] = pod
		return true, nil, nil
	}
	return false, nil, nil
}

func (r *Retreat) onlyHeldAreHealthy(ctx context.Context, registrations []balancer.Registration) (wait.Problems, error) {
	if len(registrations) == 0 {
		return nil, nil
	}
	nodes, err := r.evacuation.client.FollowNodes(ctx)
	held := sets.New[string]()
	for _, node := range nodes {
		if drain.IsHeld(node) {
			held.Insert(balancer.InstanceOf(node))
		}
	}
	return r.evacuation.lastBeside(held, registrations), err
}
