// Package evacuate empties nodes, for rollouts, migrations and both guards: it cordons a node, takes it out of its load
// balancers, counts the workloads that must recover, drains it and waits for its volumes.
package evacuate

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// DefaultLoadBalancerDelay is how long a load balancer gets to drop a node, where its targets cannot be read.
const DefaultLoadBalancerDelay = 30 * time.Second

// Delaying is the code of that wait. It ends by itself, so no timeout runs meanwhile.
const Delaying wait.Code = "load_balancer_delay"

// Balancers names the load balancers that still send one node requests. Where no Service has a node port, no controller's does.
type Balancers func(ctx context.Context, nodePorts bool) ([]string, error)

// Options say how a node is emptied.
type Options struct {
	Marker            drain.Marker
	Drain             drain.Options
	LoadBalancerDelay time.Duration
	// Balancers is nil where the targets cannot be read.
	Balancers Balancers
}

// Evacuation empties one node in two steps. Neither blocks: each does what it can, and returns what it still waits for.
// The caller records the workloads between the two.
type Evacuation interface {
	// Prepare cordons the node and lets the load balancers drop it. Then it returns the workloads on it.
	Prepare(ctx context.Context) ([]drain.Workload, wait.Problems, error)
	// Evict is done once the pods have left and their volumes are detached.
	Evict(ctx context.Context) (wait.Problems, error)
}

// Start makes no call.
func Start(lease *kube.Lease, node kube.NodeRef, options Options) Evacuation {
	return &evacuation{client: lease.Client, node: node, Options: options, drain: drain.Start(lease.Client, node, options.Drain)}
}

type evacuation struct {
	Options
	client *kube.Client
	node   kube.NodeRef
	drain  wait.Check

	// cordoned is zero before the first step has got that far.
	cordoned time.Time
	// balanced and nodePorts are what the cluster's Services have, and wasTarget whether Balancers ever named one.
	balanced, nodePorts, wasTarget bool
}

func (e *evacuation) cordon(ctx context.Context) error {
	return e.Marker.Set(ctx, e.client, e.node, drain.Cordon, drain.LeaveLoadBalancers)
}

func (e *evacuation) Prepare(ctx context.Context) ([]drain.Workload, wait.Problems, error) {
	if e.cordoned.IsZero() {
		err := kube.Visit(ctx, "Services", e.client.CoreV1().Services("").List, metav1.ListOptions{}, func(service *corev1.Service) {
			e.balanced = e.balanced || len(service.Status.LoadBalancer.Ingress) > 0
			e.nodePorts = e.nodePorts || service.Spec.Type == corev1.ServiceTypeNodePort || service.Spec.Type == corev1.ServiceTypeLoadBalancer
		})
		if err == nil {
			err = e.cordon(ctx)
		}
		if err != nil {
			return nil, nil, err
		}
		e.cordoned = time.Now()
	}
	if problems, err := e.stillBalanced(ctx); err != nil || len(problems) > 0 {
		return nil, problems, err
	}
	workloads, err := drain.WorkloadsOn(ctx, e.client, e.node.Name)
	return workloads, nil, err
}

// stillBalanced waits for the node's targets to go where they can be read, and otherwise, if the cluster has a load
// balancer at all, for a fixed time.
func (e *evacuation) stillBalanced(ctx context.Context) (problems wait.Problems, err error) {
	var balancers []string
	if e.Balancers != nil {
		balancers, err = e.Balancers(ctx, e.nodePorts)
	}
	for _, balancer := range balancers {
		e.wasTarget, problems = true, append(problems, wait.Problem{
			Code: "still_a_target", Object: "Node " + e.node.Name, Cause: "is still a target of " + balancer,
			Remedy: "Check the load balancer's controller, or raise drain.timeout above its deregistration delay, then run again.",
		})
	}
	if e.balanced && !e.wasTarget && time.Since(e.cordoned) < e.LoadBalancerDelay {
		problems = wait.Problems{{Code: Delaying, Object: "Node " + e.node.Name, Cause: "is waiting out drain.load_balancer_delay"}}
	}
	return problems, err
}

// Evict cordons again, since its caller may go on to terminate the node.
func (e *evacuation) Evict(ctx context.Context) (wait.Problems, error) {
	if err := e.cordon(ctx); err != nil {
		return nil, err
	}
	return e.drain(ctx)
}
