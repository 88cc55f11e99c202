package forecast

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
)

// mayStartFirst returns the pods whose replacement can run beside them, room aside.
func (in *inspection) mayStartFirst() sets.Set[*placement.Pod] {
	pods := sets.New[*placement.Pod]()
	if in.canRunTwice.Len() == 0 {
		return pods
	}
	shared := sets.New[types.NamespacedName]()
	for _, volume := range in.volumes {
		if claim, bound := placement.ClaimOf(volume); bound && !placement.OneNodeAtATime(volume) {
			shared.Insert(claim)
		}
	}
	for _, node := range slices.Concat(in.InFlight, in.Request.nodes()) {
		_, drained := in.nodes[node.Name]
		for _, p := range in.podsOn[node.Name] {
			switch {
			case drained && !in.canRunTwice.Has(p.uid): // one on another node in flight is taken to, which leaves less room
			case !in.surging.Has(p.workload): // that is its own strategy
			case in.overQuota.Has(p.workload):
				in.notFirst[p] = "its ResourceQuota has no room for one pod more"
			case !shared.HasAll(p.claims()...):
				in.notFirst[p] = "its volume attaches to one node at a time"
			default:
				in.notFirst[p] = "no node could take the new pod while the old one runs"
				pods.Insert(p.Pod)
			}
		}
	}
	return pods
}

// whyNotFirst is a clause to append, for a Deployment's pod that is evicted before its replacement starts.
func (in *inspection) whyNotFirst(p *pod) string {
	if in.notFirst[p] == "" {
		return ""
	}
	return ". The new pod cannot start first, since " + in.notFirst[p]
}
