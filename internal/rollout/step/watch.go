package step

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// RenewedNodesWork is the gate that WatchRenewed is, and RenewedNodeFailed the title of its error.
const (
	RenewedNodesWork  = "renewed_nodes_work"
	RenewedNodeFailed = "A node that is up to date has stopped working"
)

// Progress is how far a run has come. Nothing changes it in place.
type Progress struct {
	// Queue holds the nodes that it has yet to take.
	Queue []selection.Node
	// Passed holds the records that it has closed, and UpToDate the selected nodes that needed no renewal.
	Passed   Renewals
	UpToDate sets.Set[types.UID]
	// Proven holds the pools whose canary has counted.
	Proven sets.Set[string]
	// Bad holds the nodes that a rollback has yet to renew.
	Bad sets.Set[types.UID]
	// Arrived holds the workloads that run on the NewGroup as a final soak begins, whichever run has moved them.
	Arrived []drain.Workload
	// Stop is what the Lease asks for.
	Stop kube.StopRequest
}

// places says what each node is to the run.
type places struct {
	// leaving holds those that are queued, in flight, or emptied for good.
	leaving, queued sets.Set[types.UID]
	// pools gives, by name, that of each node which the run has brought about or moves pods to.
	pools map[string]string
}

func (p *Pass) findPlaces() places {
	found := places{leaving: p.Renewals.Nodes(), queued: sets.New[types.UID](), pools: map[string]string{}}
	for _, node := range p.Queue {
		found.leaving.Insert(node.UID)
		found.queued.Insert(node.UID)
	}
	for _, n := range slices.Concat(p.Passed, p.Renewals) {
		if node := n.NewNode(); node != nil && (!p.isBad(node) || n.Phase == Working) {
			found.pools[node.Name] = n.Pool
		} else {
			found.leaving.Insert(n.UID)
		}
	}
	for _, node := range p.Nodes {
		if p.Procedure.Steps.Has(verifyDestination) && !found.leaving.Has(node.UID) && !health.BeingRemoved(node) && p.isDestination(node) {
			found.pools[node.Name] = ""
		}
	}
	return found
}

func (p *Pass) isLeaving(node *corev1.Node) bool { return p.places().leaving.Has(node.UID) }

// NewNodes names those that the run has brought about, that an earlier one has, or that were there to take its pods.
func (p *Pass) NewNodes() sets.Set[string] {
	names := sets.KeySet(p.places().pools)
	for _, node := range p.Nodes {
		if p.UpToDate.Has(node.UID) && !p.isLeaving(node) {
			names.Insert(node.Name)
		}
	}
	return names
}

func (p *Pass) isNew(node string) bool {
	_, is := p.places().pools[node]
	return is
}

func (p *Pass) isUnproven(node string) bool {
	return p.isNew(node) && !p.Proven.Has(p.places().pools[node])
}

func (p *Pass) hasPassedIn(pool string) bool {
	return p.Passed.Any(func(n *Renewal) bool { return n.Pool == pool && n.IsCanary() })
}

// newNodesDown may be why a workload does not recover.
func (p *Pass) newNodesDown() (problems wait.Problems) {
	for _, node := range p.Nodes {
		if p.Health.Ignore.IsDown(node) && p.isNew(node.Name) {
			problems = append(problems, health.RenewedNodeDown(node))
		}
	}
	return problems
}

// WatchRenewed waits while something fails on the nodes that have passed, or on enough of the others that are up to date.
func (p *Pass) WatchRenewed(ctx context.Context) (Result, error) {
	if p.Health.Require == health.Off {
		return Result{}, nil
	}
	daemons, err := p.Cluster.Daemons(ctx)
	if err != nil {
		return Result{}, err
	}
	p.clusterMu.Lock()
	defer p.clusterMu.Unlock()
	if p.worked == nil {
		p.worked = sets.New[string]()
	}
	watch := p.sortNodes()
	watch.Daemons, watch.Moved, watch.Worked = daemons, p.MovedWorkloads(), p.worked
	if err := p.showPods(ctx, &watch); err != nil {
		return Result{}, err
	}
	problems := watch.Problems()
	if len(problems) == 0 {
		problems, err = p.failingTargets(ctx)
	}
	return Result{Verdict: gate.Verdict{Gate: RenewedNodesWork, Problems: problems}, Title: RenewedNodeFailed + ", so %s was not given up"}, err
}

func (p *Pass) showPods(ctx context.Context, watch *health.Watch) error {
	isSteady := func(pod *corev1.Pod) bool {
		revision := health.SteadyRevision(pod)
		if revision != "" {
			p.worked.Insert(revision)
		}
		return revision != ""
	}
	source := p.Cluster.CoreV1().Pods(metav1.NamespaceAll)
	return kube.FollowDerived(ctx, p.Cluster.Client, "pods", source, &p.steady, isSteady, func(pod *corev1.Pod, steady bool) {
		if steady {
			watch.SeeSteady(pod)
		} else {
			watch.See(pod)
		}
	})
}

func (p *Pass) sortNodes() health.Watch {
	watch := health.Watch{Crashing: p.Crashing, Leaving: sets.New[string](), Ignore: p.Health.Ignore, Now: time.Now()}
	inFlight, passed := p.Renewals.Nodes(), map[types.UID]*Renewal{}
	for _, n := range slices.Concat(p.Passed, p.Renewals.Where((*Renewal).OnlyAwaitsTermination)) {
		if node := n.NewNode(); node != nil {
			passed[node.UID] = n
		}
	}
	for _, node := range p.Nodes {
		switch n := passed[node.UID]; {
		case p.isBad(node):
		case inFlight.Has(node.UID) && !p.isNew(node.Name):
			watch.Leaving.Insert(node.Name)
		case inFlight.Has(node.UID), kube.IsServerless(node):
		case n != nil && !p.isLeaving(node):
			watch.Own = append(watch.Own, health.Renewed{Node: node, Daemons: n.Daemons, Before: n.Before})
		case p.isNew(node.Name):
			watch.Destinations = append(watch.Destinations, node)
			if p.NewGroup != nil || p.UpToDate.Has(node.UID) {
				watch.Others = append(watch.Others, node)
			}
		case p.UpToDate.Has(node.UID):
			watch.Others = append(watch.Others, node)
		default:
			watch.Old = append(watch.Old, node)
		}
	}
	return watch
}

// MovedWorkloads asks of each the most that any record has seen it have.
func (p *Pass) MovedWorkloads() (moved []drain.Workload) {
	most := map[drain.Workload]int{}
	for _, workload := range p.Arrived {
		most[workload.Identity()] = workload.Ready
	}
	for _, n := range slices.Concat(p.Passed, p.Renewals) {
		for _, workload := range n.Workloads {
			most[workload.Identity()] = max(most[workload.Identity()], workload.Ready)
		}
	}
	for workload, ready := range most {
		workload.Ready = ready
		moved = append(moved, workload)
	}
	return moved
}
