package histories

import (
	"slices"
	"strings"
)

// mostRemedies ends a history in which each remedy only leads to the next failure.
const mostRemedies = 6

// stop is an apply that has failed although every cause was fixed.
type stop struct {
	// message is the error on one line, and before is the cluster as that apply found it.
	message string
	before  Snapshot
}

func (s stop) holds(m Machine) bool {
	_, held, _ := strings.Cut(s.message, "Kept from taking pods")
	return strings.Contains(held, m.Node)
}

// Remedy is all that a history may do by hand.
type Remedy struct {
	// Page is the guide that tells an operator to do it, and Words is how.
	Page, Words string
	// try reports whether the remedy is for this stop.
	try func(*operator, stop) bool
}

// Remedies returns them in the order in which they are tried.
func Remedies() []Remedy {
	return []Remedy{
		{"in-place", "a node that you fixed by hand, or removed | [Accept the record]", (*operator).abandonCommand},
		{"on-call", "The image of a node that no rollout replaces, as under `external` | Fix it, and replace the failed node", (*operator).replaceFailedNode},
		{"on-call", "A node that an earlier apply renewed, and that has no record | Fix the image, and replace that node", (*operator).replaceEarlierNode},
		{"on-call", "A replacement is not coming, as after a scale-in | Add a node, or accept the record", (*operator).acceptMissingNode},
		{"on-call", "A workload, a budget or a protection | Fix it", (*operator).removeBudget},
		{"limits", "A node with two faults, each of which another rollout repairs, may take two applies", (*operator).hadTwoFaults},
		{"limits", "So may one that a rollout waits for and another replaces", (*operator).replacedWhatAnotherAwaited},
		{"limits", "Each apply repairs one of a record's replacements", (*operator).hasAnotherOldReplacement},
	}
}

func (o *operator) tryRemedies(s stop) bool {
	for _, remedy := range Remedies() {
		if remedy.try(o, s) {
			o.note("as the manual says: %s", remedy.Words)
			o.cluster.Settle()
			return true
		}
	}
	return false
}

func (o *operator) terminateByHand(machines []Machine) {
	o.watcher.beforeChange()
	for _, machine := range machines {
		o.note("terminate %s by hand", machine.ID)
		o.cluster.Terminate(machine, false)
	}
}

// abandonCommand is for a command whose rollout has been edited or removed since, or whose node is gone.
func (o *operator) abandonCommand(s stop) bool {
	installed := o.cluster.Snapshot().where(func(m Machine) bool { return m.Installed && m.faulty() })
	stranded := o.commandEdited && (len(installed) > 0 || strings.Contains(s.message, "The command on node"))
	if !stranded && !strings.Contains(s.message, "has left the cluster since the command began") {
		return false
	}
	o.terminateByHand(installed)
	o.change(Step{Action: AcceptFailures})
	return true
}

// replaceFailedNode also takes a machine that never joined, which the error cannot name.
func (o *operator) replaceFailedNode(s stop) bool {
	failed := o.cluster.Snapshot().where(func(m Machine) bool {
		if m.Node == "" {
			return o.usedExternal && strings.Contains(s.message, "has joined in place of")
		}
		byExternal := o.usedExternal && !o.watcher.original[m.ID] && (strings.Contains(s.message, "replace that node") || s.holds(m))
		return m.Image != NewKubelet && strings.Contains(s.message, m.Node) && (byExternal || o.watcher.accepted[m.ID])
	})
	o.terminateByHand(failed)
	return len(failed) > 0
}

// replaceEarlierNode is for one that passed before any pod had moved to it. Had it a record, no other node would have been drained.
func (o *operator) replaceEarlierNode(s stop) bool {
	failed := o.cluster.Snapshot().where(func(m Machine) bool {
		noRecord := strings.Contains(s.message, "The workloads moved from") || !s.holds(m)
		return m.Image == RunsNoPods && strings.Contains(s.message, "on node "+m.Node) && noRecord
	})
	o.terminateByHand(failed)
	return len(failed) > 0
}

// removeBudget is for a cluster of one node, where no pod can be Ready during a drain.
func (o *operator) removeBudget(s stop) bool {
	if len(s.before.where(func(m Machine) bool { return m.Node != "" })) > 1 || !strings.Contains(s.message, "PodDisruptionBudget") {
		return false
	}
	o.watcher.beforeChange()
	o.cluster.RemoveBudget()
	return true
}

// acceptMissingNode also covers a replacement that failed only for want of processor time, and that no fix would launch differently.
func (o *operator) acceptMissingNode(s stop) bool {
	missing := strings.Contains(s.message, "has joined in place of") || !o.watcher.exact && strings.Contains(s.message, "no node has passed in its place")
	outsideItsGroup := slices.ContainsFunc(s.before.Machines, func(m Machine) bool { return m.Detached })
	if !missing || !o.scaledIn && !outsideItsGroup {
		return false
	}
	o.change(Step{Action: AcceptFailures})
	return true
}

func (o *operator) hadTwoFaults(s stop) bool {
	return len(o.rollouts) > 1 && slices.ContainsFunc(s.before.Machines, func(m Machine) bool {
		due := slices.ContainsFunc(o.rollouts, func(r Rollout) bool { return r.Method != RestartPods && r.wants(m, o.daemons) })
		badImage := due || m.Image == NeverReady || m.Image == NeverJoins || m.Installed
		return m.Daemons[CNI].Broken && m.Daemons[Agent].Broken || badImage && (m.Daemons[CNI].Broken || m.Daemons[Agent].Broken)
	})
}

func (o *operator) replacedWhatAnotherAwaited(s stop) bool {
	left := o.cluster.Snapshot().Machines
	return len(o.rollouts) > 1 && slices.ContainsFunc(s.before.Machines, func(m Machine) bool {
		gone := !slices.ContainsFunc(left, func(other Machine) bool { return other.ID == m.ID })
		return gone && m.faulty() && m.Node != "" && strings.Contains(s.message, m.Node)
	})
}

// hasAnotherOldReplacement is for a node that Karpenter itself launched from the bad image, for pods that were waiting.
func (o *operator) hasAnotherOldReplacement(s stop) bool {
	isOld := func(m Machine) bool { return m.Drifted && !o.watcher.original[m.ID] }
	left := o.cluster.Snapshot().where(isOld)
	return o.onKarpenter() && len(left) > 0 && len(left) < len(s.before.where(isOld))
}
