package rollout

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Survey is where a rollout stands. Terraform's plan reports it, and Run acts on it.
type Survey struct {
	*Rollout
	// Selected are the nodes in scope, and Outdated those of them to renew, in order.
	Selected, Outdated []Node
	// Spared names the control plane nodes that are out of date and out of scope.
	Spared []string

	all    []Node
	groups []cloud.Group
	// unfinished holds this rollout's batches, and foreign those of other rollouts.
	unfinished, foreign []*batch
}

// Survey reads the cluster and AWS, and changes nothing.
func (r *Rollout) Survey(ctx context.Context) (*Survey, error) {
	// All nodes, since a replacement may not match the selector.
	nodes, err := r.Kube.Nodes(ctx, labels.Everything())
	if err != nil {
		return nil, err
	}
	s := &Survey{Rollout: r, all: make([]Node, len(nodes))}
	for i, node := range nodes {
		s.all[i].Node = node
	}
	if r.NeedsAWS() {
		if s.groups, err = r.locate(ctx, s.all); err != nil {
			return nil, err
		}
	}
	if err := findStale(ctx, r.Kube, r.staleKeys(), s.all); err != nil {
		return nil, err
	}
	selector := r.Selector.AsSelector()
	for _, node := range s.all {
		if !selector.Matches(labels.Set(node.Labels)) || kube.IsServerless(node) || !r.covers(node.Group) || node.Ending || node.DeletionTimestamp != nil {
			continue
		}
		outdated := r.reason(node) != ""
		if kube.IsControlPlane(node) && !r.IncludeControlPlane {
			if outdated {
				s.Spared = append(s.Spared, node.Name)
			}
			continue
		}
		if s.Selected = append(s.Selected, node); outdated {
			s.Outdated = append(s.Outdated, node)
		}
	}
	slices.SortFunc(s.Outdated, r.order)
	return s, s.loadBatches(ctx)
}

// order puts the control plane first. Within a pool, nodes that already serve badly or not at all come first.
func (o Options) order(a, b Node) int {
	first := func(is func(Node) bool) int {
		switch {
		case is(a) == is(b):
			return 0
		case is(a):
			return -1
		}
		return 1
	}
	return cmp.Or(
		first(func(n Node) bool { return kube.IsControlPlane(n) }),
		cmp.Compare(o.Method.pool(a), o.Method.pool(b)),
		first(func(n Node) bool { return n.Detached }),
		first(func(n Node) bool { return !kube.NodeReady(n.Node) || n.Spec.Unschedulable }),
		cmp.Compare(a.Name, b.Name))
}

func (o Options) covers(group *cloud.Group) bool {
	return o.Groups == nil || (group != nil && slices.ContainsFunc(slices.Collect(maps.Keys(o.Groups)), group.IsNamed))
}

func (s *Survey) group(name string) *cloud.Group {
	if i := slices.IndexFunc(s.groups, func(group cloud.Group) bool { return group.Name == name }); i >= 0 {
		return &s.groups[i]
	}
	return &cloud.Group{Name: name}
}

func (s *Survey) loadBatches(ctx context.Context) error {
	batches, err := s.journal().Load(ctx)
	for _, key := range slices.Sorted(maps.Keys(batches)) {
		if b := batches[key]; b.Owner == s.owner() && (s.Method != AutoScaling || s.covers(s.group(b.Pool))) {
			s.unfinished = append(s.unfinished, b)
		} else {
			s.foreign = append(s.foreign, b)
		}
	}
	return err
}

// OnlyMarks is the reason of a pending node that is not to be renewed.
const OnlyMarks = "only to lift the marks of a roll that did not finish"

// Pending maps each node that Run would act on to the reason.
func (s *Survey) Pending() map[string]string {
	pending := map[string]string{}
	for _, node := range s.Selected {
		if len(marker.On(node)) > 0 {
			pending[node.Name] = OnlyMarks
		}
	}
	for _, b := range s.unfinished {
		for _, m := range b.Members {
			pending[m.name()] = "its renewal did not finish"
		}
		for _, suspect := range b.Suspects {
			pending[suspect.name()] = "a replacement that has not passed its checks"
		}
	}
	for _, node := range s.Outdated {
		pending[node.Name] = s.reason(node)
	}
	return pending
}

// Stopped repeats why earlier runs of this rollout stopped.
func (s *Survey) Stopped() wait.Problems {
	var problems wait.Problems
	for _, b := range s.unfinished {
		if b.Failure != "" {
			problems = append(problems, wait.Problem{
				Object: "The renewal of " + b.names(), Cause: "stopped: " + b.Failure, Remedy: "Apply checks this again before it touches another node.",
			})
		}
	}
	return problems
}
