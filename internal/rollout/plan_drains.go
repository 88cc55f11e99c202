package rollout

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/schedule"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// clockSkew is how far ahead a cutoff taken from another clock may be.
const clockSkew = time.Minute

// checkDrains finds what the renewal of the plan's nodes would take down, and what would stop or delay it. It moves the nodes with
// a delay to the back, and returns the hints that it went by. It reads every pod in the cluster.
func (r *Rollout) checkDrains(ctx context.Context, roll *step.Roll, p *Plan) (schedule.Hints, error) {
	var found forecast.Forecast
	before := p.Findings
	err := wait.Retry(ctx, func(ctx context.Context) (err error) {
		p.Findings = before
		if err := r.checkMachines(ctx, roll, p); err != nil {
			return err
		}
		found, err = r.forecast(ctx, roll, p)
		return err
	})
	if err != nil {
		return schedule.Hints{}, err
	}
	if r.SkipBlocked {
		p.skipRefused()
	}
	hints := p.hints(roll)
	hints.Delayed, hints.RunnerNode, hints.Occupied = found.Delayed, found.RunnerNode, found.Occupied
	schedule.Sort(p.Nodes, hints)
	return hints, nil
}

// checkMachines asks the method and the inventory, and checks the arguments that only a cluster or a clock can fault.
func (r *Rollout) checkMachines(ctx context.Context, roll *step.Roll, p *Plan) error {
	refusals, err := r.By.Refusals(ctx, roll.Cluster, p.Nodes)
	if err != nil {
		return err
	}
	if r.Inventory != nil {
		ofGroups, err := r.Inventory.Refusals(ctx, p.nodes)
		if err != nil {
			return err
		}
		p.Findings.add(Refusal, ofGroups...)
		refusals = slices.DeleteFunc(refusals, func(problem wait.Problem) bool { return slices.Contains(ofGroups, problem) })
	}
	p.Findings.add(Refusal, refusals...)
	for _, key := range r.WaitFor {
		_, err := roll.Cluster.Family(ctx, key)
		if err != nil && !errors.Is(err, daemonset.ErrNotFound) {
			return err
		}
		if !p.network.switchesCNI || roll.Cluster.Relabel == nil { // in a plan, the new CNI has yet to be installed
			p.Findings.add(Refusal, wait.Explain(err)...)
		}
	}
	if err := r.checkNetwork(ctx, roll, p); err != nil {
		return err
	}
	if r.untilCutoff() > clockSkew {
		p.Findings.add(Refusal, wait.Problem{
			Code: "cutoff_in_future", Object: "created_before", Cause: "is in the future, so every replacement would be out of date too",
			Remedy: "Give a time that has passed.",
		})
	}
	notices, err := r.By.Notices(ctx, p.Nodes)
	p.Findings.add(Notice, notices...)
	return err
}

func (r *Rollout) forecast(ctx context.Context, roll *step.Roll, p *Plan) (forecast.Forecast, error) {
	refusal, noRoom := Refusal, NoRoom
	if len(p.renewals) > 0 { // finishing or repairing a record may cure these, and each node is checked again in its turn
		refusal, noRoom = Delay, NoRoomYet
	}
	obstacles, err := r.surgeObstacles(ctx, roll, p)
	if err != nil {
		return forecast.Forecast{}, err
	}
	found, err := roll.Cluster.Forecast(ctx, r.requestForAll(roll, p, obstacles))
	if err != nil {
		return found, err
	}
	p.Findings.add(Refusal, found.Refusals...)
	p.Findings.add(noRoom, found.Unplaced...)
	p.Findings.add(LastNodeRefused, found.RunnerRefusal...)
	p.Findings.add(Downtime, found.Downtime...)
	p.Findings.add(DataLoss, found.DataLoss...)
	p.Findings.add(Notice, found.Notices...)
	isExpected := func(delay wait.Problem) bool { return delay.Code == drain.StillRunning }
	p.Findings.add(Delay, slices.DeleteFunc(slices.Clone(found.Delays), isExpected)...)
	p.Findings.add(Expected, slices.DeleteFunc(found.Delays, func(delay wait.Problem) bool { return !isExpected(delay) })...)

	for _, pool := range slices.Sorted(maps.Keys(obstacles)) {
		obstacle := Notice
		if r.MaxSurge != nil || obstacles[pool].Has(step.OnlyTarget) {
			obstacle = refusal
		}
		p.Findings.add(obstacle, obstacles[pool]...)
	}
	if err := r.checkLostRequests(ctx, roll, p, found); err != nil {
		return found, err
	}
	down, err := r.otherMembersDown(ctx, roll, p)
	p.Findings.add(refusal, down...)
	if err != nil {
		return found, err
	}
	return found, r.checkQuorum(ctx, roll, p)
}

// checkQuorum is for a roll that takes a control plane node's etcd down.
func (r *Rollout) checkQuorum(ctx context.Context, roll *step.Roll, p *Plan) error {
	leaving := slices.DeleteFunc(slices.Clone(p.Nodes), func(node selection.Node) bool { return !node.Rank.ControlPlane })
	if len(leaving) == 0 || !roll.Procedure.Drains() || roll.Procedure.KeepsHostRunning {
		return nil
	}
	var members []string
	for _, node := range p.nodes {
		if kube.IsControlPlane(node) {
			members = append(members, node.Name)
		}
	}
	pods, err := roll.Cluster.PodsOn(ctx, members...)
	p.Findings.add(Downtime, health.QuorumLost(selection.Names(leaving), pods)...)
	return err
}

// surgeObstacles asks about the first node of each pool, unless an open record has grown that.
func (r *Rollout) surgeObstacles(ctx context.Context, roll *step.Roll, p *Plan) (map[string]wait.Problems, error) {
	obstacles := map[string]wait.Problems{}
	for _, n := range p.renewals.Where((*step.Renewal).HasGrownPool) {
		obstacles[n.Pool] = nil
	}
	for _, node := range p.Nodes {
		if _, asked := obstacles[node.Pool]; asked || r.ForbidsSurge() {
			continue
		}
		found, err := r.By.SurgeObstacles(ctx, node)
		if err != nil {
			return nil, err
		}
		obstacles[node.Pool] = found
		if len(found) == 0 {
			continue
		}
		only, err := roll.IsOnlyTarget(ctx, r.balancersOf(node), node)
		if err != nil {
			return nil, err
		}
		obstacles[node.Pool] = append(found, only...)
	}
	return obstacles, nil
}

func (r *Rollout) otherMembersDown(ctx context.Context, roll *step.Roll, p *Plan) (wait.Problems, error) {
	first := slices.IndexFunc(p.Nodes, func(node selection.Node) bool { return node.Rank.ControlPlane })
	if first < 0 || !roll.Procedure.Drains() {
		return nil, nil
	}
	return gate.OtherMembersDown(ctx, roll.View(), gate.Subject{Node: p.Nodes[first].Node, Nodes: p.nodes, Ignore: r.Health.Ignore})
}

// requestForAll has the nodes go as many at a time as there are slots, in as many pools at once as may be.
func (r *Rollout) requestForAll(roll *step.Roll, p *Plan, obstacles map[string]wait.Problems) forecast.Request {
	request, paces := roll.Request(roll.Procedure), r.pacesOf(p.Status)
	request.AllNodes = p.nodes
	for _, pools := range r.SideBySide(p.Nodes) {
		first, slots := len(request.Turns), 0
		for _, pool := range pools {
			pace := paces.Of(pool[0])
			slots += pace.Slots()
			for i, node := range pool {
				turn, slot := first+i/pace.Slots(), i%pace.Slots()
				if turn == len(request.Turns) {
					request.Turns = append(request.Turns, nil)
				}
				fate := roll.Procedure.Fate(slot < pace.Surge && len(obstacles[node.Pool]) == 0)
				request.Turns[turn] = append(request.Turns[turn], forecast.Node{
					Node: node.Node, Fate: fate, TemplateLabels: node.TemplateLabels, OtherZone: node.Machine.ZoneOfReplacement(fate),
				})
			}
		}
		request.Window = max(request.Window, slots)
	}
	if roll.Procedure.Fate(false) == placement.Removed && len(p.Nodes) > 0 { // they are all out of service at once
		request.Turns = [][]forecast.Node{slices.Concat(request.Turns...)}
	}
	if r.NewGroup != nil && len(p.Nodes) > 0 { // a node that it has yet to launch is taken to be like an old one
		for i := range min(r.NewGroup.Expected(), len(request.Turns[0])) {
			request.Turns[0][i].Fate = placement.Surged
		}
	}
	return request
}
