package rollout

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/schedule"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Status is where a roll stands now. It reads no pod but those of the DaemonSets in question, so a refresh can afford it.
type Status struct {
	// Selected are the nodes in scope, and Outdated those of them to renew, in order.
	Selected, Outdated []selection.Node
	// Records are those that earlier runs left open, whoever ran them.
	Records []RecordStatus
	// Cordoned names the nodes that a killed run left marked, and that any run puts back in service, even a paused one.
	Cordoned []string
	// Rollback is nil unless a run would be one.
	Rollback *Rollback
	Findings Findings

	nodes   []*corev1.Node
	groups  map[string]*forecast.Group
	stored  record.Stored
	network networkChange
	// revertible is the id of the run that a revert would go back on.
	revertible string
	// unreadable are the records that cannot be read, and skipped the nodes that are out of date and that no run takes for now.
	unreadable         wait.Problems
	skipped            []selection.Node
	renewals, accepted step.Renewals
}

// Status reads the cluster and its machines, and changes nothing.
func (r *Rollout) Status(ctx context.Context, client *kube.Client) (*Status, error) {
	return r.status(ctx, r.on(step.Reading(client)))
}

func (r *Rollout) status(ctx context.Context, roll *step.Roll) (status *Status, err error) {
	err = wait.Retry(ctx, func(ctx context.Context) error {
		status, err = r.readStatus(ctx, roll)
		return err
	})
	return status, err
}

func (r *Rollout) readStatus(ctx context.Context, roll *step.Roll) (*Status, error) {
	stored, err := roll.Cluster.Records().LoadText(ctx)
	if err != nil {
		return nil, err
	}
	nodes, err := roll.Cluster.AllNodes(ctx) // a replacement may not match the selector
	if err != nil {
		return nil, err
	}
	records, unreadable := record.Stored(stored).Decode(r.AcceptFailures)
	s := &Status{nodes: nodes, stored: stored, unreadable: unreadable}
	s.Findings.add(Refusal, unreadable...)

	roll.Relabelled = sets.New[types.UID]()
	for _, open := range records {
		if open.Command.Criteria == r.Criteria.Digest() && open.Command.Selector == r.SelectorText() {
			roll.Relabelled.Insert(open.UID)
		}
	}
	all := make([]selection.Node, len(nodes))
	for i, node := range nodes {
		all[i].Node = node
	}
	if err := roll.Describe(ctx, all, records, ""); err != nil {
		return nil, err
	}
	for i := range all {
		all[i].Pool = r.By.Pool(all[i])
	}
	s.groups = groupsOf(all)
	roll.Groups = s.groups
	guessTemplateLabels(all)
	if err := r.findRollback(ctx, roll, s, records, all); err != nil {
		return nil, err
	}
	if err := r.readRecords(ctx, roll, s, records, all); err != nil {
		return nil, err
	}
	r.sortOut(roll, s, all)
	if s.network, err = r.findNetworkChange(ctx, roll, s); err != nil {
		return nil, err
	}
	r.followNetworkChange(roll, s)
	return s, r.checkSelectors(ctx, s)
}

// groupsOf is nil for a roll that knows no node's group.
func groupsOf(all []selection.Node) (groups map[string]*forecast.Group) {
	for _, node := range all {
		if node.Machine.Scaling == nil {
			continue
		}
		if groups == nil {
			groups = map[string]*forecast.Group{}
		}
		groups[node.Name] = node.Machine.Scaling
	}
	return groups
}

// guessTemplateLabels tells the labels that a launch template gives from those that were added by hand. It goes by the
// pool's up-to-date nodes, and while there are none, by those that were launched like the node itself.
func guessTemplateLabels(all []selection.Node) {
	type launch struct{ pool, drift string }
	alike := map[launch][]*corev1.Node{}
	for _, node := range all {
		if key := (launch{node.Pool, node.Machine.AnyDrift()}); node.Pool != "" && kube.NodeReady(node.Node) {
			alike[key] = append(alike[key], node.Node)
		}
	}
	shared := map[launch]sets.Set[string]{}
	for key, nodes := range alike {
		shared[key] = placement.TemplateLabels(nodes)
	}
	for i, node := range all {
		all[i].TemplateLabels = shared[launch{node.Pool, ""}]
		if all[i].TemplateLabels == nil {
			all[i].TemplateLabels = shared[launch{node.Pool, node.Machine.AnyDrift()}]
		}
	}
}

func (r *Rollout) sortOut(roll *step.Roll, s *Status, all []selection.Node) {
	var controlPlane, hybrid, silent []string
	open := map[types.UID]step.Renewals{}
	for _, n := range s.renewals {
		open[n.UID] = append(open[n.UID], n)
	}
	for _, node := range all {
		keepsHold := s.renewals.Hold(node.UID) || s.Rollback.bad().Has(node.UID)
		if hasMarksToLift(node.Node, keepsHold, s.renewals) && !open[node.UID].Any((*step.Renewal).KeepsCordon) {
			s.Cordoned = append(s.Cordoned, node.Name)
		}
		if !roll.InScope(node) {
			continue
		}
		node.Rank = r.RankOf(node.Node)
		node.Reason = reasonOf(roll, node, open[node.UID])
		switch selected := roll.Selects(node); {
		case node.Reason == "" && selected:
			s.Selected = append(s.Selected, node)
		case node.Reason == "":
		case !selected && roll.LeavesOutHybrid(node):
			hybrid = append(hybrid, node.Name)
		case !selected:
			controlPlane = append(controlPlane, node.Name)
		case selection.IsSkipped(node.Node) && !roll.Procedure.OnlyEmpties():
			s.skipped = append(s.skipped, node)
			s.Findings.add(LeftOut, selection.Skipped(node.Node))
		case len(open[node.UID]) == 0 && roll.Skips(node.Node):
			s.skipped = append(s.skipped, node)
			silent = append(silent, node.Name)
		default:
			s.Selected = append(s.Selected, node)
			s.Outdated = append(s.Outdated, node)
		}
	}
	s.Findings.add(LeftOut, leftOut(controlPlane, hybrid, silent)...)
	schedule.Sort(s.Outdated, s.hints(roll))
}

func reasonOf(roll *step.Roll, node selection.Node, open step.Renewals) string {
	if len(open) == 0 {
		return roll.ReasonWithoutRecord(node)
	}
	reason := roll.Reason(node)
	if reason == "" && open.Any(isDue) {
		return unfinished
	}
	return reason
}

func isDue(n *step.Renewal) bool { return n.Scope == step.Due }

func (s *Status) hints(roll *step.Roll) schedule.Hints {
	hints := schedule.Hints{Criteria: roll.Criteria, Begun: sets.New[types.UID](), BegunPools: sets.New[string](), Bad: s.Rollback.bad()}
	for _, n := range s.renewals.Where(isDue) {
		hints.Begun.Insert(n.UID)
		hints.BegunPools.Insert(n.Pool)
	}
	for _, n := range s.renewals.Where(func(n *step.Renewal) bool { return n.Surged() && hints.Bad.Has(n.Replacement.UID) }) {
		hints.Begun.Insert(n.Replacement.UID) // it is repaired whatever the limit on nodes, so it had better count
	}
	return hints
}

func leftOut(controlPlane, hybrid, silent []string) (problems wait.Problems) {
	if len(controlPlane) > 0 {
		problems = append(problems, wait.Problem{
			Code: "control_plane_left_out", Object: "The roll", Cause: "leaves out the control plane: " + wait.Names(controlPlane),
			Remedy: "Set include_control_plane = true to renew those nodes first.",
		})
	}
	if len(hybrid) > 0 {
		problems = append(problems, wait.Problem{
			Code: "hybrid_nodes_left_out", Object: "The roll", Cause: "leaves out hybrid nodes: " + wait.Names(hybrid),
			Remedy: "Renew them with the method in_place or restart_pods.",
		})
	}
	if len(silent) > 0 {
		problems = append(problems, wait.Problem{
			Code: "kubelet_silent", Object: "No pod", Cause: "can be started on " + wait.Names(silent) + ". Their kubelets have stopped reporting",
			Remedy: "Bring each back or remove it, then apply again.",
		})
	}
	return problems
}
