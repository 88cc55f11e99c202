package rollout

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Rollback is what a run would go back on.
type Rollback struct {
	// Of is the id of a run.
	Of string
	// Bad holds the nodes that its roll has renewed, or that were launched the same way, and that are selected and out of date now.
	Bad   sets.Set[types.UID]
	pools sets.Set[string]
	// freed holds the workloads that its records no longer wait for.
	freed []drain.Workload
}

func (b *Rollback) bad() sets.Set[types.UID] {
	if b == nil {
		return nil
	}
	return b.Bad
}

// takeOver frees a record of the failed roll from the workloads that it waits for, which may be short until the last bad node is gone.
func (b *Rollback) takeOver(roll *step.Roll, n *step.Renewal) {
	if b != nil && !n.RolledBack && n.Method == roll.Procedure.Name && b.pools.Has(n.Pool) {
		n.RolledBack = true
		b.freed = append(b.freed, n.Workloads...)
		n.Workloads, n.Displaced = nil, nil
	}
}

// findRollback sets that of the status, if a run would be one.
func (r *Rollout) findRollback(ctx context.Context, roll *step.Roll, s *Status, records []record.Record, all []selection.Node) error {
	outdated := slices.DeleteFunc(slices.Clone(all), func(node selection.Node) bool { return !roll.Selects(node) || roll.Reason(node) == "" })
	if r.IsAbandoned != nil && !r.journal.BadNodesGone {
		return r.findAbandoned(ctx, roll, s, outdated)
	}
	_, everyNode := selection.Find[selection.EveryNode](r.Criteria)
	if !roll.Procedure.VerifiesNode() || everyNode || r.journal.BadNodesGone || len(outdated)+len(records) == 0 && r.RollbackOf == "" {
		return nil
	}
	runs, err := history.Load(ctx, roll.Cluster.Client)
	if err != nil {
		return err
	}
	of, failed := r.namedRoll(s, runs), true
	asked := len(of) > 0
	if !asked {
		of, failed = runs.Of(r.By.Procedure().Name, r.Scope()).UnfinishedRoll()
	}
	if len(of) == 0 {
		return nil
	}
	rollback := &Rollback{Of: of[0].ID, Bad: sets.New[types.UID](), pools: sets.New[string]()}
	var names []string
	for _, run := range slices.Backward(of) { // the earliest knows best what a pool ran before
		for _, name := range poolsOf(run, rollback.pools) {
			pool := rolledPool{
				name: name, run: run,
				changed: slices.DeleteFunc(slices.Clone(outdated), func(node selection.Node) bool { return node.Pool != name || r.isAsBefore(run, node) }),
				records: slices.DeleteFunc(slices.Clone(records), func(open record.Record) bool { return open.Pool != name }),
			}
			goesBack, err := r.goesBack(ctx, roll, pool, asked)
			if err != nil {
				return err
			}
			if !goesBack {
				continue
			}
			rollback.pools.Insert(name)
			for _, node := range pool.changed {
				rollback.Bad.Insert(node.UID)
				if !selection.IsSkipped(node.Node) {
					names = append(names, node.Name)
				}
			}
		}
	}
	switch {
	case rollback.pools.Len() > 0 && (failed || len(roll.Firing(ctx)) > 0): // an alarm may ring only between two applies of a long roll
		s.Rollback = rollback
		s.Findings.add(GoesBack, rollback.problem(names))
	case asked:
		s.Findings.add(UnusedArgument, r.notReverted())
		s.revertible = rollback.Of
	case failed:
		s.revertible = rollback.Of
	}
	return nil
}

func (r *Rollout) notReverted() wait.Problem {
	return r.unusedRollback("names a run of which no selected node is out of date", "Revert the change that it has rolled out")
}

// foreseeRevert is for a plan that cannot see a change which the same apply makes to a launch template, a NodePool or a DaemonSet.
func (r *Rollout) foreseeRevert(p *Plan) {
	if p.revertible == "" || r.Paused {
		return
	}
	p.Findings = slices.DeleteFunc(slices.Clone(p.Findings), func(found Finding) bool { return found.Problem == r.notReverted() })
	p.Findings.add(MayGoBack, wait.Problem{
		Code: "rollback", Object: "This run", Cause: "goes back on run " + p.revertible + ", if the same apply reverts what that has rolled out",
		Remedy: "It then replaces that run's nodes first, and no window, soak or firing alarm holds that up. A revert needs no accept_failure.",
	})
}

// findAbandoned is findRollback for a guard, which knows its bad nodes by their group.
func (r *Rollout) findAbandoned(ctx context.Context, roll *step.Roll, s *Status, outdated []selection.Node) error {
	bad := slices.DeleteFunc(outdated, func(node selection.Node) bool { return !r.IsAbandoned(node) })
	if len(bad) == 0 {
		return nil
	}
	runs, err := history.Load(ctx, roll.Cluster.Client)
	s.Rollback = &Rollback{Of: "that failed", Bad: sets.New[types.UID](), pools: sets.New("")}
	if earlier := runs.Of(r.By.Procedure().Name, r.Scope()); len(earlier) > 0 {
		s.Rollback.Of = earlier[0].ID
	}
	for _, node := range bad {
		s.Rollback.Bad.Insert(node.UID)
	}
	s.Findings.add(GoesBack, s.Rollback.problem(selection.Names(bad)))
	return err
}

// rolledPool is a pool that a run has worked on.
type rolledPool struct {
	name string
	run  history.Run
	// changed holds its nodes that are out of date, and that are not as they were before the run. Records are its open ones.
	changed []selection.Node
	records []record.Record
}

// goesBack reports a pool that the user has asked for, whose rollback has only records left, or whose target has been reverted.
func (r *Rollout) goesBack(ctx context.Context, roll *step.Roll, pool rolledPool, asked bool) (bool, error) {
	switch {
	case len(pool.changed) > 0 && asked:
		return true, nil
	case len(pool.changed) == 0 && slices.ContainsFunc(pool.records, func(open record.Record) bool { return open.RolledBack }):
		return true, nil
	}
	return r.isReverted(ctx, roll, pool)
}

// namedRoll returns the runs of the roll that the user has asked to go back on, unless that has been done.
func (r *Rollout) namedRoll(s *Status, runs history.Runs) history.Runs {
	switch named, spent := runs.RollOf(r.RollbackOf); {
	case r.RollbackOf == "", spent:
	case len(named) == 0:
		s.Findings.add(UnusedArgument, r.unusedRollback("names no run in the cluster's history", "Compare it with kubectl kubecycle history"))
	case named[0].Method != r.By.Procedure().Name:
		s.Findings.add(UnusedArgument, r.unusedRollback("names a run by "+named[0].Method, "Move it to the resource of that run"))
	default:
		return named
	}
	return nil
}

func (r *Rollout) unusedRollback(cause, remedy string) wait.Problem {
	return wait.Problem{
		Code: "rollback_unused", Object: "rollback (" + r.RollbackOf + ")", Cause: cause + ", so it does nothing", Remedy: remedy + ", or remove the argument.",
	}
}

func poolsOf(run history.Run, except sets.Set[string]) []string {
	pools := sets.New[string]()
	for _, image := range run.Before {
		pools.Insert(image.Pool)
	}
	return sets.List(pools.Difference(except))
}

func (b *Rollback) problem(bad []string) wait.Problem {
	problem := wait.Problem{
		Code: "rollback", Object: "This run", Cause: "goes back on run " + b.Of,
		Remedy: "No window, soak, or alarm or query that is firing holds it up. Other nodes go afterwards, under all the usual gates.",
	}
	if len(bad) > 0 {
		problem.Cause += ", and renews these nodes first: " + wait.Names(bad)
	}
	return problem
}

// isAsBefore reports a node that runs what some did before the run, and that has neither joined nor been renewed since.
func (r *Rollout) isAsBefore(run history.Run, node selection.Node) bool {
	renewed, _ := time.Parse(time.RFC3339, node.Annotations[selection.RenewedAt]) // most nodes have none
	return !run.Since.Precedes(node.Node) && renewed.Before(run.Started.Truncate(time.Second)) && slices.ContainsFunc(run.Before, r.imageOf(node).Is)
}

// isReverted reports a pool whose target is again what some of its nodes ran before the run, and is not what the run has brought about.
func (r *Rollout) isReverted(ctx context.Context, roll *step.Roll, pool rolledPool) (bool, error) {
	criteria := slices.DeleteFunc(slices.Clone(r.Criteria), func(criterion selection.Criterion) bool {
		_, byAge := criterion.(selection.CreatedBefore)
		return byAge
	})
	differs := slices.ContainsFunc(pool.changed, func(node selection.Node) bool { return criteria.Reason(node) != "" })
	mayHaveNoNode := criteria.FollowLaunches() && len(pool.records) > 0 // a replacement that has never joined
	for _, image := range pool.run.Before {
		if image.Pool != pool.name || !differs && (!mayHaveNoNode || !image.Drifted) {
			continue
		}
		node, err := r.nodeOf(ctx, roll, image)
		if err != nil || criteria.Reason(node) == "" {
			return err == nil, err
		}
	}
	return false, nil
}

// imagesOf returns each that the nodes run once. It leaves out whole the pools that there is no room for.
func (r *Rollout) imagesOf(nodes []selection.Node) (images []history.Image) {
	unnoted := sets.New[string]()
	for _, node := range nodes {
		switch image := r.imageOf(node); {
		case slices.ContainsFunc(images, image.Is):
		case len(images) < history.MostImages:
			images = append(images, image)
		default:
			unnoted.Insert(node.Pool)
		}
	}
	return slices.DeleteFunc(images, func(image history.Image) bool { return unnoted.Has(image.Pool) })
}

func (r *Rollout) imageOf(node selection.Node) history.Image {
	info := node.Status.NodeInfo
	image := history.Image{
		Pool: node.Pool, Kubelet: info.KubeletVersion, Runtime: info.ContainerRuntimeVersion, OS: info.OSImage, Revisions: node.Revisions,
		Group: node.Machine.Group, Launch: node.Machine.Launch, Drifted: node.Machine.AnyDrift() != "",
	}
	if matching, has := selection.Find[selection.Matching](r.Criteria); has {
		requirements, _ := matching.Selector.Requirements()
		for _, requirement := range requirements {
			image.Labels = labels.Merge(image.Labels, labels.Set{requirement.Key(): kube.WithHostname(node.Node).Labels[requirement.Key()]})
		}
	}
	return image
}

// nodeOf is the reverse of imageOf, as the criteria would see such a node now.
func (r *Rollout) nodeOf(ctx context.Context, roll *step.Roll, image history.Image) (node selection.Node, err error) {
	node.Node = &corev1.Node{}
	node.Status.NodeInfo = corev1.NodeSystemInfo{KubeletVersion: image.Kubelet, ContainerRuntimeVersion: image.Runtime, OSImage: image.OS}
	node.Labels = maps.Clone(image.Labels)
	maps.DeleteFunc(node.Labels, func(_, value string) bool { return value == "" })
	for _, key := range r.Criteria.StaleDaemonSets() {
		family, err := roll.Cluster.Family(ctx, key)
		if err != nil {
			return node, err
		}
		if revision, noted := image.Revisions[key.String()]; !noted || revision != "" && !family.IsCurrent(revision) {
			node.Stale = append(node.Stale, key.String())
		}
	}
	if r.Criteria.FollowLaunches() {
		node.Machine, err = r.Inventory.Compare(ctx, image.Group, image.Launch)
	}
	return node, err
}
