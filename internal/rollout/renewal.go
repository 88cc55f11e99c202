package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// phase is what this run is doing about a record. Unlike a Step it is never stored.
type phase int

const (
	// checking is a record that an earlier run left. No new node starts until it has passed its gates.
	checking phase = iota
	// resting is a record that has passed them, and whose node is not being worked on.
	resting
	// admitting is a node that has a slot of the window, and that nothing has been done to yet.
	admitting
	working
	// stopped is a record that this run leaves as it is, after a failure.
	stopped
	closed
)

// renewal is a record, and what one run knows of it.
type renewal struct {
	Record
	method Method
	traits Traits
	phase  phase
	// stored is false for a node that has not been admitted yet, and tidied true once a run that is done with it has removed its marks.
	stored, tidied bool

	// covered means that the node, or else its replacement, is in this run's selection. Wanted means that this run is
	// to renew the node, and own that it counts the record as one of its nodes.
	covered, wanted, own bool
	// launched means that this run brought about whatever serves in the end, and repaired that it did so by a repair.
	launched, repaired bool
	// inherited means that it goes on from an earlier run, and repairing that it does so to repair a failure.
	inherited, repairing bool
	stage                stage
	// surges is the kind of slot that it holds, and number its place among the run's nodes.
	surges bool
	number int
	// withoutSurge means that it holds the slot of a surge on demand, and that none is needed or none can be had.
	withoutSurge bool
	// queued is its node as it left the queue, turn how many had left before it, and began when this run took it up.
	queued Node
	turn   int
	began  time.Time
	// signalsWereQuiet is as in a gate.Subject.
	signalsWereQuiet bool
	// tolerance is that of its pods, and barredSince when its replacement was first seen to keep them off.
	tolerance   health.Tolerance
	barredSince time.Time
	// templateLabels is as in a placement.Departure, and beside holds the other nodes in flight at the last look.
	templateLabels sets.Set[string]
	beside         []forecast.Node

	// deleted is its node once that was found gone. No UID comes back, so it is not read again.
	deleted kube.NodeRef

	seen   sight
	checks gate.Checks
	// next is the action that the last decision asks for, and last how the one before went.
	next action
	last outcome
	// news are the steps to announce.
	news []news

	evacuation evacuate.Evacuation
	// admitted, prepared and renewing say how far the present step has come.
	admitted, prepared, renewing bool
	// heldBack means that its workloads do not fit in the records yet.
	heldBack bool
	// recovering means that the replacement has passed, and soaking that it has to stay well.
	recovering, soaking bool
	// silence is the failure of a replacement whose kubelet stopped reporting in its soak, and vanished counts those that then went.
	silence  gate.Verdict
	vanished int
	// earlierFailedLaunch is from before this run, and launchFailedAt when it first saw a later one.
	earlierFailedLaunch string
	launchFailedAt      time.Time
	// since is when the present wait began, and waiting what it is for.
	since   time.Time
	waiting wait.Problems
}

// sight is one look at a record.
type sight struct {
	Observation
	// nodes holds all of the cluster's, and may lag a little.
	nodes []*corev1.Node
	// old is the record's node, and replacement the candidate that it has claimed. Each is nil when there is none.
	old, replacement *Node
	// These are the verdicts of the stages of gates. Serving includes the probes, and after is empty until it passes.
	start, before, serving, after gate.Verdict
	// daemons is the old node's baseline, at its admission.
	daemons health.ReadyDaemons
	// barring holds the taints that keep its pods off the replacement for now.
	barring []corev1.Taint
	// better is an unclaimed candidate that passes, when the claimed one does not.
	better *Node
	// under is what a replacement would be launched under now. It is read only while one is failing.
	under string
	// healthy means that the old node was judged in place, and passed.
	healthy bool
}

type action int

const (
	nothing action = iota
	addCapacity
	prepare
	evict
	renew
)

// outcome is empty when nothing was done.
type outcome struct {
	action    action
	problems  wait.Problems
	workloads []drain.Workload
	err       error
	// called means that the method's Renew may have taken effect.
	called bool
}

func (o outcome) finished(a action) bool {
	return o.action == a && o.err == nil && len(o.problems) == 0
}

type news struct{ reason, text string }

func (n *renewal) tell(reason, text string) { n.news = append(n.news, news{reason, text}) }

func (n *renewal) active() bool { return n.phase == admitting || n.phase == working }

func (n *renewal) watched() bool { return n.phase == checking || n.active() }

func (n *renewal) left() bool { return n.seen.State >= Terminating }

// willSurge is for a node that is being admitted.
func (n *renewal) willSurge() bool {
	return n.traits.Surges && n.Repairs == "" && (n.surges && !n.withoutSurge || n.surged())
}

func (n *renewal) surged() bool { return n.seen.State == Surged || n.seen.State == Detached }

// seemsAttached is a surged machine that shows in its group: the detach has yet to land, or the answer is older than it.
func (n *renewal) seemsAttached() bool {
	return n.phase == working && n.Surge && n.seen.State == Serving
}

// renewsLast means that Renew comes after the last gate, so a failed gate still leaves the node as it was.
func (n *renewal) renewsLast() bool { return n.Surge || n.traits.Ending == StaysCordoned }

// inPlace means that the old node is the one that has to pass the gates.
func (n *renewal) inPlace() bool {
	return n.InPlace && n.seen.old != nil && !n.left() && (n.phase != working || n.traits.Ending == Returns)
}

// replaced means that another machine has to pass them, if one comes.
func (n *renewal) replaced() bool {
	return !n.inPlace() && n.Repairs == "" && n.seen.State != Serving && n.traits.Ending != StaysCordoned
}

// servingNode is nil while no node stands in for the old one.
func (n *renewal) servingNode() *Node {
	switch {
	case n.inPlace():
		return n.seen.old
	case n.replaced() && n.seen.replacement != nil && n.seen.replacement.Node != nil:
		return n.seen.replacement
	}
	return nil
}

// keepsCordon is for a machine that is on its way out, and for a node that was changed in place and is not known to be well.
func (n *renewal) keepsCordon() bool {
	return n.phase != closed && (n.left() || n.renewing && n.traits.Ending == Terminates || n.InPlace && !n.seen.healthy)
}

// abandoned is a detached instance whose gates pass, and that this run has no reason to terminate.
func (n *renewal) abandoned() bool {
	return n.Step == stepParked && n.Failure == Failure{} && n.seen.State == Detached && n.seen.old != nil && !n.wanted
}

func (n *renewal) enter(step Step) {
	n.Step, n.since, n.waiting, n.last = step, time.Time{}, nil, outcome{}
	n.admitted, n.prepared, n.renewing, n.recovering, n.soaking, n.checks = false, false, false, false, false, nil
}

// addGates never removes a gate. A check under the same name is a correction, and takes the stored one's place.
func (n *renewal) addGates(definitions []gate.Definition) {
	for _, definition := range definitions {
		if !slices.Contains(n.Gates, definition) {
			n.Gates, n.checks = append(slices.DeleteFunc(slices.Clone(n.Gates), definition.IsSameCheck), definition), nil
		}
	}
}

// mayHaveChanged is for a node that is renewed in place, also by someone else after a run had ended.
func (n *renewal) mayHaveChanged() bool {
	return n.Renewed || n.phase == checking && n.Step == stepRenew && !n.wanted
}
