// Package method lists the ways to renew a node, and builds a roll around one. Each is a package below this one.
package method

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/annotate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/autoscaling"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/external"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/inplace"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/karpenter"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/nodegroup"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/restartpods"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
)

// Settings are a resource's arguments that only methods read.
type Settings struct {
	// Groups maps an Auto Scaling or managed node group to its launch template version. Nil means all.
	Groups map[string]string
	// NoReplacement lets a deleted node count as done.
	NoReplacement bool
	// AWS connects on first use, so that a roll that needs only Kubernetes never does.
	AWS func(ctx context.Context) (autoscaling.Account, error)
	// Command is for in_place.
	Command inplace.Command
	// Karpenter and Pods are those methods' ways to Kubernetes. On sets both.
	Karpenter karpenter.API
	Pods      inplace.API
	// Signals is for the user's checks, also those in other runs' records.
	Signals check.Signals
}

// On connects the methods to a cluster.
func (s Settings) On(client *kube.Client) Settings {
	s.Karpenter, s.Pods = karpenter.Client{Client: client}, inplace.Client{Client: client}
	return s
}

// Kind is a method before it has its settings.
type Kind struct {
	// Traits are those that its settings do not change.
	rollout.Traits
	// InGroups means that its nodes must be in Auto Scaling groups, and NeverInGroups that they cannot be.
	InGroups, NeverInGroups bool
	// OptionalReplacement means that it reads Settings.NoReplacement.
	OptionalReplacement bool
	// HasBudgets means that a run may succeed with nodes left, as outside its windows.
	HasBudgets bool

	build func(ctx context.Context, settings Settings, options rollout.Options) (rollout.Method, error)
}

// All returns the methods that a rollout or a migration may name.
func All() []Kind {
	return []Kind{
		{Traits: autoscaling.Method{}.Traits(), InGroups: true, build: newAutoScaling},
		{Traits: karpenter.Method{}.Traits(), NeverInGroups: true, HasBudgets: true, build: newKarpenter},
		{Traits: inplace.Method{}.Traits(), build: newInPlace},
		{Traits: external.Method{}.Traits(), OptionalReplacement: true, build: newExternal},
		{Traits: restartpods.Method{}.Traits(), build: newRestartPods},
		{Traits: annotate.Method{}.Traits(), build: always(annotate.Method{})},
	}
}

func always(method rollout.Method) func(context.Context, Settings, rollout.Options) (rollout.Method, error) {
	return func(context.Context, Settings, rollout.Options) (rollout.Method, error) { return method, nil }
}

func newAutoScaling(ctx context.Context, settings Settings, options rollout.Options) (rollout.Method, error) {
	inventory, err := settings.inventory(ctx, options)
	return autoscaling.Method{Inventory: inventory, Options: options}, err
}

func (s Settings) inventory(ctx context.Context, options rollout.Options) (autoscaling.Inventory, error) {
	account, err := s.AWS(ctx)
	_, images := rollout.CriterionOf[rollout.ImageDrift](options)
	return autoscaling.Inventory{
		Account: account, Groups: s.Groups, Images: images, Follows: options.FollowsGroups(), AllowMissing: options.AllowMissing,
	}, err
}

func newKarpenter(_ context.Context, settings Settings, options rollout.Options) (rollout.Method, error) {
	return karpenter.New(settings.Karpenter, options), nil
}

func newInPlace(_ context.Context, settings Settings, options rollout.Options) (rollout.Method, error) {
	return inplace.New(settings.Pods, settings.Command, options.StaleDaemonSets()), nil
}

func newExternal(_ context.Context, settings Settings, options rollout.Options) (rollout.Method, error) {
	return external.Method{Selector: options.Selector, LabelSelector: options.LabelSelector, NoReplacement: settings.NoReplacement}, nil
}

func newRestartPods(_ context.Context, _ Settings, options rollout.Options) (rollout.Method, error) {
	return restartpods.Method{DaemonSets: options.StaleDaemonSets()}, nil
}

// Named returns the method of that name.
func Named(name string) (Kind, bool) {
	kinds := append(All(), Kind{Traits: nodegroup.Method{}.Traits(), build: always(nodegroup.Method{})})
	if i := slices.IndexFunc(kinds, func(kind Kind) bool { return kind.Name == name }); i >= 0 {
		return kinds[i], true
	}
	return Kind{}, false
}

// UseGroups reports whether the arguments ask about Auto Scaling groups, whatever the method.
func (s Settings) UseGroups(options rollout.Options) bool {
	return s.Groups != nil || options.FollowsGroups()
}

// Rollout builds a roll by this method.
func (k Kind) Rollout(ctx context.Context, settings Settings, options rollout.Options) (*rollout.Rollout, error) {
	method, err := k.build(ctx, settings, options)
	if err != nil {
		return nil, err
	}
	r := settings.Around(method, options)
	if k.InGroups || settings.UseGroups(options) {
		r.Inventory, err = settings.inventory(ctx, options)
	}
	return r, err
}

// Around builds a roll by any method, with every gate, and with the listed methods for the records of other runs.
func (s Settings) Around(method rollout.Method, options rollout.Options) *rollout.Rollout {
	return &rollout.Rollout{
		Options: options, Method: method, KnownGates: gate.All(), Signals: s.Signals, Progress: func(string) {},
		Methods: func(ctx context.Context, name string) (rollout.Method, error) {
			kind, known := Named(name)
			if !known {
				return nil, fmt.Errorf("find the method %s, which this release does not have", name)
			}
			return kind.build(ctx, Settings{Groups: s.Groups, AWS: s.AWS, Karpenter: s.Karpenter, Pods: s.Pods}, rollout.Options{})
		},
	}
}
