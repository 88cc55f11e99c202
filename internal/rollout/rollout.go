// Package rollout renews the nodes that are out of date: a canary first, and then several side by side, each by its method's
// list of steps. It knows no method by name.
package rollout

import (
	"context"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Rollout is one resource's roll.
type Rollout struct {
	Spec
	By Method
	// Inventory is nil for a roll that needs nothing but the nodes.
	Inventory selection.Inventory
	// Methods finds the method of a record that another run wrote.
	Methods func(ctx context.Context, name string) (Method, error)
	// KnownGates are those that exist, and Spec.Gates those that this roll asks for.
	KnownGates []gate.Gate
	Signals    check.Signals
	// NewGroup is nil unless one was added to take the pods.
	NewGroup step.NewGroup
	// IsAbandoned, unless it is nil, tells the nodes that an earlier run failed to move to. They go first, as in a rollback.
	IsAbandoned func(selection.Node) bool
	// Progress gets one event at a time.
	Progress func(Event)
	// Tally is filled in by the runs.
	Tally Tally

	journal journal
}

// Tally is what a roll has done.
type Tally struct {
	// RunID is empty unless the run is in the history.
	RunID string
	// Skipped says why each node was left that the run had meant to take.
	Skipped wait.Problems
	// Unchecked names the nodes on which a check could not run.
	Unchecked wait.Problems
	// OutOfTime means that nodes were left because of MaxDuration.
	OutOfTime bool
	// Durations gives how long each node took that was finished.
	Durations map[string]time.Duration
	// NextOpening is set when nodes were left for the next of the Windows, or until the budget of ClosedPool allows any.
	NextOpening time.Time
	ClosedPool  string
}

// on gives the steps what they need of the roll.
func (r *Rollout) on(cluster *step.Cluster) *step.Roll {
	procedure := r.By.Procedure()
	cluster.Balancers = balancer.NewView(cluster.Client, r.By.Balancers(record.Record{}).API, *r.LoadBalancerDelay, r.Health.Ignore)
	return &step.Roll{
		Filter:  selection.Filter{Selectors: r.Selectors, KeepsMachines: procedure.KeepsMachine, Surges: procedure.Surges(), IsDone: r.By.IsDone},
		Cluster: cluster, Inventory: r.Inventory, Procedure: procedure, Skips: r.By.Skips, NewGroup: r.NewGroup,
		KnownGates: r.KnownGates, Gates: r.definitions(), Signals: r.Signals, Health: r.Health,
		GateTimeout: r.GateTimeout, TimeoutArgument: r.TimeoutArgument, Drain: r.Drain,
		TrustsMachineIsKept: r.Ignores(LocalVolumes), RequiresSurge: r.MaxSurge != nil, ForbidsSurge: r.ForbidsSurge(),
		DropsDefaultNetwork: r.dropsDefaultNetwork(),
	}
}

// methodOf stands in for a method that this run cannot use.
func (r *Rollout) methodOf(ctx context.Context, open record.Record) Method {
	if open.Method == r.By.Procedure().Name {
		return r.By
	}
	method, err := r.Methods(ctx, open.Method)
	if err != nil {
		return unreachable{name: open.Method, cause: err}
	}
	return method
}

// methodIn returns the method that carries a record on.
func methodIn(n *step.Renewal) Method { return n.By.(Method) }
