package step

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
)

// Renewal is a record, and what one run knows of it. A step gets a copy of its own, and replaces rather than changes
// whatever that points to.
type Renewal struct {
	record.Record
	By        Method
	Procedure Procedure

	Phase  Phase
	Scope  Scope
	Origin Origin
	// Queued is its node as it left the queue, and Turn how many had left before it.
	Queued selection.Node
	Turn   int
	// SurgeSlot is the kind of slot that it holds. HasSpare means that another node's surge is there for its pods.
	SurgeSlot, HasSpare bool
	// Launched means that this run brought about whatever serves in the end, and Repaired that it did so by a repair.
	Launched, Repaired bool
	// Accepted means that accept_failure names it, and that it is open only to give its pool's size back.
	Accepted bool
	// SurgeIsNeedless means that its pool has grown for a node that is up to date again, by one that is not.
	SurgeIsNeedless bool

	Seen Seen
	// NodeVerdict is the last of the node that serves in the end. Healthy means that this is the old node, and has passed.
	NodeVerdict gate.Verdict
	Healthy     bool

	// evacuation lasts from the cordon to the last check before the node is changed.
	evacuation evacuate.Evacuation
	// daemonTargets are the pods that stopDaemonTargets has begun to evict.
	daemonTargets []*corev1.Pod
	admission
	progress
	watch
}

// Phase is what this run is doing about a record. Unlike a stage it is never stored.
type Phase int

// The phases.
const (
	// Rechecking is a record that an earlier run left. No new node starts until it has passed its gates.
	Rechecking Phase = iota
	// Parked is a record that has passed them, and whose node is not being worked on.
	Parked
	// Admitting is a node that has a slot, and that nothing has been done to yet.
	Admitting
	Working
	// Stopped is a record that this run leaves as it is, after a failure.
	Stopped
	Closed
)

// Scope is how much of a record is this run's business. Each includes the one before.
type Scope int

// The scopes.
const (
	Unselected Scope = iota
	// Selected means that the run selects the node, or else its replacement.
	Selected
	// Own means that the record counts as one of the run's nodes.
	Own
	// Due means that the run is to renew the node.
	Due
)

// Origin is why the run works on a record.
type Origin int

// The origins.
const (
	FromQueue Origin = iota
	// Resumed goes on from an earlier run, and Repair does so to cure a failure. Neither waits for a slot.
	Resumed
	Repair
)

// Seen is one look at a record.
type Seen struct {
	Observation
	// Nodes holds all of the cluster's, and may lag a little.
	Nodes []*corev1.Node
	// Old is the record's node, and Replacement the candidate that it has claimed. Each is nil when there is none.
	Old, Replacement *selection.Node
	// PassingSpare is an unclaimed candidate that passes, when the claimed one does not.
	PassingSpare *selection.Node
}

// progress is how far the steps of the present stage have come.
type progress struct {
	// checks are those of checksFor.
	checks    gate.Checks
	checksFor []gate.Definition
	counted   bool
	// acted means that the method's action may have taken effect.
	acted   bool
	soaking bool
	// askedAt is when a surge was last asked for.
	askedAt time.Time
}

func (n *Renewal) enter(stage record.Stage) {
	n.Stage = stage
	n.progress = progress{}
}

// checksOf keeps what the checks remember, for as long as the record's gates stay the same.
func (r *Roll) checksOf(n *Renewal) gate.Checks {
	definitions := n.Gates
	if n.RolledBack {
		definitions = r.relaxed(definitions)
	}
	if n.checks == nil || !slices.Equal(n.checksFor, definitions) {
		n.checks, n.checksFor = gate.Start(r.KnownGates, definitions), definitions
	}
	return n.checks
}

// Use has a method carry the record on.
func (n *Renewal) Use(method Method) { n.By, n.Procedure = method, method.Procedure() }

// Open returns the record with its node.
func (n *Renewal) Open() Open {
	if n.Seen.Old == nil {
		return Open{Record: n.Record}
	}
	return Open{Record: n.Record, Live: n.Seen.Old.Node}
}

// SeeOld takes the record's node as it is now, which may be nil, or one that has registered again.
func (n *Renewal) SeeOld(live *corev1.Node) {
	n.Seen.Old = nil
	if live == nil {
		return
	}
	if live.UID != n.UID {
		n.NodeRef = kube.RefTo(live)
		n.evacuation, n.counted = nil, false
	}
	n.Seen.Old = &selection.Node{Node: live, Machine: selection.Machine{ID: n.Machine, Group: n.Pool}}
}

// Fail stores why the run stops here. A step that fails on the way to a repair must not hide the gate that calls for the repair.
func (n *Renewal) Fail(failed gate.Verdict) {
	if failed.Gate != "" || n.Failure.Gate == "" {
		n.Failure = record.Failure{Gate: failed.Gate, Code: failed.Problems[0].Code, Cause: failed.Problems[0].Headline()}
	}
	if failed.Gate != "" {
		n.FailedUnder = cmp.Or(n.FailedUnder, n.failingUnder)
	}
}

// Park is for a record whose gates pass, and whose node is still to be finished.
func (n *Renewal) Park() {
	n.enter(record.Parked)
	n.Phase = Parked
	n.Failure = record.Failure{}
	n.Command = record.CommandRun{}
	n.Workloads = nil
	n.Repairs = ""
	n.InPlace, n.Renewed = false, false
	n.Surge = n.Surged()
}

// InFlight reports a node that holds a slot.
func (n *Renewal) InFlight() bool { return n.Phase == Admitting || n.Phase == Working }

// Watched reports a record whose steps run in each pass.
func (n *Renewal) Watched() bool { return n.Phase == Rechecking || n.InFlight() }

// Stored is false for a node that has never been admitted.
func (n *Renewal) Stored() bool { return n.Stage != "" }

// TerminationBegan reports a machine that is terminating, or gone.
func (n *Renewal) TerminationBegan() bool { return n.Seen.State >= Terminating }

// OnlyAwaitsTermination reports a node that has passed every gate, and whose machine ends without the run.
func (n *Renewal) OnlyAwaitsTermination() bool {
	return n.Procedure.EndsByItself && n.Phase == Working && n.Stage == record.Terminate && n.TerminationBegan()
}

// Surged reports a machine that still runs, and whose pool has been asked for another.
func (n *Renewal) Surged() bool { return n.Seen.State == Surged || n.Seen.State == Surplus }

// HasGrownPool reports a machine that still runs, and for whose replacement its pool's size was raised.
func (n *Renewal) HasGrownPool() bool { return n.Seen.Grows && n.Seen.State == Surplus }

// SurgePending is a surge that does not show: the call has yet to land, or the answer is older than it.
func (n *Renewal) SurgePending() bool {
	return n.Phase == Working && n.Surge && n.Seen.State == Serving
}

// IsInPlace means that the old node is the one that has to pass the gates.
func (n *Renewal) IsInPlace() bool {
	return n.InPlace && n.Seen.Old != nil && !n.TerminationBegan() && (n.Phase != Working || n.Procedure.Uncordons())
}

// IsReplaced means that another machine has to pass them, if one comes.
func (n *Renewal) IsReplaced() bool {
	return !n.IsInPlace() && n.Repairs == "" && n.Seen.State != Serving && n.Procedure.VerifiesNode()
}

// ServingNode is nil while no node stands in for the old one.
func (n *Renewal) ServingNode() *selection.Node {
	switch {
	case n.IsInPlace():
		return n.Seen.Old
	case n.IsReplaced() && n.Seen.Replacement != nil && n.Seen.Replacement.Node != nil:
		return n.Seen.Replacement
	}
	return nil
}

// Committed reports a node that is past a step that cannot be undone. A failure elsewhere does not stop it.
func (n *Renewal) Committed() bool {
	onlyChecksLeft := n.Stage == record.Verify && !n.Surge && n.Procedure.VerifiesNode()
	return n.Seen.State == Terminating || n.Phase == Working && (n.acted || onlyChecksLeft)
}

// MayBeTerminating also covers a call whose effect has yet to show.
func (n *Renewal) MayBeTerminating() bool {
	return n.TerminationBegan() || n.acted && n.Procedure.Terminates()
}

// KeepsCordon is for a machine that is on its way out, and for a node that was changed in place and is not known to be well.
func (n *Renewal) KeepsCordon() bool {
	return n.MayBeTerminating() || n.InPlace && !n.Healthy
}

// NeedsCordon reports a node that is being drained or changed.
func (n *Renewal) NeedsCordon() bool {
	return n.Phase == Admitting || n.Phase == Working && (n.Stage != record.Verify || !n.IsInPlace())
}

// IsCanary reports a closed record that says something of its pool: this run took a worker that was Ready, and brought about
// a node that has passed, or moved workloads to nodes that were added for them.
func (n *Renewal) IsCanary() bool {
	tested := n.ServingNode() != nil || n.Procedure.Steps.Has(verifyDestination) && len(n.Workloads) > 0
	served := n.Queued.Node != nil && (kube.NodeReady(n.Queued.Node) || n.RolledBack) // all that a rollback takes may be down
	return tested && served && n.Launched && n.Origin == FromQueue && !n.Queued.Rank.ControlPlane
}

// Shrink drops what a closed record no longer needs, since a run keeps thousands.
func (n *Renewal) Shrink() {
	n.Seen.Nodes, n.Seen.Candidates, n.Seen.RemoveExcess = nil, nil, nil
	n.evacuation, n.checks, n.daemonTargets = nil, nil, nil
	n.tolerance = health.Tolerance{}
}

// Reopen makes a closed record that of a node which has failed its gates.
func (n *Renewal) Reopen(nodes []*corev1.Node) {
	n.enter(record.Verify)
	n.Since = n.Since.Merge(record.WatermarkOf(nodes))
	n.Seen.Nodes = nodes
	n.Failure = record.Failure{}
}

// Renewals are those of one run.
type Renewals []*Renewal

// Where returns those that keep accepts.
func (all Renewals) Where(keep func(*Renewal) bool) Renewals {
	return slices.DeleteFunc(slices.Clone(all), func(n *Renewal) bool { return !keep(n) })
}

// Any reports whether is accepts one.
func (all Renewals) Any(is func(*Renewal) bool) bool { return slices.ContainsFunc(all, is) }

// Claims reports a candidate that one of them has claimed.
func (all Renewals) Claims(candidate selection.Node) bool {
	ref := candidate.Ref()
	return all.Any(func(n *Renewal) bool { return n.Replacement.Is(ref) })
}

// KeepOutOfService reports a node that one of them needs to stay cordoned.
func (all Renewals) KeepOutOfService(node types.UID) bool {
	return all.Any(func(n *Renewal) bool { return n.UID == node && (n.KeepsCordon() || n.NeedsCordon()) })
}

// RepairUnderWay keeps repairs to one at a time, since the nodes may carry pods.
func (all Renewals) RepairUnderWay() bool {
	return all.Any(func(n *Renewal) bool {
		return n.Origin == Repair && (n.Phase == Admitting || n.Phase == Working && n.Stage != record.Verify)
	})
}

// Nodes holds theirs, and their replacements.
func (all Renewals) Nodes() sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, n := range all {
		uids.Insert(n.UID, n.Replacement.UID)
	}
	return uids
}
