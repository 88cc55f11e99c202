// Package rollout renews the nodes that are out of date: a canary first, then a sliding window, each node behind the
// same gates. It knows no method by name. A run repeats four stages: it looks, it decides with no I/O, it stores its
// records, and only then it acts.
package rollout

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/schedule"
)

// DefaultGateTimeout is how long a gate is waited for.
const DefaultGateTimeout = 15 * time.Minute

// Marker lists the marks that rollouts and migrations have put on a node.
const Marker = drain.RolloutMarker

// Rollout is one resource's roll.
type Rollout struct {
	Options
	Method Method
	// Inventory is nil for a roll that needs nothing but Kubernetes.
	Inventory Inventory
	// Methods finds the method of a record that another run wrote.
	Methods func(ctx context.Context, name string) (Method, error)
	// KnownGates are those that exist, and Options.Gates those that this roll asks for.
	KnownGates []gate.Gate
	Signals    check.Signals
	// IsDestination, unless it is nil, tells the nodes that were added to take the pods.
	IsDestination func(*corev1.Node) bool
	Progress      func(message string)
	// Serial makes one request at a time, so that a run can be repeated exactly.
	Serial bool

	// Tally is filled in by the runs.
	Tally Tally
}

// Tally is what a roll has done.
type Tally struct {
	// Renewed gives how long each node took.
	Renewed map[string]time.Duration
	// NextOpening is set when nodes were left for the next of the Windows, or until the Budget of ClosedPool allows any.
	NextOpening time.Time
	ClosedPool  string
}

// Options say which nodes are out of date, and at what pace to renew them.
type Options struct {
	Criteria []Criterion
	// CriteriaUnknown means that a plan has left out some, whose values are not known yet.
	CriteriaUnknown bool
	// AllowMissing accepts a group that does not exist, and a selector that matches no node.
	AllowMissing bool
	// Thorough has every machine checked before the first, however many calls that takes.
	Thorough bool

	Selector labels.Set
	// LabelSelector is nil for none.
	LabelSelector       labels.Selector
	IncludeControlPlane bool

	Order       []labels.Selector
	TopologyKey string
	// MaxParallelGroups is zero for one.
	MaxParallelGroups int
	Windows           schedule.Windows

	// MaxSurge and MaxUnavailable are nil for the method's default.
	MaxSurge, MaxUnavailable *intstr.IntOrString
	// MaxNodes is zero for no limit.
	MaxNodes int
	Paused   bool

	Health  health.Options
	WaitFor []types.NamespacedName
	// Gates are asked for beside those of WaitFor and the criteria's DaemonSets.
	Gates       []gate.Definition
	GateTimeout time.Duration
	// AcceptFailures holds the ids of the records to close.
	AcceptFailures []string
	Ignored        []Safeguard

	Drain             drain.Options
	LoadBalancerDelay time.Duration
}

// DaemonSets returns those that must be Ready on a replacement: the listed ones and the criteria's.
func (o Options) DaemonSets() []types.NamespacedName {
	keys := slices.Concat(o.WaitFor, o.StaleDaemonSets())
	slices.SortFunc(keys, func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(keys)
}

// StaleDaemonSets returns those whose stale pod marks a node out of date.
func (o Options) StaleDaemonSets() []types.NamespacedName {
	stale, _ := CriterionOf[StalePods](o)
	return stale.DaemonSets
}

func (o Options) definitions() []gate.Definition {
	definitions := slices.Clone(o.Gates)
	for _, key := range o.DaemonSets() {
		definitions = append(definitions, gate.DaemonSetReady(key))
	}
	return definitions
}

// startChecks are the run's own, since they decide only whether it takes a node.
func (r *Rollout) startChecks() gate.Checks {
	definitions := slices.Clone(r.Gates)
	if r.Health.Require == health.Healthy {
		definitions = append(definitions, gate.ClusterHealthy())
	}
	return gate.Start(r.KnownGates, definitions)
}

// FollowsGroups reports a criterion that compares a node with what its group would launch now.
func (o Options) FollowsGroups() bool {
	_, templates := CriterionOf[TemplateDrift](o)
	_, images := CriterionOf[ImageDrift](o)
	return templates || images
}

// CriterionOf returns the criterion of one type.
func CriterionOf[T Criterion](o Options) (found T, ok bool) {
	for _, criterion := range o.Criteria {
		if found, ok = criterion.(T); ok {
			break
		}
	}
	return found, ok
}
