// Package forecast says what draining some nodes would do, before a pod is evicted: what refuses it or holds it up,
// where the pods can go, what would be lost and what would be down. It only reads.
package forecast

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Node is a node that takes no more pods, and what becomes of it.
type Node struct {
	*corev1.Node
	Fate placement.Fate
	// TemplateLabels is as in a placement.Departure.
	TemplateLabels sets.Set[string]
	// OtherZone is a placement.Departure's Zone.
	OtherZone string
}

// Request names the drains to look at.
type Request struct {
	// Turns holds the nodes that are drained at the same time, turn after turn.
	Turns [][]Node
	// InFlight are other nodes, which count as gone, and for whose pods room is reserved.
	InFlight []Node
	// AllNodes spares a list of the cluster's nodes, unless it is nil.
	AllNodes []*corev1.Node
	Drain    drain.Options
	// Groups gives each node's, by name. It is nil for a roll that does not read AWS.
	Groups map[string]*Group
	// Marker is the run's. The nodes that it has cordoned may lose their hostname label, unless KeepsHostname.
	Marker        drain.Marker
	KeepsHostname bool
	// Window is the most nodes that are drained at once. Downtime is left out when it is zero.
	Window int
	// MayEnd means that whoever renews a node that Returns may replace its machine instead.
	MayEnd bool
	// NoDrain means that another tool drains the nodes, so that only their data is checked.
	NoDrain bool
	// Only, unless it is nil, limits the drains to the pods of these workloads. The nodes then keep their disks.
	Only []drain.Workload
}

// onlyData reports drains whose pods are not this run's to place, or that go nowhere.
func (r Request) onlyData() bool { return r.NoDrain || r.Drain.IgnoreBudgets }

// losesDisks reports a node whose machine may end.
func (r Request) losesDisks(node Node) bool {
	return r.Only == nil && (node.Fate != placement.Returns || r.MayEnd)
}

func (r Request) nodes() []Node { return slices.Concat(r.Turns...) }

// Forecast is of the cluster as it is now.
type Forecast struct {
	// Refusals stop a drain before it evicts anything. So does Unplaced, but it may pass as nodes join or pods move.
	Refusals, Unplaced wait.Problems
	// Delays make a drain wait, at most for its timeout. Delayed names the nodes that they are on.
	Delays  wait.Problems
	Delayed sets.Set[string]
	// Occupied names the nodes that have a pod which must recover elsewhere.
	Occupied sets.Set[string]
	// Downtime is the workloads that will have fewer Ready pods for a while, or none.
	Downtime wait.Problems
	// DataLoss is the local volumes that the rules give up.
	DataLoss wait.Problems
	// MayWait means that some pod is not known to find a node at once, and Crowded names the nodes of such pods.
	MayWait bool
	Crowded sets.Set[string]
	// Notices block nothing.
	Notices wait.Problems

	// RunnerNode is the node that this process runs on, if it is among those drained. It goes last, and is refused when
	// its turn comes if there is a RunnerRefusal.
	RunnerNode    string
	RunnerRefusal wait.Problems

	// Plan and WithoutHostname are what the drains may do.
	Plan            drain.Plan
	WithoutHostname []kube.NodeRef
}

// Forecaster reads the whole cluster once, until Forget. The pods on a node that is about to be drained it always reads anew.
type Forecaster struct {
	Client *kube.Client
	// Patient waits a little for a refusal that often passes by itself. A plan does not.
	Patient bool

	mu       wait.Mutex
	snapshot *snapshot
	pods     kube.Derived[*corev1.Pod, *pod]
	// givenUp holds the UIDs of the volumes that may be lost. A drain deletes the pods and claims whose labels said so.
	givenUp sync.Map
}

// Forget has the next forecast read the cluster again.
func (f *Forecaster) Forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.snapshot = nil
}

// Forecast changes nothing.
func (f *Forecaster) Forecast(ctx context.Context, request Request) (Forecast, error) {
	forecast, err := f.once(ctx, request)
	if err == nil && f.Patient && drain.OnlyOverlaps(forecast.Refusals) {
		_ = wait.Until(ctx, drain.OverlapPatience, func(ctx context.Context) (wait.Problems, error) { // the last look is the answer
			if forecast, err = f.once(ctx, request); !drain.OnlyOverlaps(forecast.Refusals) {
				return nil, err
			}
			return forecast.Refusals, err
		})
	}
	return forecast, err
}

// inspection is one forecast in the making.
type inspection struct {
	Request
	Forecast
	client  *kube.Client
	budgets drain.Budgets
	runner  runner
	givenUp *sync.Map
	// nodes holds those of the turns by name, and turnOf the place of each one's turn.
	nodes  map[string]Node
	turnOf map[string]int
	// held are the pods that something delays. Whether their budgets do depends on where they can go.
	held []*corev1.Pod
	// evicts means that the nodes have a pod to move.
	evicts bool
	// samples has one running pod of each revision that moves, and jobPods all those of Jobs.
	samples map[string]*corev1.Pod
	jobPods []*corev1.Pod
	// canRunTwice holds the pods that Options.MayStartFirst accepts, and staying those that Only leaves out.
	canRunTwice, staying sets.Set[types.UID]
	// surging holds the Deployments that allow one pod more, and overQuota the workloads whose quota does not.
	surging, overQuota sets.Set[drain.Workload]
	// notFirst says why a pod's replacement does not start first, if it turns out not to.
	notFirst map[*pod]string

	*snapshot
	// fixed is as in a placement.Drain.
	fixed           sets.Set[string]
	withoutHostname sets.Set[string]
	verdicts        map[*placement.Pod]placement.Verdict
}

func (f *Forecaster) once(ctx context.Context, request Request) (_ Forecast, err error) {
	in := &inspection{
		Request: request, client: f.Client, runner: thisProcess(), givenUp: &f.givenUp,
		nodes: map[string]Node{}, verdicts: map[*placement.Pod]placement.Verdict{}, samples: map[string]*corev1.Pod{},
		canRunTwice: sets.New[types.UID](), staying: sets.New[types.UID](),
		surging: sets.New[drain.Workload](), overQuota: sets.New[drain.Workload](), notFirst: map[*pod]string{},
	}
	in.Delayed, in.Occupied, in.withoutHostname = sets.New[string](), sets.New[string](), sets.New[string]()
	in.Crowded = sets.New[string]()
	in.Plan = drain.Plan{StartFirst: sets.New[types.UID](), MayWait: sets.New[types.UID](), Finish: sets.New[types.UID]()}
	in.turnOf = map[string]int{}
	for i, turn := range request.Turns {
		for _, node := range turn {
			in.turnOf[node.Name] = i
		}
	}
	for _, node := range request.nodes() {
		in.nodes[node.Name] = node
		in.Plan.Fate = node.Fate
		if !request.NoDrain {
			in.Refusals = append(in.Refusals, drain.ProtectedNode(node.Node)...)
		}
	}
	if len(in.nodes) == 0 {
		return in.Forecast, nil
	}
	if in.budgets, err = request.Drain.Budgets(ctx, f.Client); err != nil {
		return in.Forecast, err
	}
	if err := f.read(ctx, in); err != nil {
		return in.Forecast, err
	}
	steps := []func(context.Context) error{in.checkLocalVolumes, in.checkSuccessors, in.checkPlacement, in.foreseeDowntime, in.checkRecovery}
	if request.onlyData() {
		steps = steps[:1]
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return in.Forecast, err
		}
	}
	in.noteDelays()
	return in.Forecast, nil
}
