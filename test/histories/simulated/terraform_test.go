package simulated

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/autoscaling"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/nodegroup"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

// timeout is longer than anything in the world takes.
const timeout = 8 * time.Second

// canarySoak is the default one, at the scale of this world.
const canarySoak = 2 * time.Second

func (c *connection) clients() method.Clients {
	return method.Clients{Karpenter: c, Pods: c, AWS: func(context.Context) (autoscaling.Account, error) {
		return autoscaling.Account{API: c, Region: "here"}, nil
	}}
}

func (c *connection) command() *rollout.Command {
	defer c.lock()()
	images := c.groups[0].images
	return &rollout.Command{Image: "installer", Words: []string{"/install", string(images[len(images)-1])}}
}

func daemonSets(names ...string) (keys []types.NamespacedName) {
	for _, name := range names {
		keys = append(keys, types.NamespacedName{Namespace: "kube-system", Name: name})
	}
	return keys
}

// engine is what the resource would make of the block.
func (c *connection) engine(r histories.Rollout, accept []string) *rollout.Rollout {
	o := rollout.Spec{
		Method: r.Method, Command: c.command(), MaxSurge: new(intstr.FromInt(r.MaxSurge)), MaxUnavailable: new(intstr.FromInt(r.MaxUnavailable)),
		MaxNodes: r.MaxNodes, Paused: r.Paused, SkipBlocked: c.seed%6 == 2, WaitFor: daemonSets(r.WaitFor()...), AcceptFailures: accept,
		GateTimeout: timeout, Drain: drain.Options{Timeout: timeout}, CanarySoak: canarySoak,
	}
	o.Selector = labels.Set{}
	if r.TemplateDrift {
		o.Criteria = append(o.Criteria, selection.TemplateDrift{})
	}
	if constraint, err := cri.ParseConstraint(">= " + r.Kubelet); err == nil {
		o.Criteria = append(o.Criteria, selection.KubeletVersion{Want: constraint})
	}
	if r.DaemonSet != "" {
		o.Criteria = append(o.Criteria, selection.StalePods{DaemonSets: daemonSets(r.DaemonSet)})
	}
	if r.Group != "" {
		o.Selector["group"] = r.Group
	}
	if r.Node != "" {
		o.Selector[corev1.LabelHostname] = r.Node
	}
	if r.Soak {
		o.Soak = new(time.Second)
	}
	if !r.StartFirst {
		o.Drain.StartReplacementsFirst = new(false)
	}
	engine, _ := c.clients().New(context.Background(), o) // connecting cannot fail here
	return engine
}

func (w *world) Plan(rollouts []histories.Rollout) (text string, changes bool) {
	ctx, c, disconnect := w.connect()
	defer disconnect()
	for _, r := range rollouts {
		status, err := c.engine(r, nil).Status(ctx, c.client)
		if err != nil {
			return err.Error(), true
		}
		text, changes = text+fmt.Sprintln(status.Pending()), changes || len(status.Pending()) > 0
		for _, open := range status.Records {
			text += open.Problem().Error()
		}
	}
	return text, changes
}

func (w *world) Run(run histories.Run) (failure, violation error) {
	found, version, flaky := w.records(), len(w.groups[0].images), w.draw("flaky", 3) == 0
	disrupted := map[string][]histories.Disruption{}
	frozen := false
	ctx, c, disconnect := w.connect()
	c.flaky = flaky
	c.beforeWrite = func(disruption histories.Disruption, name string) histories.Action {
		if m := w.byNode(name); m != nil {
			name = m.id
		}
		if disruption != "" {
			disrupted[name] = slices.Compact(append(disrupted[name], disruption))
			w.reached.add(string(disruption))
		}
		stop := run.BeforeWrite(disruption, name)
		if stop != "" {
			w.reached.add(string(stop))
		}
		frozen = frozen || stop == histories.Freeze
		return stop
	}
	planned := 0
	if run.Guard {
		failure = c.destroyGuard(ctx, run)
	} else {
		planned, failure = c.apply(ctx, run)
	}
	disconnect()

	w.trace = append(w.trace, fmt.Sprintf("%v, failed: %t", disrupted, failure != nil))
	if failure == nil {
		w.tallySuccess(run, found)
	}
	maps.DeleteFunc(disrupted, func(_ string, by []histories.Disruption) bool {
		return slices.Equal(by, []histories.Disruption{histories.Evict}) // its pods were only moved back
	})
	if !run.Guard && len(run.Rollouts) == 1 && version == len(w.groups[0].images) && len(disrupted) > planned {
		violation = fmt.Errorf("the plan said up to %d nodes, and apply disrupted %v", planned, disrupted)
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

func (c *connection) locker() kube.Locker { return c.client.Locker(func(string) {}) }

func (c *connection) either(about string) bool {
	defer c.lock()()
	return c.draw(about, 2) == 0
}

// apply plans every rollout first, and then applies them side by side.
func (c *connection) apply(ctx context.Context, run histories.Run) (planned int, failure error) {
	var applies []func() error
	for _, r := range run.Rollouts {
		engine := c.engine(r, run.Accept)
		status, err := engine.Status(ctx, c.client)
		if err != nil {
			return 0, err
		}
		planned += status.AtMost(status.Outdated, r.MaxNodes)
		allowed := rollout.AnyNode
		if pending := status.Pending(); c.either("in state") { // the resource is in state, and its selection is unchanged
			allowed = func(node string) bool { return rollout.MayRenew(pending[node]) }
		}
		applies = append(applies, func() error {
			_, err := engine.Apply(ctx, c.client, c.locker(), allowed)
			return err
		})
	}
	if c.either("order") {
		slices.Reverse(applies)
	}
	failures := make([]error, len(applies))
	var running sync.WaitGroup
	for i, apply := range applies {
		running.Go(func() { failures[i] = apply() })
		time.Sleep(time.Second) // so that the seed decides which gets the Lease first
	}
	running.Wait()
	return planned, errors.Join(failures...)
}

func (c *connection) destroyGuard(ctx context.Context, run histories.Run) error {
	return c.locker()(ctx, "guard", func(ctx context.Context, lease *kube.Lease) error {
		cluster := step.Holding(ctx, lease)
		members := &nodegroup.Members{}
		for {
			members.GroupOf, _ = c.workers()
			engine := nodegroup.Rollout(c.clients().Around(nodegroup.Method{Members: members}, rollout.Spec{
				GateTimeout: timeout, Drain: drain.Options{Timeout: timeout}, AcceptFailures: run.Accept, CanarySoak: canarySoak,
			}), members)
			err := engine.Run(ctx, cluster, rollout.AnyNode)
			_, nodes := c.workers()
			if err != nil {
				cleanup, cancel := wait.Cleanup(ctx)
				defer cancel()
				rollout.PutBack(cleanup, c.client, nodes, nodegroup.Restore)
				return err
			}
			if !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return !members.IsDone(node) }) {
				return wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
					return lease.EditNode(ctx, kube.RefTo(node), nodegroup.AddTaint)
				})
			}
		}
	})
}

func (c *connection) workers() (groupOf map[string]string, nodes []*corev1.Node) {
	defer c.lock()()
	groupOf = map[string]string{}
	for _, m := range c.where(func(m *machine) bool { return m.group == c.groups[0] && !m.terminating() }) {
		groupOf[m.id] = m.group.name
		if m.node != nil {
			nodes = append(nodes, m.node)
		}
	}
	return groupOf, nodes
}
