package rollout

import (
	"context"
	"errors"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cni"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// networkChange is what a roll does to the pod network.
type networkChange struct {
	// switchesCNI means that a migration gives the replacements another CNI.
	switchesCNI bool
	// gates are those that the roll has on that account, and that the user has not asked for.
	gates []gate.Definition
}

func (c networkChange) readRules() []kube.Rule {
	if !c.switchesCNI {
		return nil
	}
	return cni.Rules()
}

func (c networkChange) applyRules() []kube.Rule { return append(c.readRules(), probeRules(c.gates)...) }

func (s Spec) dropsDefaultNetwork() bool {
	return s.Ignores(PodNetwork) || slices.ContainsFunc(s.Gates, gate.Definition.ChecksNetwork)
}

func (r *Rollout) findNetworkChange(ctx context.Context, roll *step.Roll, s *Status) (networkChange, error) {
	if !roll.Procedure.Drains() || roll.Procedure.OnlyEmpties() {
		return networkChange{}, nil
	}
	keepsOldCNI := func(node selection.Node) bool { return cni.KeepsOldCNI(node.Node) }
	change := networkChange{switchesCNI: !roll.Procedure.KeepsMachine && slices.ContainsFunc(s.Outdated, keepsOldCNI)}
	renewsCNI, err := r.renewsCNI(ctx, roll.Cluster)
	if (change.switchesCNI || renewsCNI) && !r.dropsDefaultNetwork() {
		change.gates = []gate.Definition{gate.DefaultNetwork()}
	}
	return change, err
}

func (s Spec) renewsCNI(ctx context.Context, cluster *step.Cluster) (bool, error) {
	for _, key := range s.Criteria.StaleDaemonSets() {
		family, err := cluster.Family(ctx, key)
		switch {
		case errors.Is(err, daemonset.ErrNotFound):
		case err != nil:
			return false, err
		case daemonset.IsCNI(family.Original.DaemonSet):
			return true, nil
		}
	}
	return false, nil
}

// checkNetwork announces the default check, and finds what the new CNI of a migration would lose. Nothing stops the way back.
func (r *Rollout) checkNetwork(ctx context.Context, roll *step.Roll, p *Plan) error {
	if len(p.Nodes) > 0 && len(p.network.gates) > 0 {
		p.Findings.add(Notice, wait.Problem{
			Code: "pod_network_checked", Object: "The roll",
			Cause: "changes the pod network, so it runs the check pod_network on each node, with the image " + check.DefaultImage,
		})
	}
	if len(p.Nodes) == 0 || !p.network.switchesCNI {
		return nil
	}
	underWay, err := cni.FindSwitch(ctx, roll.Cluster.Client)
	if underWay == nil {
		return err
	}
	losses, err := underWay.Losses(ctx, roll.Cluster.Client)
	kind := Refusal
	if p.Rollback != nil || len(cni.NeverLeft(p.nodes)) > 0 {
		kind = Notice
	}
	p.Findings.add(kind, losses.Unless(func(name cni.Loss) bool { return r.Ignores(Safeguard(name)) })...)
	return err
}
