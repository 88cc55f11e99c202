package rollout

import (
	"cmp"
	"context"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Plan is what a run would do, and what would stand in its way, as things are now.
type Plan struct {
	*Status
	// Nodes are those whose drains were looked at, in order. Most is how many nodes the run may disrupt or finish with.
	Nodes []selection.Node
	Most  int
}

// PlanOptions say which drains a plan looks at. The zero value is those of one run, whatever the hour.
type PlanOptions struct {
	Nodes Extent
	Depth Depth
	// Status, unless it is nil, is one that has just been read under the same selection.
	Status *Status
}

// Extent is a choice among a Status's nodes.
type Extent int

// The extents. AllSelected is for an apply that may itself put more nodes out of date.
const (
	OneRun Extent = iota
	AllOutdated
	AllSelected
)

// Depth is how much a plan checks.
type Depth int

// The depths. Usual checks the permissions only if there is a node to renew. OnlyDrains leaves them out, and the gates too.
const (
	Usual Depth = iota
	AlwaysPermissions
	OnlyDrains
)

// Plan only reads. A missing permission is a finding. With any other error it still returns what it could find.
func (r *Rollout) Plan(ctx context.Context, cluster *step.Cluster, options PlanOptions) (*Plan, error) {
	p := &Plan{Status: &Status{}}
	failure := r.plan(ctx, r.on(cluster), options, p)
	denied := wait.IsDenial(failure)
	if options.Depth == OnlyDrains || options.Depth == Usual && p.Most == 0 && !denied {
		return p, failure
	}
	missing, err := r.lacksAtPlan(ctx, cluster.Client, p.network)
	if denied && len(missing) == 0 {
		missing = wait.Explain(failure)
	}
	p.Findings.add(MissingPermission, missing...)
	if denied {
		failure = nil
	}
	return p, cmp.Or(failure, wait.Fail("Cannot check the roll's permissions", err))
}

func (r *Rollout) plan(ctx context.Context, roll *step.Roll, options PlanOptions, p *Plan) error {
	roll.Cluster.Forget()
	status := options.Status
	if status == nil {
		read, err := r.status(ctx, roll)
		if err != nil {
			return wait.Fail("Cannot tell which nodes are out of date", err)
		}
		status = read
	}
	*p.Status = *status
	roll.RollsBack, roll.Groups = p.Rollback != nil, p.groups
	r.followNetworkChange(roll, p.Status)
	switch options.Nodes {
	case OneRun:
		p.Nodes, _ = p.nodesOfOneRun(p.Outdated, r.limitAhead(r.MaxNodes), anyOutdated)
	case AllOutdated:
		p.Nodes = slices.Clone(p.Outdated)
	case AllSelected:
		p.Nodes = slices.Clone(p.Selected)
		r.foreseeRevert(p)
	}
	if r.Paused {
		return r.checkVersion(ctx, roll.Cluster.Client, p)
	}
	const cannotTell = "Cannot tell what would block the roll"
	p.Most = p.AtMost(p.Nodes, r.MaxNodes)
	_, err := r.checkDrains(ctx, roll, p)
	if options.Nodes == OneRun {
		p.Nodes, _ = p.nodesOfOneRun(p.Nodes, r.MaxNodes, anyOutdated)
	}
	if options.Depth == OnlyDrains {
		return err
	}
	return cmp.Or(
		wait.Fail(cannotTell, err),
		wait.Fail("Cannot check the gates", r.checkGates(ctx, roll, p)),
		wait.Fail(cannotTell, r.checkStart(ctx, roll.Cluster.Client, p)),
		r.checkVersion(ctx, roll.Cluster.Client, p))
}

func anyOutdated(selection.Node) bool { return true }

// checkGates finds what a run would before the first node.
func (r *Rollout) checkGates(ctx context.Context, roll *step.Roll, p *Plan) error {
	if len(p.Nodes) == 0 || !roll.Procedure.Drains() {
		return nil
	}
	if err := p.noteUnquiet(ctx, roll); err != nil {
		return err
	}
	verdict, err := roll.CheckCluster(ctx, roll.View(), gate.Subject{Nodes: p.nodes, InFlight: p.renewals.Nodes().Insert(p.Nodes[0].UID)})
	p.Findings.add(UnmetGate, verdict.Problems...)
	if err != nil || r.Health.Require == health.Off {
		return err
	}
	failing, err := p.failingUpToDate(ctx, roll)
	if err != nil {
		return err
	}
	p.Findings.add(UnmetGate, failing...)
	daemons, err := roll.Cluster.Daemons(ctx)
	for _, problem := range slices.Concat(r.Health.Ignore.NodesDown(p.nodes), daemons.Unavailable(r.Health.Ignore)) {
		blocks := slices.ContainsFunc(slices.Concat(verdict.Problems, failing), func(other wait.Problem) bool { return other.Object == problem.Object })
		if !blocks {
			problem.Remedy = ""
			p.Findings.add(AlreadyBroken, problem)
		}
	}
	return err
}

// checkStart finds what matters only if a node is to be renewed.
func (r *Rollout) checkStart(ctx context.Context, client *kube.Client, p *Plan) error {
	if len(p.Outdated) > 0 {
		users, err := r.socketUsers(ctx, client)
		if err != nil {
			return err
		}
		p.Findings.add(SocketNotServed, users...)
	}
	if p.Most == 0 {
		return nil
	}
	lease, err := client.ReadLease(ctx)
	if stop := kube.StopRequestOf(lease); stop.Requested() {
		p.Findings.add(StopRequested, stop.Problem())
	}
	return err
}
