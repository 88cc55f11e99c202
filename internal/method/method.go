// Package method lists the ways to renew a node, and builds a roll around one. Each is a package below this one.
package method

import (
	"cmp"
	"context"
	"fmt"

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
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
)

// Clients are the methods' ways to Kubernetes and AWS.
type Clients struct {
	// AWS connects on first use, so that a roll that needs only Kubernetes never does.
	AWS func(ctx context.Context) (autoscaling.Account, error)
	// Karpenter and Pods are those methods' ways to Kubernetes. On sets both.
	Karpenter karpenter.API
	Pods      inplace.API
	// Signals is for the user's checks, also those in other runs' records.
	Signals check.Signals
}

// On connects the methods to a cluster.
func (c Clients) On(client *kube.Client) Clients {
	c.Karpenter = karpenter.Client{Client: client}
	c.Pods = inplace.Client{Client: client}
	return c
}

// Kind is a method before it has its arguments.
type Kind struct {
	Name string
	// InGroups means that its nodes must be in Auto Scaling groups.
	InGroups bool
	// HasBudgets means that a run may succeed with nodes left, as outside its windows.
	HasBudgets bool
	// build makes no call. The inventory is zero unless the method is InGroups.
	build func(Clients, rollout.Spec, autoscaling.Inventory) rollout.Method
	// validate is nil for a method with no checks of its own.
	validate func(rollout.Spec) []rollout.Invalid
}

// The names of the methods that some argument is for.
const (
	AutoScaling = "auto_scaling"
	Karpenter   = "karpenter"
	InPlace     = "in_place"
	External    = "external"
)

// All returns the methods that a rollout or a migration may name.
func All() []Kind {
	return []Kind{
		{Name: AutoScaling, InGroups: true, build: newAutoScaling},
		{Name: Karpenter, HasBudgets: true, build: newKarpenter, validate: karpenter.Validate},
		{Name: InPlace, build: newInPlace, validate: inplace.Validate},
		{Name: External, build: newExternal},
		{Name: "restart_pods", build: newRestartPods, validate: restartpods.Validate},
		{Name: "annotate", build: always(annotate.Method{})},
	}
}

func always(method rollout.Method) func(Clients, rollout.Spec, autoscaling.Inventory) rollout.Method {
	return func(Clients, rollout.Spec, autoscaling.Inventory) rollout.Method { return method }
}

func newAutoScaling(_ Clients, spec rollout.Spec, inventory autoscaling.Inventory) rollout.Method {
	return autoscaling.New(inventory, spec)
}

func newKarpenter(c Clients, spec rollout.Spec, _ autoscaling.Inventory) rollout.Method {
	return karpenter.New(c.Karpenter, spec)
}

func newInPlace(c Clients, spec rollout.Spec, _ autoscaling.Inventory) rollout.Method {
	return inplace.New(c.Pods, spec)
}

func newExternal(_ Clients, spec rollout.Spec, _ autoscaling.Inventory) rollout.Method {
	return external.Method{Selector: spec.Selector, LabelSelector: spec.LabelSelector, NoReplacement: spec.NoReplacement}
}

func newRestartPods(_ Clients, spec rollout.Spec, _ autoscaling.Inventory) rollout.Method {
	return restartpods.Method{DaemonSets: spec.Criteria.StaleDaemonSets()}
}

// Named also knows the guard's method, for its records.
func Named(name string) (Kind, error) {
	guard := nodegroup.Method{}
	for _, kind := range append(All(), Kind{Name: guard.Procedure().Name, build: always(guard)}) {
		if kind.Name == name {
			return kind, nil
		}
	}
	return Kind{}, fmt.Errorf("find the method %s, which this release does not have", name)
}

// WithDefault fills in the method that is most like a roll by EKS, or else like one by hand.
func WithDefault(spec rollout.Spec) rollout.Spec {
	if spec.Method == "" && spec.Groups != nil {
		spec.Method = AutoScaling
	}
	if spec.Method == "" && spec.Criteria.FollowNodePools() {
		spec.Method = Karpenter
	}
	spec.Method = cmp.Or(spec.Method, External)
	return spec
}

// Validate finds the arguments that do not fit the spec's method. It makes no call.
func Validate(spec rollout.Spec) []rollout.Invalid {
	kind, err := Named(spec.Method)
	if err != nil {
		return []rollout.Invalid{{Argument: "method", Detail: "Could not " + err.Error() + "."}}
	}
	found := spec.Validate(kind.build(Clients{}, spec, autoscaling.Inventory{}).Procedure())
	if spec.NoReplacement && kind.Name != External {
		found = append(found, rollout.Invalid{
			Argument: "expect_replacement", Detail: "Only the method external can do without a replacement. Remove the argument.",
		})
	}
	if spec.Command != nil && kind.Name != InPlace {
		found = append(found, rollout.Invalid{Argument: "in_place", Detail: `Only method = "in_place" runs it. Remove it, or change the method.`})
	}
	if spec.Criteria.FollowNodePools() && kind.Name != Karpenter {
		found = append(found, rollout.Invalid{Argument: "method", Detail: `Only method = "karpenter" follows node_claim_drift. Remove that, or change the method.`})
	}
	if kind.validate != nil {
		found = append(found, kind.validate(spec)...)
	}
	return found
}

// New builds a roll by the spec's method. It connects to AWS only if the spec needs that.
func (c Clients) New(ctx context.Context, spec rollout.Spec) (*rollout.Rollout, error) {
	spec = spec.WithDefaults()
	kind, err := Named(spec.Method)
	if err != nil {
		return nil, err
	}
	if !kind.InGroups && !spec.UsesGroups() {
		r := c.Around(kind.build(c, spec, autoscaling.Inventory{}), spec)
		if spec.Criteria.FollowNodePools() {
			r.Inventory = karpenter.NewInventory(c.Karpenter)
		}
		return r, nil
	}
	account, err := c.AWS(ctx)
	if err != nil {
		return nil, err
	}
	_, images := selection.Find[selection.ImageDrift](spec.Criteria)
	inventory := autoscaling.Inventory{
		Account: account, Groups: spec.Groups, Images: images, Follows: spec.Criteria.FollowGroups(), AllowMissing: spec.AllowMissing,
	}
	r := c.Around(kind.build(c, spec, inventory), spec)
	r.Inventory = inventory
	return r, nil
}

// Around builds a roll by any method, with every gate, and with the listed methods for the records of other runs.
func (c Clients) Around(method rollout.Method, spec rollout.Spec) *rollout.Rollout {
	return &rollout.Rollout{
		Spec: spec.WithDefaults(), By: method, KnownGates: gate.All(), Signals: c.Signals, Progress: func(rollout.Event) {},
		Methods: func(ctx context.Context, name string) (rollout.Method, error) {
			other := rollout.Spec{Method: name}
			if name == AutoScaling {
				other.Groups = spec.Groups
			}
			r, err := c.New(ctx, other)
			if err != nil {
				return nil, err
			}
			return r.By, nil
		},
	}
}
