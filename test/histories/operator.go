package histories

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// configuration is what a revert restores.
type configuration struct {
	rollouts []Rollout
	image    NodeImage
	daemons  map[string]DaemonImage
}

type operator struct {
	configuration
	cluster Cluster
	watcher *watcher
	commits []configuration
	accept  []string
	// versions numbers the DaemonSets' images.
	versions                                          int
	usedExternal, scaledIn, guardStarted, workersGone bool
	// commandEdited means that a rollout by InPlace has changed in more than its command.
	commandEdited bool
	// running means that a run is under way.
	running bool
	log     []string
}

// Play returns the first broken promise, with the steps that led to it. In the end it fixes every cause of failure,
// and then one apply must finish the work. On an exact cluster, no timeout ever passes for want of processor time.
func Play(cluster Cluster, history History, exact bool) error {
	o := &operator{
		configuration: configuration{image: OldKubelet, daemons: map[string]DaemonImage{CNI: {}, Agent: {}}},
		cluster:       cluster, watcher: newWatcher(cluster, exact),
	}
	for _, step := range history {
		if o.take(step); o.watcher.broken != nil {
			break
		}
	}
	if o.watcher.broken == nil {
		o.fixAndFinish()
	}
	if o.watcher.broken != nil {
		return fmt.Errorf("%w, after:\n%s", o.watcher.broken, strings.Join(o.log, "\n"))
	}
	return nil
}

func (o *operator) onKarpenter() bool { return o.cluster.Methods()[0] == Karpenter }

func (o *operator) note(format string, args ...any) {
	o.log = append(o.log, fmt.Sprintf(format, args...))
}

func (o *operator) take(step Step) {
	if step.Action == Apply || step.Action == DestroyGuard {
		_ = o.run(step, false)
		return
	}
	o.change(step)
	o.cluster.Settle()
}

func (o *operator) change(step Step) {
	o.watcher.beforeChange()
	c, snapshot := choice(step.Value), o.cluster.Snapshot()
	nodes := snapshot.where(func(m Machine) bool { return m.Node != "" })
	switch step.Action {
	case BreakWorkload, FixWorkload:
		o.note("%s", step.Action)
		o.cluster.SetWorkloadBroken(step.Action == BreakWorkload)
	case AcceptFailures:
		o.note("accept %v", snapshot.Records)
		o.accept = append(o.accept, snapshot.Records...)
	case ScaleIn:
		o.scaleIn(c, snapshot)
	case Revert:
		if last := len(o.commits) - 1; last >= 0 {
			o.deploy(o.commits[last])
			o.commits = o.commits[:last]
		}
	case SpoilRenewed:
		o.cluster.SpoilRenewed()
	case GoBack:
		o.goBack()
	case BreakRenewed:
		o.breakRenewed(o.passed()[0])
	case Protect:
		if len(nodes) > 0 {
			o.protect(c, nodes)
		}
	default:
		if next, changed := o.edited(step, nodes); changed {
			o.commits = append(o.commits, o.configuration)
			o.deploy(next)
			if step.Action == SetNodeImage && o.commits[len(o.commits)-1].image == next.image {
				o.setNodeImage(next.image) // another version that boots the same
			}
		}
	}
}

func (o *operator) edited(step Step, nodes []Machine) (next configuration, changed bool) {
	next = configuration{rollouts: slices.Clone(o.rollouts), image: o.image, daemons: maps.Clone(o.daemons)}
	c, i := choice(step.Value), step.Target%max(1, len(next.rollouts))
	switch {
	case step.Action == SetNodeImage:
		next.image = choose(&c, NewKubelet, NewKubelet, NewKubelet, NeverReady, NeverJoins, OldKubelet)
		// Only a canary soaks, so an image that comes during a run may pass on any other node before it dies.
		if o.watcher.exact && !o.running && next.image == NeverReady {
			next.image = choose(&c, NeverReady, DiesSoon, RunsNoPods)
		}
	case step.Action == SetDaemonImage:
		o.versions++
		next.daemons[choose(&c, CNI, CNI, Agent)] = DaemonImage{
			Version: o.versions, Broken: choose(&c, false, false, true), Late: o.watcher.exact && choose(&c, false, true),
		}
	case step.Action == AddRollout && len(next.rollouts) < 2:
		o.versions++
		next.rollouts = append(next.rollouts, newRollout(fmt.Sprint("r", o.versions), c, o.cluster.Methods()))
	case len(next.rollouts) == 0, len(nodes) == 0, step.Action == AddRollout:
		return next, false
	case step.Action == Edit:
		next.rollouts[i] = next.rollouts[i].edit(c, o.cluster.Methods(), nodes)
	case step.Action == Pause:
		next.rollouts[i].Paused = !next.rollouts[i].Paused
	case step.Action == RemoveBlock:
		next.rollouts = slices.Delete(next.rollouts, i, i+1)
	}
	return next, true
}

func (o *operator) deploy(next configuration) {
	if next.image != o.image {
		o.setNodeImage(next.image)
	}
	for _, name := range []string{CNI, Agent} {
		if next.daemons[name] != o.daemons[name] {
			o.note("DaemonSet %s: %+v", name, next.daemons[name])
			o.cluster.SetDaemonImage(name, next.daemons[name])
		}
	}
	if !slices.Equal(next.rollouts, o.rollouts) {
		o.note("rollouts: %+v", next.rollouts)
	}
	for _, was := range o.rollouts {
		same := func(r Rollout) bool {
			return r.Method == was.Method && r.Kubelet == was.Kubelet && r.DaemonSet == was.DaemonSet && r.Node == was.Node
		}
		o.commandEdited = o.commandEdited || was.Method == InPlace && !slices.ContainsFunc(next.rollouts, same)
	}
	o.configuration = next
}

func (o *operator) setNodeImage(image NodeImage) {
	if !o.workersGone {
		o.note("launch template: %s", image)
		o.cluster.SetNodeImage(image)
	}
}

// protect mostly picks a node that a roll has begun with.
func (o *operator) protect(c choice, nodes []Machine) {
	begun := slices.IndexFunc(nodes, func(m Machine) bool { return m.Detached || m.Cordoned })
	machine := choose(&c, nodes[max(0, begun)], choose(&c, nodes...))
	if o.onKarpenter() && machine.Marked && !o.watcher.original[machine.ID] {
		return // a surge has the annotation already
	}
	if choose(&c, true, false) || o.onKarpenter() {
		o.note("do-not-disrupt on %s", machine.Node)
		o.cluster.SetDoNotDisrupt(machine, true)
		o.watcher.doNotDisrupt[machine.ID] = o.watcher.runs
	} else {
		o.note("termination protection on %s", machine.Node)
		o.cluster.SetTerminationProtection(machine, true)
		o.watcher.protected[machine.ID] = o.watcher.runs
	}
}

// canHappen puts off a node's going down until the run has renewed one.
func (o *operator) canHappen(during Action) bool {
	return during != "" && (during != BreakRenewed && during != SpoilRenewed || len(o.passed()) > 0)
}

// passed leaves out Karpenter's nodes, which may be no run's, and those of two rollouts, which watch only their own.
func (o *operator) passed() []Machine {
	if !o.watcher.exact || o.onKarpenter() || o.watcher.run.Guard || len(o.rollouts) > 1 {
		return nil
	}
	return o.cluster.Snapshot().where(func(m Machine) bool {
		return m.WorkloadPods > 0 && o.watcher.wasRenewedInThisRun(m) && !m.Marked && !m.Cordoned
	})
}

func (o *operator) breakRenewed(machine Machine) {
	o.note("%s goes down", machine.Node)
	o.cluster.SetDown(machine, true)
	o.watcher.down, o.watcher.takenSinceDown = machine.ID, 0
}

// scaleIn mostly picks the oldest machine, with which a roll begins, or the newest, which is its replacement.
func (o *operator) scaleIn(c choice, snapshot Snapshot) {
	workers := snapshot.where(func(m Machine) bool { return m.Group == Workers })
	if len(snapshot.where(func(m Machine) bool { return m.Group == Workers && !m.Detached })) < 3 {
		return
	}
	machine := choose(&c, workers[0], workers[len(workers)-1], workers[len(workers)-1], choose(&c, workers...))
	if _, protected := o.watcher.protected[machine.ID]; !protected {
		o.note("scale in %s", machine.ID)
		o.cluster.Terminate(machine, true)
		o.scaledIn = true
	}
}

func (o *operator) run(step Step, patient bool) error {
	run := Run{Guard: step.Action == DestroyGuard, Rollouts: o.rollouts, Accept: o.accept, Patient: patient}
	if run.Guard && (o.workersGone || o.onKarpenter()) {
		return nil
	}
	o.guardStarted = o.guardStarted || run.Guard
	o.usedExternal = o.usedExternal || slices.ContainsFunc(o.rollouts, func(r Rollout) bool { return r.Method == External })
	o.note("%s", step.Action)
	o.watcher.beforeRun(run)
	writes, happened := 0, Action("")
	run.BeforeWrite = func(disruption Disruption, machine string) (stop Action) {
		writes++
		if writes > step.AtWrite && happened == "" && o.canHappen(step.During) {
			happened = step.During
			o.note("during it: %s", happened)
			if happened == Kill || happened == Interrupt || happened == Freeze {
				stop = happened
			} else {
				o.change(Step{Action: happened, Target: step.Target, Value: step.Value})
			}
		}
		if disruption != "" && stop != Kill {
			o.note("  %s %s", disruption, machine)
			o.watcher.beforeDisruption(disruption, machine)
		}
		return stop
	}
	o.running = true
	failure, violation := o.cluster.Run(run)
	o.running = false
	o.note("  error: %.300s", strings.Join(strings.Fields(fmt.Sprint(failure)), " "))
	if violation != nil {
		o.watcher.breach("%w", violation)
	}
	if run.Guard && failure == nil && happened != Kill {
		o.watcher.beforeDeletingWorkers()
		o.cluster.DeleteWorkers()
		o.workersGone = true
	}
	o.cluster.Settle()
	o.watcher.afterRun(run, failure, happened)
	return failure
}
