package rollout

import (
	"maps"
	"slices"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// mostWorkloads is how many the open records may hold between them, within the 1 MiB of a ConfigMap.
const mostWorkloads = 3000

// mostVanished is how many of one node's replacements may go silent in their soak and be taken for spot reclaims.
const mostVanished = 2

// launchPatience lets a pool try another zone or instance type after a launch has failed.
const launchPatience = 30 * time.Second

// decide moves every record on by what was last seen and done, and sets the action that is next.
func (s *state) decide(now time.Time) {
	s.changed = false
	for _, n := range where(s.renewals, (*renewal).watched) {
		phase, step := n.phase, n.Step
		if n.next = nothing; n.began.IsZero() {
			n.began = now
		}
		if better := n.seen.better; better != nil && !isClaimed(s.renewals, *better) {
			n.take(*better)
			s.changed = true
			continue
		}
		n.giveUpOnLaunch(now)
		switch {
		case n.last.err != nil:
			failure := wait.AsFailure(n.summary(), n.last.err)
			s.fail(n, failure.Summary, n.commandGate(), wait.Explain(failure.Err))
		case n.phase == checking:
			s.check(n, now)
		case n.phase == admitting:
			s.start(n, now)
		case n.phase == working:
			s.work(n, now)
		}
		n.last, s.changed = outcome{}, s.changed || n.phase != phase || n.Step != step
	}
	if s.failure != nil {
		s.halt()
	}
	s.noteLostNodes(now)
	s.fillWindow(now)
	s.giveUpOnLostNodes(now)
	for _, n := range where(s.renewals, func(n *renewal) bool { return n.phase == admitting }) {
		s.learnTemplateLabels(n)
	}
}

// giveUpOnLaunch ends the wait for a pool that keeps failing to launch. A failure from before this run may have been fixed since.
func (n *renewal) giveUpOnLaunch(now time.Time) {
	switch failed := n.seen.FailedLaunch; {
	case failed == "" || failed == n.earlierFailedLaunch || n.seen.serving.Gate != replacementJoined:
		n.launchFailedAt = time.Time{}
	case n.launchFailedAt.IsZero():
		n.launchFailedAt = now
	case now.Sub(n.launchFailedAt) >= launchPatience:
		n.seen.serving.Final = true
	}
}

func (n *renewal) summary() string {
	switch {
	case n.phase == admitting:
		return "Cannot renew node " + n.name()
	case n.commandGate() != "":
		return "The command did not succeed on node " + n.name()
	case n.phase == working && n.Step == stepDrain:
		return "Cannot drain node " + n.name()
	case n.phase == working && n.Step == stepSurge && n.seen.State == Serving:
		return "Cannot launch a replacement for " + n.name()
	case n.seen.State == Terminating, n.phase == working && (n.Step == stepRenew || n.Step == stepTerminate):
		return "Cannot finish with node " + n.name()
	case n.traits.Ending == StaysCordoned:
		return "The workloads evicted from " + n.name() + " did not pass their checks"
	}
	return "The renewal of " + n.name() + " did not pass its checks"
}

// stillDue is false for a node that has gone, or has been brought up to date, since the run began.
func (r *Rollout) stillDue(n *renewal) bool {
	old := n.seen.old
	switch {
	case n.left():
		return false
	case n.Repairs != "", n.stored && n.seen.State == Detached, old != nil && r.resumesCommand(n):
		return true
	}
	return old != nil && r.selects(*old) && r.reasonWithoutRecord(*old) != "" && (n.stored || !r.outOfReach(*old))
}

// start writes a node's record, once the node is admitted.
func (s *state) start(n *renewal, now time.Time) {
	switch {
	case !s.stillDue(n) && n.stored:
		n.phase, n.wanted = checking, false
		return
	case !s.stillDue(n):
		if n.phase = closed; n.own {
			s.total--
		}
		return
	case (s.windingDown() || s.budgets[n.Pool].closed()) && !n.inherited:
		s.putBack(n)
		return
	case s.leftOfBudget(n.Pool) <= 0 && !n.inherited:
		s.await(n, now, s.GateTimeout, n.summary(), gate.Verdict{Problems: s.budgetSpent(n.Pool)})
		return
	case !n.seen.before.Passed():
		n.seen.before.Gate = "" // nothing has been done to the node, so there is nothing to check again
		s.await(n, now, s.GateTimeout, n.summary(), n.seen.before)
		return
	}
	if n.seen.State == Serving && n.Replacement == (Ref{}) || !n.stored {
		n.Since, n.Data, n.Replacement = watermarkOf(s.nodes), n.seen.Data, Ref{}
	}
	s.noteBaseline(n)
	n.Surge, n.signalsWereQuiet = n.willSurge(), !n.repairing
	n.InPlace, n.phase, n.stored, s.settle = n.InPlace || n.traits.Ending == Returns, working, true, true
	if n.InPlace && n.seen.old != nil {
		n.Boot, n.Probed = gate.BootOf(n.seen.old.Node), ""
	}
	if s.worked = true; n.own && n.number == 0 {
		s.started++
		n.number = s.started
	}
	n.tell("Renewing", "renewing by "+n.Method)
	if n.Surge {
		n.enter(stepSurge)
		n.tell("AwaitingReplacement", "waiting for its replacement")
	} else {
		s.startDrain(n)
	}
	n.admitted = true
	if n.seen.State == Serving { // a replacement that is there already has yet to be judged
		s.work(n, now)
	}
}

// noteBaseline keeps what an earlier admission saw, since the node may be the worse for that one.
func (s *state) noteBaseline(n *renewal) {
	if daemons := maps.Clone(n.seen.daemons); len(daemons) > 0 {
		maps.Copy(daemons, n.Daemons)
		n.Daemons = daemons
	}
	if n.traits.NoReplacement && n.Probed != "" {
		s.probedDestinations.Insert(n.Probed)
	}
	s.updateBaseline()
}

func (s *state) startDrain(n *renewal) {
	n.enter(stepDrain)
	n.evacuation, n.next = nil, prepare
	n.tell("Draining", "draining")
}

func (s *state) work(n *renewal, now time.Time) {
	switch n.Step {
	case stepSurge:
		s.surge(n, now)
	case stepDrain:
		s.drain(n, now)
	case stepVerify:
		s.verify(n, now)
	default:
		s.renew(n, now)
	}
}

func (s *state) surge(n *renewal, now time.Time) {
	switch {
	case n.seemsAttached():
		n.next, n.launched = addCapacity, true
		s.await(n, now, s.GateTimeout, n.summary(), gate.Verdict{Problems: orWaiting(n, "has not left its group yet")})
	case !n.seen.serving.Passed():
		s.await(n, now, s.GateTimeout, n.summary(), n.seen.serving)
	case !n.seen.start.Passed():
		s.await(n, now, s.GateTimeout, n.summary(), n.seen.start)
	case n.seen.before.Final && !n.seen.before.Passed():
		s.fail(n, "Cannot drain node "+n.name(), "", n.seen.before.Problems)
	case !n.seen.before.Passed(): // as a failed gate, it lets a corrected launch template replace the surge
		s.await(n, now, s.GateTimeout, "Cannot drain node "+n.name()+" onto its replacement", n.seen.before)
	case s.awaitsTaints(n, now):
	default:
		s.startDrain(n)
		n.admitted = true
	}
}

// orWaiting gives what the last action waits for, or else that its effect has yet to show.
func orWaiting(n *renewal, cause string) wait.Problems {
	if len(n.last.problems) > 0 {
		return n.last.problems
	}
	return wait.Problems{{Code: "machine_pending", Object: "The machine of " + n.name(), Cause: cause, Remedy: "Apply again to continue."}}
}

func (s *state) drain(n *renewal, now time.Time) {
	switch {
	case n.seen.old == nil, n.last.finished(evict):
		s.drained(n)
	case n.last.finished(prepare) && s.hasRoomFor(n, n.last.workloads):
		s.noteWorkloads(n, n.last.workloads)
		n.prepared, n.since, n.next, s.changed = true, now, evict, true
	default:
		if n.next = prepare; n.prepared {
			n.next = evict
		}
		if n.heldBack = n.last.finished(prepare); n.heldBack {
			n.since = now
		}
		s.await(n, now, s.Drain.Timeout, n.summary(), gate.Verdict{Problems: n.last.problems})
	}
}

func (s *state) hasRoomFor(n *renewal, workloads []drain.Workload) bool {
	held := 0
	for _, other := range where(s.renewals, func(other *renewal) bool { return other != n && other.phase == working }) {
		held += len(other.Workloads)
	}
	return held == 0 || held+len(workloads) <= mostWorkloads
}

// noteWorkloads asks of each the most that any open record has seen it have. A count taken while another node's pods
// are on their way would otherwise let the workload shrink from node to node.
func (s *state) noteWorkloads(n *renewal, workloads []drain.Workload) {
	for _, w := range workloads {
		for _, other := range s.renewals {
			if i := slices.IndexFunc(other.Workloads, w.Is); i >= 0 {
				w.Ready = max(w.Ready, other.Workloads[i].Ready)
			}
		}
		n.Workloads = append(slices.DeleteFunc(slices.Clone(n.Workloads), w.Is), w)
	}
}

func (s *state) drained(n *renewal) {
	if n.renewsLast() {
		s.startVerify(n)
		return
	}
	if n.Replacement == (Ref{}) { // whatever joined during the drain came for another reason
		n.Since, n.Data = watermarkOf(s.nodes), n.seen.Data
	}
	if n.traits.RunsCommand && n.seen.old != nil {
		n.Command = CommandRun{Criteria: s.criteriaDigest(), Digest: n.traits.Command, Unconfirmed: true}
	}
	n.enter(stepRenew)
	n.next, n.launched = renew, n.launched || !n.left()
	n.tell(drainedReason, "drained, and "+n.traits.Renewing)
}

func (s *state) startVerify(n *renewal) {
	n.enter(stepVerify)
	n.tell("AwaitingRecovery", "waiting for its replacement and its workloads")
}

// renew covers both the step before the gates and, for a surged or guarded node, the one after them.
func (s *state) renew(n *renewal, now time.Time) {
	problems := orWaiting(n, "is still running")
	done := n.seen.State == Terminated
	switch {
	case done, !n.last.finished(renew) && n.traits.Ending != Terminates:
	case n.traits.Ending == StaysCordoned:
		done = true
	case n.traits.Ending == Returns && n.seen.old.terminating():
		problems = n.seen.serving.Problems
	case n.traits.Ending == Returns:
		reason, remedy := s.reason(*n.seen.old), "Replace or upgrade the node while apply waits for it, for up to gate_timeout."
		if n.traits.RunsCommand {
			remedy = "The command succeeded. Correct it, or the criteria, so that it leaves the node up to date, then apply again."
		}
		done, problems = reason == "", wait.Problems{{
			Code: "node_still_out_of_date", Object: "Node " + n.Name, Cause: "is still out of date: " + reason, Remedy: remedy,
		}}
		changed := done || n.Command.Unconfirmed
		n.Renewed, n.Command.Unconfirmed, s.settle = n.Renewed || changed, false, s.settle || changed // its runtime may have changed under its pods
	}
	switch {
	case !done:
		n.next = renew
		s.await(n, now, s.GateTimeout, n.summary(), gate.Verdict{Gate: n.commandGate(), Problems: problems})
	case n.Step == stepTerminate:
		s.close(n, now)
	default:
		n.seen.healthy = n.seen.healthy && n.inPlace() && n.isProbed(n.seen.old.Node) // or it would be uncordoned before its checks
		s.startVerify(n)
	}
}

func (s *state) verify(n *renewal, now time.Time) {
	switch {
	case n.seemsAttached():
		s.await(n, now, s.GateTimeout, n.summary(), gate.Verdict{Problems: orWaiting(n, "is in its group again")})
	case n.Command.Unconfirmed && n.inPlace(): // its Node was deleted under the command, and has registered again
		n.enter(stepRenew)
	case s.awaitsTaints(n, now), !s.passes(n, now):
	case n.renewsLast():
		n.enter(stepTerminate)
		n.next = renew
	default:
		s.close(n, now)
	}
}

// passes waits for the node that serves in the end, and then, with a timeout of their own, for the workloads.
func (s *state) passes(n *renewal, now time.Time) bool {
	verdict := n.seen.serving
	if verdict.Passed() && !n.silence.Passed() {
		verdict = n.silence
	} else if verdict.Passed() {
		if verdict, n.FailedUnder = n.seen.after, ""; !n.recovering {
			n.recovering, n.since = true, now
		}
	} else if node := n.servingNode(); n.soaking && node != nil && !health.BeingRemoved(node.Node) {
		// A spot reclaim looks the same until the node is gone, so the soak fails only if the node comes back or stays.
		if mayBeReclaimed := kube.NodeSilent(node.Node) && !n.inPlace() && n.vanished < mostVanished; mayBeReclaimed {
			n.silence = gate.Verdict{Gate: verdict.Gate, Problems: verdict.Problems, Final: true}
		} else {
			verdict.Final = true
		}
	}
	if verdict.Problems.Has(gate.Soaking) && !n.soaking {
		n.soaking = true
		n.tell("Soaking", "soaking")
	}
	if !verdict.Passed() {
		s.await(n, now, s.GateTimeout, n.summary(), verdict)
	}
	return verdict.Passed()
}

// close ends a record. It proves its pool only if a node really passed that this run brought about.
func (s *state) close(n *renewal, now time.Time) {
	n.phase = closed
	tested := n.launched && (n.servingNode() != nil || n.traits.NoReplacement && len(n.Workloads) > 0)
	if tested && n.own && !n.inherited && !n.stage.controlPlane {
		if s.proven[n.Pool] = true; n.replaced() && n.Replacement.UID != "" {
			s.canaries[n.Pool] = n.Replacement.UID
		}
	}
	if n.own {
		s.done++
		s.Tally.Renewed[n.name()] = now.Sub(n.began)
		n.tell("Renewed", "done")
	}
	release(n, s.renewals, s.nodes)
	for _, other := range s.renewals {
		if other.phase == resting && other.Is(n.Ref) && n.left() { // a surge whose node another method has removed
			other.phase = checking
		}
	}
}
