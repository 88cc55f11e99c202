package step

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Roll is what every step of a run, or of a plan, goes by.
type Roll struct {
	selection.Filter
	Cluster *Cluster
	// Inventory is nil for a roll that needs nothing but the nodes.
	Inventory selection.Inventory
	// Procedure is the run's own. A record that another run left may have another.
	Procedure Procedure

	// KnownGates are those that exist, and Gates those that the run asks of each node.
	KnownGates []gate.Gate
	Gates      []gate.Definition
	// DropsDefaultNetwork means that the user has turned that check off, or has declared one in its place.
	DropsDefaultNetwork bool
	// LeftBehind is nil unless the roll goes back to an earlier CNI. It holds the nodes of the later one, to which no check connects.
	LeftBehind sets.Set[types.UID]

	Signals check.Signals
	Health  health.Options
	// GateTimeout is how long a step waits, and TimeoutArgument the user's name for that.
	GateTimeout     time.Duration
	TimeoutArgument string

	Drain drain.Options
	// TrustsMachineIsKept is the user's word that nobody replaces a node that the method waits for.
	TrustsMachineIsKept bool
	// RequiresSurge means that the user has set max_surge, and ForbidsSurge that it is zero.
	RequiresSurge, ForbidsSurge bool
	// Groups is as in a forecast.Request.
	Groups map[string]*forecast.Group
	// RollsBack means that the run takes only bad nodes, and Unquiet holds the signals that did not pass as it began.
	RollsBack bool
	Unquiet   []gate.Definition
	// Skips tells a node that the method cannot renew for now.
	Skips func(*corev1.Node) bool
	// NewGroup is nil unless one was added to take the pods.
	NewGroup NewGroup

	shared
}

// shared is what one node's steps tell another's.
type shared struct {
	// lastingTaints holds the keys of those that a replacement has kept for the whole of gate_timeout.
	lastingTaints sync.Map
	// probedDestinations holds the digests of the probes that have passed where there is no replacement.
	probedDestinations sync.Map
	workloads          workloadRoom
	halted             atomic.Bool

	// clusterChecks remember what they saw, so the passes take turns at them.
	clusterMu     wait.Mutex
	clusterChecks gate.Checks
	// worked holds the revisions that the watch has seen Ready. It is under clusterMu too.
	worked sets.Set[string]
	steady kube.Derived[*corev1.Pod, bool]
	// signalsAsked is when a wait last asked the user's signals, in Unix nanoseconds.
	signalsAsked atomic.Int64
}

// Pass is one look at the cluster. The steps of all nodes read it side by side, and none changes it.
type Pass struct {
	*Roll
	// Nodes holds all of the cluster's.
	Nodes []*corev1.Node
	Progress
	// Renewals are copies, as of the start of the pass.
	Renewals Renewals
	// Crashing is the baseline's.
	Crashing []string
	// Now stands still while the API server is away.
	Now time.Time

	view gate.Cluster
	// checkCluster asks once, however many nodes wait for it.
	checkCluster func() (gate.Verdict, error)
	// So do these.
	watchRenewed func() (Result, error)
	firing       func() (gate.Verdict, error)
	places       func() places
}

// ErrHalted is the answer for a node whose turn comes after Halt.
var ErrHalted = errors.New("the run has stopped")

// Halt keeps the steps that are still under way from going further with a node that can be put back.
func (r *Roll) Halt() { r.halted.Store(true) }

func (r *Roll) halts(n *Renewal) bool { return r.halted.Load() && !n.Committed() }

// NewPass copies the renewals.
func (r *Roll) NewPass(ctx context.Context, nodes []*corev1.Node, renewals Renewals) *Pass {
	p := &Pass{Roll: r, Nodes: nodes, view: r.View()}
	for _, n := range renewals {
		p.Renewals = append(p.Renewals, new(*n))
	}
	p.checkCluster = wait.Once(func() (gate.Verdict, error) {
		return r.CheckCluster(ctx, p.view, gate.Subject{Nodes: nodes, InFlight: p.Renewals.Nodes(), Peers: p.rehearsalPeers})
	})
	p.watchRenewed = wait.Once(func() (Result, error) { return p.WatchRenewed(ctx) })
	p.firing = wait.Once(func() (gate.Verdict, error) { return p.askSignals(ctx), ctx.Err() })
	p.places = sync.OnceValue(p.findPlaces)
	return p
}

// signalPause keeps the waits of a run within the rate that CloudWatch allows.
const signalPause = 2 * time.Second

func (p *Pass) askSignals(ctx context.Context) gate.Verdict {
	if time.Since(time.Unix(0, p.signalsAsked.Load())) < signalPause {
		return gate.Verdict{}
	}
	verdict := gate.Firing(ctx, p.view, p.relaxed(p.Gates))
	p.signalsAsked.Store(time.Now().UnixNano())
	return verdict
}

// Firing returns the problems of the first alarm or query that fires, and that holds this run.
func (r *Roll) Firing(ctx context.Context) wait.Problems {
	return gate.Firing(ctx, r.View(), r.relaxed(r.Gates)).Problems
}

func (p *Pass) othersThan(n *Renewal) Renewals {
	return p.Renewals.Where(func(other *Renewal) bool { return other.ID != n.ID })
}

// View is the cluster as the gates read it. It asks each of the user's signals once.
func (r *Roll) View() gate.Cluster {
	return gate.Cluster{Reader: r.Cluster, Signals: &check.Answers{Signals: r.Signals}, Probes: r.Cluster.Probes}
}

// CheckCluster runs the gates that decide whether a run takes a node. They are the run's own, and in no record.
func (r *Roll) CheckCluster(ctx context.Context, view gate.Cluster, subject gate.Subject) (gate.Verdict, error) {
	r.clusterMu.Lock()
	defer r.clusterMu.Unlock()
	if r.clusterChecks == nil {
		definitions := slices.Clone(r.relaxed(r.Gates))
		if r.Health.Require == health.Healthy && !r.RollsBack {
			definitions = append(definitions, gate.ClusterHealthy())
		}
		r.clusterChecks = gate.Start(r.KnownGates, definitions)
	}
	subject.Ignore = r.Health.Ignore
	return r.clusterChecks.Run(ctx, gate.BeforeStart, view, subject)
}

// Timeout is how long a step may wait.
func (r *Roll) Timeout(s Step) time.Duration {
	if s.IsDrain() {
		return r.Drain.Timeout
	}
	return r.GateTimeout
}

// subject lets only a run that selects or repairs the record excuse something from its gates.
func (p *Pass) subject(n *Renewal, node *selection.Node) gate.Subject {
	since := n.Since
	subject := gate.Subject{
		InPlace: n.IsInPlace(), Boot: n.Boot, Workloads: n.Workloads, Daemons: n.Daemons, Remedy: n.Procedure.Remedy, Limit: p.TimeoutArgument,
		Nodes: n.Seen.Nodes, IsOld: func(node *corev1.Node) bool { return !since.Precedes(node) && !p.isBad(node) }, OldName: n.Name,
		SignalsWereQuiet: n.Phase == Working && n.Origin != Repair,
		Before:           n.Before, IsNew: p.isNew, Soaked: p.hasPassedIn(n.Pool),
	}
	if node != nil && node.Node != nil {
		subject.Node = drain.Unheld(node.Node)
	}
	if !p.Proven.Has(n.Pool) {
		subject.IsUnproven = p.isUnproven
	}
	if n.Phase == Working && !n.Procedure.Uncordons() && n.oldNodeStays() {
		subject.Leaving = n.Name
	}
	if n.Seen.Old != nil && !n.TerminationBegan() && !p.Bad.Has(n.UID) {
		subject.Old = n.Seen.Old.Node
	}
	if n.Scope >= Selected || n.Origin == Repair {
		subject.Ignore = p.Health.Ignore
	}
	return subject
}

// Describe fills in what the criteria need to know of some nodes. It reads the pods of the one that only names, or else all pods.
func (r *Roll) Describe(ctx context.Context, nodes []selection.Node, records []record.Record, only string) error {
	if r.Inventory != nil {
		if err := r.Inventory.Locate(ctx, nodes, records); err != nil {
			return err
		}
	}
	return r.findStalePods(ctx, nodes, only)
}

func (r *Roll) findStalePods(ctx context.Context, nodes []selection.Node, only string) error {
	for _, key := range r.Criteria.StaleDaemonSets() {
		family, pods, err := r.Cluster.podsOf(ctx, key, only)
		if err != nil {
			return err
		}
		for i, node := range nodes {
			nodes[i].Revisions = labels.Merge(node.Revisions, labels.Set{key.String(): family.RevisionOn(pods, node.Name)})
			if len(family.Stale(pods, node.Name)) > 0 {
				nodes[i].Stale = append(slices.Clip(node.Stale), key.String())
			}
		}
	}
	return nil
}

// describe reads live what the criteria need to know of one node. Located means that its Machine is fresh already.
func (p *Pass) describe(ctx context.Context, node selection.Node, located bool) (selection.Node, error) {
	nodes := []selection.Node{{Node: node.Node, Machine: node.Machine}}
	if located {
		err := p.findStalePods(ctx, nodes, node.Name)
		return nodes[0], err
	}
	var records []record.Record
	for _, n := range p.Renewals {
		records = append(records, n.Record)
	}
	err := p.Describe(ctx, nodes, records, node.Name)
	return nodes[0], err
}

// describeOld does nothing for a node that is gone.
func (p *Pass) describeOld(ctx context.Context, n *Renewal) error {
	if n.Seen.Old == nil {
		return nil
	}
	described, err := p.describe(ctx, *n.Seen.Old, false)
	if err == nil {
		n.Seen.Old = &described
	}
	return err
}

// rereadOld is describeOld for a node that may have changed since the pass began.
func (p *Pass) rereadOld(ctx context.Context, n *Renewal) error {
	if n.Seen.Old == nil {
		return nil
	}
	live, err := p.Cluster.Node(ctx, n.NodeRef)
	if err != nil {
		return err
	}
	n.SeeOld(live)
	return p.describeOld(ctx, n)
}
