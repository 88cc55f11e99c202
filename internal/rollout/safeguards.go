package rollout

import (
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cni"
)

// Safeguard is a reason to stop that a user may tell a roll to ignore.
type Safeguard string

// The safeguards, by their names in ignore_safeguards.
const (
	TerminationHooks           Safeguard = "termination_hooks"
	StopProtection             Safeguard = "stop_protection"
	SuspendedAddToLoadBalancer Safeguard = "suspended_add_to_load_balancer"
	NodePoolBudgets            Safeguard = "node_pool_budgets"
	LocalVolumes               Safeguard = "local_volumes"
	PodNetwork                 Safeguard = "pod_network"
)

// Safeguards lists them all, with the losses of a CNI switch.
func Safeguards() []Safeguard {
	all := []Safeguard{TerminationHooks, StopProtection, SuspendedAddToLoadBalancer, NodePoolBudgets, LocalVolumes, PodNetwork}
	for _, loss := range cni.AllLosses() {
		all = append(all, Safeguard(loss))
	}
	return all
}

// HowToIgnore ends a remedy.
func (s Safeguard) HowToIgnore() string { return `add "` + string(s) + `" to ignore_safeguards.` }

// Ignores reports whether the user has overridden a safeguard.
func (s Spec) Ignores(safeguard Safeguard) bool { return slices.Contains(s.Ignored, safeguard) }
