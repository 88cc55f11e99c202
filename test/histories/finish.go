package histories

import (
	"slices"
	"strings"
)

func (o *operator) fixAndFinish() {
	o.fix()
	if o.guardStarted && !o.workersGone { // its cordons are the guard's to remove
		if err := o.run(Step{Action: DestroyGuard}, true); err != nil && !o.repairAndDestroy() {
			o.watcher.breach("with every cause fixed, the guard's destroy failed")
		}
	}
	marks := slices.ContainsFunc(o.rollouts, func(r Rollout) bool { return r.Method == Annotate })
	if marks && len(o.rollouts) > 1 && o.watcher.broken == nil { // they are work for the other rollout's next apply
		o.mustApply()
	}
	if o.watcher.broken == nil && o.mustApply() && o.acceptAbandoned() {
		o.requireNothingLeft()
	}
}

// repairAndDestroy is for a guard that waits for a rollout's failed node, which only that rollout can repair.
func (o *operator) repairAndDestroy() bool {
	return o.mustApply() && o.run(Step{Action: DestroyGuard}, true) == nil
}

// mustApply applies again only after a remedy that the manual gives for the error.
func (o *operator) mustApply() bool {
	for range mostRemedies {
		before := o.cluster.Snapshot()
		err := o.run(Step{Action: Apply}, true)
		if err == nil || o.watcher.broken != nil {
			return o.watcher.broken == nil
		}
		if !o.tryRemedies(stop{message: strings.Join(strings.Fields(err.Error()), " "), before: before}) {
			break
		}
	}
	o.watcher.breach("with every cause fixed, apply failed")
	return false
}

// fix removes the causes, and touches no machine and no pod.
func (o *operator) fix() {
	o.note("every cause is fixed")
	o.watcher.beforeChange()
	o.cluster.SetWorkloadBroken(false)
	next := configuration{rollouts: slices.Clone(o.rollouts), image: NewKubelet, daemons: map[string]DaemonImage{}}
	for _, name := range []string{CNI, Agent} {
		if next.daemons[name] = o.daemons[name]; o.daemons[name].Broken {
			next.daemons[name] = DaemonImage{}
		}
	}
	if len(next.rollouts) == 0 {
		next.rollouts = []Rollout{Rollout{Name: "last", Method: o.cluster.Methods()[0], TemplateDrift: true, MaxSurge: 1}.valid()}
	}
	for i := range next.rollouts {
		next.rollouts[i].Paused, next.rollouts[i].MaxNodes = false, 0
		if next.rollouts[i].Kubelet == OnlyOldKubelet {
			next.rollouts[i].Kubelet = NewKubeletVersion
		}
		if o.guardStarted { // the pods of the last node would have nowhere to go
			next.rollouts[i].Group = Workers
		}
	}
	o.deploy(next)

	for _, machine := range o.cluster.Snapshot().Machines {
		if machine.Down {
			o.cluster.SetDown(machine, false)
		}
		if _, on := o.watcher.doNotDisrupt[machine.ID]; on {
			o.cluster.SetDoNotDisrupt(machine, false)
		}
		if _, on := o.watcher.protected[machine.ID]; on {
			o.cluster.SetTerminationProtection(machine, false)
		}
	}
	clear(o.watcher.doNotDisrupt)
	clear(o.watcher.protected)
	o.cluster.Settle()
	o.restartBrokenDaemons()
}

// restartBrokenDaemons adds a rollout for each DaemonSet with a broken pod that no other rollout renews.
func (o *operator) restartBrokenDaemons() {
	for _, name := range []string{CNI, Agent} {
		unclaimed := o.cluster.Snapshot().where(func(m Machine) bool {
			renews := func(r Rollout) bool { return r.DaemonSet == name && r.Method != Annotate && r.wants(m, o.daemons) }
			return m.Daemons[name].Broken && !slices.ContainsFunc(o.rollouts, renews)
		})
		if len(unclaimed) > 0 {
			next := o.configuration
			next.rollouts = append(slices.Clone(o.rollouts), Rollout{Name: name, Method: RestartPods, DaemonSet: name}.valid())
			o.deploy(next)
		}
	}
}

// acceptAbandoned is for a detached instance that no rollout wants any more. The provider must not terminate it
// unasked, so the plan has to name its record, and accept_failure has to be enough.
func (o *operator) acceptAbandoned() bool {
	snapshot := o.cluster.Snapshot()
	detached := snapshot.where(func(m Machine) bool { return m.Detached })
	if len(detached) == 0 {
		return true
	}
	for _, machine := range detached {
		if slices.ContainsFunc(o.rollouts, func(r Rollout) bool { return r.Method == AutoScaling && r.wants(machine, o.daemons) }) {
			o.watcher.breach("%s is out of date, and was left detached", machine.ID)
		}
	}
	plan, _ := o.cluster.Plan(o.rollouts)
	for _, id := range snapshot.Records {
		if !strings.Contains(plan, id) {
			o.watcher.breach("the plan does not name record %s: %s", id, plan)
		}
	}
	o.note("accept the records of abandoned instances")
	o.accept = append(o.accept, snapshot.Records...)
	o.rollouts = []Rollout{{Name: "accepting", Method: AutoScaling, Kubelet: OldKubeletVersion, MaxSurge: 1}}
	return o.watcher.broken == nil && o.mustApply()
}

func (o *operator) requireNothingLeft() {
	snapshot := o.cluster.Snapshot()
	if left := snapshot.where(func(m Machine) bool { return m.Detached || m.Cordoned || m.Marked || o.watcher.isHarmed(m) }); len(left) > 0 {
		o.watcher.breach("the last apply left %+v", left)
	}
	if len(snapshot.Records) > 0 {
		o.watcher.breach("the last apply left the records %v", snapshot.Records)
	}
	for _, machine := range snapshot.Machines {
		if slices.ContainsFunc(o.rollouts, func(r Rollout) bool { return r.wants(machine, o.daemons) }) {
			o.watcher.breach("the last apply left %s out of date", machine.Node)
		}
	}
	if plan, changes := o.cluster.Plan(o.rollouts); changes {
		o.watcher.breach("the plan after the last apply is not empty: %s", plan)
	}
}
