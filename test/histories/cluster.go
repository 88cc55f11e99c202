package histories

import "slices"

// What every cluster starts with: Workers, which runs the workload, and one up-to-date node in Spare.
const (
	Workers  = "workers"
	Spare    = "spare"
	CNI      = "cni"
	Agent    = "agent"
	Replicas = 6
)

// NodeImage is what a launch template boots.
type NodeImage string

// The images. Workers starts on OldKubelet.
const (
	OldKubelet NodeImage = "old kubelet"
	NewKubelet NodeImage = "new kubelet"
	NeverReady NodeImage = "never Ready"
	NeverJoins NodeImage = "never joins"
	// Only an exact cluster plays these. DiesSoon is Ready for a moment, and on RunsNoPods no pod of the workload ever is.
	DiesSoon   NodeImage = "dies soon"
	RunsNoPods NodeImage = "runs no pods"
)

// DaemonImage is a DaemonSet's image. A Broken one never turns Ready, or if it is Late, only for a moment.
type DaemonImage struct {
	Version      int
	Broken, Late bool
}

// Machine is a running instance, and its node if it has one.
type Machine struct {
	ID, Node, Group string
	Image           NodeImage
	// Drifted means that its group's launch template has changed since its launch.
	Drifted  bool
	Detached bool
	// Down means that its node has been taken down, whatever its image.
	Down bool
	// NeedsUpdate is the annotation for kops, and Installed means that a command has changed its Image.
	NeedsUpdate, Installed bool
	Daemons                map[string]DaemonImage
	// Cordoned and Marked are true for any cordon, and for any taint, label or annotation that a roll or a guard
	// has added or removed.
	Cordoned, Marked bool
	WorkloadPods     int
}

// broken goes by the cause, so that it does not depend on how soon the fault shows.
func (m Machine) broken() bool {
	return m.Image == NeverReady || m.Image == NeverJoins || m.Image == DiesSoon || m.Daemons[CNI].Broken || m.Daemons[Agent].Broken
}

// faulty also covers a machine that only a workload shows up.
func (m Machine) faulty() bool { return m.broken() || m.Image == RunsNoPods }

// Snapshot is the cluster as anyone can see it.
type Snapshot struct {
	// Machines is in order of launch.
	Machines []Machine
	// Ready counts the workload's Ready pods, up to Replicas, and Released those that run outside their ReplicaSet.
	Ready, Released int
	// Records holds the ids of the open records.
	Records []string
}

func (s Snapshot) where(keep func(Machine) bool) []Machine {
	return slices.DeleteFunc(slices.Clone(s.Machines), func(m Machine) bool { return !keep(m) })
}

// Disruption is what a write of the provider does to a machine.
type Disruption string

// The disruptions.
const (
	Cordon     Disruption = "cordon"
	Evict      Disruption = "evict a pod from"
	RestartPod Disruption = "restart a DaemonSet pod on"
	Detach     Disruption = "detach"
	RunCommand Disruption = "run a command on"
	Terminate  Disruption = "terminate"
)

// Run is one terraform apply of the rollouts, or one terraform destroy of the guard of Workers.
type Run struct {
	Guard    bool
	Rollouts []Rollout
	Accept   []string
	// Patient means that no cause of failure is left, so the timeouts may be long.
	Patient bool
	// BeforeWrite is called before each of the provider's writes, one at a time. The disruption is empty for a
	// harmless one, and the machine is named by its id or its node. It returns Kill, Interrupt, Freeze or nothing.
	// While a run is frozen, the cluster plays the same run again without it.
	BeforeWrite func(disruption Disruption, machine string) Action
}

// Cluster is what a history is played on.
type Cluster interface {
	// Snapshot may be called from BeforeWrite, as may the methods that change the cluster.
	Snapshot() Snapshot
	// Settle waits until machines and pods have come as far as they can.
	Settle()
	// Run returns the run's error as failure, and as violation a broken promise that only this cluster can see.
	Run(run Run) (failure, violation error)
	// Plan returns what the plan says, and whether it changes anything.
	Plan(rollouts []Rollout) (text string, changes bool)

	SetNodeImage(image NodeImage)
	// RevertNodeImage adds a version with the launch data of the first. It is called only on an exact cluster.
	RevertNodeImage()
	SetDaemonImage(name string, image DaemonImage)
	// SetWorkloadBroken keeps the pods that are made from now on from turning Ready, or lets all turn Ready.
	SetWorkloadBroken(broken bool)
	// SpoilRenewed keeps the workload's pods from being Ready on any worker that has changed since the start, until the workload is fixed.
	// It and SetDown are called only on an exact cluster.
	SpoilRenewed()
	SetDown(machine Machine, down bool)
	SetDoNotDisrupt(machine Machine, on bool)
	SetTerminationProtection(machine Machine, on bool)
	// Terminate lowers the group's desired size, or else lets the group launch another.
	Terminate(machine Machine, scaleIn bool)
	DeleteWorkers()
	RemoveBudget()
	// Methods are those that this cluster can play. The first is the one that its machines belong to.
	Methods() []string
}
