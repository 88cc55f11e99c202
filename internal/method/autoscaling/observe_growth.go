package autoscaling

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// findGrown names the records for which the group is one larger than it was. AWS does not say who has raised a size, so it goes by a
// claimed instance, and otherwise by the size that the record has stored. A record with a new instance in its zone comes first.
func (p pool) findGrown() sets.Set[string] {
	grown := sets.New[string]()
	inZone := func(open step.Open) bool {
		return slices.ContainsFunc(p.unclaimed(open), func(instance cloud.Instance) bool { return instance.Zone == open.Zone })
	}
	for _, fits := range []func(step.Open) bool{
		p.hasClaim,
		func(open step.Open) bool { return inZone(open) && p.isLargerThan(open, grown) },
		func(open step.Open) bool { return p.isLargerThan(open, grown) },
	} {
		for _, open := range p.records {
			if open.Surge && dataOf(open.Record).Grows && p.serves(open.Machine) && fits(open) {
				grown.Insert(open.ID)
			}
		}
	}
	return grown
}

func (p pool) isLargerThan(open step.Open, grown sets.Set[string]) bool {
	return p.group.Desired-grown.Len() > dataOf(open.Record).Size
}

// observeExcess is for a grown group whose old instance someone else has ended. The group replaces that one too.
func (p pool) observeExcess(open step.Open, seen *step.Observation) {
	if !open.Surge || open.Stage == record.Terminate || !p.isLargerThan(open, p.grown) || !p.hasClaim(open) {
		return
	}
	seen.Unsettled = append(seen.Unsettled, p.awaited()...)
	for _, instance := range p.unclaimed(open) {
		if node := p.nodes[instance.ID]; node == nil || !kube.NodeReady(node) {
			seen.RemoveExcess = func(ctx context.Context) (wait.Problems, error) { return busy(p.API.RemoveMember(ctx, instance.ID)) }
		}
	}
}
