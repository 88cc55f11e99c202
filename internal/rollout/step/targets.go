package step

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// targetsHealthy is the gate that a new node fails if it does not take over the old one's requests.
const targetsHealthy = "targets_healthy"

func (p *Pass) balancersOf(n *Renewal) balancer.View {
	return p.Cluster.Balancers.Through(n.By.Balancers(n.Record))
}

// noteTargets is for the old node, which runs these pods.
func (p *Pass) noteTargets(ctx context.Context, n *Renewal, pods []*corev1.Pod) error {
	found, err := p.balancersOf(n).Registrations(ctx, n.Machine)
	moving := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !p.Drain.MustRecover(pod) })
	n.targets = balancer.BaselineOf(found, moving)
	return err
}

// OnlyTarget is the code of a node that cannot do without a surge.
const OnlyTarget wait.Code = "only_healthy_target"

// IsOnlyTarget is for a node that can have no surge. It passes one whose requests follow a pod to another member of its group.
func (r *Roll) IsOnlyTarget(ctx context.Context, source balancer.Source, node selection.Node) (problems wait.Problems, _ error) {
	own, err := r.Cluster.Balancers.Through(source).OwnRegistrations(ctx, node.Machine.ID)
	own = slices.DeleteFunc(own, func(registration balancer.Registration) bool { return !registration.IsOnly(node.Machine.ID) })
	if err != nil || len(own) == 0 {
		return nil, err
	}
	pods, err := r.Cluster.PodsOn(ctx, node.Name)
	for _, registration := range own {
		moves := func(pod *corev1.Pod) bool { return r.Drain.MustRecover(pod) && registration.Needs(pod) }
		if len(registration.Targets) == 1 || !slices.ContainsFunc(pods, moves) {
			problems = append(problems, wait.Problem{
				Code: OnlyTarget, Object: "Node " + node.Name, Cause: "is the only healthy target of " + registration.String() + ", and can have no surge",
				Remedy: "Make room for a surge. To accept the outage, set max_surge = 0.",
			})
		}
	}
	return problems, err
}

// checkTargets is for a replacement, wherever that needs no workload to be healthy.
func (p *Pass) checkTargets(ctx context.Context, n *Renewal, node *corev1.Node) (gate.Verdict, error) {
	if len(n.Targets) == 0 {
		return gate.Verdict{}, nil
	}
	found, err := p.balancersOf(n).Registrations(ctx, balancer.InstanceOf(node))
	return gate.Verdict{Gate: targetsHealthy, Problems: n.Targets.NotTakenOver(node.Name, found)}, err
}

// checkDestinationTargets is checkTargets for a guard. A group's own load balancers count only if another group follows it.
func (p *Pass) checkDestinationTargets(ctx context.Context, n *Renewal, nodes []*corev1.Node) (Result, error) {
	if len(n.targets) == 0 {
		return Result{}, nil
	}
	found, err := p.balancersOf(n).Registrations(ctx, n.Machine)
	found = slices.DeleteFunc(found, func(r balancer.Registration) bool { return r.IsOwn() && p.NewGroup == nil })
	return Waiting(n.targets.NotTakenOverByAny(nodes, found)), err
}

// checkMovedTargets is for the sets in which a node is healthy only with one of the pods that have moved.
func (p *Pass) checkMovedTargets(ctx context.Context, n *Renewal) (Result, error) {
	if !n.Targets.NeedsPods() {
		return Result{}, nil
	}
	byName, moved := map[string]*corev1.Node{}, map[*corev1.Node][]*corev1.Pod{}
	for _, node := range p.Nodes {
		byName[node.Name] = node
	}
	for _, workload := range n.Workloads {
		status, err := p.Cluster.WorkloadStatus(ctx, workload)
		if err != nil {
			return Result{}, err
		}
		for _, pod := range status.Pods {
			if node := byName[pod.Spec.NodeName]; node != nil && kube.PodReady(pod) && !p.Health.Ignore.HasPod(pod) {
				moved[node] = append(moved[node], pod)
			}
		}
	}
	found, err := p.balancersOf(n).Registrations(ctx, n.Machine)
	return Result{Verdict: gate.Verdict{Gate: targetsHealthy, Problems: n.Targets.Short(n.Machine, found, moved)}, Title: movedPodsFailed}, err
}

// failingTargets is for the replacements that have passed.
func (p *Pass) failingTargets(ctx context.Context) (problems wait.Problems, _ error) {
	for _, n := range p.Passed {
		node := n.NewNode()
		if len(n.Targets) == 0 || node == nil || p.Health.Ignore.Has(node.Name) {
			continue
		}
		found, err := p.balancersOf(n).Registrations(ctx, balancer.InstanceOf(node))
		if err != nil {
			return nil, err
		}
		problems = append(problems, n.Targets.Failing(node.Name, found)...)
	}
	return problems, nil
}
