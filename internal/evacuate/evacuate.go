// Package evacuate empties nodes, for rollouts, migrations and both guards: it cordons a node, takes it out of its load
// balancers, counts the workloads that must recover, drains it and waits for its volumes.
package evacuate

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Options say how a node is emptied.
type Options struct {
	// Request is for this one node.
	forecast.Request
	LoadBalancerDelay time.Duration
	// Balancers is nil where the targets cannot be read.
	Balancers Balancers
}

// Evacuation empties one node in two steps. Neither blocks: each does what it can, and returns what it still waits for.
// The caller records the workloads between the two.
type Evacuation interface {
	// Prepare cordons the node and, unless a pod has to move first, lets the load balancers drop it. Then it returns
	// the workloads on it.
	Prepare(ctx context.Context) ([]drain.Workload, wait.Problems, error)
	// Evict is done once the pods have left and their volumes are detached.
	Evict(ctx context.Context) (wait.Problems, error)
}

// Evacuator starts the evacuations of one run.
type Evacuator struct {
	// Client is that of a run which holds the Lease.
	Client     *kube.Client
	Forecaster *forecast.Forecaster

	// leaving has nodes leave their load balancers one at a time, so that no two count on each other.
	leaving wait.Mutex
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

func (e *evacuation) Prepare(ctx context.Context) ([]drain.Workload, wait.Problems, error) {
	if err := e.begin(ctx); err != nil {
		return nil, nil, err
	}
	if problems, mustMove, err := e.leaveBalancers(ctx); err != nil || len(problems) > 0 && mustMove == nil {
		return nil, problems, err
	}
	workloads, err := drain.WorkloadsOn(ctx, e.client, e.node.Name, e.Drain)
	return workloads, nil, err
}

// Evict cordons again, since its caller may go on to terminate the node.
func (e *evacuation) Evict(ctx context.Context) (wait.Problems, error) {
	if err := e.begin(ctx); err != nil {
		return nil, err
	}
	node, err := e.cordon(ctx)
	if node == nil {
		return nil, err
	}
	problems, mustMove, err := e.leaveBalancers(ctx)
	switch {
	case err != nil:
		return nil, err
	case mustMove != nil:
		moving, err := e.drainer.Move(ctx, node, mustMove)
		return append(problems, moving...), err
	case len(problems) > 0:
		return problems, nil
	}
	return e.drainer.Pass(ctx, node)
}

// cordon returns nil for a node that is gone.
func (e *evacuation) cordon(ctx context.Context) (*corev1.Node, error) {
	if e.excluded.IsZero() {
		return e.client.EditedNode(ctx, e.node, e.Marker.Adding(drain.Cordon))
	}
	return e.client.EditedNode(ctx, e.node, e.Marker.Adding(drain.Cordon, drain.LeaveLoadBalancers))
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
	found, err := e.forecast(ctx)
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
		e.drainer = drain.Start(e.client, e.Drain, found.Plan)
	}
	return err
}

// forecast is empty for a drain that does nothing but evict.
func (e *evacuation) forecast(ctx context.Context) (forecast.Forecast, error) {
	if !e.Drain.StartReplacementsFirst && !e.Drain.DeletesLocalVolumes() {
		pods, err := e.client.PodsOn(ctx, e.node.Name)
		if !slices.ContainsFunc(pods, needsForecast) {
			return forecast.Forecast{}, err
		}
	}
	// Pods may have come until the cordon, and other nodes may have been cordoned along with this one.
	e.Forecaster.Forget()
	e.AllNodes = nil
	return e.Forecaster.Forecast(ctx, e.Request)
}

func needsForecast(pod *corev1.Pod) bool {
	return placement.PodOf(pod).SpreadsByHostname() || len(forecast.HostData(pod)) > 0
}
