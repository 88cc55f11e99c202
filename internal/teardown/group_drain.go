package teardown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	groupMarks = drain.Marker("kubecycle.io/node-group-marks")
	// joinTime is how long a new group's nodes are waited for: Terraform does not, for a plain Auto Scaling group.
	joinTime = 5 * time.Minute
)

// leavingTaint stops the DaemonSet pods of one node without an edit to their template.
var leavingTaint = corev1.Taint{Key: "kubecycle.io/leaving", Effect: corev1.TaintEffectNoExecute}

func isLeaving(taint corev1.Taint) bool { return taint.MatchTaint(&leavingTaint) }

func isMarked(node *corev1.Node) bool {
	return len(groupMarks.On(node)) > 0 || slices.ContainsFunc(node.Spec.Taints, isLeaving)
}

func (g *Group) drainOptions() drain.Options {
	if g.WholeCluster {
		return drain.Options{Timeout: g.Drain.Timeout, IgnoreBudgets: true, DeleteEmptyDirData: true, EvictUnmanagedPods: true}
	}
	return g.Drain
}

func (g *Group) scopeOf(found members) sweep.Scope {
	scope := g.scope(nodeParts, found.nodes)
	scope.Only = found.instances
	return scope
}

// Survey only reads.
func (g *Group) Survey(ctx context.Context, names ...GroupName) (Survey, error) {
	found, err := g.members(ctx, names...)
	if err != nil {
		return Survey{}, err
	}
	return g.survey(ctx, found)
}

func (g *Group) survey(ctx context.Context, found members) (survey Survey, err error) {
	if survey.findings, err = sweep.Find(ctx, g.Cloud, g.scopeOf(found)); err != nil {
		return survey, err
	}
	if g.Kube == nil && !g.WholeCluster {
		return survey, g.Unreachable
	}
	if g.Kube == nil {
		survey.Work, survey.Cautions = survey.findings.Lines(), wait.Problems{g.skipping("the drain")}
		return survey, nil
	}
	if len(found.nodes) > 0 {
		pace := fmt.Sprintf("%d at a time, within budgets", g.MaxUnavailable)
		if g.WholeCluster {
			pace = "all at once and without waiting for budgets, as allow_teardown names the whole cluster"
		}
		survey.Work = []string{
			"cordon and drain " + wait.Count(len(found.nodes), "node") + ", " + pace + ": " + wait.Names(namesOf(found.nodes)),
			"stop their DaemonSet pods with the taint " + leavingTaint.ToString(),
		}
	}
	survey.Work = append(survey.Work, survey.findings.Lines()...)
	forecast, err := drain.Inspect(ctx, g.Kube, namesOf(found.nodes), g.drainOptions())
	survey.Blockers, survey.Cautions = forecast.Refusals, forecast.Delays
	return survey, err
}

// Homeless names the groups' pods that no other node could take now.
func (g *Group) Homeless(ctx context.Context, names ...GroupName) (wait.Problems, error) {
	found, err := g.members(ctx, names...)
	if err != nil {
		return nil, err
	}
	return g.homeless(ctx, found.nodes)
}

// Empty drains groups, does their ENI work and lets go of them. When it fails, their nodes are back in service.
func (g *Group) Empty(ctx context.Context, names ...GroupName) (notes wait.Problems, err error) {
	what := Describe(names)
	err = g.withFallback(ctx, func(ctx context.Context) error {
		return g.Kube.WithLease(ctx, "drain of "+what, func(ctx context.Context) error {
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

func (g *Group) undo(ctx context.Context, nodes []*corev1.Node, cause error) error {
	ctx, cancel := wait.Cleanup(ctx)
	defer cancel()
	failure := wait.AsFailure("Cannot empty the group", cause)
	failure.Outcome = "The group's nodes are back in service, and Terraform keeps the group."
	if g.unmark(ctx, nodes) != nil {
		failure.Outcome = "Terraform keeps the group. Its nodes may still be cordoned; the next run sees to that."
	}
	return failure
}

func (g *Group) unmark(ctx context.Context, nodes []*corev1.Node) error {
	return wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
		return errors.Join(
			g.Kube.EditNode(ctx, kube.RefTo(node), func(node *corev1.Node) { node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isLeaving) }),
			groupMarks.Clear(ctx, g.Kube, kube.RefTo(node)))
	})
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

func (g *Group) mark(ctx context.Context, nodes []*corev1.Node, mark drain.Mark) error {
	return wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
		return groupMarks.Set(ctx, g.Kube, kube.RefTo(node), mark)
	})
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
	recovered, err := g.recoveryOf(ctx, nodes)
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
	return wait.Fail("The evicted workloads did not recover", wait.Until(ctx, g.Drain.Timeout, recovered))
}

// awaitDeregistration keeps a node's pods until no controller's load balancer sends it requests.
func (g *Group) awaitDeregistration(ctx context.Context, nodes []*corev1.Node) error {
	holding, err := g.Cloud.ControllerTargetSets(ctx)
	if err != nil {
		return err
	}
	return wait.Until(ctx, g.Drain.Timeout, func(ctx context.Context) (wait.Problems, error) {
		var problems wait.Problems
		var still []cloud.TargetSet
		for _, set := range holding {
			targets, err := g.Cloud.Targets(ctx, set)
			if err != nil {
				return nil, err
			}
			if i := slices.IndexFunc(nodes, func(node *corev1.Node) bool { return slices.Contains(targets, cloud.InstanceID(node.Spec.ProviderID)) }); i >= 0 {
				still, problems = append(still, set), append(problems, wait.Problem{
					Object: "Node " + nodes[i].Name, Cause: "is still a target of " + set.ID, Remedy: "Check that load balancer's controller, or raise drain.timeout, then run again.",
				})
			}
		}
		holding = still
		return problems, nil
	})
}

// stopDaemonPods names the pods that tolerate the taint, which run until their instance ends.
func (g *Group) stopDaemonPods(ctx context.Context, nodes []*corev1.Node) error {
	err := wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
		return g.Kube.EditNode(ctx, kube.RefTo(node), func(node *corev1.Node) {
			node.Spec.Taints = append(slices.DeleteFunc(node.Spec.Taints, isLeaving), leavingTaint)
		})
	})
	if err != nil {
		return err
	}
	var staying sets.Set[string]
	err = wait.Until(ctx, g.Drain.Timeout, func(ctx context.Context) (wait.Problems, error) {
		pods, err := g.podsOn(ctx, slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !kube.NodeReady(node) }))
		staying = sets.New[string]()
		var problems wait.Problems
		for _, pod := range pods {
			switch owner := metav1.GetControllerOf(pod); {
			case owner == nil || owner.Kind != "DaemonSet":
			case tolerates(pod, leavingTaint):
				staying.Insert(pod.Namespace + "/" + owner.Name)
			default:
				problems = append(problems, wait.Problem{
					Object: "Pod " + kube.Key(pod) + " on node " + pod.Spec.NodeName, Cause: "has not stopped yet", Remedy: "Raise drain.timeout above its grace period, then run again.",
				})
			}
		}
		return problems, err
	})
	if err == nil && staying.Len() > 0 {
		g.notes = append(g.notes, wait.Problem{
			Object: "These DaemonSets tolerate the taint " + leavingTaint.Key + ",", Cause: "so their pods run until the instances end: " + strings.Join(sets.List(staying), ", "),
		})
	}
	return err
}
