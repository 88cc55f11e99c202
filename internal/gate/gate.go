// Package gate holds the checks that a roll must pass: before a node, on its replacement, and after its pods have moved.
package gate

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// All returns every gate, in the order in which they are checked.
func All() []Gate {
	return []Gate{
		signalBefore(alarmGate), signalBefore(queryGate), probeAllowed(podNetworkGate), probeAllowed(jobGate), clusterHealthy(),
		noZonalShift(), controlPlane(), canDrain(),
		nodeReady(), kubeletSupported(), podsReported(), controlPlaneBack(), daemonSetReady(), daemonPodsReady(), noWorse(), nodeWorks(),
		probe(podNetworkGate), probe(jobGate),
		workloadsMoved(), briefSoak(movedSoakGate, Drained),
		notDisplaced(), workloadsRecovered(), signalAfter(alarmGate), signalAfter(queryGate), soak(), briefSoak(canarySoakGate, AfterMove),
	}
}

// Moment is when a gate is checked.
type Moment int

// The moments.
const (
	// BeforeStart judges the cluster, by the run's own definitions: before a node is begun, and again between its surge
	// and its drain. A repair skips it, so that a revert is not blocked by the failure that it cures.
	BeforeStart Moment = iota
	// BeforeNode is before a node is begun, and again before each step that cannot be undone.
	BeforeNode
	// OnReplacement is for the node that serves in the end: a new one, or the same one renewed in place.
	OnReplacement
	// Probe runs pods on that node once it has passed. It needs the Lease.
	Probe
	// Drained is once the pods have been evicted from a node that is to be changed or terminated before another serves.
	Drained
	// AfterMove is once the pods have been evicted, and the node that serves in the end has passed.
	AfterMove
)

// Gate is one kind of check.
type Gate struct {
	// Name is stored in records, so it never changes. Gates of different moments may share one.
	Name string
	At   Moment
	// Always means that it holds for every node, with no Definition.
	Always bool
	// Watches means that it still looks while an earlier gate keeps it from passing.
	Watches bool
	// New returns the check for one node. The check may remember what it saw.
	New func(argument string) Check
}

// Check returns the problems to wait for, or Fails. Any other error means that it could not tell.
type Check func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error)

// Fails is a Check's error for problems that no wait would fix.
func Fails(problems wait.Problems) error {
	if len(problems) == 0 {
		return nil
	}
	return failure{problems}
}

type failure struct{ wait.Problems }

// Definition asks for a gate. It is stored in records, so that any run can check it again, and never holds a credential.
type Definition struct {
	Name string `json:"name"`
	// Key is the user's name for it. A definition takes the place of a stored one with the same Name and Key.
	Key      string `json:"key,omitempty"`
	Argument string `json:"argument,omitempty"`
}

// Subject is what a gate judges.
type Subject struct {
	// Node is the old node before it is begun, and later the one that serves in the end. After the move there may be none.
	Node *corev1.Node
	// InPlace means that Node is the old node, renewed. Boot is what it reported before that.
	InPlace   bool
	Boot      Boot
	Workloads []drain.Workload
	// Displaced are those that had to be moved off Node again.
	Displaced []Displaced
	// Leaving names the old node while its pods do not count as recovered.
	Leaving string
	// Waits tells a workload with a pod that can only wait for the old node. It is set only for the moment Drained.
	Waits func(drain.WorkloadStatus) bool
	// IsNew tells the nodes that the roll has brought about, and IsUnproven those of them whose pool has yet to run a workload.
	// That is nil when there is none.
	IsNew, IsUnproven func(node string) bool
	// Soaked means that another node of the pool has had the canary's soak.
	Soaked bool
	// Drain describes the old node's, before it is begun.
	Drain forecast.Request
	// Remedy says what to do about a bad replacement, and Limit names the argument that bounds the wait.
	Remedy, Limit string

	// Nodes holds all of the cluster's, and may lag a little. IsOld tells those that were there before Node, and InFlight
	// holds those that the roll is working on.
	Nodes    []*corev1.Node
	IsOld    func(*corev1.Node) bool
	InFlight sets.Set[types.UID]
	// Old is the record's node while it lasts, and OldName its name. Peers gives the old nodes that a probe may use.
	Old     *corev1.Node
	OldName string
	Peers   func() []*corev1.Node
	// GoesBack means that the roll returns to what the nodes ran before.
	GoesBack bool
	// Daemons, Before and Crashing are the baseline, and Ignore is what the user has excused.
	Before   health.Before
	Daemons  health.ReadyDaemons
	Crashing []string
	Ignore   health.Ignored
	// Moved means that the pods have been evicted, and SignalsWereQuiet that this run saw BeforeStart pass before that.
	Moved, SignalsWereQuiet bool
	// Skipped means that an earlier gate kept this one from the last look, or keeps it from passing in this one.
	Skipped bool
}

// Cluster is one look at the cluster and at the user's signals.
type Cluster struct {
	Reader
	Signals *check.Answers
	// Probes is nil without the Lease.
	Probes *check.Probes
}

// Reader is what gates read of Kubernetes.
type Reader interface {
	// Node is nil when that incarnation is gone.
	Node(ctx context.Context, ref kube.NodeRef) (*corev1.Node, error)
	Daemons(ctx context.Context) (health.Daemons, error)
	VisitPods(ctx context.Context, namespace, labelSelector string, visit func(*corev1.Pod)) error
	Forecast(ctx context.Context, request forecast.Request) (forecast.Forecast, error)
	// DaemonSetProblems says why the node lacks a Ready pod of the DaemonSet. One that is deleted has no problem.
	DaemonSetProblems(ctx context.Context, key types.NamespacedName, node *corev1.Node) (wait.Problems, error)
	ServerVersion(ctx context.Context) (*version.Version, error)
	WorkloadStatus(ctx context.Context, workload drain.Workload) (drain.WorkloadStatus, error)
	PodsOn(ctx context.Context, nodes ...string) ([]*corev1.Pod, error)
}

// Checks is the gates of one node.
type Checks []namedCheck

type namedCheck struct {
	name   string
	moment Moment
	check  Check
	// watches is as in a Gate, and skipped as in a Subject.
	watches, skipped bool
}

// Start makes the checks that hold always, and those that the definitions ask for. One that no gate answers to never passes.
func Start(gates []Gate, definitions []Definition) Checks {
	var checks Checks
	for _, gate := range gates {
		if gate.Always {
			checks = append(checks, namedCheck{name: gate.Name, moment: gate.At, check: gate.New("")})
		}
		for _, definition := range definitions {
			if definition.Name == gate.Name {
				checks = append(checks, namedCheck{name: gate.Name, moment: gate.At, check: gate.New(definition.Argument), watches: gate.Watches})
			}
		}
	}
	for _, definition := range definitions {
		if !slices.ContainsFunc(gates, func(gate Gate) bool { return gate.Name == definition.Name }) {
			checks = append(checks, namedCheck{name: definition.Name, moment: AfterMove, check: unusable(definition)})
		}
	}
	return checks
}

func unusable(definition Definition) Check {
	return func(context.Context, Cluster, Subject) (wait.Problems, error) {
		return nil, Fails(wait.Problems{{
			Code: "gate_unknown", Object: "The gate " + definition.Name + "(" + definition.Argument + ")", Cause: "is not known to this release",
			Remedy: "Apply with the release that began the roll, or a later one.",
		}})
	}
}

// Verdict is empty when every gate that was checked passes.
type Verdict struct {
	// Gate names the first that does not.
	Gate     string
	Problems wait.Problems
	// Final means that waiting will not help.
	Final bool
}

// Passed reports whether nothing is in the way.
func (v Verdict) Passed() bool { return len(v.Problems) == 0 }

// names reports a problem with the same pod of the same object as one that an earlier gate has found.
func (v Verdict) names(problem wait.Problem) bool {
	return problem.Source != wait.Source{} && slices.ContainsFunc(v.Problems, func(other wait.Problem) bool {
		return other.Source == problem.Source && other.Object == problem.Object
	})
}

// Run checks the gates of one moment. An error means that it could not tell. Once the pods have left, a later gate waits for the
// earlier ones. At any other moment, all that is wrong is reported at once.
func (checks Checks) Run(ctx context.Context, moment Moment, cluster Cluster, subject Subject) (Verdict, error) {
	var verdict Verdict
	for i, c := range checks {
		if c.moment != moment {
			continue
		}
		subject.Skipped = c.skipped
		checks[i].skipped = moment >= Drained && !verdict.Passed()
		if checks[i].skipped && !c.watches {
			continue
		}
		subject.Skipped = subject.Skipped || checks[i].skipped
		problems, err := c.check(ctx, cluster, subject)
		if checks[i].skipped {
			problems = nil
		}
		failed, final := errors.AsType[failure](err)
		switch {
		case final && !verdict.Final: // it goes before those that might yet have passed
			verdict = Verdict{Gate: c.name, Problems: slices.Concat(failed.Problems, verdict.Problems), Final: true}
			continue
		case final:
			problems = failed.Problems
		case err != nil:
			return verdict, err
		case verdict.Passed() && len(problems) > 0:
			verdict.Gate = c.name
		}
		verdict.Problems = append(verdict.Problems, slices.DeleteFunc(slices.Clone(problems), verdict.names)...)
	}
	if verdict.Final {
		verdict.Problems = slices.DeleteFunc(verdict.Problems, func(problem wait.Problem) bool { return problem.Code == check.Running })
	}
	return verdict, nil
}
