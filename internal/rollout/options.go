// Package rollout renews the nodes that are out of date: a canary first, then batch by
// batch, each behind the same gates.
package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// Defaults of the options.
const (
	DefaultGateTimeout       = 15 * time.Minute
	DefaultLoadBalancerDelay = 30 * time.Second
)

// Rollout is one resource's roll in one cluster.
type Rollout struct {
	Options
	Kube *kube.Client
	// Cloud is set when NeedsAWS.
	Cloud *cloud.Client
	// ClusterUID and, if known, ClusterName go on detached instances.
	ClusterUID, ClusterName string
	Progress                func(message string)
}

// Options say which nodes are out of date, and how to renew them.
type Options struct {
	Criteria []Criterion
	Method   Method

	Selector labels.Set
	// Groups maps an Auto Scaling or managed node group to its launch template version. Nil means all.
	Groups              map[string]string
	IncludeControlPlane bool

	WaitFor []types.NamespacedName
	// MaxSurge and MaxUnavailable are nil for the method's default.
	MaxSurge, MaxUnavailable *intstr.IntOrString
	// MaxNodes is zero for no limit.
	MaxNodes    int
	Soak        time.Duration
	GateTimeout time.Duration
	// NoReplacement lets External count a deleted node as done.
	NoReplacement     bool
	Drain             drain.Options
	LoadBalancerDelay time.Duration
}

// NeedsAWS reports whether the roll calls AWS at all.
func (o Options) NeedsAWS() bool {
	return o.Method == AutoScaling || o.Groups != nil || o.followsTemplates()
}

// owner identifies the rollout in its records. It leaves out the criteria's values and the
// pace, since mending a stopped roll usually means changing one of them.
func (o Options) owner() string {
	var names []string
	for _, criterion := range o.Criteria {
		names = append(names, criterion.Name())
	}
	return o.Method.String() + " by " + strings.Join(names, ", ") + " on " + cmp.Or(o.Selector.String(), "all nodes")
}

// DaemonSets returns those that must be Ready on a replacement: the listed ones and the criteria's.
func (o Options) DaemonSets() []types.NamespacedName {
	keys := slices.Concat(o.WaitFor, o.staleKeys())
	slices.SortFunc(keys, func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(keys)
}

func (o Options) staleKeys() []types.NamespacedName {
	stale, _ := criterionOf[StalePods](o)
	return stale.DaemonSets
}

func criterionOf[T Criterion](o Options) (found T, ok bool) {
	for _, criterion := range o.Criteria {
		if found, ok = criterion.(T); ok {
			break
		}
	}
	return found, ok
}

func (o Options) followsTemplates() bool {
	_, ok := criterionOf[TemplateDrift](o)
	return ok
}

// pace returns how many nodes of a pool of this size may be surged and out of service at once.
func (o Options) pace(poolSize int) (surge, unavailable int) {
	if o.Method == AutoScaling {
		surge, _ = intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(o.MaxSurge, intstr.FromInt32(1)), poolSize, true)
	}
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(o.MaxUnavailable, intstr.FromInt32(0)), poolSize, false)
	if surge == 0 {
		unavailable = max(unavailable, 1)
	}
	return surge, unavailable
}
