package step

import (
	"context"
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

// Cordon keeps new pods off the node, takes it out of its load balancers, and stores the workloads that must recover.
// It is undone by removing the marks.
func Cordon() Step {
	return Step{
		Name: cordon, Stage: record.Drain, Doing: "draining", Reason: "Draining", Title: "Cannot drain node %s", Run: runCordon,
		Rules: []kube.Rule{kube.Allow("", "services", "watch"), kube.Allow("apps", "replicasets", "get"), kube.Allow("apps", "statefulsets", "get")},
	}
}

func runCordon(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
	if n.Seen.Old == nil || n.counted {
		return Result{}, nil
	}
	workloads, problems, err := p.evacuationOf(n).Prepare(ctx)
	if err != nil || len(problems) > 0 {
		return waitingForDrain(problems), err
	}
	workloads = p.withMostReady(n, workloads)
	if !p.workloads.reserve(n.ID, len(workloads)) {
		full := wait.Problem{Code: kube.RecordsFull, Object: "The workloads of node " + n.Name, Cause: "do not fit in the records until another node is done"}
		return Result{Verdict: gate.Verdict{Problems: wait.Problems{full}}, Untimed: true}, nil
	}
	n.Workloads = workloads
	n.counted = true
	return Result{Store: true}, nil
}

func (p *Pass) evacuationOf(n *Renewal) evacuate.Evacuation {
	if n.evacuation == nil {
		n.evacuation = p.Cluster.evacuator.Start(n.NodeRef, evacuate.Options{
			Request: p.requestFor(n), LoadBalancerDelay: p.LoadBalancerDelay, Balancers: n.By.Balancers(n.Record),
		})
	}
	return n.evacuation
}

// withMostReady adds workloads to the record's, and asks of each the most that any open record has seen it have. A count
// taken while another node's pods are on their way would otherwise let the workload shrink from node to node.
func (p *Pass) withMostReady(n *Renewal, counted []drain.Workload) []drain.Workload {
	all := slices.Clone(n.Workloads)
	for _, workload := range counted {
		for _, other := range p.Renewals {
			if i := slices.IndexFunc(other.Workloads, workload.Is); i >= 0 {
				workload.Ready = max(workload.Ready, other.Workloads[i].Ready)
			}
		}
		all = append(slices.DeleteFunc(all, workload.Is), workload)
	}
	return all
}

// workloadRoom counts the workloads of the nodes in flight, by record.
type workloadRoom struct {
	mu   sync.Mutex
	held map[string]int
}

// reserve always has room for one record.
func (w *workloadRoom) reserve(id string, workloads int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.held, id)
	held := 0
	for _, count := range w.held {
		held += count
	}
	if held > 0 && held+workloads > MostWorkloads {
		return false
	}
	if w.held == nil {
		w.held = map[string]int{}
	}
	w.held[id] = workloads
	return true
}

// Forget makes room for the workloads of other nodes, once the run is done with this one.
func (r *Roll) Forget(n *Renewal) {
	r.workloads.mu.Lock()
	defer r.workloads.mu.Unlock()
	delete(r.workloads.held, n.ID)
}
