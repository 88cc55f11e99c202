package selection

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
)

// Criteria make a node out of date if any of them does.
type Criteria []Criterion

// Find returns the criterion of one type.
func Find[T Criterion](criteria Criteria) (_ T, found bool) {
	for _, criterion := range criteria {
		if typed, ok := criterion.(T); ok {
			return typed, true
		}
	}
	var none T
	return none, false
}

// Reason joins the reasons of those that the node fails.
func (c Criteria) Reason(node Node) string {
	var reasons []string
	for _, criterion := range c {
		if reason := criterion.Reason(node); reason != "" {
			reasons = append(reasons, reason)
		}
	}
	return strings.Join(reasons, "; ")
}

// StaleDaemonSets returns those whose stale pod marks a node out of date.
func (c Criteria) StaleDaemonSets() []types.NamespacedName {
	stale, _ := Find[StalePods](c)
	return stale.DaemonSets
}

// FollowGroups reports a criterion that compares a node with what its Auto Scaling group would launch now.
func (c Criteria) FollowGroups() bool {
	_, templates := Find[TemplateDrift](c)
	_, images := Find[ImageDrift](c)
	return templates || images
}

// FollowNodePools is FollowGroups for Karpenter.
func (c Criteria) FollowNodePools() bool {
	_, drift := Find[NodeClaimDrift](c)
	return drift
}

// FollowLaunches reports either.
func (c Criteria) FollowLaunches() bool { return c.FollowGroups() || c.FollowNodePools() }

// Demands gives their values by name, as a record stores them.
func (c Criteria) Demands() map[string]string {
	demands := map[string]string{}
	for _, criterion := range c {
		if demand, ok := criterion.(Demand); ok {
			demands[demand.Name()] = demand.Value()
		}
	}
	return demands
}

// Digest is stored in records, to tell a later roll with the same criteria.
func (c Criteria) Digest() string {
	created, _ := Find[CreatedBefore](c)
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, c.Demands(), c.StaleDaemonSets(), created.Cutoff.Unix())))
}

// ParseDemand returns nil for one that this release does not know.
func ParseDemand(name, value string) Criterion {
	switch name {
	case Runtime{}.Name():
		runtime, versions, _ := strings.Cut(value, " ")
		constraint, _ := cri.ParseConstraint(versions)
		return Runtime{Want: cri.Runtime(runtime), Version: constraint}
	case KubeletVersion{}.Name():
		if constraint, err := cri.ParseConstraint(value); err == nil {
			return KubeletVersion{Want: constraint}
		}
	case Matching{}.Name():
		if selector, err := labels.Parse(value); err == nil {
			return Matching{Selector: selector}
		}
	case OSImage{}.Name():
		if pattern, err := regexp.Compile(value); err == nil {
			return OSImage{Want: pattern}
		}
	}
	return nil
}
