package forecast

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// checkRecovery refuses a drain after which nothing could tell whether a custom controller's pods have recovered.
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
		if apierrors.IsForbidden(err) {
			in.Refusals = append(in.Refusals, kube.Allow("*", "*/scale", "get").Missing())
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}
