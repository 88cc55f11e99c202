package recovery

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

// Selects reports a record whose node, or else whose replacement, the run selects. Nodes holds all of the cluster's, with their pools.
func Selects(r *step.Roll, n *step.Renewal, nodes map[types.UID]selection.Node) bool {
	for _, uid := range []types.UID{n.UID, n.Replacement.UID} {
		if node, exists := nodes[uid]; exists {
			return r.Selects(node)
		}
	}
	empty := true // a pool that has no node just now may be anyone's
	for _, node := range nodes {
		if node.Pool == n.Pool && r.Selects(node) {
			return true
		}
		empty = empty && node.Pool != n.Pool
	}
	return empty
}

// ScopeOf is for a record that the run selects, once that has been looked at. Old is its node, if that lasts.
func ScopeOf(r *step.Roll, n *step.Renewal, old selection.Node, all step.Renewals) step.Scope {
	switch {
	case isDue(r, n, old, all):
		return step.Due
	case n.Method == r.Procedure.Name && (n.TerminationBegan() || n.Renewed):
		return step.Own
	}
	return step.Selected
}

// SurgeIsNeedless is for a record that the run selects. After a revert, a pool that has grown can give its surge back.
func SurgeIsNeedless(r *step.Roll, n *step.Renewal, old selection.Node) bool {
	isUpToDate := old.Node != nil && r.Reason(old) == ""
	return n.HasGrownPool() && n.CanGoBack() && isUpToDate && n.Method == r.Procedure.Name && wouldRenewReplacement(r, n)
}

// isDue takes the first row that fits. A run never renews a node only because another run began to.
func isDue(r *step.Roll, n *step.Renewal, old selection.Node, all step.Renewals) bool {
	sameMethod := n.Method == r.Procedure.Name
	switch {
	case n.TerminationBegan(), !r.Procedure.Drains(), n.Repairs != "" && !n.InPlace:
		return false
	case old.Node == nil: // a machine that outlived its Node serves nobody
		return sameMethod
	case !r.Selects(old), selection.IsSkipped(old.Node), n.SurgeIsNeedless:
		return false
	case n.Seen.State == step.Surplus:
		// Only its own method can finish a surge. A run that would renew the replacement has taken over, as after a revert.
		return sameMethod && (r.Reason(old) != "" || n.RolledBack || n.Accepted || wouldRenewReplacement(r, n))
	case r.Resumes(n):
		return true
	case r.Procedure.WouldHideCommand(n):
		return false
	case n.InPlace && !r.Procedure.VerifiesNode(): // emptying it would hide the failure from the rollout that caused it
		return false
	case r.Procedure.Surges() && all.Any(func(other *step.Renewal) bool { return other != n && other.Is(n.Ref) && other.Surge }):
		return false // the other record is the one to finish
	}
	return r.Reason(old) != ""
}

// wouldRenewReplacement reports a replacement that is out of date by this run's criteria in a way that renewing it once more would fix.
// One that fails the very demand that it was launched under would only be followed by another like it.
func wouldRenewReplacement(r *step.Roll, n *step.Renewal) bool {
	replacement := n.Seen.Replacement
	switch {
	case replacement == nil || !r.Procedure.VerifiesNode():
		return false
	case replacement.Node == nil:
		return r.Criteria.FollowLaunches() && n.Scope >= step.Selected && replacement.Machine.AnyDrift() != ""
	}
	return r.Selects(*replacement) && slices.ContainsFunc(r.Criteria, func(criterion selection.Criterion) bool {
		_, isDemand := criterion.(selection.Demand)
		return criterion.Reason(*replacement) != "" && (!isDemand || isNewDemand(n, criterion))
	})
}

func failsNewDemand(r *step.Roll, n *step.Renewal) bool {
	if !wouldRenewReplacement(r, n) || n.Seen.Replacement.Node == nil {
		return false
	}
	return slices.ContainsFunc(r.Criteria, func(criterion selection.Criterion) bool {
		return isNewDemand(n, criterion) && criterion.Reason(*n.Seen.Replacement) != ""
	})
}

// isNewDemand reports a demand that the record's replacement was not launched under.
func isNewDemand(n *step.Renewal, criterion selection.Criterion) bool {
	demand, isDemand := criterion.(selection.Demand)
	return isDemand && demand.Value() != n.Demands[demand.Name()]
}

// Adopt adds the run's gates and demands to a record's. While a replacement fails a new demand, the record keeps
// those that it was launched under, since they alone show that another launch may do better.
func Adopt(r *step.Roll, n *step.Renewal) {
	n.AddGates(r.Gates)
	if r.DropsDefaultNetwork {
		n.Gates = slices.DeleteFunc(slices.Clone(n.Gates), gate.DefaultNetwork().IsSameCheck)
	}
	if failsNewDemand(r, n) {
		return
	}
	demands := map[string]string{}
	maps.Copy(demands, n.Demands)
	maps.Copy(demands, r.Criteria.Demands())
	n.Demands = demands
	n.Unspecified = false
}

// Specify puts the run's gates in the place of those that were guessed for a record of format 1, unless the node is known
// to have been left unhealthy.
func Specify(r *step.Roll, n *step.Renewal) {
	if !n.Unspecified || n.Method != r.Procedure.Name {
		return
	}
	if !n.Renewed {
		n.Gates = nil
	}
	Adopt(r, n)
}

// DropSignals frees a record that is being repaired of the alarms and queries that its roll no longer asks for. They judge
// the whole cluster, so the nodes that the revert has yet to reach may keep them firing.
func DropSignals(r *step.Roll, n *step.Renewal) {
	if n.Scope == step.Unselected {
		return
	}
	n.Gates = slices.DeleteFunc(slices.Clone(n.Gates), func(stored gate.Definition) bool {
		return stored.IsSignal() && !slices.ContainsFunc(r.Gates, stored.IsSameCheck)
	})
}
