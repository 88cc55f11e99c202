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
		n.Workloads, n.Displaced = nil, nil
	}
}

// findRollback sets that of the status, if a run would be one.
func (r *Rollout) findRollback(ctx context.Context, roll *step.Roll, s *Status, records []record.Record, all []selection.Node) error {
	outdated := slices.DeleteFunc(slices.Clone(all), func(node selection.Node) bool { return !roll.Selects(node) || roll.Reason(node) == "" })
	_, everyNode := selection.Find[selection.EveryNode](r.Criteria)
	if !roll.Procedure.VerifiesNode() || everyNode || r.journal.BadNodesGone || len(outdated)+len(records) == 0 && r.RollbackOf == "" {
		return nil
	}
	runs, err := history.Load(ctx, roll.Cluster.Client)
	if err != nil {
		return err
	}
	of, asked := r.runsToUndo(s, runs)
	if len(of) == 0 {
		return nil
	}
	rollback := &Rollback{Of: of[0].ID, Bad: sets.New[types.UID](), pools: sets.New[string]()}
	var names []string
	for _, run := range slices.Backward(of) { // the earliest knows best what a pool ran before
		for _, pool := range poolsOf(run, rollback.pools) {
			bad := slices.DeleteFunc(slices.Clone(outdated), func(node selection.Node) bool { return node.Pool != pool || r.isAsBefore(run, node) })
			goesBack := asked
			if !asked {
				if goesBack, err = r.isReverted(ctx, roll, run, pool, bad, records); err != nil {
					return err
				}
			}
			if !goesBack {
				continue
			}
			rollback.pools.Insert(pool)
			for _, node := range bad {
				rollback.Bad.Insert(node.UID)
				names = append(names, node.Name)
			}
		}
	}
	switch {
	case len(names) > 0, slices.ContainsFunc(records, func(open record.Record) bool { return rollback.pools.Has(open.Pool) }):
		s.Rollback = rollback
		s.Findings.add(GoesBack, rollback.problem(names))
	case asked:
		s.Findings.add(UnusedArgument, r.unusedRollback("names a run of which no selected node is out of date", "Revert the change that it has rolled out"))
	}
	return nil
}

// runsToUndo returns those of the roll that the user has asked to go back on, or else of one that has failed.
func (r *Rollout) runsToUndo(s *Status, runs history.Runs) (_ history.Runs, asked bool) {
	method := r.By.Procedure().Name
	switch named, spent := runs.RollOf(r.RollbackOf); {
	case r.RollbackOf == "", spent:
	case len(named) == 0:
		s.Findings.add(UnusedArgument, r.unusedRollback("names no run in the cluster's history", "Compare it with kubectl kubecycle history"))
	case named[0].Method != method:
		s.Findings.add(UnusedArgument, r.unusedRollback("names a run by "+named[0].Method, "Move it to the resource of that run"))
	default:
		return named, true
	}
	return runs.Of(method, r.Scope()).FailedRoll(), false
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
func (r *Rollout) isReverted(ctx context.Context, roll *step.Roll, run history.Run, pool string, bad []selection.Node, records []record.Record) (bool, error) {
	criteria := slices.DeleteFunc(slices.Clone(r.Criteria), func(criterion selection.Criterion) bool {
		_, byAge := criterion.(selection.CreatedBefore)
		return byAge
	})
	differs := slices.ContainsFunc(bad, func(node selection.Node) bool { return criteria.Reason(node) != "" })
	// Its replacement may never have become a node.
	open := criteria.FollowGroups() && slices.ContainsFunc(records, func(open record.Record) bool { return open.Pool == pool })
	for _, image := range run.Before {
		if image.Pool != pool || !differs && (!open || !image.Drifted) {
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
		if revision := image.Revisions[key.String()]; !family.IsCurrent(revision) {
			node.Stale = append(node.Stale, key.String())
		}
	}
	if r.Criteria.FollowGroups() {
		node.Machine, err = r.Inventory.Compare(ctx, image.Group, image.Launch)
	}
	return node, err
}
