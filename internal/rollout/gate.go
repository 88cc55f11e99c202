package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// gate judges what stands in for some members of a batch.
type gate struct {
	*roll
	batch   *batch
	members []member

	// last is the latest look, and passed the nodes that were healthy and up to date in it.
	last   arrivals
	passed []Node
	// handled holds the nodes that were marked, or whose DaemonSets were settled, once already.
	handled map[types.UID]bool
}

func (r *roll) newGate(b *batch, members []member) *gate {
	return &gate{roll: r, batch: b, members: members, handled: map[types.UID]bool{}}
}

// gateBeforeDrain waits for the surge's replacements. After a failure it checks again all that was reached before.
func (r *roll) gateBeforeDrain(ctx context.Context, b *batch) error {
	g := r.newGate(b, b.where(func(m member) bool { return (m.Surge || m.Ending) && !m.Discarded }))
	if len(g.members) == 0 {
		return nil
	}
	r.tell(ctx, b, "AwaitingReplacement", "waiting for its replacement")
	err := wait.Until(ctx, r.GateTimeout, g.replaced)
	if err == nil && b.Drained && b.Failure != "" {
		err = wait.Until(ctx, r.GateTimeout, g.recovered)
	}
	return g.record(ctx, err)
}

func (r *roll) gateAfterDrain(ctx context.Context, b *batch) error {
	g := r.newGate(b, b.originals())
	b.Drained = true
	r.tell(ctx, b, "AwaitingRecovery", "waiting for its replacement and its workloads")
	err := wait.Until(ctx, r.GateTimeout, g.replaced)
	if err == nil {
		// A node renewed in place may be the only one where its pods fit.
		err = wait.Each(ctx, g.last.inPlace, func(ctx context.Context, node Node) error { return marker.Clear(ctx, r.Kube, kube.RefTo(node)) })
	}
	if err == nil {
		err = wait.Until(ctx, r.GateTimeout, g.recovered)
	}
	if err == nil && r.Soak > 0 {
		r.tell(ctx, b, "Soaking", "soaking for "+r.Soak.String())
		err = g.soak(ctx)
	}
	return g.record(ctx, err)
}

// record keeps a failure in the cluster, for the next plan to show and the next apply to check first.
func (g *gate) record(ctx context.Context, err error) error {
	b := g.batch
	if err == nil {
		b.Failure, b.Suspects = "", nil
		return nil
	}
	problems := wait.Explain(err)
	b.Failure, b.Suspects = strings.SplitN(problems.Error(), "\n", 2)[0], nil
	if g.Method == AutoScaling {
		// Those that did not pass come first, since others may have joined for other reasons.
		nodes := slices.Concat(slices.DeleteFunc(slices.Clone(g.last.joined), g.hasPassed), g.passed)
		for _, id := range g.last.unregistered {
			b.Suspects = append(b.Suspects, member{Instance: id})
		}
		for _, node := range nodes {
			b.Suspects = append(b.Suspects, member{NodeRef: kube.RefTo(node), Instance: node.Instance.ID})
		}
		b.Suspects = b.Suspects[:min(len(b.Suspects), len(g.members))]
	}
	ctx, cancel := wait.Cleanup(ctx)
	defer cancel()
	if err := g.save(ctx, b); err != nil {
		problems = append(problems, wait.Explain(err)...)
	}
	return &wait.Failure{Summary: "The renewal of " + b.names() + " did not pass its checks", Err: problems}
}

func (g *gate) hasPassed(node Node) bool {
	return slices.ContainsFunc(g.passed, func(other Node) bool { return other.UID == node.UID })
}

// recovered looks at the workloads first, since their pods may be what brings a replacement.
func (g *gate) recovered(ctx context.Context) (wait.Problems, error) {
	workloads, err := g.batch.Workloads.Shortfall(ctx, g.Kube, "gate_timeout")
	if err != nil {
		return nil, err
	}
	nodes, err := g.replaced(ctx)
	return append(nodes, workloads...), err
}

// replaced passes once enough replacements are up to date and healthy. It fails at once
// when they are out of date and no others are coming.
func (g *gate) replaced(ctx context.Context) (wait.Problems, error) {
	found, err := g.Method.arrivals(ctx, g.roll, g.batch, g.members)
	if err != nil {
		return nil, err
	}
	g.last, g.passed = found, nil
	if len(found.inPlace)+len(found.joined) == 0 && found.need == 0 {
		return nil, nil
	}
	families, err := g.families(ctx, found)
	if err != nil {
		return nil, err
	}

	var staying, shortfall, outdated wait.Problems
	for _, node := range found.inPlace {
		reason, problems, err := g.judge(ctx, node, families)
		if err == nil && reason == "" && !g.handled[node.UID] {
			g.handled[node.UID], err = true, g.settle(ctx) // its runtime may have changed under its pods
		}
		if err != nil {
			return nil, err
		}
		g.batch.Members[slices.IndexFunc(g.batch.Members, func(m member) bool { return m.UID == node.UID })].Unfit = reason == "" && len(problems) > 0
		if reason != "" {
			problems = wait.Problems{{Object: "Node " + node.Name, Cause: "is still out of date: " + reason, Remedy: "Replace or upgrade the node while apply waits for it, for up to gate_timeout."}}
		}
		staying = append(staying, problems...)
	}
	for _, node := range found.joined {
		reason, problems, err := g.judge(ctx, node, families)
		if err == nil && g.Method == AutoScaling && !g.handled[node.UID] {
			g.handled[node.UID], err = true, marker.Set(ctx, g.Kube, kube.RefTo(node), drain.Keep)
		}
		switch {
		case err != nil:
			return nil, err
		case reason != "":
			outdated = append(outdated, wait.Problem{Object: "The replacement " + node.Name, Cause: "is out of date too: " + reason, Remedy: g.mendRemedy()})
		case node.Spec.Unschedulable:
			shortfall = append(shortfall, wait.Problem{Object: "The replacement " + node.Name, Cause: "is cordoned", Remedy: "Uncordon it, then apply again to continue."})
		case len(problems) == 0:
			g.passed = append(g.passed, node)
		default:
			shortfall = append(shortfall, problems...)
		}
	}
	switch {
	case len(g.passed) >= found.need:
		return staying, nil
	case found.final && len(found.joined)-len(outdated) < found.need:
		return nil, outdated
	default:
		return slices.Concat(outdated, shortfall, found.missing, staying), nil
	}
}

func (g *gate) mendRemedy() string {
	if g.Method == AutoScaling {
		return mendTemplate
	}
	return "Mend the node's image and replace that node, then apply again to continue."
}

func (g *gate) families(ctx context.Context, found arrivals) ([]*daemonset.Family, error) {
	var families []*daemonset.Family
	for _, key := range g.DaemonSets() {
		if len(found.inPlace)+len(found.joined) == 0 {
			break
		}
		family, err := daemonset.Load(ctx, g.Kube, key)
		if err != nil {
			return nil, err
		}
		families = append(families, family)
	}
	return families, nil
}

// judge returns why the node is out of date, and why it is not yet capacity.
func (g *gate) judge(ctx context.Context, node Node, families []*daemonset.Family) (string, wait.Problems, error) {
	problems := notServing(node.Node, g.mendRemedy())
	for _, family := range families {
		pods, err := family.PodsOn(ctx, node.Name)
		if err != nil {
			return "", nil, err
		}
		if slices.Contains(g.staleKeys(), family.Key()) {
			noteStale(family, pods, &node)
		}
		problems = append(problems, family.NotReadyOn(pods, node.Node)...)
	}
	return g.reason(node), problems, nil
}

func notServing(node *corev1.Node, remedy string) wait.Problems {
	if !kube.NodeReady(node) {
		message := cmp.Or(kube.NodeCondition(node, corev1.NodeReady).Message, "it has not said why")
		return wait.Problems{{Object: "Node " + node.Name, Cause: "is not Ready: " + message, Remedy: remedy}}
	}
	for _, taint := range node.Spec.Taints {
		if isStartupTaint(taint.Key) {
			return wait.Problems{{Object: "Node " + node.Name, Cause: fmt.Sprintf("still has the start-up taint %s", taint.Key), Remedy: remedy}}
		}
	}
	return nil
}

// isStartupTaint covers Kubernetes' own, Cilium's, the CSI drivers' and Karpenter's.
func isStartupTaint(key string) bool {
	return strings.HasSuffix(key, "not-ready") ||
		slices.Contains([]string{corev1.TaintNodeNetworkUnavailable, "node.cloudprovider.kubernetes.io/uninitialized", "karpenter.sh/unregistered"}, key)
}
