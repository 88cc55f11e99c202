package rollout

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Inspect finds what the renewal of these nodes would take down, and what would stop or delay it. It moves the nodes with
// a delay to the back. It reads every pod in the cluster, so a refresh leaves it out.
func (r *Rollout) Inspect(ctx context.Context, cluster Cluster, p *Preview, nodes []Node) error {
	return wait.Retry(ctx, func(ctx context.Context) error {
		cannotSurge, obstacles, err := r.surgeObstacles(ctx, nodes)
		if err != nil {
			return err
		}
		found, err := cluster.Forecast(ctx, r.requestForAll(p, nodes, cannotSurge))
		if err != nil {
			return err
		}
		refusals, err := r.refusals(ctx, cluster, p, nodes)
		if err != nil {
			return err
		}
		notices, err := r.Method.Notices(ctx, nodes)
		if err != nil {
			return err
		}
		if r.MaxSurge == nil { // nobody has asked for one
			notices, obstacles = append(notices, obstacles...), nil
		}
		membersDown, err := r.otherMembersDown(ctx, cluster, p, nodes)
		p.Blockers, p.Delays = slices.Concat(p.refusals, refusals, found.Refusals), found.Delays
		if len(p.renewals) == 0 {
			p.Blockers = slices.Concat(p.Blockers, membersDown, obstacles, found.Unplaced)
		} else { // finishing or repairing a record may cure these, and each node is checked again in its turn
			p.Delays = slices.Concat(p.Delays, membersDown, obstacles, found.Unplaced)
		}
		p.Downtime, p.DataLoss, p.Notices = found.Downtime, found.DataLoss, slices.Concat(found.Notices, notices)
		p.Unfinishable, p.runnerNode = found.RunnerRefusal, found.RunnerNode
		r.order(p, found.Delayed)
		return err
	})
}

// InspectRun is Inspect for the nodes that one run would take. It leaves only those in Outdated.
func (r *Rollout) InspectRun(ctx context.Context, cluster Cluster, p *Preview) error {
	s := newState(r, p, turns{allowed: AnyNode})
	s.plan(p.Outdated)
	p.Outdated = s.queue
	return r.Inspect(ctx, cluster, p, slices.Clone(s.queue))
}

func (r *Rollout) otherMembersDown(ctx context.Context, cluster Cluster, p *Preview, nodes []Node) (wait.Problems, error) {
	first := slices.IndexFunc(nodes, func(node Node) bool { return node.stage.controlPlane })
	if first < 0 || r.Method.Traits().Ending == IsMarked {
		return nil, nil
	}
	return gate.OtherMembersDown(ctx, r.gatesOf(cluster), gate.Subject{Node: nodes[first].Node, Nodes: p.nodes, Ignore: r.Health.Ignore})
}

// InspectGates tells a plan what a run would find before the first of these nodes.
func (r *Rollout) InspectGates(ctx context.Context, cluster Cluster, p *Preview, nodes []Node) error {
	if len(nodes) == 0 || r.Method.Traits().Ending == IsMarked {
		return nil
	}
	subject := gate.Subject{Nodes: p.nodes, InFlight: inFlightOf(p.renewals).Insert(nodes[0].UID), Ignore: r.Health.Ignore}
	verdict, err := r.startChecks().Run(ctx, gate.BeforeStart, r.gatesOf(cluster), subject)
	if p.Unmet = verdict.Problems; err != nil || r.Health.Require == health.Off {
		return err
	}
	daemons, err := cluster.Daemons(ctx)
	for _, problem := range slices.Concat(r.Health.Ignore.NodesDown(p.nodes), daemons.Unavailable(r.Health.Ignore)) {
		if !slices.Contains(p.Unmet, problem) {
			problem.Remedy = ""
			p.Unwell = append(p.Unwell, problem)
		}
	}
	return err
}

// podsNotRecreated is for a method that restarts pods.
func (r *Rollout) podsNotRecreated(ctx context.Context, cluster Cluster, node Node) (problems wait.Problems, err error) {
	for _, key := range r.StaleDaemonSets() {
		if r.Method.Traits().OnlyPods && slices.Contains(node.Stale, key.String()) && err == nil {
			var found wait.Problems
			found, err = cluster.NotRecreatedOn(ctx, key, node.Node)
			problems = append(problems, found...)
		}
	}
	return problems, err
}

func (r *Rollout) refusals(ctx context.Context, cluster Cluster, p *Preview, nodes []Node) (wait.Problems, error) {
	refusals, err := r.Method.Refusals(ctx, nodes)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		lost, err := r.podsNotRecreated(ctx, cluster, node)
		if refusals = append(refusals, lost...); err != nil {
			return nil, err
		}
	}
	if r.Inventory != nil {
		ofGroups, err := r.Inventory.Refusals(ctx, p.nodes)
		if err != nil {
			return nil, err
		}
		refusals = slices.DeleteFunc(refusals, func(problem wait.Problem) bool { return slices.Contains(ofGroups, problem) })
		refusals = slices.Concat(ofGroups, refusals)
	}
	for _, key := range r.WaitFor {
		if _, err := cluster.DaemonSetRevision(ctx, key); errors.Is(err, daemonset.ErrNotFound) {
			refusals = append(refusals, wait.Explain(err)...)
		} else if err != nil {
			return nil, err
		}
	}
	if r.untilCutoff() > clockSkew {
		refusals = append(refusals, wait.Problem{
			Code: "cutoff_in_future", Object: "created_before", Cause: "is in the future, so every replacement would be out of date too",
			Remedy: "Give a time that has passed.",
		})
	}
	return refusals, nil
}

// clockSkew is how far ahead a cutoff taken from another clock may be.
const clockSkew = time.Minute

func (o Options) untilCutoff() time.Duration {
	created, _ := CriterionOf[CreatedBefore](o)
	return max(0, time.Until(created.Cutoff))
}
