package rollout

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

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
	// switchesCNI means that a migration gives the replacements another CNI. UnderWay is nil until that has confined both.
	switchesCNI bool
	underWay    *cni.Switch
	// goesBack means that the roll returns to what the nodes ran before, so that the network which it leaves may be broken.
	goesBack bool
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

func (r *Rollout) findNetworkChange(ctx context.Context, roll *step.Roll, s *Status) (change networkChange, err error) {
	if !roll.Procedure.Drains() || roll.Procedure.OnlyEmpties() {
		return change, nil
	}
	renewed, err := r.cnisToRenew(ctx, roll.Cluster)
	if err != nil {
		return change, err
	}
	keepsOldCNI := func(node selection.Node) bool { return cni.KeepsOldCNI(node.Node) }
	change.switchesCNI = !roll.Procedure.KeepsMachine && slices.ContainsFunc(s.Outdated, keepsOldCNI)
	if (change.switchesCNI || len(renewed) > 0) && !r.dropsDefaultNetwork() {
		change.gates = []gate.Definition{gate.DefaultNetwork()}
	}
	if change.switchesCNI {
		change.underWay, err = cni.FindSwitch(ctx, roll.Cluster.Client)
		change.goesBack = change.underWay != nil && change.underWay.GoesBack()
		return change, err
	}
	for _, family := range renewed {
		if change.goesBack, err = family.IsReverted(ctx); change.goesBack || err != nil {
			break
		}
	}
	return change, err
}

func (s Spec) cnisToRenew(ctx context.Context, cluster *step.Cluster) (found []*daemonset.Family, _ error) {
	for _, key := range s.Criteria.StaleDaemonSets() {
		family, err := cluster.Family(ctx, key)
		switch {
		case errors.Is(err, daemonset.ErrNotFound):
		case err != nil:
			return nil, err
		case daemonset.IsCNI(family.Original.DaemonSet):
			found = append(found, family)
		}
	}
	return found, nil
}

// followNetworkChange gives the steps what they need of it.
func (r *Rollout) followNetworkChange(roll *step.Roll, s *Status) {
	roll.Gates = append(r.definitions(), s.network.gates...)
	roll.LeftBehind = nil
	if s.network.goesBack {
		roll.LeftBehind = sets.New[types.UID]()
		for _, node := range s.Outdated {
			roll.LeftBehind.Insert(node.UID)
		}
	}
}

// checkNetwork announces the default check, and finds what the new CNI of a migration would lose. Nothing stops the way back.
func (r *Rollout) checkNetwork(ctx context.Context, roll *step.Roll, p *Plan) error {
	if len(p.Nodes) > 0 && len(p.network.gates) > 0 {
		p.Findings.add(Notice, wait.Problem{
			Code: "pod_network_checked", Object: "The roll",
			Cause: "changes the pod network, so it runs the check pod_network on each node, with the image " + check.DefaultImage,
		})
	}
	if len(p.Nodes) == 0 || p.network.underWay == nil {
		return nil
	}
	losses, err := p.network.underWay.Losses(ctx, roll.Cluster.Client)
	kind := Refusal
	if p.network.goesBack {
		kind = Notice
	}
	p.Findings.add(kind, losses.Unless(func(name cni.Loss) bool { return r.Ignores(Safeguard(name)) })...)
	return err
}
