package teardown

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// joinTime is how long a new group's nodes are waited for: Terraform does not, for a plain Auto Scaling group.
const joinTime = 5 * time.Minute

func (g *Group) drainOptions() drain.Options {
	if g.WholeCluster {
		return drain.Options{Timeout: g.Drain.Timeout, IgnoreBudgets: true, DeleteEmptyDirData: true, EvictUnmanagedPods: true}
	}
	return g.Drain
}

// Empty drains groups, does their ENI work and lets go of them. When it fails, their nodes are back in service.
func (g *Group) Empty(ctx context.Context, names ...GroupName) (notes wait.Problems, err error) {
	what := Describe(names)
	err = g.withFallback(ctx, func(ctx context.Context) error {
		return g.Kube.WithLease(ctx, "drain of "+what, nil, func(ctx context.Context, _ *kube.Lease) error {
			g.report(ctx, "Emptying "+what)
			if err := g.empty(ctx, names); err != nil {
				return err
			}
			return g.release(ctx, names)
		})
	}, func(ctx context.Context) error {
		if !g.WholeCluster { // the rest of the cluster still serves
			return g.Unreachable
		}
		found, err := g.members(ctx, names...)
		if err == nil {
			g.notes, err = g.sweepBlind(ctx, g.scopeOf(found))
			g.notes = append(wait.Problems{g.skipping("the drain")}, g.notes...)
		}
		return err
	})
	return g.notes, wait.Fail("Cannot empty "+what, err)
}

func (g *Group) empty(ctx context.Context, names []GroupName) error {
	found, err := g.members(ctx, names...)
	if err != nil {
		return err
	}
	survey, err := g.survey(ctx, found)
	if err != nil {
		return err
	}
	needs := evicting
	if g.WholeCluster {
		needs = emptying
	}
	if err := g.check(ctx, survey, needs); err != nil {
		return err
	}
	err = wait.Until(ctx, min(g.Drain.Timeout, joinTime), func(ctx context.Context) (wait.Problems, error) { return g.homeless(ctx, found.nodes) })
	if err != nil {
		return &wait.Failure{Summary: "The pods have nowhere to go", Err: err, Outcome: "This run changed nothing."}
	}
	if found, err = g.drainMembers(ctx, names, found); err == nil {
		err = g.stopDaemonPods(ctx, found.nodes)
	}
	if err == nil {
		err = g.sweepInterfaces(ctx, g.scopeOf(found))
	}
	if err != nil {
		return g.undo(ctx, found.nodes, err)
	}
	return nil
}

// drainMembers cordons the whole group first, so that no pod moves twice, and looks again for nodes that joined meanwhile.
func (g *Group) drainMembers(ctx context.Context, names []GroupName, found members) (members, error) {
	drained := sets.New[types.UID]()
	for {
		nodes := slices.DeleteFunc(slices.Clone(found.nodes), func(node *corev1.Node) bool { return drained.Has(node.UID) })
		if len(nodes) == 0 {
			return found, nil
		}
		if err := g.mark(ctx, nodes, drain.Cordon); err != nil {
			return found, err
		}
		size := g.MaxUnavailable
		if g.WholeCluster {
			size = len(nodes)
		}
		for batch := range slices.Chunk(nodes, size) {
			if err := g.drainBatch(ctx, batch); err != nil {
				return found, err
			}
		}
		for _, node := range nodes {
			drained.Insert(node.UID)
		}
		now, err := g.members(ctx, names...)
		if err != nil {
			return found, err
		}
		found = now
	}
}

func (g *Group) drainBatch(ctx context.Context, nodes []*corev1.Node) error {
	run := func() error {
		return wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
			return drain.Run(ctx, g.Kube, kube.RefTo(node), g.drainOptions())
		})
	}
	if g.WholeCluster {
		return run()
	}
	g.Progress("Draining " + wait.Names(namesOf(nodes)))
	workloads, err := drain.Workloads{}.With(ctx, g.Kube, namesOf(nodes))
	if err == nil {
		err = g.mark(ctx, nodes, drain.LeaveLoadBalancers)
	}
	if err == nil {
		err = g.awaitDeregistration(ctx, nodes)
	}
	if err == nil {
		err = run()
	}
	if err != nil {
		return err
	}
	return wait.Fail("The evicted workloads did not recover", wait.Until(ctx, g.Drain.Timeout, func(ctx context.Context) (wait.Problems, error) {
		return workloads.Shortfall(ctx, g.Kube, "drain.timeout")
	}))
}

// awaitDeregistration keeps a node's pods until no controller's load balancer sends it requests.
func (g *Group) awaitDeregistration(ctx context.Context, nodes []*corev1.Node) error {
	sets, err := g.Cloud.ControllerTargetSets(ctx)
	if err != nil {
		return err
	}
	byInstance, leaving := map[string]string{}, drain.Targets{}
	for _, node := range nodes {
		byInstance[cloud.InstanceID(node.Spec.ProviderID)] = node.Name
	}
	for _, set := range sets {
		leaving[set] = byInstance
	}
	_, err = drain.AwaitDeregistration(ctx, g.Cloud, g.Drain.Timeout, leaving)
	return err
}
