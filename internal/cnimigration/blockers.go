package cnimigration

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/vpccni"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Blockers is what stops Apply before its first write.
func (p *Plan) Blockers() wait.Problems {
	problems := slices.Concat(p.Missing(), p.unusableTarget(), p.servesHybridNodes(), p.otherMigration())
	if undecided := p.names(func(n placed) bool { return n.keeps == both }); len(undecided) > 0 {
		problems = append(problems, wait.Problem{
			Code: "two_cnis", Object: "Both CNIs", Cause: "run on " + wait.Names(undecided) + ", and it cannot be told which one their pods use",
			Remedy: fmt.Sprintf("Label each of those nodes %s or %s=%s. The apply then removes the other CNI's pod from it.",
				p.OldNodes(), daemonset.CNILabel, daemonset.LabelValue(p.To)),
		})
	}
	return problems
}

// Missing finds a mistyped From, with which the new CNI would start on every node. An old CNI that is gone after its migration is no fault.
func (p *Plan) Missing() wait.Problems {
	if p.from.exists() || p.tookPart() || p.Applied == p.Confinement {
		return nil
	}
	return wait.Problems{{
		Code: "daemonset_missing", Object: "DaemonSet " + p.From.String(), Cause: "does not exist",
		Remedy: "Set from to the CNI that the nodes run now.",
	}}
}

func (p *Plan) unusableTarget() wait.Problems {
	problem := wait.Problem{Code: "target_cni_unusable", Object: "DaemonSet " + p.To.String()}
	swapped := p.Applied == daemonset.Confinement{From: p.To, To: p.From}
	switch {
	case p.to.exists() && vpccni.IsParked(p.to.Original.DaemonSet):
		problem.Cause = "is parked, so a node that joins would get no CNI"
		problem.Remedy = `Apply kubecycle_vpc_cni_removal with mode = "restore" first, and change from and to in the next apply.`
	case swapped && !p.to.exists():
		problem.Cause = "does not exist, so there is nothing to go back to"
		problem.Remedy = "To migrate to it anew, plan with -replace for this resource, and install it afterwards with the affinity in node_affinity."
	case swapped && len(p.nodes) > 0 && !slices.ContainsFunc(p.nodes, func(n placed) bool { return p.to.WouldRunOn(n.Node) }):
		problem.Cause = "selects or tolerates none of the nodes, so a node that joins would get no CNI"
		problem.Remedy = "Restore its node selector and tolerations first."
	default:
		return nil
	}
	return wait.Problems{problem}
}

// servesHybridNodes finds a new CNI that NodeAffinity would take from the nodes that it was installed for.
func (p *Plan) servesHybridNodes() wait.Problems {
	hybrid := p.names(func(n placed) bool { return kube.IsHybrid(n) && n.serving == newCNI })
	if len(hybrid) == 0 || p.From != vpccni.Key || p.Applied == p.Confinement {
		return nil
	}
	return wait.Problems{{
		Code: "target_cni_unusable", Object: "DaemonSet " + p.To.String(),
		Cause:  "is the CNI of hybrid nodes, which node_affinity would take from it: " + wait.Names(hybrid),
		Remedy: "Install the new CNI as another DaemonSet.",
	}}
}

// otherMigration finds a third CNI, which would share nodes with one of these two.
func (p *Plan) otherMigration() (problems wait.Problems) {
	add := func(object, cause string) {
		problems = append(problems, wait.Problem{
			Code: "other_migration", Object: object, Cause: cause,
			Remedy: "A cluster has one CNI migration at a time. Finish or roll back the other one, and remove its resource.",
		})
	}
	for _, ds := range p.others {
		if daemonset.CNIRequirement(ds).Operator == corev1.NodeSelectorOpNotIn {
			add("DaemonSet "+kube.Key(ds), "gets the new nodes of another migration")
		}
	}
	if p.to.exists() && p.to.Successor() != "" && !p.to.succeededBy(p.from) && (p.Applied == p.Confinement || !p.from.exists()) {
		add("DaemonSet "+p.To.String(), "is being replaced by "+p.to.Successor())
	}
	if third := p.names(func(n placed) bool { return n.labelled == neither && n.Labels[daemonset.CNILabel] != "" }); len(third) > 0 {
		add("The label "+daemonset.CNILabel, "names a third CNI on "+wait.Names(third))
	}
	return problems
}

// operated finds an operator, which would undo an edit at once. Its own resource must get the affinity, once the nodes have their labels.
func (p *Plan) operated() (problems wait.Problems) {
	for _, c := range p.unconfined() {
		if owner := metav1.GetControllerOf(c.Original); owner != nil {
			problems = append(problems, wait.Problem{
				Code: "operator_owned", Object: "DaemonSet " + c.key.String(),
				Cause: "belongs to " + owner.Kind + " " + owner.Name + ", whose operator undoes any change to it, so the apply only labels the nodes",
				Remedy: "After that apply, and before another node joins, give it the strategy OnDelete and this affinity there. Then apply again.\n" +
					daemonset.Values(c.Confined(p.Confinement)),
			})
		}
	}
	return problems
}
