package rollout

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// state is all that a run's decisions depend on. Its methods make no call and read no clock.
type state struct {
	*Rollout
	// allowed tells the nodes that the plan has named.
	allowed func(node string) bool
	// waited is how long earlier turns have waited for the problems in awaited.
	waited  time.Duration
	awaited wait.Problems
	// worked means that this turn has admitted a node.
	worked bool
	// nodes is the latest poll.
	nodes    []*corev1.Node
	renewals []*renewal
	// queue holds the nodes that this run has yet to take. It never grows, so the run ends.
	queue []Node
	sizes map[string]int
	// proven holds the pools whose canary has passed in this run.
	proven map[string]bool
	// canaries holds the latest replacement that has passed in each.
	canaries map[string]types.UID
	// runnerNode is the node that this process runs on, if it is in the queue.
	runnerNode string

	// baseline is as it is stored, and wasReady holds the nodes that were Ready then or have been since.
	baseline Baseline
	wasReady sets.Set[types.UID]
	lost     []lostNode
	// lastingTaints are those that a replacement has kept for the whole of gate_timeout.
	lastingTaints sets.Set[string]
	// probedDestinations holds the digests of the probes that have passed where there is no replacement.
	probedDestinations sets.Set[string]
	beforeStart        gate.Checks
	// widest is the most nodes in flight, over all pools.
	widest int

	taken, started, done, total int
	stopRequested               bool
	// nextOpening is zero unless every maintenance window is closed.
	nextOpening time.Time
	// budgets holds those of the pools that have nodes yet to start.
	budgets map[string]Budget
	// unreleased holds the records that have been accepted or taken over, as their methods left them.
	unreleased []*renewal
	// news is progress that belongs to no record.
	news []string
	// failure is the first one, with the problems of any that followed.
	failure *wait.Failure
	// changed means that the last decision moved something on, and settle that the DaemonSets must follow the nodes first.
	changed, settle bool
}

func newState(r *Rollout, p *Preview, t turns) *state {
	allowed := t.allowed
	s := &state{
		Rollout: r, allowed: allowed, waited: t.waited, awaited: t.awaited, nodes: p.nodes, renewals: p.renewals, unreleased: p.accepted,
		sizes: r.poolSizes(p), proven: map[string]bool{}, canaries: map[string]types.UID{},
		wasReady: sets.New[types.UID](), lastingTaints: sets.New[string](), probedDestinations: sets.New[string](),
		beforeStart: r.startChecks(), widest: r.widestWindow(),
	}
	if r.Tally.Renewed == nil {
		r.Tally.Renewed = map[string]time.Duration{}
	}
	s.inheritBaseline()
	for _, n := range s.renewals {
		if n.wanted && !allowed(n.name()) {
			n.wanted, n.own = false, false
		}
		if n.wanted || n.own && n.servingNode() != nil { // with no node to go by, it may be another selection's
			r.adopt(n)
		}
	}
	return s
}

// plan fixes the nodes of this run: those that earlier runs began, and then as many others as it may take.
func (s *state) plan(outdated []Node) {
	begun := sets.New[string]()
	for _, n := range where(s.renewals, func(n *renewal) bool { return n.wanted }) {
		begun.Insert(n.Name)
	}
	s.queue, s.total = nil, len(where(s.renewals, func(n *renewal) bool { return n.own }))
	for _, node := range outdated {
		switch {
		case begun.Has(node.Name):
			s.queue = append(s.queue, node)
		case !s.allowed(node.Name) || s.MaxNodes > 0 && s.total >= s.MaxNodes:
		case !s.nextOpening.IsZero():
			s.Tally.NextOpening = s.nextOpening
		default:
			s.queue = append(s.queue, node)
			s.total++
		}
	}
}

// resume lets a killed run's drains go on where they were, as long as nothing else is open and nothing has failed.
// Otherwise their nodes go back in service first, like any other record's.
func (s *state) resume() {
	wasDraining := func(n *renewal) bool {
		return n.wanted && n.Method == s.Method.Traits().Name && n.seen.old != nil && !n.Renewed && n.Repairs == "" &&
			slices.Contains(n.traits.Marker.On(n.seen.old), drain.Cordon) && n.Step != stepParked && n.Step != stepSurge
	}
	if slices.ContainsFunc(s.renewals, func(n *renewal) bool { return n.Failure != Failure{} || !n.own }) {
		return
	}
	for _, n := range where(s.renewals, wasDraining) {
		s.restart(n)
	}
}

// restart takes a record of this run's own back to its first step, without waiting for a slot.
func (s *state) restart(n *renewal) {
	if i := slices.IndexFunc(s.queue, func(node Node) bool { return node.UID == n.UID }); i >= 0 {
		s.reopen(n, s.queue[i], s.Method)
		s.queue = slices.Delete(s.queue, i, i+1)
	}
	n.phase, n.since = admitting, time.Time{}
	n.surges, n.inherited = n.surged() || n.Surge && n.traits.SurgesOnDemand, true
}

func (s *state) finished() bool {
	return !slices.ContainsFunc(s.renewals, (*renewal).watched) && !s.mayStart()
}

// await fails the node once the same wait has lasted for the limit. A soak or a fixed delay ends by itself, and does not count.
func (s *state) await(n *renewal, now time.Time, limit time.Duration, summary string, verdict gate.Verdict) {
	n.waiting = verdict.Problems
	if n.since.IsZero() || n.waiting.Has(gate.Soaking) || n.waiting.Has(evacuate.Delaying) {
		n.since = now
	}
	waited := now.Sub(n.since)
	if n.phase == checking && !s.worked && !n.soaking && sameProblem(s.awaited, verdict.Problems) {
		waited += s.waited
	}
	switch {
	case verdict.Final && !verdict.Passed():
		s.fail(n, summary, verdict.Gate, verdict.Problems)
	case waited >= limit && !verdict.Passed():
		gaveUp := wait.Problem{Code: wait.TimedOut, Object: "Gave up", Cause: "after " + waited.Round(time.Second).String()}
		s.fail(n, summary, verdict.Gate, append(slices.Clone(verdict.Problems), gaveUp))
	}
}

// fail stops the whole run: no further node starts, and no further pod is evicted.
func (s *state) fail(n *renewal, summary, gateName string, problems wait.Problems) {
	if n.phase == admitting && !n.stored {
		n.phase = closed
	} else {
		// A step that fails on the way to a repair must not hide the gate that calls for the repair.
		if gateName != "" || n.Failure.Gate == "" {
			n.Failure = Failure{Gate: gateName, Code: problems[0].Code, Cause: sentence(problems[0])}
		}
		if gateName != "" && n.seen.replacement != nil && !n.seen.serving.Passed() {
			n.FailedUnder = cmp.Or(n.FailedUnder, n.seen.under)
		}
		n.phase = stopped
	}
	if s.failure == nil {
		s.failure = &wait.Failure{Summary: summary, Err: problems}
	} else {
		earlier := wait.Explain(s.failure.Err)
		repeated := func(p wait.Problem) bool { return p.Code == wait.TimedOut || slices.Contains(earlier, p) }
		s.failure.Err = slices.Concat(earlier, slices.DeleteFunc(slices.Clone(problems), repeated))
	}
	s.changed = true
}

// halt stops what has not gone too far. A machine that is terminating is waited for, and a node that has been renewed may still pass.
func (s *state) halt() {
	for _, n := range where(s.renewals, (*renewal).watched) {
		switch {
		case n.phase == admitting && !n.stored:
			n.phase = closed
		case n.seen.State == Terminating:
		case n.phase == working && (n.renewing || n.Step == stepVerify && !n.renewsLast()):
		default:
			n.phase, n.next = stopped, nothing
		}
	}
}
