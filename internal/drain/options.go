package drain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// DefaultTimeout is how long one node's drain may take.
const DefaultTimeout = 15 * time.Minute

// Options are what the user consented to.
type Options struct {
	// Timeout is for the whole drain. StartTimeout is for each pod that starts first, and Timeout does not run meanwhile.
	Timeout, StartTimeout time.Duration
	DeleteEmptyDirData    bool
	EvictUnmanagedPods    bool
	// StartReplacementsFirst is nil for the default, which is true except under a budget that forbids every eviction.
	StartReplacementsFirst *bool
	CapacityCheck          CapacityCheck
	Rules                  []Rule
	// IgnoreBudgets deletes pods in place of evicting them. It is for a cluster that is going
	// away, where nothing could satisfy a budget.
	IgnoreBudgets bool
	// AbandonAfter, unless it is zero, is how long past its grace period a pod is waited for.
	AbandonAfter time.Duration
	// NodeHasFailed is for the drain before a repair. Such a node may be unable to tear a pod's network down, like one that is dead.
	NodeHasFailed bool
	// RollsBack is for a bad node in a rollback. No budget keeps a pod there that is not Ready, nor does a workload that was short already.
	RollsBack bool
	// Targets is nil where nothing waits for a pod to get requests.
	Targets Targets
	// Stays, when it is set, picks pods that are not to be touched yet. The caller then waits for the volumes itself.
	Stays func(*corev1.Pod) bool
}

// WithDefaults fills in what is unset.
func (o Options) WithDefaults() Options {
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	return o
}

// StartsFirst reports whether any replacement may start while its pod still runs.
func (o Options) StartsFirst() bool { return ptr.Deref(o.StartReplacementsFirst, true) }

// Validate says, for each rule, why its arguments together cannot mean what was intended. That is empty for one that is sound.
func (o Options) Validate() []string {
	faults, matchesAll := make([]string, len(o.Rules)), -1
	for i, rule := range o.Rules {
		everyPod := rule.Namespace == "" && rule.Selector == nil
		switch {
		case matchesAll >= 0:
			faults[i] = fmt.Sprintf("It would never apply, since drain.rules[%d] matches every pod and the first match decides. Put that rule last.", matchesAll)
		case rule.ForceAfter == 0:
		case everyPod:
			faults[i] = "With no namespace and no selector, force_after would override every budget in the cluster. Name the pods."
		case rule.Action == Leave:
			faults[i] = `A pod with action = "leave" is never evicted, so force_after has nothing to force. Remove one of the two.`
		case rule.ForceAfter >= o.Timeout:
			faults[i] = "The drain gives up after " + wait.Brief(o.Timeout) + ", before force_after is reached. Raise drain.timeout, or lower force_after."
		}
		if everyPod && matchesAll < 0 {
			matchesAll = i
		}
	}
	return faults
}

// CapacityCheck says which pods may be evicted, by where they can go. The zero value is Eventual, as a default.
type CapacityCheck string

// The checks.
const (
	// Eventual refuses a pod that fits nowhere even once its node is back or replaced.
	Eventual CapacityCheck = "eventual"
	// Strict also refuses one that would have to wait for that, or for an autoscaler.
	Strict CapacityCheck = "strict"
	Off    CapacityCheck = "off"
	// Required is a guard's require_capacity. It refuses every pod for which no node has room now.
	Required CapacityCheck = "required"
)

// Action is what a drain does with a pod. The zero value evicts it once that is safe.
type Action string

// The actions.
const (
	// Evict does so at once, as far as its budget allows, whatever would become of its workload.
	Evict Action = "evict"
	// Wait lets the pod end by itself.
	Wait Action = "wait"
	// Last evicts it after all others.
	Last Action = "last"
	// Leave lets it end with its node.
	Leave Action = "leave"
)

// Rule says what may be done to some pods.
type Rule struct {
	// Namespace is empty, and Selector nil, for all.
	Namespace string
	Selector  labels.Selector

	Action Action
	// The consents are nil where the rule does not say.
	DeleteEmptyDirData, EvictUnmanagedPods, DeleteLocalVolumes *bool

	AllowStranded bool
	// ForceAfter is zero for never.
	ForceAfter time.Duration
}

// RuleFor returns the first rule that matches a pod, or else the zero Rule.
func (o Options) RuleFor(namespace string, podLabels map[string]string) Rule {
	for _, rule := range o.Rules {
		if rule.covers(namespace) && (rule.Selector == nil || rule.Selector.Matches(labels.Set(podLabels))) {
			return rule
		}
	}
	return Rule{}
}

// Evicts reports whether the drain may itself end the pods.
func (r Rule) Evicts() bool { return r.Action != Leave && (r.Action != Wait || r.ForceAfter > 0) }

func (r Rule) covers(namespace string) bool { return r.Namespace == "" || r.Namespace == namespace }

// DeletesLocalVolumes reports whether the data that its pods keep on their node may be lost.
func (r Rule) DeletesLocalVolumes() bool { return ptr.Deref(r.DeleteLocalVolumes, false) }

// KeepsLocalVolumes reports a rule that says so outright.
func (r Rule) KeepsLocalVolumes() bool { return !ptr.Deref(r.DeleteLocalVolumes, true) }

// DeletesLocalVolumes reports whether any rule does.
func (o Options) DeletesLocalVolumes() bool {
	return slices.ContainsFunc(o.Rules, Rule.DeletesLocalVolumes)
}

// DeletesUnusedVolume judges a claim or a volume that no pod names by its own labels. A label that it lacks may be one
// that its pods had, so such a selector gives nothing up, and a rule that keeps its pods' data keeps this too.
func (o Options) DeletesUnusedVolume(namespace string, own labels.Set) bool {
	for _, rule := range o.Rules {
		if !rule.covers(namespace) {
			continue
		}
		if rule.Selector == nil {
			return rule.DeletesLocalVolumes()
		}
		requirements, _ := rule.Selector.Requirements()
		known := slices.DeleteFunc(slices.Clone(requirements), func(r labels.Requirement) bool { return !own.Has(r.Key()) })
		if len(known) == len(requirements) && rule.Selector.Matches(own) {
			return rule.DeletesLocalVolumes()
		}
		if rule.KeepsLocalVolumes() && labels.NewSelector().Add(known...).Matches(own) {
			return false
		}
	}
	return false
}
