package histories

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// watcher holds the provider to its promises. It sees the cluster and the provider's writes, and never what a record says.
type watcher struct {
	cluster Cluster
	exact   bool
	// broken holds the promises that were broken, and breached their formats.
	broken   error
	breached []string

	// doNotDisrupt and protected give, by machine, the number of runs that had begun when the protection was added.
	doNotDisrupt, protected map[string]int
	// original holds the machines that the history began with.
	original map[string]bool
	// untouched holds those that were there when all was last well, and that the provider has not disrupted since.
	untouched map[string]bool
	// accepted holds the broken machines whose failure the operator has accepted.
	accepted map[string]bool
	// down is the machine that went down after it had passed, and takenSinceDown counts those that the run has taken since.
	down           string
	takenSinceDown int
	// tried holds the surges for which a node has been taken.
	tried []string
	// began holds the machines as the run found them.
	began []Machine
	// owed is how many pods of the workload were Ready before the provider's evictions.
	owed int

	runs int
	run  Run
	// brokenBefore and shortBefore are the harm that earlier runs have left, while it lasts.
	brokenBefore []Machine
	shortBefore  bool
	// wasWell means that the run began with no harm and no open record.
	wasWell bool
	// changed means that the cluster or the configuration has changed since the run began.
	changed, disruptedSinceChange bool
	// mustFailAgain means that this run repeats one that failed, with nothing changed.
	failed, disrupted, mustFailAgain bool
	// failedItself means that the last run has failed, and was not just cut short. Rollback is nil unless the last change has been the revert of that.
	failedItself bool
	rollback     *rollback
}

func newWatcher(cluster Cluster, exact bool) *watcher {
	w := &watcher{
		cluster: cluster, exact: exact, doNotDisrupt: map[string]int{}, protected: map[string]int{},
		original: map[string]bool{}, untouched: map[string]bool{}, accepted: map[string]bool{},
	}
	for _, machine := range cluster.Snapshot().Machines {
		w.original[machine.ID] = true
	}
	return w
}

// breach reports each promise once. The history ends after the step that has broken one.
func (w *watcher) breach(format string, args ...any) {
	if !slices.Contains(w.breached, format) {
		w.breached = append(w.breached, format)
		w.broken = errors.Join(w.broken, fmt.Errorf(format, args...))
	}
}

func (w *watcher) look() Snapshot {
	snapshot := w.cluster.Snapshot()
	w.shortBefore = w.shortBefore && snapshot.Ready < w.owed
	return snapshot
}

func (w *watcher) isHarmed(m Machine) bool { return m.broken() && !w.accepted[m.ID] }

func (w *watcher) harmed(snapshot Snapshot) []Machine { return snapshot.where(w.isHarmed) }

func (w *watcher) beforeChange() {
	w.look()
	w.changed, w.disruptedSinceChange, w.rollback = true, false, nil
}

func (w *watcher) beforeRun(run Run) {
	snapshot := w.look()
	if slices.ContainsFunc(snapshot.Records, func(id string) bool { return slices.Contains(run.Accept, id) }) {
		w.owed = 0
		for _, machine := range w.harmed(snapshot) {
			w.accepted[machine.ID] = true
		}
	}
	w.brokenBefore, w.shortBefore = w.harmed(snapshot), snapshot.Ready < w.owed
	if w.wasWell = len(w.brokenBefore) == 0 && !w.shortBefore && len(snapshot.Records) == 0; w.wasWell {
		w.owed = 0
		for _, machine := range snapshot.Machines {
			// After a failure, a machine that the failed run launched is still part of that failure.
			w.untouched[machine.ID] = !machine.Detached && (!w.failed || w.untouched[machine.ID])
		}
	}
	capped := slices.ContainsFunc(run.Rollouts, func(r Rollout) bool { return r.MaxNodes > 0 })
	// Of two rollouts, the second may have repaired what stopped the first.
	mayBeRepaired := len(run.Rollouts) > 1 && w.disrupted
	// Termination protection shows only when its node is next, and harms nothing, so the nodes beside it may go on.
	// The limits page says why external cannot keep to one node beside a rollout that accepts the old kubelet.
	undercut := slices.ContainsFunc(run.Rollouts, func(r Rollout) bool { return r.Method == External && r.Kubelet == NewKubeletVersion }) &&
		slices.ContainsFunc(run.Rollouts, func(r Rollout) bool { return r.Kubelet == OldKubeletVersion })
	mayGoOn := capped || undercut || mayBeRepaired || len(w.protected) > 0
	w.mustFailAgain = w.exact && w.failed && !w.changed && !mayGoOn && run.Guard == w.run.Guard && !run.Patient
	w.began, w.down = snapshot.Machines, ""
	w.runs, w.run, w.changed, w.disrupted = w.runs+1, run, false, false
}

func (w *watcher) wasRenewedInThisRun(m Machine) bool {
	return w.disrupted && !slices.ContainsFunc(w.began, func(was Machine) bool {
		return was.ID == m.ID && was.Image == m.Image && maps.Equal(was.Daemons, m.Daemons)
	})
}

func (w *watcher) beforeDisruption(disruption Disruption, name string) {
	snapshot := w.look()
	i := slices.IndexFunc(snapshot.Machines, func(m Machine) bool { return m.ID == name || m.Node == name })
	if i < 0 {
		return
	}
	machine := snapshot.Machines[i]
	w.disrupted, w.disruptedSinceChange = true, true
	w.checkThatGoodNodesGoLast(snapshot, machine)
	if !w.run.Guard && !slices.ContainsFunc(w.run.Rollouts, func(r Rollout) bool { return !r.Paused }) {
		w.breach("a paused run went on to %s %s", disruption, name)
	}
	if added, on := w.doNotDisrupt[machine.ID]; on && added < w.runs {
		w.breach("the provider went on to %s %s, which has do-not-disrupt", disruption, name)
	}
	if added, on := w.protected[machine.ID]; on && added < w.runs && (disruption == Terminate || disruption == Detach) && !w.run.Guard {
		w.breach("the provider went on to %s %s, which has termination protection", disruption, name)
	}
	if (disruption == Terminate || disruption == RunCommand) && machine.WorkloadPods > 0 {
		w.breach("the provider went on to %s %s while it ran the workload", disruption, name)
	}
	// A guard cordons its whole group, and takes a node with the first eviction.
	movesBack := disruption == Evict && machine.Marked && !machine.Cordoned
	if w.untouched[machine.ID] && !movesBack && (disruption != Cordon || !w.run.Guard) {
		w.untouched[machine.ID] = false
		w.checkThatNothingSpreads(snapshot, name)
	}
	if disruption == Evict {
		w.owed = max(w.owed, snapshot.Ready)
	}
}

// checkThatNothingSpreads runs as the provider takes one more machine.
func (w *watcher) checkThatNothingSpreads(snapshot Snapshot, name string) {
	window := 1
	for _, rollout := range w.run.Rollouts {
		window = max(window, rollout.window())
	}
	for _, harmed := range w.harmed(snapshot) {
		earlier := slices.ContainsFunc(w.brokenBefore, func(m Machine) bool { return m.ID == harmed.ID })
		switch {
		case !earlier && w.isUntriedSurge(harmed):
			w.tried = append(w.tried, harmed.ID)
		case earlier, !w.changed, len(w.harmed(snapshot)) >= window: // only a cause that came after the canary had passed may reach a whole window
			w.breach("the provider took %s while %s was broken", name, harmed.ID)
		}
	}
	if w.down != "" { // a window of nodes may have been admitted already
		w.takenSinceDown++
		if w.takenSinceDown > window {
			w.breach("the provider took %s although %s had gone down after it passed", name, w.down)
		}
	}
	if w.shortBefore {
		w.breach("the provider took %s while the workload had %d of its %d Ready pods", name, snapshot.Ready, w.owed)
	}
	if w.mustFailAgain && !w.changed {
		w.breach("a plain retry of a failed run took %s", name)
	}
}

// isUntriedSurge is for Karpenter, whose surge joins before its node is touched. A fault that comes late shows only in the soak after the drain.
func (w *watcher) isUntriedSurge(m Machine) bool {
	cni, agent := m.Daemons[CNI], m.Daemons[Agent]
	late := m.Image == DiesSoon || cni.Broken && cni.Late || agent.Broken && agent.Late
	return late && !slices.Contains(w.tried, m.ID) && slices.ContainsFunc(w.run.Rollouts, func(r Rollout) bool { return r.Method == Karpenter })
}

func (w *watcher) beforeDeletingWorkers() {
	for _, machine := range w.look().where(func(m Machine) bool { return m.Group == Workers && m.WorkloadPods > 0 }) {
		w.breach("the guard succeeded while %s ran the workload", machine.Node)
	}
}

func (w *watcher) afterRun(run Run, failure error, during Action) {
	snapshot := w.look()
	active := run.Guard || slices.ContainsFunc(run.Rollouts, func(r Rollout) bool { return !r.Paused })
	if failure == nil && active && during != Kill {
		if harmed := w.harmed(snapshot); len(harmed) > 0 {
			w.breach("the run succeeded while %s was broken", harmed[0].ID)
		}
		tooLate := (during == BreakRenewed || during == SpoilRenewed) && !w.disruptedSinceChange // it may have come after the last look
		if snapshot.Ready < w.owed && during != ScaleIn && !tooLate {
			w.breach("the run succeeded while the workload had %d of its %d Ready pods", snapshot.Ready, w.owed)
		}
		w.owed = 0
	}
	if active && during != Kill && snapshot.Released > 0 {
		w.breach("the run ended with %d pods outside their ReplicaSet", snapshot.Released)
	}
	if harmed := w.harmed(snapshot); w.wasWell && during != SetNodeImage && len(harmed) > 1 {
		w.breach("a cause that was there from the start reached %d machines, and not only a canary", len(harmed))
	}
	if w.mustFailAgain && failure == nil && during == "" {
		w.breach("a plain retry of a failed run succeeded")
	}
	w.checkThatOneApplyGoesBack(failure, during)
	w.failed = failure != nil && during == ""
	w.failedItself = failure != nil && during != Kill && during != Interrupt && during != Freeze
}
