package rollout

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Method is one way to renew a node. No call blocks: one that has not finished returns what it waits for, and is made
// again. Calls for different nodes run side by side. Embed Basic for the parts that a method has no use for.
type Method interface {
	Traits() Traits
	// Pool groups the nodes that are renewed from the same image. Each pool has its own canary and window.
	Pool(node Node) string
	// Lacks names the permissions that the method needs outside Kubernetes, and does not have.
	Lacks(ctx context.Context) (wait.Problems, error)
	// Refusals finds the nodes that the method cannot renew. It runs at plan, and before a run's first change.
	Refusals(ctx context.Context, nodes []Node) (wait.Problems, error)
	// Notices is what else a plan should say of the renewal of these nodes.
	Notices(ctx context.Context, nodes []Node) (wait.Problems, error)
	// Admit looks again at one machine before each step that cannot be undone, and may use the permissions of apply.
	Admit(ctx context.Context, record Record) (wait.Problems, error)
	// Observe gives one Observation for each of a pool's open records. Nodes holds all of the cluster's.
	Observe(ctx context.Context, records []Open, nodes []*corev1.Node) ([]Observation, error)
	// Budget is the pool's own limit on disruptions, at this moment. Nodes holds all of the cluster's.
	Budget(ctx context.Context, pool string, nodes []*corev1.Node) (Budget, error)
	// SurgeObstacles says why a method that SurgesOnDemand cannot launch a replacement for the node.
	SurgeObstacles(ctx context.Context, node Node) (wait.Problems, error)
	// AddCapacity makes a replacement come while the node still serves. It is called for as long as the machine is Serving.
	AddCapacity(ctx context.Context, record Record) (wait.Problems, error)
	// Balancers is nil when the method cannot see a node's load balancer targets.
	Balancers(record Record) evacuate.Balancers
	// Renew acts on a drained node. It is called until it returns no problem and, by Traits.Ending, the machine is
	// Terminated or the node is up to date.
	Renew(ctx context.Context, cluster Locked, record Record, state MachineState) (wait.Problems, error)
	// Release removes what the method has put into the cluster for a record that is closed, stopped, accepted or taken over.
	Release(ctx context.Context, record Record) error
}

// Ending is what becomes of a node.
type Ending int

// The endings.
const (
	// Returns means that the node serves again, unless someone else replaces it.
	Returns Ending = iota
	// Terminates means that Renew terminates the machine, and cannot be undone.
	Terminates
	// StaysCordoned means that the node is left empty for someone else to delete. Renew runs after the last gate.
	StaysCordoned
	// IsMarked means that Renew only marks the node for another tool. There is no drain, gate or record.
	IsMarked
)

// Traits are the facts about a method that decide a roll's course.
type Traits struct {
	// Name is stored in records, so it never changes.
	Name   string
	Ending Ending
	// Surges means that it can AddCapacity, and SurgesOnDemand that it does so only for a node whose pods would otherwise wait.
	Surges, SurgesOnDemand bool
	// Keep stops the pool's autoscaler from removing a surge that is still empty.
	Keep drain.Mark
	// RunsCommand means that a node is not well until Renew has been seen to succeed on it, whatever else it reports.
	RunsCommand bool
	// Command is a digest of that command.
	Command string
	// OnlyPods means that it changes nothing but DaemonSet pods.
	OnlyPods bool
	// NoReplacement means that the pods move to nodes that were there before, so that their recovery is the canary's test.
	NoReplacement bool
	// KeepsHostname means that whoever renews a drained node may find it by its hostname label.
	KeepsHostname bool
	// MayEnd means that whoever renews a node that Returns may replace its machine instead.
	MayEnd bool
	// Renewing says what a drained node is waiting for, and Remedy what to do about a bad replacement.
	Renewing, Remedy string
	// Limit names the argument that bounds the gates.
	Limit string
	// Marker lists the run's marks, and Next are those for the nodes that it has yet to take.
	Marker drain.Marker
	Next   []drain.Mark
	// Reads and Writes are what its plan and its apply need of Kubernetes, beyond what every roll does.
	Reads, Writes []kube.Rule
}

// Open is a record, with its node as it is now. Live is nil once that is gone.
type Open struct {
	Record
	Live *corev1.Node
}

// MachineState is how far a record's old machine has come.
type MachineState int

// The states, in order.
const (
	Serving MachineState = iota
	// Surged means that the machine is still in its pool, which has been asked for another.
	Surged
	// Detached is Surged for a machine that had to leave its pool for that, so that only a roll will ever terminate it.
	Detached
	Terminating
	// Terminated means that its Node is gone too.
	Terminated
)

// Observation is what a method sees of one record.
type Observation struct {
	State MachineState
	// Candidates are the record's claimed replacement, while that lasts, and any that it may claim. Two records may
	// be offered the same. One that has not joined the cluster has only a Machine.
	Candidates []Node
	// Awaited says which further replacement is expected. It is empty when none is coming.
	Awaited wait.Problems
	// Unsettled holds up a replacement that has joined, and that its pool does not count on yet.
	Unsettled wait.Problems
	// FailedLaunch identifies the pool's last attempt to launch, if that has failed. Awaited then says why.
	FailedLaunch string
	// Launches names what the pool would launch now, where the method can tell.
	Launches string
	// Rejoined is the machine's node, when that is no longer the record's: a Node was deleted, and its kubelet registered again.
	Rejoined *corev1.Node
	// Data is what the method would store with a record that began now.
	Data json.RawMessage
}

// Basic is a method for which a node is all there is: no machine, no pool, no surge and no replacement.
type Basic struct{}

// BasicTraits returns the traits that rollouts and migrations share.
func BasicTraits(name string, ending Ending) Traits {
	return Traits{
		Name: name, Ending: ending, Renewing: "renewing", Limit: "gate_timeout", Marker: Marker, Next: []drain.Mark{drain.Avoid}, Keep: drain.Keep,
		Remedy: "Fix the node's image and replace that node, then apply again to continue.",
	}
}

// Pool implements Method.
func (Basic) Pool(Node) string { return "" }

// Lacks implements Method.
func (Basic) Lacks(context.Context) (wait.Problems, error) { return nil, nil }

// Refusals implements Method.
func (Basic) Refusals(context.Context, []Node) (wait.Problems, error) { return nil, nil }

// Notices implements Method.
func (Basic) Notices(context.Context, []Node) (wait.Problems, error) { return nil, nil }

// Admit implements Method.
func (Basic) Admit(context.Context, Record) (wait.Problems, error) { return nil, nil }

// Observe implements Method.
func (Basic) Observe(_ context.Context, records []Open, _ []*corev1.Node) ([]Observation, error) {
	observations := make([]Observation, len(records))
	for i, record := range records {
		if record.Live == nil {
			observations[i].State = Terminated
		}
	}
	return observations, nil
}

// Budget implements Method.
func (Basic) Budget(context.Context, string, []*corev1.Node) (Budget, error) { return Budget{}, nil }

// SurgeObstacles implements Method.
func (Basic) SurgeObstacles(context.Context, Node) (wait.Problems, error) { return nil, nil }

// Release implements Method.
func (Basic) Release(context.Context, Record) error { return nil }

// AddCapacity implements Method.
func (Basic) AddCapacity(context.Context, Record) (wait.Problems, error) { return nil, nil }

// Balancers implements Method.
func (Basic) Balancers(Record) evacuate.Balancers { return nil }
