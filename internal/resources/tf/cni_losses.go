package tf

import (
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cni"
)

// CNILosses describes the names in ignore_safeguards that a migration and its rollout share.
func CNILosses() string {
	var names []string
	for _, loss := range cni.AllLosses() {
		names = append(names, "`"+string(loss)+"`")
	}
	return strings.Join(names, ", ") + ": accept what [a switch of the CNI would lose](../guides/switch-cni.md#what-a-switch-would-lose)."
}
