package simulated

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

// connection is one run's way to the world: a rollout.Locked, and the API of each method.
type connection struct {
	*world
	beforeWrite func(histories.Disruption, string) histories.Action
	interrupt   context.CancelFunc
	killed      bool
	stop        bool
	// flaky connections lose replies, and get answers that are a moment old.
	flaky      bool
	lastNodes  []*corev1.Node
	lastGroups map[string]staleGroups
}

type staleGroups struct {
	groups []cloud.Group
	at     time.Time
}

var errKilled = errors.New("the provider was killed")

func (c *connection) sometimes() bool { return c.flaky && c.random.IntN(20) == 0 }

func (c *connection) read(ctx context.Context) error {
	if c.advance(); c.killed {
		return errKilled
	}
	return ctx.Err()
}

func (c *connection) write(ctx context.Context, disruption histories.Disruption, machine string, do func()) error {
	if err := c.read(ctx); err != nil {
		return err
	}
	switch c.beforeWrite(disruption, machine) {
	case histories.Kill, histories.Freeze: // the transports make a frozen run as good as dead
		c.killed = true
		c.interrupt()
		return errKilled
	case histories.Interrupt:
		c.interrupt()
	}
	do()
	return ctx.Err()
}

// loseReply is for the writes that the real client does not repeat by itself until they succeed.
func (c *connection) loseReply(err error) error {
	if err == nil && c.sometimes() {
		return apierrors.NewServiceUnavailable("the reply was lost")
	}
	return err
}

func (c *connection) Nodes(ctx context.Context) (nodes []*corev1.Node, err error) {
	err = c.read(ctx)
	for _, m := range c.machines {
		if m.node != nil {
			nodes = append(nodes, m.node)
		}
	}
	return nodes, err
}

func (c *connection) Poll(ctx context.Context) (_ []*corev1.Node, err error) {
	if c.lastNodes == nil || !c.sometimes() {
		c.lastNodes, err = c.Nodes(ctx)
	}
	return c.lastNodes, err
}

func (c *connection) Node(ctx context.Context, ref kube.NodeRef) (*corev1.Node, error) {
	if err := c.read(ctx); err != nil || c.byNode(ref.Name) == nil {
		return nil, err
	}
	return c.byNode(ref.Name).node, nil
}

func (c *connection) NodesWithStalePod(ctx context.Context, key types.NamespacedName, only string) (sets.Set[string], error) {
	stale, err := sets.New[string](), c.read(ctx)
	for _, m := range c.machines {
		if m.node != nil && (only == "" || only == m.node.Name) && m.daemons[key.Name].image != c.daemons[key.Name] {
			stale.Insert(m.node.Name)
		}
	}
	return stale, err
}

func (c *connection) DaemonSetRevision(ctx context.Context, key types.NamespacedName) (string, error) {
	return fmt.Sprint(c.daemons[key.Name]), c.read(ctx)
}

func (c *connection) DaemonSetProblems(ctx context.Context, key types.NamespacedName, node *corev1.Node) (wait.Problems, error) {
	err := c.read(ctx)
	if m := c.byNode(node.Name); m == nil || m.daemons[key.Name].image.Broken || time.Now().Before(m.daemons[key.Name].readyAt) {
		return wait.Problems{{Code: "daemonset_not_ready", Object: "DaemonSet " + key.Name, Cause: "is not Ready on " + node.Name}}, err
	}
	return nil, err
}

func (c *connection) Forecast(ctx context.Context, request forecast.Request) (found forecast.Forecast, _ error) {
	for _, node := range slices.Concat(request.Turns...) {
		found.Refusals = append(found.Refusals, drain.ProtectedNode(node.Node)...)
		found.MayWait = found.MayWait || c.byNode(node.Name) != nil && c.podsOn(c.byNode(node.Name)) > 0
	}
	return found, c.read(ctx)
}

func (c *connection) NotRecreatedOn(ctx context.Context, _ types.NamespacedName, _ *corev1.Node) (wait.Problems, error) {
	return nil, c.read(ctx)
}

func (c *connection) RestorePods(ctx context.Context) error {
	err := c.read(ctx)
	for _, p := range c.pods {
		if p.released && err == nil {
			err = c.write(ctx, "", "", func() { p.released = false })
		}
	}
	return err
}

func (c *connection) WorkloadStatus(ctx context.Context, _ drain.Workload) (drain.WorkloadStatus, error) {
	err := c.read(ctx)
	return drain.WorkloadStatus{Desired: len(c.pods), Ready: c.ready()}, err
}

func (c *connection) Records(ctx context.Context) (map[string]json.RawMessage, error) {
	return maps.Clone(c.records), c.read(ctx)
}

func (c *connection) WriteRecords(ctx context.Context, set map[string]json.RawMessage, remove []string) error {
	return c.loseReply(c.write(ctx, "", "", func() {
		maps.Copy(c.records, set)
		maps.DeleteFunc(c.records, func(key string, _ json.RawMessage) bool { return slices.Contains(remove, key) })
	}))
}

func (c *connection) NodesChanged() <-chan struct{} { return nil }

func (c *connection) StopRequested() (string, bool) { return "on call", c.stop }

func (c *connection) EditNode(ctx context.Context, ref kube.NodeRef, change func(*corev1.Node)) error {
	before, err := c.Node(ctx, ref)
	if before == nil {
		return err
	}
	after := before.DeepCopy()
	var disruption histories.Disruption
	switch change(after); {
	case after.Spec.Unschedulable && !before.Spec.Unschedulable:
		disruption = histories.Cordon
	case maps.Equal(before.Annotations, after.Annotations) && len(before.Spec.Taints) == len(after.Spec.Taints):
		return nil
	}
	return c.write(ctx, disruption, ref.Name, func() { c.edit(c.byNode(ref.Name), change) })
}

func (c *connection) DeleteNode(ctx context.Context, ref kube.NodeRef) error {
	if m := c.byNode(ref.Name); m != nil && m.claim != nil {
		return c.DeleteNodeClaim(ctx, m.claim.Name)
	}
	return c.write(ctx, "", "", func() {
		if m := c.byNode(ref.Name); m != nil {
			m.node = nil
		}
	})
}

func (c *connection) DeleteStalePods(ctx context.Context, key types.NamespacedName, node string) error {
	m := c.byNode(node)
	if m == nil || m.daemons[key.Name].image == c.daemons[key.Name] {
		return c.read(ctx)
	}
	return c.loseReply(c.write(ctx, histories.RestartPod, node, func() { c.restartDaemon(m, key.Name) }))
}

func (c *connection) SettleDaemonSet(ctx context.Context, _ types.NamespacedName) error {
	return c.read(ctx)
}

// Event plays the agent of the method external.
func (c *connection) Event(ctx context.Context, about corev1.ObjectReference, _, _, message string) {
	if m := c.byNode(about.Name); m != nil && c.read(ctx) == nil && strings.Contains(message, "waiting to be replaced") {
		m.replaceAt = c.soon()
	}
}

func (c *connection) Evacuate(node kube.NodeRef, options evacuate.Options) evacuate.Evacuation {
	return evacuation{c, node, options}
}

type evacuation struct {
	*connection
	node    kube.NodeRef
	options evacuate.Options
}

func (e evacuation) Prepare(ctx context.Context) ([]drain.Workload, wait.Problems, error) {
	err := e.EditNode(ctx, e.node, e.options.Marker.Adding(drain.Cordon, drain.LeaveLoadBalancers))
	if m := e.byNode(e.node.Name); m == nil || e.podsOn(m) == 0 {
		return nil, nil, err
	}
	if err == nil && !e.options.KeepsHostname {
		err = e.EditNode(ctx, e.node, e.options.Marker.Adding(drain.NoHostname))
	}
	return []drain.Workload{{Kind: "Deployment", Name: "web", Ready: e.ready()}}, nil, err
}

// Evict keeps to a budget of one Ready pod.
func (e evacuation) Evict(ctx context.Context) (problems wait.Problems, err error) {
	err = e.EditNode(ctx, e.node, e.options.Marker.Adding(drain.Cordon, drain.LeaveLoadBalancers))
	m := e.byNode(e.node.Name)
	if m == nil || err != nil {
		return nil, err
	}
	err = drain.ProtectedNode(m.node).Err()
	for _, p := range e.pods {
		if p.on != m || err != nil {
			continue
		}
		problems = append(problems, wait.Problem{Code: "budget_spent", Object: "A pod on " + e.node.Name, Cause: "has not left"})
		if e.options.Drain.StartReplacementsFirst && !p.released {
			err = e.write(ctx, "", "", func() { p.released = p.on == m }) // its node may have been scaled in just now
		} else if !p.stuck && (e.ready() > 1 || e.ready() == 1 && !p.ready()) {
			err = e.loseReply(e.write(ctx, histories.Evict, e.node.Name, func() { e.recreate(p) }))
		}
	}
	return problems, err
}
