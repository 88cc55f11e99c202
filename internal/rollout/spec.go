package rollout

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/maintenance"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/schedule"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	// DefaultGateTimeout is how long a gate is waited for.
	DefaultGateTimeout = 15 * time.Minute
	// DefaultCanarySoak is how long a canary soaks while Soak is unset.
	DefaultCanarySoak = 30 * time.Second
)

// Spec is all that a user asks of a roll. WithDefaults fills in what is unset.
type Spec struct {
	Method string

	selection.Selectors
	// Groups maps an Auto Scaling or managed node group to its launch template version. Nil means all.
	Groups map[string]string
	// CriteriaUnknown means that a plan has left out some, whose values are not known yet.
	CriteriaUnknown bool
	// AllowMissing accepts a group that does not exist, and a selector that matches no node.
	AllowMissing bool
	// Thorough has every machine checked before the first, however many calls that takes.
	Thorough bool

	schedule.Ranking
	Windows maintenance.Windows
	// MaxSurge and MaxUnavailable are nil for the method's default.
	MaxSurge, MaxUnavailable *intstr.IntOrString
	// MaxNodes is zero for no limit.
	MaxNodes int
	// MaxDuration is how long nodes are started for, or zero for no limit.
	MaxDuration time.Duration
	// SkipBlocked has a run go on past a node that is refused, or whose drain times out.
	SkipBlocked bool
	Paused      bool
	// RollbackOf is the id of a run to go back on, whether or not that has failed.
	RollbackOf string

	Health  health.Options
	WaitFor []types.NamespacedName
	// Gates are asked for beside those of WaitFor and the criteria's DaemonSets.
	Gates []gate.Definition
	// Soak is for every node. While it is nil only the canary soaks, for CanarySoak.
	Soak       *time.Duration
	CanarySoak time.Duration
	// FinalSoak is how long a guard's nodes stay whole after the last drain.
	FinalSoak time.Duration
	// TimeoutArgument is the user's name for GateTimeout.
	GateTimeout     time.Duration
	TimeoutArgument string
	// AcceptFailures holds the ids of the records to close.
	AcceptFailures []string
	Ignored        []Safeguard

	Drain             drain.Options
	LoadBalancerDelay *time.Duration

	// NoReplacement lets a deleted node count as done.
	NoReplacement bool
	// Command is nil unless one is to run on each host.
	Command *Command
}

// Command is what renews a host.
type Command struct {
	Image       string
	Words       []string
	Environment map[string]string
	Reboot      bool

	// A change to these runs the command again nowhere.
	PullSecrets []string
	SetLabels   map[string]string
}

// WithDefaults leaves the pace to the method.
func (s Spec) WithDefaults() Spec {
	s.MaxParallelGroups = cmp.Or(s.MaxParallelGroups, 1)
	s.GateTimeout = cmp.Or(s.GateTimeout, DefaultGateTimeout)
	s.TimeoutArgument = cmp.Or(s.TimeoutArgument, "gate_timeout")
	s.CanarySoak = cmp.Or(s.CanarySoak, DefaultCanarySoak)
	s.Drain = s.Drain.WithDefaults()
	s.Drain.StartTimeout = s.GateTimeout
	s.LoadBalancerDelay = cmp.Or(s.LoadBalancerDelay, new(evacuate.DefaultLoadBalancerDelay))
	return s
}

// Invalid is an argument that does not fit the others.
type Invalid struct{ Argument, Detail string }

// Validate holds the arguments against what a method can do. Each method has checks of its own too.
func (s Spec) Validate(procedure step.Procedure) (found []Invalid) {
	if !procedure.Drains() && (slices.ContainsFunc(s.Gates, gate.Definition.IsUserCheck) || s.Health.Require == health.Healthy) {
		found = append(found, Invalid{"method",
			procedure.Name + ` only marks nodes for another tool, so it would never run checks or wait for health = "healthy". Remove them.`})
	}
	if !procedure.Drains() && s.RollbackOf != "" {
		found = append(found, Invalid{"rollback", procedure.Name + " only marks nodes for another tool, so it has no run to go back on. Remove it."})
	}
	if !procedure.Surges() && !kube.IsZero(s.MaxSurge) {
		found = append(found, Invalid{"max_surge", "Only the methods auto_scaling and karpenter can launch a node ahead of a drain. Use max_unavailable."})
	}
	if (!procedure.Surges() || s.ForbidsSurge()) && s.MaxUnavailable != nil && kube.IsZero(s.MaxUnavailable) {
		found = append(found, Invalid{"max_unavailable", "With no surge and no node unavailable, no node could be renewed. Raise max_unavailable."})
	}
	if s.Ignores(LocalVolumes) && !procedure.Uncordons() {
		found = append(found, Invalid{"ignore_safeguards", `"local_volumes" is for a machine that is kept, and ` + procedure.Name + " has it replaced. " +
			"To give up its data, add a rule with delete_local_volumes = true to drain.rules."})
	}
	return found
}

// ForbidsSurge reports a max_surge of zero.
func (s Spec) ForbidsSurge() bool { return s.MaxSurge != nil && kube.IsZero(s.MaxSurge) }

// UsesGroups reports whether the arguments ask about Auto Scaling groups, whatever the method.
func (s Spec) UsesGroups() bool { return s.Groups != nil || s.Criteria.FollowGroups() }

// Scope names the groups and the selectors. It is empty for a roll of all nodes.
func (s Spec) Scope() string {
	return strings.TrimSpace(wait.Names(slices.Sorted(maps.Keys(s.Groups))) + " " + s.SelectorText())
}

// DaemonSets returns those that must be Ready on a replacement: the listed ones and the criteria's.
func (s Spec) DaemonSets() []types.NamespacedName {
	keys := slices.Concat(s.WaitFor, s.Criteria.StaleDaemonSets())
	slices.SortFunc(keys, func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(keys)
}

func (s Spec) definitions() []gate.Definition {
	definitions := slices.Clone(s.Gates)
	for _, key := range s.DaemonSets() {
		definitions = append(definitions, gate.DaemonSetReady(key))
	}
	if s.Health.Require != health.Off {
		definitions = append(definitions, gate.NodeWorks())
	}
	switch {
	case s.Soak == nil:
		definitions = append(definitions, gate.CanarySoak(s.CanarySoak), gate.MovedSoak(s.CanarySoak))
	case *s.Soak > 0:
		definitions = append(definitions, gate.Soak(*s.Soak), gate.MovedSoak(min(*s.Soak, s.CanarySoak)))
	}
	return definitions
}

// pace is for a pool with this many selected nodes.
func (s Spec) pace(method Method, size int) schedule.Pace {
	// Both amounts have been parsed, and one that is unset counts as zero.
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(s.MaxUnavailable, size, false)
	surge, _ := intstr.GetScaledValueFromIntOrPercent(s.MaxSurge, size, true)
	if s.MaxSurge == nil || !method.Procedure().Surges() {
		return method.DefaultPace(unavailable).Bounded()
	}
	return schedule.Pace{Surge: surge, Unavailable: unavailable}.Bounded()
}

// mostRecords keeps the gates of the open records, and their DaemonSets, within their share of the ConfigMap.
func (s Spec) mostRecords() int {
	const bytesOfGates, bytesOfDaemons = 300_000, 1000
	text, _ := json.Marshal(s.definitions()) // it holds only text
	return max(1, min(schedule.MostInFlight, bytesOfGates/(len(text)+bytesOfDaemons)))
}

// untilCutoff is how long replacements would be out of date too.
func (s Spec) untilCutoff() time.Duration {
	created, _ := selection.Find[selection.CreatedBefore](s.Criteria)
	return max(0, time.Until(created.Cutoff))
}
