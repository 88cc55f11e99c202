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
	if o.watcher.broken == nil && o.mustApply() && o.acceptAbandoned() {
		o.requireNothingLeft()
	}
}

// repairAndDestroy is for a guard that waits for a rollout's failed node, which only that rollout can repair.
func (o *operator) repairAndDestroy() bool {
	return o.mustApply() && o.run(Step{Action: DestroyGuard}, true) == nil
}

func (o *operator) mustApply() bool {
	commands := slices.ContainsFunc(o.rollouts, func(r Rollout) bool { return r.Method == InPlace })
	twoFaults := slices.ContainsFunc(o.cluster.Snapshot().Machines, func(m Machine) bool {
		return m.Daemons[CNI].Broken && m.Daemons[Agent].Broken || commands && (m.Daemons[CNI].Broken || m.Daemons[Agent].Broken)
	})
	err := o.run(Step{Action: Apply}, true)
	if err != nil && o.abandonCommands(err) {
		err = o.run(Step{Action: Apply}, true)
	}
	// Marks are work for the other rollout. And the limits page says that a node which both must repair may take two applies.
	marks := slices.ContainsFunc(o.rollouts, func(r Rollout) bool { return r.Method == Annotate })
	if len(o.rollouts) > 1 && (err == nil && marks || err != nil && twoFaults) {
		err = o.run(Step{Action: Apply}, true)
	}
	if err != nil {
		o.watcher.breach("with every cause fixed, apply failed")
	}
	return o.watcher.broken == nil
}

// abandonCommands does by hand what is left when the rollout that ran a command has been edited or removed since, or its node is gone.
func (o *operator) abandonCommands(failure error) bool {
	installed := o.cluster.Snapshot().where(func(m Machine) bool { return m.Installed && m.broken() })
	stranded := o.commandEdited && (len(installed) > 0 || strings.Contains(failure.Error(), "The command on node"))
	if !stranded && !strings.Contains(failure.Error(), "has left the cluster since the command began") {
		return false
	}
	for _, machine := range installed {
		o.note("terminate %s by hand", machine.ID)
		o.cluster.Terminate(machine, false)
	}
	o.change(Step{Action: AcceptFailures})
	o.cluster.Settle()
	return true
}

// fix leaves to the provider what its rollouts or the launch template can repair.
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
		if o.guardStarted { // the pods of the last node would have nowhere to go
			next.rollouts[i].Group = Workers
		}
	}
	o.deploy(next)

	for _, machine := range o.cluster.Snapshot().Machines {
		if _, on := o.watcher.doNotDisrupt[machine.ID]; on {
			o.cluster.SetDoNotDisrupt(machine, false)
		}
		if _, on := o.watcher.protected[machine.ID]; on {
			o.cluster.SetTerminationProtection(machine, false)
		}
		o.fixByHand(machine)
	}
	clear(o.watcher.doNotDisrupt)
	clear(o.watcher.protected)
	o.cluster.Settle()
	// The method external cannot know that a node which was scaled in is not going to be replaced. And where a
	// replacement failed only for want of processor time, no fix changes what the next would be launched from.
	if o.scaledIn {
		plan, _ := o.cluster.Plan(o.rollouts)
		if strings.Contains(plan, "has joined in place of") || !o.watcher.exact && strings.Contains(plan, "no node has passed in its place") {
			o.change(Step{Action: AcceptFailures})
		}
	}
}

func (o *operator) fixByHand(machine Machine) {
	if o.byHand && machine.Image != NewKubelet && (!o.watcher.original[machine.ID] || machine.Installed && machine.broken()) {
		o.note("terminate %s by hand", machine.ID)
		o.cluster.Terminate(machine, false)
		return
	}
	for _, name := range []string{CNI, Agent} {
		repairs := func(r Rollout) bool {
			return r.DaemonSet == name && r.Method != Annotate && r.wants(machine, o.daemons)
		}
		if machine.Daemons[name].Broken && (o.byHand || !slices.ContainsFunc(o.rollouts, repairs)) {
			o.note("delete the pod of %s on %s by hand", name, machine.Node)
			o.cluster.DeleteDaemonPod(machine, name)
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
	if left := snapshot.where(func(m Machine) bool { return m.Detached || m.Cordoned || m.Marked || m.broken() }); len(left) > 0 {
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
