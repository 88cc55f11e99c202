package rollout

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// external leaves it to someone else to delete a drained node or bring it up to date.
type external struct{ keepsMachines }

func (external) String() string { return "external" }

func (external) retire(ctx context.Context, r *roll, b *batch, _ []member) error {
	r.tell(ctx, b, "Drained", "drained, and waiting to be replaced or upgraded")
	return nil
}

func (external) arrivals(ctx context.Context, r *roll, b *batch, members []member) (arrivals, error) {
	living, err := r.living(ctx, members)
	if err != nil {
		return arrivals{}, err
	}
	joined, err := r.joinedSince(ctx, b)
	if err != nil {
		return arrivals{}, err
	}
	selector := r.Selector.AsSelector()
	found := arrivals{
		inPlace: living,
		joined:  slices.DeleteFunc(joined, func(node Node) bool { return !selector.Matches(labels.Set(node.Labels)) }),
		missing: wait.Problems{{
			Object: "No healthy, up-to-date node", Cause: "has joined in place of " + b.names(),
			Remedy: "Add a node that matches node_selector, or set expect_replacement = false, then apply again to continue.",
		}},
	}
	if !r.NoReplacement {
		found.need = len(members) - len(living)
	}
	if r.NeedsAWS() {
		nodes := slices.Concat(found.inPlace, found.joined)
		_, err = r.locate(ctx, nodes)
		found.inPlace, found.joined = nodes[:len(living)], nodes[len(living):]
	}
	return found, err
}
