package forecast

import (
	"context"
	"maps"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
)

// checkRecovery tells the plan when the wait for a custom controller's pods will be skipped.
func (in *inspection) checkRecovery(ctx context.Context) error {
	kinds := map[string]drain.Workload{}
	for name := range in.nodes {
		for _, p := range in.podsOn[name] {
			if in.Window > 0 && in.moves(p) && p.workload.APIVersion != "" {
				kinds[p.workload.Kind] = p.workload
			}
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		_, _, err := kinds[kind].Scalable(ctx, in.client)
		if err := in.skip(err, false, "get */scale", "no run waits for the pods of a "+kind+" to recover"); err != nil {
			return err
		}
	}
	return nil
}
