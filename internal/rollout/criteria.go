package rollout

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// needsUpdate is how kops marks a node for its next rolling update.
const needsUpdate = "kops.k8s.io/needs-update"

// Criterion is one way for a node to be out of date. The same answer fills the plan,
// selects the nodes and judges their replacements.
type Criterion interface {
	// Name is stored in records, so it never changes.
	Name() string
	// Reason is "" for a node that is up to date.
	Reason(node Node) string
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
	switch {
	case runtime == c.Want && (c.Version == nil || c.Version.Admits(version)):
		return ""
	case c.Version == nil:
		return fmt.Sprintf("runtime %s, want %s", reported, c.Want)
	default:
		return fmt.Sprintf("runtime %s, want %s %s", reported, c.Want, c.Version)
	}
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

// CreatedBefore wants nodes that joined at or after a time.
type CreatedBefore struct{ Cutoff time.Time }

// Name implements Criterion.
func (CreatedBefore) Name() string { return "created_before" }

// Reason implements Criterion.
func (c CreatedBefore) Reason(node Node) string {
	// Kubernetes keeps whole seconds, so a finer cutoff would also date a node created just after it.
	if created := node.CreationTimestamp.UTC(); created.Before(c.Cutoff.Truncate(time.Second)) {
		return fmt.Sprintf("created %s, before %s", created.Format(time.RFC3339), c.Cutoff.UTC().Format(time.RFC3339))
	}
	return ""
}

// TemplateDrift wants instances that their group would still launch the same way.
type TemplateDrift struct{}

// Name implements Criterion.
func (TemplateDrift) Name() string { return "launch_template_drift" }

// Reason implements Criterion.
func (TemplateDrift) Reason(node Node) string {
	if node.Group == nil || node.Detached || node.Group.Launches(node.Instance.Template) {
		return ""
	}
	return fmt.Sprintf("%s, want %s", node.Instance.Template, node.Group.Templates[0])
}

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

// reason joins every reason that the node is out of date.
func (o Options) reason(node Node) string {
	var reasons []string
	for _, criterion := range o.Criteria {
		if reason := criterion.Reason(node); reason != "" {
			reasons = append(reasons, reason)
		}
	}
	switch marked := metav1.HasAnnotation(node.ObjectMeta, needsUpdate); {
	case marked && o.Method == Annotate:
		return ""
	case marked && o.Method != RestartPods:
		reasons = append(reasons, "marked by "+needsUpdate)
	}
	if node.Detached && o.Method == AutoScaling && len(reasons) == 0 {
		return "detached from group " + node.Group.Name + " by a roll that did not finish"
	}
	return strings.Join(reasons, "; ")
}

// noteStale fills in Node.Stale for one DaemonSet.
func noteStale(family *daemonset.Family, pods daemonset.Pods, node *Node) {
	if len(family.Stale(pods, node.Name)) > 0 {
		node.Stale = append(node.Stale, family.Key().String())
	}
}

func findStale(ctx context.Context, client *kube.Client, keys []types.NamespacedName, nodes []Node) error {
	for _, key := range keys {
		family, err := daemonset.Load(ctx, client, key)
		if err != nil {
			return err
		}
		pods, err := family.Pods(ctx)
		if err != nil {
			return err
		}
		for i := range nodes {
			noteStale(family, pods, &nodes[i])
		}
	}
	return nil
}
