package simulated

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/autoscaling"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/inplace"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/nodegroup"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

// timeout is longer than anything in the world takes.
const timeout = 8 * time.Second

func (w *world) connect(beforeWrite func(histories.Disruption, string) histories.Action) (context.Context, *connection) {
	// No run in this world needs an hour, so one that takes it hangs.
	ctx, interrupt := context.WithTimeout(context.Background(), time.Hour)
	if beforeWrite == nil {
		beforeWrite = func(histories.Disruption, string) histories.Action { return "" }
	}
	return ctx, &connection{world: w, beforeWrite: beforeWrite, interrupt: interrupt, lastGroups: map[string]staleGroups{}}
}

func (c *connection) settings() method.Settings {
	command := inplace.Command{Image: "installer", Words: []string{"/install", string(c.groups[0].images[len(c.groups[0].images)-1])}}
	return method.Settings{Karpenter: c, Pods: c, Command: command, AWS: func(context.Context) (autoscaling.Account, error) {
		return autoscaling.Account{API: c, Region: "here"}, nil
	}}
}

func daemonSets(names ...string) (keys []types.NamespacedName) {
	for _, name := range names {
		keys = append(keys, types.NamespacedName{Namespace: "kube-system", Name: name})
	}
	return keys
}

// engine is what the resource would make of the block.
func (c *connection) engine(r histories.Rollout, accept []string) *rollout.Rollout {
	o := rollout.Options{
		Selector: labels.Set{}, MaxSurge: new(intstr.FromInt(r.MaxSurge)), MaxUnavailable: new(intstr.FromInt(r.MaxUnavailable)),
		MaxNodes: r.MaxNodes, Paused: r.Paused, WaitFor: daemonSets(r.WaitFor()...), AcceptFailures: accept,
		GateTimeout: timeout, Drain: drain.Options{Timeout: timeout, StartReplacementsFirst: r.StartFirst},
	}
	if r.TemplateDrift {
		o.Criteria = append(o.Criteria, rollout.TemplateDrift{})
	}
	if constraint, err := cri.ParseConstraint(">= " + r.Kubelet); err == nil {
		o.Criteria = append(o.Criteria, rollout.KubeletVersion{Want: constraint})
	}
	if r.DaemonSet != "" {
		o.Criteria = append(o.Criteria, rollout.StalePods{DaemonSets: daemonSets(r.DaemonSet)})
	}
	if r.Group != "" {
		o.Selector["group"] = r.Group
	}
	if r.Node != "" {
		o.Selector[corev1.LabelHostname] = r.Node
	}
	if r.Soak {
		o.Gates = append(o.Gates, gate.Soak(time.Second))
	}
	kind, _ := method.Named(r.Method)
	engine, _ := kind.Rollout(context.Background(), c.settings(), o) // connecting cannot fail here
	engine.Serial = true
	return engine
}

func (w *world) Plan(rollouts []histories.Rollout) (text string, changes bool) {
	ctx, c := w.connect(nil)
	defer c.interrupt()
	for _, r := range rollouts {
		preview, err := c.engine(r, nil).Preview(ctx, c)
		if err != nil {
			return err.Error(), true
		}
		text, changes = text+fmt.Sprintln(preview.Pending()), changes || len(preview.Pending()) > 0
		for _, record := range preview.Records {
			text += record.Problem().Error()
		}
	}
	return text, changes
}

func (w *world) Run(run histories.Run) (failure, violation error) {
	var disrupted []string
	frozen := false
	ctx, c := w.connect(func(disruption histories.Disruption, name string) histories.Action {
		if m := w.byNode(name); m != nil {
			name = m.id
		}
		if disruption != "" && !slices.Contains(disrupted, name) {
			disrupted = append(disrupted, name)
		}
		stop := run.BeforeWrite(disruption, name)
		frozen = frozen || stop == histories.Freeze
		return stop
	})
	defer c.interrupt()
	c.flaky = w.random.IntN(3) == 0
	if run.Guard {
		failure = c.destroyGuard(ctx, run)
	} else {
		var planned int
		version := len(w.groups[0].images)
		if planned, failure = c.apply(ctx, run); len(run.Rollouts) == 1 && version == len(w.groups[0].images) && len(disrupted) > planned {
			violation = fmt.Errorf("the plan said up to %d nodes, and apply disrupted %v", planned, disrupted)
		}
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		violation = errors.New("the run hung")
	}
	if frozen {
		w.Settle()
		return w.Run(run)
	}
	return failure, violation
}

// apply plans every rollout first, and then applies them side by side.
func (c *connection) apply(ctx context.Context, run histories.Run) (planned int, failure error) {
	var applies []func() error
	lease := make(chan struct{}, 1)
	hold := func(ctx context.Context, work func(context.Context, rollout.Locked) error) error {
		lease <- struct{}{}
		defer func() { <-lease }()
		c.lastNodes = nil
		return work(ctx, c)
	}
	for _, r := range run.Rollouts {
		engine := c.engine(r, run.Accept)
		preview, err := engine.Preview(ctx, c)
		if err != nil {
			return 0, err
		}
		planned += preview.AtMost(preview.Outdated, r.MaxNodes)
		allowed := rollout.AnyNode
		if pending := preview.Pending(); c.random.IntN(2) == 0 { // the resource is in state, and its selection is unchanged
			allowed = func(node string) bool { return rollout.MayRenew(pending[node]) }
		}
		first, hasWork, err := engine.HasWork(ctx, c)
		if failure = errors.Join(failure, err); hasWork {
			applies = append(applies, func() error { return engine.RunInTurns(ctx, hold, first, allowed) })
		}
	}
	if c.random.IntN(2) == 0 {
		slices.Reverse(applies)
	}
	failures := make([]error, len(applies))
	var running sync.WaitGroup
	for i, apply := range applies {
		running.Go(func() { failures[i] = apply() })
		synctest.Wait()
	}
	running.Wait()
	return planned, errors.Join(append(failures, failure)...)
}

func (c *connection) destroyGuard(ctx context.Context, run histories.Run) error {
	workers := func() []*machine {
		return c.where(func(m *machine) bool { return m.group == c.groups[0] && !m.terminating() })
	}
	for {
		var instances []string
		for _, m := range workers() {
			instances = append(instances, m.id)
		}
		engine := nodegroup.Rollout(c.settings().Around(nodegroup.Method{}, rollout.Options{
			GateTimeout: timeout, Drain: drain.Options{Timeout: timeout}, AcceptFailures: run.Accept,
		}), instances)
		engine.Serial = true
		err := engine.Run(ctx, c, rollout.AnyNode)
		for _, m := range workers() {
			if err != nil && !c.killed {
				c.edit(m, nodegroup.Restore)
			}
		}
		if err != nil || !slices.ContainsFunc(workers(), func(m *machine) bool { return m.node != nil && !nodegroup.Tainted(m.node) }) {
			return err
		}
	}
}
