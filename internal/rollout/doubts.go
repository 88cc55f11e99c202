package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// doubts finds the selectors that match nothing. A pool may be empty by design, so none is an error.
func (o Options) doubts(p *Preview) (doubts wait.Problems) {
	matchesNone := func(argument, text, of string) {
		doubts = append(doubts, wait.Problem{
			Code: "selector_matches_nothing", Object: argument + " (" + text + ")", Cause: "matches no " + of,
			Remedy: "Compare it with kubectl get nodes --show-labels.",
		})
	}
	if selector := o.NodeSelector(); selector != "" && !slices.ContainsFunc(p.nodes, o.matches) {
		matchesNone("The selector", selector, "node")
	}
	anySelected := func(is func(labels.Set) bool) bool {
		return len(p.Selected) == 0 || slices.ContainsFunc(p.Selected, func(node Node) bool { return is(kube.WithHostname(node.Node).Labels) })
	}
	for i, selector := range o.Order {
		if _, isKnown := selector.Requirements(); isKnown && !anySelected(func(l labels.Set) bool { return selector.Matches(l) }) {
			matchesNone(fmt.Sprintf("order[%d]", i), selector.String(), "selected node")
		}
	}
	if o.TopologyKey != "" && !anySelected(func(l labels.Set) bool { return l.Has(o.TopologyKey) }) {
		matchesNone("topology_key", o.TopologyKey, "label of a selected node")
	}
	return doubts
}

// NodeSelector is Selector and LabelSelector as one text.
func (o Options) NodeSelector() string {
	if o.LabelSelector == nil {
		return o.Selector.String()
	}
	return strings.Trim(o.Selector.String()+","+o.LabelSelector.String(), ",")
}

// VersionSkew finds a wanted kubelet version that the API server's does not allow.
func (o Options) VersionSkew(ctx context.Context, client *kube.Client) (wait.Problems, error) {
	wanted, ok := CriterionOf[KubeletVersion](o)
	if !ok {
		return nil, nil
	}
	server, err := client.ServerVersion(ctx)
	if err != nil {
		return nil, err
	}
	return versionSkew(wanted.Want, server), nil
}

// versionSkew follows Kubernetes' policy: a kubelet is never newer than the API server, and up to three minor versions
// older, or two if it is older than 1.25.
func versionSkew(wanted *cri.Constraint, server *version.Version) wait.Problems {
	oldest := int(server.Minor()) - 3
	if oldest < 25 {
		oldest++
	}
	const mostPatches = 100
	for minor := oldest; minor <= int(server.Minor()); minor++ {
		for patch := range mostPatches {
			if wanted.Admits(fmt.Sprintf("%d.%d.%d", server.Major(), minor, patch)) {
				return nil
			}
		}
	}
	return wait.Problems{{
		Code: "kubelet_version_skew", Object: "kubelet_version (" + wanted.String() + ")",
		Cause:  fmt.Sprintf("admits none of %[1]d.%[2]d to %[1]d.%[3]d, which an API server of %[1]d.%[3]d allows", server.Major(), oldest, server.Minor()),
		Remedy: "Upgrade the control plane first. If the same apply does, make the roll depend on the cluster.",
	}}
}
