package rollout

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Preview is what a run would do, as things are now. The plan reports it, and Run acts on one.
type Preview struct {
	// Selected are the nodes in scope, and Outdated those of them to renew, in order.
	Selected, Outdated []Node
	// Spared and Hybrid name the control plane nodes and the hybrid nodes that are out of date and out of scope.
	Spared, Hybrid []string
	// Unreachable names the nodes that are out of date, and whose pods cannot be restarted for want of a kubelet.
	Unreachable []string
	// Records are those that earlier runs left open, whoever ran them.
	Records []OpenRecord
	// Cordoned names the nodes that a killed run left marked, and that any run puts back in service, even a paused one.
	Cordoned []string

	// Doubts are the arguments that are well formed, and probably not what was meant.
	Doubts wait.Problems
	// Unmatched and NoCriterion are the arguments that leave the roll with nothing to do, whatever state the nodes are in.
	Unmatched, NoCriterion wait.Problems

	// InspectGates fills in Unmet, the gates before the first node that do not pass, and Unwell, what is broken already.
	Unmet, Unwell wait.Problems
	// Inspect fills in the rest. Blockers stop a run before its first change, and Unfinishable before its last node.
	// The others are as in a forecast.
	Blockers, Unfinishable, Delays, Downtime, DataLoss, Notices wait.Problems

	nodes              []*corev1.Node
	stored             map[string]json.RawMessage
	renewals, accepted []*renewal
	unreadable         wait.Problems
	// refusals are the Blockers that are known without Inspect.
	refusals   wait.Problems
	runnerNode string
}

// Preview reads the cluster and its machines, and changes nothing.
func (r *Rollout) Preview(ctx context.Context, cluster Cluster) (preview *Preview, err error) {
	err = wait.Retry(ctx, func(ctx context.Context) error {
		preview, err = r.preview(ctx, cluster)
		return err
	})
	return preview, err
}

func (r *Rollout) preview(ctx context.Context, cluster Cluster) (p *Preview, err error) {
	p = &Preview{}
	if p.stored, err = cluster.Records(ctx); err != nil {
		return nil, err
	}
	// All nodes, since a replacement may not match the selector.
	if p.nodes, err = cluster.Nodes(ctx); err != nil {
		return nil, err
	}
	all := make([]Node, len(p.nodes))
	for i, node := range p.nodes {
		all[i].Node = node
	}
	var records []Record
	records, p.unreadable = decode(p.stored, r.AcceptFailures)
	if r.Inventory != nil {
		if err := r.Inventory.Locate(ctx, all, records); err != nil {
			return nil, err
		}
	}
	if err := r.findStale(ctx, cluster, all, ""); err != nil {
		return nil, err
	}
	if err := r.inherit(ctx, cluster, p, records, all); err != nil {
		return nil, err
	}
	r.guessTemplateLabels(all)
	r.sortOut(p, all)
	if p.Unmatched, err = r.unmatched(ctx, p); err != nil {
		return nil, err
	}
	p.refusals, p.Doubts = p.unreadable, r.doubts(p)
	if missing, drifted := r.withoutCriterion(p); drifted {
		p.refusals = append(p.refusals, missing...)
	} else {
		p.NoCriterion = missing
	}
	p.Blockers = p.refusals
	return p, nil
}

func (r *Rollout) sortOut(p *Preview, all []Node) {
	open := map[types.UID][]*renewal{}
	for _, n := range p.renewals {
		open[n.UID] = append(open[n.UID], n)
	}
	for _, node := range all {
		if len(Marker.On(node)) > 0 && !slices.ContainsFunc(open[node.UID], (*renewal).keepsCordon) {
			p.Cordoned = append(p.Cordoned, node.Name)
		}
		if !r.inScope(node) {
			continue
		}
		switch node.Reason, node.stage = r.reason(node), r.stageOf(node); {
		case len(open[node.UID]) == 0:
			node.Reason = r.reasonWithoutRecord(node)
		case node.Reason == "" && slices.ContainsFunc(open[node.UID], func(n *renewal) bool { return n.wanted }):
			node.Reason = unfinished
		}
		switch {
		case r.selects(node) && node.Reason != "" && len(open[node.UID]) == 0 && r.outOfReach(node):
			p.Unreachable = append(p.Unreachable, node.Name)
		case r.selects(node):
			if p.Selected = append(p.Selected, node); node.Reason != "" {
				p.Outdated = append(p.Outdated, node)
			}
		case node.Reason != "" && r.outsideMethod(node):
			p.Hybrid = append(p.Hybrid, node.Name)
		case node.Reason != "":
			p.Spared = append(p.Spared, node.Name)
		}
	}
	r.order(p, nil)
}

// The reasons of pending nodes that no criterion gives. They are stored in state, so they never change.
const (
	onlyMarks         = "only to lift the marks of a roll that did not finish"
	onlyAwaited       = "only to check what an earlier roll left"
	unfinished        = "its renewal did not finish"
	failedReplacement = "a replacement that has not passed its checks"
	// LeftPending is the one that no run changes.
	LeftPending = "left out of date until its kubelet reports again"
)

// MayRenew reports whether a plan that showed this entry of Pending has said that the node may be disrupted.
func MayRenew(reason string) bool {
	return reason != "" && reason != onlyMarks && reason != onlyAwaited && reason != LeftPending
}

// Pending maps each node that a run would act on, or wait for, to the reason.
func (p *Preview) Pending() map[string]string {
	pending := map[string]string{}
	for _, name := range p.Unreachable {
		pending[name] = LeftPending
	}
	for _, name := range p.Cordoned {
		pending[name] = onlyMarks
	}
	for _, record := range p.Records {
		switch {
		case record.Intent == Finish:
			pending[record.Node] = unfinished
		case record.Intent != Leave && pending[record.Node] != unfinished:
			pending[record.Node] = onlyAwaited
		}
	}
	for _, record := range p.Records {
		if record.Intent != Accept && record.Replacement != "" && (record.Repair || record.Failure.Gate != "" || len(record.Problems) > 0) {
			pending[record.Replacement] = failedReplacement
		}
	}
	for _, node := range p.Outdated {
		pending[node.Name] = node.Reason
	}
	return pending
}

// Complete reports that no node is pending, and that nothing refuses the roll's arguments.
func (p *Preview) Complete() bool { return len(p.Pending()) == 0 && len(p.refusals) == 0 }

// LeftOut names the nodes that are out of date, and that no run with these arguments takes.
func (p *Preview) LeftOut() (problems wait.Problems) {
	if len(p.Spared) > 0 {
		problems = append(problems, wait.Problem{
			Code: "control_plane_left_out", Object: "The roll", Cause: "leaves out the control plane: " + wait.Names(p.Spared),
			Remedy: "Set include_control_plane = true to renew those nodes first.",
		})
	}
	if len(p.Hybrid) > 0 {
		problems = append(problems, wait.Problem{
			Code: "hybrid_nodes_left_out", Object: "The roll", Cause: "leaves out hybrid nodes: " + wait.Names(p.Hybrid),
			Remedy: "Renew them with the method in_place or restart_pods.",
		})
	}
	if len(p.Unreachable) > 0 {
		problems = append(problems, wait.Problem{
			Code: "kubelet_silent", Object: "No pod", Cause: "can be restarted on " + wait.Names(p.Unreachable) + ". Their kubelets have stopped reporting",
			Remedy: "Bring each back or remove it, then apply again.",
		})
	}
	return problems
}

// AtMost counts the nodes that a run may disrupt, or finish with, if these turn out to be out of date.
func (p *Preview) AtMost(nodes []Node, maxNodes int) int {
	own, repairs := map[string]bool{}, map[string]bool{}
	for _, record := range p.Records {
		if record.Intent == Finish {
			own[record.Node] = true
		}
		if record.Repair {
			repairs[record.Replacement] = true
		}
	}
	fresh := len(slices.DeleteFunc(Names(nodes), func(name string) bool { return own[name] || repairs[name] }))
	if maxNodes > 0 {
		fresh = min(fresh, max(0, maxNodes-len(own)))
	}
	maps.Copy(own, repairs)
	return len(own) + fresh
}
