// Package evacuate empties nodes, for rollouts, migrations and both guards: it cordons a node, takes it out of its load
// balancers, counts the workloads that must recover, drains it and waits for its volumes.
package evacuate

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Options say how a node is emptied.
type Options struct {
	// Request is for this one node.
	forecast.Request
	Balancers balancer.View
	// Instance is the node's, and Terminates means that the caller goes on to terminate it.
	Instance   string
	Terminates bool
}

// Evacuation empties one node in two steps. Neither blocks: each does what it can, and returns what it still waits for.
// The caller records the workloads between the two.
type Evacuation interface {
	// Prepare cordons the node, tells its load balancers to drop it, and returns the workloads on it.
	Prepare(ctx context.Context) ([]drain.Workload, error)
	// Evict is done once the pods have left and their volumes are detached. It keeps the recorded workloads serving.
	Evict(ctx context.Context, workloads []drain.Workload) (wait.Problems, error)
	// Deregistered is done once the load balancers that can drop a running node have done so.
	Deregistered(ctx context.Context) (wait.Problems, error)
	// KeepsPod reports that Evict has work left for when the node's own group drops it.
	KeepsPod() bool
	// Waits reports a workload with a pod that can only wait for the node, or for its replacement.
	Waits(status drain.WorkloadStatus) bool
}

// Evacuator starts the evacuations of one run.
type Evacuator struct {
	// Client is that of a run which holds the Lease.
	Client     *kube.Client
	Forecaster *forecast.Forecaster

	// excluding has nodes leave their load balancers one at a time, so that no two count on each other.
	excluding wait.Mutex
	turns     drain.Turns
}

// Start makes no call.
func (v *Evacuator) Start(node kube.NodeRef, options Options) Evacuation {
	return &evacuation{Evacuator: v, Options: options, client: v.Client, node: node}
}

type evacuation struct {
	*Evacuator
	Options
	client *kube.Client
	node   kube.NodeRef
	// drainer is nil until the node is cordoned.
	drainer *drain.Drainer
	balancing
}

func (e *evacuation) Prepare(ctx context.Context) ([]drain.Workload, error) {
	if err := e.begin(ctx); err != nil {
		return nil, err
	}
	if _, _, err := e.exclude(ctx); err != nil {
		return nil, err
	}
	return drain.WorkloadsOn(ctx, e.client, e.node.Name, e.Drain)
}

// Evict cordons again, since its caller may go on to terminate the node.
func (e *evacuation) Evict(ctx context.Context, workloads []drain.Workload) (wait.Problems, error) {
	if err := e.begin(ctx); err != nil {
		return nil, err
	}
	node, err := e.cordon(ctx)
	if node == nil {
		return nil, err
	}
	problems, mustMove, err := e.exclude(ctx)
	if err != nil {
		return nil, err
	}
	if len(problems) > 0 {
		moving, err := e.drainer.Move(ctx, node, workloads, mustMove)
		return append(problems, moving...), err
	}
	leaving, err := e.Deregistered(ctx)
	if err != nil {
		return nil, err
	}
	problems, err = e.drainer.Pass(ctx, node, workloads)
	if problems.Has(drain.AwaitsBalancer) {
		problems = slices.Concat(leaving, problems)
	}
	return problems, err
}

func (e *evacuation) Waits(status drain.WorkloadStatus) bool {
	return e.drainer != nil && e.drainer.Waiting(status, e.node.Name) > 0
}

// cordon returns nil for a node that is gone. It takes the place of a hold, which would keep DaemonSet pods off too.
func (e *evacuation) cordon(ctx context.Context) (*corev1.Node, error) {
	return e.client.EditedNode(ctx, e.node, func(node *corev1.Node) {
		drain.LiftHold(node)
		e.Marker.Adding(drain.Cordon, drain.Repels)(node)
		if !e.excluded.IsZero() {
			e.Marker.Adding(drain.LeaveLoadBalancers)(node)
		}
	})
}

func (e *evacuation) begin(ctx context.Context) error {
	if e.drainer != nil {
		return nil
	}
	err := e.readServices(ctx)
	if err == nil {
		_, err = e.cordon(ctx)
	}
	if err != nil {
		return err
	}
	found, err := e.forecastAnew(ctx, e.Request)
	if err != nil {
		return err
	}
	// A pod may have brought data to the node between the last check and the cordon, and its eviction would hide that.
	if found.Refusals.Has(forecast.LocalVolume) {
		return found.Refusals
	}
	err = wait.Each(ctx, found.WithoutHostname, func(ctx context.Context, node kube.NodeRef) error {
		return e.client.EditNode(ctx, node, func(node *corev1.Node) {
			if node.Spec.Unschedulable {
				e.Marker.Adding(drain.NoHostname)(node)
			}
		})
	})
	if err == nil {
		e.drainer = drain.Start(e.client, e.Drain, found.Plan, &e.turns)
		e.drainer.Traffic = e.trafficTo
	}
	return err
}

// forecastAnew reads the cluster again, since pods may have come, and other nodes may have been cordoned.
func (v *Evacuator) forecastAnew(ctx context.Context, request forecast.Request) (forecast.Forecast, error) {
	v.Forecaster.Forget()
	request.AllNodes = nil
	return v.Forecaster.Forecast(ctx, request)
}
