package rollout

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/schedule"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Method is one way to renew a node: its steps, and how it sees its machines. No call waits for an effect. Embed Basic for
// the parts that a method has no use for.
type Method interface {
	step.Method
	// Pool groups the nodes that are renewed from the same image. Each pool has its own canary and slots.
	Pool(node selection.Node) string
	// DefaultPace is a pool's while max_surge is unset.
	DefaultPace(maxUnavailable int) schedule.Pace
	// Budget is the pool's own limit on disruptions, at this moment. Nodes holds all of the cluster's.
	Budget(ctx context.Context, pool string, nodes []*corev1.Node) (schedule.Budget, error)
	// IsDone tells a node that needs nothing more of the method, and Skips one that it cannot renew for now.
	IsDone(node *corev1.Node) bool
	Skips(node *corev1.Node) bool

	// Lacks names the permissions that the method needs outside Kubernetes, and does not have.
	Lacks(ctx context.Context) (wait.Problems, error)
	// Refusals finds the nodes that the method cannot renew. It runs at plan, and before a run's first change.
	Refusals(ctx context.Context, cluster *step.Cluster, nodes []selection.Node) (wait.Problems, error)
	// SurgeObstacles says why the node would have to go without a surge.
	SurgeObstacles(ctx context.Context, node selection.Node) (wait.Problems, error)
	// Notices is what else a plan should say of the renewal of these nodes.
	Notices(ctx context.Context, nodes []selection.Node) (wait.Problems, error)

	// Observe gives one Observation for each of a pool's open records. Nodes holds all of the cluster's.
	Observe(ctx context.Context, records []step.Open, nodes []*corev1.Node) ([]step.Observation, error)
	// CleanUp removes what the method has put into the cluster for a record that is closed, stopped, accepted or taken over.
	CleanUp(ctx context.Context, open record.Record) error
	// Leftovers names what CleanUp cannot remove.
	Leftovers(open record.Record) wait.Problems
}

// Marking is a Method with no steps, which only marks nodes for another tool.
type Marking interface {
	// Mark returns what it has done, in words.
	Mark(ctx context.Context, client *kube.Client, node kube.NodeRef) (string, error)
}

// Following is a Method whose pools take a while to show a change.
type Following interface {
	// AwaitTarget returns once an apply can tell which nodes are out of date.
	AwaitTarget(ctx context.Context, client *kube.Client) error
}

// Basic is a method for which a node is all there is: no machine, no pool, no surge and no replacement.
type Basic struct{}

// Pool implements Method.
func (Basic) Pool(selection.Node) string { return "" }

// DefaultPace implements Method.
func (Basic) DefaultPace(maxUnavailable int) schedule.Pace {
	return schedule.Pace{Unavailable: maxUnavailable}
}

// Budget implements Method.
func (Basic) Budget(context.Context, string, []*corev1.Node) (schedule.Budget, error) {
	return schedule.Budget{}, nil
}

// IsDone implements Method.
func (Basic) IsDone(*corev1.Node) bool { return false }

// Skips implements Method.
func (Basic) Skips(*corev1.Node) bool { return false }

// Lacks implements Method.
func (Basic) Lacks(context.Context) (wait.Problems, error) { return nil, nil }

// Refusals implements Method.
func (Basic) Refusals(context.Context, *step.Cluster, []selection.Node) (wait.Problems, error) {
	return nil, nil
}

// SurgeObstacles implements Method.
func (Basic) SurgeObstacles(context.Context, selection.Node) (wait.Problems, error) { return nil, nil }

// Notices implements Method.
func (Basic) Notices(context.Context, []selection.Node) (wait.Problems, error) { return nil, nil }

// MachineRefusals implements Method.
func (Basic) MachineRefusals(context.Context, *step.Cluster, step.Open) (wait.Problems, error) {
	return nil, nil
}

// Balancers implements Method.
func (Basic) Balancers(record.Record) balancer.Source { return balancer.Source{} }

// Observe implements Method.
func (Basic) Observe(_ context.Context, records []step.Open, _ []*corev1.Node) ([]step.Observation, error) {
	observations := make([]step.Observation, len(records))
	for i, open := range records {
		if open.Live == nil {
			observations[i].State = step.Terminated
		}
	}
	return observations, nil
}

// CleanUp implements Method.
func (Basic) CleanUp(context.Context, record.Record) error { return nil }

// Leftovers implements Method.
func (Basic) Leftovers(record.Record) wait.Problems { return nil }
