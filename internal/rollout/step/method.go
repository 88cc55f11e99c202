package step

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Method is what the steps ask of any way to renew a node. Calls for different nodes run side by side.
type Method interface {
	Procedure() Procedure
	// MachineRefusals looks again at one machine before each step that cannot be undone, and may use the permissions of apply.
	MachineRefusals(ctx context.Context, cluster *Cluster, open Open) (wait.Problems, error)
	// Balancers says how the load balancer targets of a record's nodes are read. The record is zero for those of pods.
	Balancers(open record.Record) balancer.Source
}

// Procedure is how a method renews a node.
type Procedure struct {
	// Name is stored in records, so it never changes.
	Name string
	// Steps are those of a node that is not surged. SurgeSteps is empty for a method that cannot surge.
	Steps, SurgeSteps List
	// KeepsMachine means that neither the method nor anyone whom it waits for replaces a node's machine.
	KeepsMachine bool
	// KeepsHostRunning means that it does not even stop the node's static pods.
	KeepsHostRunning bool
	// EndsByItself means that a termination, once begun, needs nothing of the run or of the pool's size. The next node need not wait for it.
	EndsByItself bool
	Marks        Marks
	// RemoveSurge takes back the surge of a pool that Grows, once no workload runs there.
	RemoveSurge Action
	// Remedy says what to do about a bad replacement.
	Remedy string
	// Reads and Writes are what its plan and its apply need of Kubernetes, beyond what every roll and its steps do.
	Reads, Writes []kube.Rule
}

// Marks are those that a run puts on nodes. It removes them again.
type Marks struct {
	drain.Marker
	// Next are for the nodes that the run has yet to take.
	Next []drain.Mark
	// Surge and Replacement keep an autoscaler from removing a new node while it is empty: one that came before the drain, or after.
	Surge, Replacement []drain.Mark
	// Open stay for as long as a record is open, even once the run has ended: on its old node, and on a replacement that has failed.
	Open []drain.Mark
	// Undo puts a node back in service after a failure, with whatever the method's own steps have added.
	Undo func(*corev1.Node)
}

// Marker lists the marks that rollouts and migrations have put on a node.
const Marker = drain.RolloutMarker

// NewProcedure has what rollouts and migrations share.
func NewProcedure(name string, steps ...Step) Procedure {
	return Procedure{
		Name: name, Steps: steps, Marks: Marks{Marker: Marker, Next: []drain.Mark{drain.Avoid}, Undo: drain.LiftAllButHold},
		Remedy: "Fix the node's image and replace that node, then apply again to continue.",
	}
}

// Surges reports that a replacement can come before the drain.
func (p Procedure) Surges() bool { return len(p.SurgeSteps) > 0 }

// Drains is false for a method that leaves that to another tool.
func (p Procedure) Drains() bool { return p.Steps.Has(drainNode) }

// OnlyEmpties reports a guard, whose nodes stay cordoned for someone else to delete.
func (p Procedure) OnlyEmpties() bool { return p.Drains() && !p.VerifiesNode() }

// Terminates reports that the method itself ends a node's machine.
func (p Procedure) Terminates() bool { return p.Steps.Has(terminate) }

// Uncordons reports that a node serves again, unless someone else replaces it.
func (p Procedure) Uncordons() bool { return p.Steps.Has(uncordon) }

// VerifiesNode reports that some node takes a drained one's place, if only the same one. Otherwise that stays cordoned.
func (p Procedure) VerifiesNode() bool { return p.Steps.Has(verifyNode) }

// Open is a record, with its node as it is now. Live is nil once that is gone.
type Open struct {
	record.Record
	Live *corev1.Node
}

// MachineState is how far a record's old machine has come.
type MachineState int

// The states, in order.
const (
	Serving MachineState = iota
	// Surged means that the machine is still in its pool, which has been asked for another.
	Surged
	// Surplus is Surged for a machine that only a roll will ever terminate: it has left its group, or that has grown by one for it.
	Surplus
	Terminating
	// Terminated means that its Node is gone too.
	Terminated
)

// Observation is what a method sees of one record.
type Observation struct {
	State MachineState
	// Candidates are the record's claimed replacement, while that lasts, and any that it may claim. Two records may
	// be offered the same. One that has not joined the cluster has only a Machine.
	Candidates []selection.Node
	// Awaited says which further replacement is expected. It is empty when none is coming.
	Awaited wait.Problems
	// Unreplaced is what is wrong if no candidate is left for the record, and none is awaited. It is empty if the pool needs none.
	Unreplaced wait.Problems
	// Grows means that the pool surges by raising its size. Asking twice then launches two, and a surge can be removed again.
	Grows bool
	// RemoveExcess, unless it is nil, removes the machine that such a pool has too many, since someone else has ended the record's.
	RemoveExcess func(context.Context) (wait.Problems, error)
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
