package teardown

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/autoscaling"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/nodegroup"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// joinTime is how long a new group's nodes are waited for: Terraform does not, for a plain Auto Scaling group.
const joinTime = 5 * time.Minute

// Empty drains groups, does their ENI work and lets go of them. When it fails, their nodes are back in service.
func (g *Group) Empty(ctx context.Context, names ...GroupName) (notes wait.Problems, err error) {
	what := Describe(names)
	inside := func(ctx context.Context) error {
		return g.WithLease(ctx, "drain of "+what, func(ctx context.Context, lease *kube.Lease) error {
			held, err := g.stillHeld(ctx, names)
			if err != nil || len(held) == 0 {
				return err
			}
			g.report(ctx, "Emptying "+Describe(held))
			if err := g.empty(ctx, lease, held); err != nil {
				return err
			}
			return g.forget(ctx, held)
		})
	}
	switch {
	case g.WholeCluster:
		err = g.withFallback(ctx, inside, func(ctx context.Context) error { return g.cleanUpAWSOnly(ctx, names) })
	case g.Kube == nil: // the rest of the cluster still serves
		err = g.Unreachable
	default:
		err = inside(ctx)
	}
	return g.notes, wait.Fail("Cannot empty "+what, err)
}

func (g *Group) cleanUpAWSOnly(ctx context.Context, names []GroupName) error {
	found, err := g.members(ctx, names...)
	if err != nil {
		return err
	}
	preview, err := g.preview(ctx, found, false)
	if err != nil {
		return err
	}
	if err := g.check(ctx, preview, nil); err != nil {
		return err
	}
	left, err := g.sweepWithoutCluster(ctx, g.scopeOf(found))
	g.notes = slices.Concat(preview.Cautions, left)
	return err
}

// stillHeld leaves out the groups that a later guard took over while this one waited for the Lease.
func (g *Group) stillHeld(ctx context.Context, names []GroupName) ([]GroupName, error) {
	records, err := g.records().Load(ctx)
	return slices.DeleteFunc(slices.Clone(names), func(name GroupName) bool {
		if g.holds(records[name.key()]) {
			return false
		}
		g.notes = append(g.notes, wait.Problem{
			Code: "guard_superseded", Object: "The " + name.String(), Cause: "was not emptied: a later guard holds it",
		})
		return true
	}), err
}

func (g *Group) empty(ctx context.Context, lease *kube.Lease, names []GroupName) error {
	found, err := g.members(ctx, names...)
	if err == nil && !g.WholeCluster {
		err = drain.RestorePods(ctx, g.Kube)
	}
	if err != nil {
		return err
	}
	if err := g.findNeighbours(ctx, found); err != nil {
		return err
	}
	if g.WholeCluster {
		err = g.Kube.Require(ctx, slices.Concat(emptying, findingData, findingWebhooks))
	} else {
		err = g.roll(found.toDrain()).RequirePermissions(ctx, g.Kube)
	}
	if err != nil {
		return err
	}
	preview, err := g.preview(ctx, found, true)
	if err != nil {
		return g.cannotStart(err)
	}
	if err := g.check(ctx, preview, nil); err != nil {
		return err
	}
	if len(preview.Unplaced) > 0 {
		err = wait.Until(ctx, min(g.Drain.Timeout, joinTime), func(ctx context.Context) (wait.Problems, error) {
			plan, err := g.plan(ctx, found, true)
			return plan.Findings.Of(rollout.NoRoom, rollout.NoRoomYet), err
		})
	}
	if err != nil {
		return &wait.Failure{Summary: "The pods have nowhere to go", Err: err, Outcome: "This run changed nothing."}
	}
	members := found.toDrain()
	if g.WholeCluster {
		err = g.tearDownMembers(ctx, lease, names, &found)
	} else {
		err = g.drainMembers(ctx, lease, names, &found, members)
	}
	if err == nil {
		err = g.stopDaemonPods(ctx, lease, found)
	}
	if err == nil {
		err = g.sweepInterfaces(ctx, g.scopeOf(found))
	}
	if err != nil {
		return g.undo(ctx, names, found, members, err)
	}
	return nil
}

func (m members) toDrain() *nodegroup.Members { return &nodegroup.Members{GroupOf: m.groupOf} }

func (m members) groupOfNode(node *corev1.Node) string {
	return m.groupOf[cloud.InstanceID(node.Spec.ProviderID)]
}

// reread keeps found up to date.
func (g *Group) reread(ctx context.Context, names []GroupName, found *members) ([]*corev1.Node, error) {
	now, err := g.members(ctx, names...)
	if err == nil {
		*found = now
	}
	return found.nodes, err
}

// tearDownMembers skips the open records, since no workload is going to recover.
func (g *Group) tearDownMembers(ctx context.Context, lease *kube.Lease, names []GroupName, found *members) error {
	notes, err := evacuate.Teardown{
		Lease: lease, Marker: nodegroup.Marker, Timeout: g.Drain.Timeout, ControllerTimeout: min(g.Drain.Timeout, g.ControllerTimeout),
		Nodes: func(ctx context.Context) ([]*corev1.Node, error) { return g.reread(ctx, names, found) },
	}.Run(ctx)
	g.notes = append(g.notes, notes...)
	return err
}

// drainMembers leaves every node of the groups empty and out of its load balancers, also one that joins meanwhile.
func (g *Group) drainMembers(ctx context.Context, lease *kube.Lease, names []GroupName, found *members, members *nodegroup.Members) error {
	cluster, retaken := step.Holding(ctx, lease), sets.New[types.UID]()
	for soak := g.FinalSoak; ; soak = 0 {
		roll := g.roll(members)
		roll.FinalSoak = soak
		if err := roll.Run(ctx, cluster, rollout.AnyNode); err != nil {
			return err
		}
		nodes, err := g.reread(ctx, names, found)
		if err != nil {
			return err
		}
		members.GroupOf = found.groupOf
		emptied := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !members.IsDone(node) })
		if err := evacuate.AwaitDeregistered(ctx, cluster.Balancers, emptied, time.Now().Add(-soak), g.Drain.Timeout); err != nil {
			return wait.Fail("Cannot take the nodes out of their load balancers", err)
		}
		for _, node := range emptied { // a pod that tolerates the cordon may have come since, and the taint would delete it
			pods, err := g.Kube.PodsOn(ctx, node.Name)
			if err != nil {
				return err
			}
			if !retaken.Has(node.UID) && slices.ContainsFunc(pods, g.moves) {
				retaken.Insert(node.UID)
				members.Retake(node)
			}
		}
		if !slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
			return !members.IsDone(node) && node.DeletionTimestamp == nil && isDrained(node)
		}) {
			return nil
		}
	}
}

func (g *Group) moves(pod *corev1.Pod) bool {
	return kube.PodActive(pod) && drain.Evictable(pod) && g.Drain.RuleFor(pod.Namespace, pod.Labels).Action != drain.Leave
}

// roll is the engine of rollouts, set to empty these nodes.
func (g *Group) roll(members *nodegroup.Members) *rollout.Rollout {
	clients := method.Clients{Signals: g.Signals, AWS: func(context.Context) (autoscaling.Account, error) {
		return autoscaling.Account{API: g.Cloud, Region: g.Cloud.Region}, nil
	}}
	r := clients.On(g.Kube).Around(nodegroup.Method{Cloud: g.Cloud, Members: members}, rollout.Spec{
		MaxUnavailable: new(intstr.FromInt(g.MaxUnavailable)), GateTimeout: g.Drain.Timeout, AcceptFailures: g.AcceptFailures,
		Drain: g.Drain, LoadBalancerDelay: g.LoadBalancerDelay, Health: g.Health, Gates: g.Gates, Soak: g.Soak, CanarySoak: g.CanarySoak,
	})
	r.Progress = func(event rollout.Event) { g.Progress(event.String()) }
	if g.newGroup != nil {
		r.NewGroup = g.newGroup
	}
	if len(g.abandoned) > 0 {
		r.IsAbandoned = func(node selection.Node) bool { return slices.Contains(g.abandoned, members.GroupOf[node.Machine.ID]) }
	}
	return nodegroup.Rollout(r, members)
}
