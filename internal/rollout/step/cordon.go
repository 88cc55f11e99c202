package step

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const cordon Name = "cordon"

// MostWorkloads is how many the open records may hold between them, within the 1 MiB of a ConfigMap.
const MostWorkloads = 3000

// Cordon keeps new pods off the node, tells its load balancers to drop it, and stores the workloads that must recover.
// It is undone by removing the marks.
func Cordon() Step {
	return Step{
		Name: cordon, Stage: record.Drain, Doing: "draining", EventReason: "Draining", Title: "Cannot drain node %s", Run: runCordon,
		Rules: []kube.Rule{
			kube.Allow("", "services", "watch"),
			kube.Allow("apps", "replicasets", "get"),
			kube.Allow("apps", "statefulsets", "get", "watch"),
		},
	}
}

func runCordon(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
	if n.Seen.Old == nil || n.counted {
		return Result{}, nil
	}
	workloads, err := p.evacuationOf(n).Prepare(ctx)
	if err != nil {
		return Result{}, err
	}
	workloads, fit := p.reserve(n, workloads)
	if !fit {
		full := wait.Problem{Code: kube.RecordsFull, Object: "The workloads of node " + n.Name, Cause: "do not fit in the records until another node is done"}
		return Result{Verdict: gate.Verdict{Problems: wait.Problems{full}}, Untimed: true}, nil
	}
	n.Workloads = workloads
	n.counted = true
	return Result{Store: true}, nil
}

func (p *Pass) evacuationOf(n *Renewal) evacuate.Evacuation {
	if n.evacuation == nil {
		request := p.requestFor(n)
		request.Drain.NodeHasFailed = n.Origin == Repair || request.Drain.RollsBack
		n.evacuation = p.Cluster.evacuator.Start(n.NodeRef, evacuate.Options{
			Request: request, Balancers: p.balancersOf(n), Instance: n.Machine, Terminates: n.Procedure.Terminates(),
		})
	}
	return n.evacuation
}

// workloadRoom holds the workloads of the nodes in flight by record, from the moment that they are counted.
type workloadRoom struct {
	mu   sync.Mutex
	held map[string][]drain.Workload
}

// reserve adds workloads to the record's, and reports whether they fit. Those of one record always do.
func (p *Pass) reserve(n *Renewal, counted []drain.Workload) (all []drain.Workload, fit bool) {
	p.workloads.mu.Lock()
	defer p.workloads.mu.Unlock()
	delete(p.workloads.held, n.ID)
	held := slices.Concat(slices.Collect(maps.Values(p.workloads.held))...)
	known := slices.Clone(held)
	for _, other := range p.Renewals {
		known = append(known, other.Workloads...)
	}
	all = slices.Clone(n.Workloads)
	for _, workload := range counted {
		if i := slices.IndexFunc(all, workload.Is); i >= 0 { // some have left since, if the drain is resumed
			workload.Here = max(workload.Here, all[i].Here)
		}
		all = append(slices.DeleteFunc(all, workload.Is), withMostReady(workload, known))
	}
	if len(held) > 0 && len(held)+len(all) > MostWorkloads {
		return nil, false
	}
	if p.workloads.held == nil {
		p.workloads.held = map[string][]drain.Workload{}
	}
	p.workloads.held[n.ID] = all
	return all, true
}

// withMostReady asks of a workload the most that any open record has seen it have. A count taken while another node's pods
// are on their way would otherwise let it shrink from node to node.
func withMostReady(workload drain.Workload, known []drain.Workload) drain.Workload {
	for _, other := range known {
		if workload.Is(other) {
			workload.Ready = max(workload.Ready, other.Ready)
			workload.NotHealthy = min(workload.NotHealthy, other.NotHealthy)
		}
	}
	return workload
}

// Forget makes room for the workloads of other nodes, once the run is done with this one.
func (r *Roll) Forget(n *Renewal) {
	r.workloads.mu.Lock()
	defer r.workloads.mu.Unlock()
	delete(r.workloads.held, n.ID)
}
