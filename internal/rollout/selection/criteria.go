package selection

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// Criterion is one way for a node to be out of date. The same answer fills the plan,
// selects the nodes and judges their replacements.
type Criterion interface {
	// Name is stored in records, so it never changes.
	Name() string
	// Reason is "" for a node that is up to date.
	Reason(node Node) string
}

// Demand is a criterion that depends on the node's image, so that a replacement may fail it too. Any new node meets the others.
type Demand interface {
	Criterion
	// Value is stored in records, for ParseDemand.
	Value() string
}

// Runtime wants a container runtime, and optionally some of its versions.
type Runtime struct {
	Want    cri.Runtime
	Version *cri.Constraint
}

// Name implements Criterion.
func (Runtime) Name() string { return "runtime" }

// Reason implements Criterion.
func (c Runtime) Reason(node Node) string {
	reported := node.Status.NodeInfo.ContainerRuntimeVersion
	runtime, version := cri.Reported(reported)
	if runtime == c.Want && (c.Version == nil || c.Version.Admits(version)) {
		return ""
	}
	return fmt.Sprintf("runtime %s, want %s", reported, c.Value())
}

// Value implements Demand.
func (c Runtime) Value() string {
	if c.Version == nil {
		return string(c.Want)
	}
	return fmt.Sprintf("%s %s", c.Want, c.Version)
}

// KubeletVersion wants some versions of the kubelet.
type KubeletVersion struct{ Want *cri.Constraint }

// Name implements Criterion.
func (KubeletVersion) Name() string { return "kubelet_version" }

// Reason implements Criterion.
func (c KubeletVersion) Reason(node Node) string {
	if version := node.Status.NodeInfo.KubeletVersion; !c.Want.Admits(version) {
		return fmt.Sprintf("kubelet %s, want %s", version, c.Want)
	}
	return ""
}

// Value implements Demand.
func (c KubeletVersion) Value() string { return c.Want.String() }

// OSImage wants an operating system.
type OSImage struct{ Want *regexp.Regexp }

// Name implements Criterion.
func (OSImage) Name() string { return "os_image" }

// Reason implements Criterion.
func (c OSImage) Reason(node Node) string {
	if image := node.Status.NodeInfo.OSImage; !c.Want.MatchString(image) {
		return fmt.Sprintf("OS image %s, want %s", image, c.Want)
	}
	return ""
}

// Value implements Demand.
func (c OSImage) Value() string { return c.Want.String() }

// Matching wants nodes that a selector does not match.
type Matching struct{ Selector labels.Selector }

// Name implements Criterion.
func (Matching) Name() string { return "matching" }

// Reason implements Criterion.
func (c Matching) Reason(node Node) string {
	if c.Selector.Matches(labels.Set(kube.WithHostname(node.Node).Labels)) {
		return "matches " + c.Value()
	}
	return ""
}

// Value implements Demand.
func (c Matching) Value() string { return c.Selector.String() }

// RenewedAt is the annotation that says, in RFC 3339, when a command last renewed a node in place.
const RenewedAt = "kubecycle.io/renewed-at"

// CreatedBefore wants nodes that joined, or were renewed in place, at or after a time.
type CreatedBefore struct{ Cutoff time.Time }

// Name implements Criterion.
func (CreatedBefore) Name() string { return "created_before" }

// Reason implements Criterion.
func (c CreatedBefore) Reason(node Node) string {
	// Kubernetes keeps whole seconds, so a finer cutoff would also catch a node created just after it.
	how, when := "created", node.CreationTimestamp.Time
	if renewed, err := time.Parse(time.RFC3339, node.Annotations[RenewedAt]); err == nil && renewed.After(when) {
		how, when = "renewed", renewed
	}
	if when.Before(c.Cutoff.Truncate(time.Second)) {
		return fmt.Sprintf("%s %s, before %s", how, when.UTC().Format(time.RFC3339), c.Cutoff.UTC().Format(time.RFC3339))
	}
	return ""
}

// TemplateDrift wants instances that their group would still launch the same way.
type TemplateDrift struct{}

// Name implements Criterion.
func (TemplateDrift) Name() string { return "launch_template_drift" }

// Reason implements Criterion.
func (TemplateDrift) Reason(node Node) string { return node.Machine.Drift }

// ImageDrift wants instances of the image that their group would launch now.
type ImageDrift struct{}

// Name implements Criterion.
func (ImageDrift) Name() string { return "image_drift" }

// Reason implements Criterion.
func (ImageDrift) Reason(node Node) string { return node.Machine.ImageDrift }

// NodeClaimDrift wants Karpenter's nodes that their NodePool would still launch the same way.
type NodeClaimDrift struct{}

// Name implements Criterion.
func (NodeClaimDrift) Name() string { return "node_claim_drift" }

// Reason implements Criterion.
func (NodeClaimDrift) Reason(node Node) string { return node.Machine.Drift }

// EveryNode takes all of them for out of date, to preview a roll that someone else makes.
type EveryNode struct{}

// Name implements Criterion.
func (EveryNode) Name() string { return "all_nodes" }

// Reason implements Criterion.
func (EveryNode) Reason(Node) string { return "all_nodes is set" }

// StalePods wants the current pod of each DaemonSet.
type StalePods struct{ DaemonSets []types.NamespacedName }

// Name implements Criterion.
func (StalePods) Name() string { return "daemonsets" }

// Reason implements Criterion.
func (StalePods) Reason(node Node) string {
	if len(node.Stale) == 0 {
		return ""
	}
	return "stale pod of " + strings.Join(node.Stale, ", ")
}
