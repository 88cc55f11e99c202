package histories

import "slices"

// goBack is what an operator does whose roll has failed.
func (o *operator) goBack() {
	o.note("go back")
	o.cluster.RevertNodeImage()
	o.image = OldKubelet
	next := configuration{rollouts: slices.Clone(o.rollouts), image: OldKubelet, daemons: map[string]DaemonImage{CNI: {}, Agent: {}}}
	for i, rollout := range next.rollouts {
		if rollout.Kubelet == NewKubeletVersion && rollout.Group == Workers {
			next.rollouts[i].Kubelet = OnlyOldKubelet
		}
	}
	o.deploy(next)
	o.watcher.afterGoingBack(o.configuration)
}

// rollback is a revert straight after the failure of the only rollout.
type rollback struct {
	configuration
	// good holds the machines that the roll had not changed.
	good []string
	// mustSucceed means that the revert has left no cause that only a person could remove.
	mustSucceed bool
}

func (w *watcher) afterGoingBack(reverted configuration) {
	if !w.failedItself || w.run.Guard || len(reverted.rollouts) != 1 || reverted.rollouts[0].Method == Annotate {
		return
	}
	rollout := reverted.rollouts[0]
	w.rollback = &rollback{configuration: reverted, mustSucceed: len(w.protected)+len(w.doNotDisrupt) == 0 && rollout.Node == "" && !rollout.Paused}
	for _, machine := range w.cluster.Snapshot().Machines {
		switch bad := rollout.wants(machine, reverted.daemons); {
		case !bad && w.original[machine.ID]:
			w.rollback.good = append(w.rollback.good, machine.ID)
			w.rollback.mustSucceed = w.rollback.mustSucceed && !machine.faulty()
		case !bad && (machine.faulty() || machine.Down) && (machine.Node != "" || rollout.Method != AutoScaling):
			w.rollback.mustSucceed = false
		case machine.Down && (rollout.Method == InPlace || rollout.Method == RestartPods):
			w.rollback.mustSucceed = false
		}
	}
}

// checkThatGoodNodesGoLast runs as the provider disrupts a machine.
func (w *watcher) checkThatGoodNodesGoLast(snapshot Snapshot, machine Machine) {
	if w.rollback == nil || !slices.Contains(w.rollback.good, machine.ID) {
		return
	}
	for _, bad := range snapshot.where(func(m Machine) bool { return w.rollback.rollouts[0].wants(m, w.rollback.daemons) }) {
		w.breach("a rollback took the good node %s while the bad node %s was left", machine.Node, bad.Node)
	}
}

func (w *watcher) checkThatOneApplyGoesBack(failure error, during Action) {
	if w.rollback != nil && w.rollback.mustSucceed && failure != nil && during == "" && !w.run.Guard {
		w.breach("the apply after a revert failed")
	}
}
