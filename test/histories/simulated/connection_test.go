package simulated

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/fakeapi"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

// connection is one run's way to the world: its API server, and the APIs of the methods.
type connection struct {
	*world
	client      *kube.Client
	beforeWrite func(histories.Disruption, string) histories.Action
	interrupt   context.CancelFunc
	killed      atomic.Bool
	// flaky connections lose replies, and get answers from AWS that are a moment old.
	flaky      bool
	lastGroups map[string]staleGroups
	// delay, unless it is nil, holds up requests to the API server.
	delay func(*http.Request)
	// forbidden is a path that the API server refuses.
	forbidden string
}

type staleGroups struct {
	groups []cloud.Group
	at     time.Time
}

var errKilled = errors.New("the provider was killed")

// connect sets the world going, until the function that it returns is called.
func (w *world) connect() (_ context.Context, _ *connection, disconnect func()) {
	// No run in this world needs an hour, so one that takes it hangs.
	ctx, interrupt := context.WithTimeout(context.Background(), time.Hour)
	c := &connection{
		world: w, interrupt: interrupt, lastGroups: map[string]staleGroups{},
		beforeWrite: func(histories.Disruption, string) histories.Action { return "" },
	}
	server := &fakeapi.Server{Store: w.store, Lock: &w.mu, Admit: c.admit, Write: c.writeObject}
	c.client, _ = kube.NewClient(server.Config()) // the configuration is constant

	connected, stop := context.WithCancel(context.Background())
	var controllers sync.WaitGroup
	controllers.Go(func() { w.keepAdvancing(connected) })
	return ctx, c, func() {
		interrupt()
		stop()
		controllers.Wait()
		synctest.Wait()
	}
}

func (c *connection) admit(request *http.Request) error {
	if c.delay != nil {
		c.delay(request)
	}
	if request.URL.Path == c.forbidden {
		return apierrors.NewForbidden(corev1.Resource(c.forbidden), "", errors.New("no role allows it"))
	}
	time.Sleep(c.latency(request))
	return c.read(request.Context())
}

// latency also puts the requests of nodes that go side by side in an order that the seed decides.
func (c *connection) latency(request *http.Request) time.Duration {
	defer c.lock()()
	return time.Duration(c.draw(request.Method+request.URL.Path+request.URL.Query().Get("fieldSelector"), int(4*time.Millisecond)))
}

// lock is for the methods' APIs, which defer what it returns.
func (c *connection) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

func (c *connection) sometimes(about string) bool {
	return c.flaky && c.draw("fault in "+about, 20) == 0
}

func (c *connection) read(ctx context.Context) error {
	if c.killed.Load() {
		return errKilled
	}
	return ctx.Err()
}

// write shows a write to the operator, who may end the run before it or during it.
func (c *connection) write(ctx context.Context, disruption histories.Disruption, machine string, do func()) error {
	if err := c.read(ctx); err != nil {
		return err
	}
	switch c.beforeWrite(disruption, machine) {
	case histories.Kill, histories.Freeze: // the transports make a frozen run as good as dead
		c.killed.Store(true)
		c.interrupt()
		return errKilled
	case histories.Interrupt:
		c.interrupt()
	}
	do()
	return ctx.Err()
}

func (c *connection) loseReply(about string, err error) error {
	if err == nil && c.sometimes(about) {
		c.reached.add("a lost reply")
		return apierrors.NewServiceUnavailable("the reply was lost")
	}
	return err
}

// writeObject gives a write to the API server its effect on the world.
func (c *connection) writeObject(write fakeapi.Write) error {
	ctx := context.Background()
	switch object := cmp.Or(write.Before, write.After).(type) {
	case *corev1.Event:
		return nil
	case *corev1.Node:
		after, _ := write.After.(*corev1.Node)
		return c.loseReply(object.Name, c.writeNode(ctx, object, after))
	case *corev1.Pod:
		return c.writePod(ctx, object, write)
	case *corev1.ConfigMap:
		return c.loseReply("records", c.write(ctx, "", "", func() {
			c.store.Apply(write)
			c.tallyRecords()
		}))
	}
	c.store.Apply(write)
	return nil
}

func (c *connection) writeNode(ctx context.Context, before, after *corev1.Node) error {
	m := c.byNode(before.Name)
	switch {
	case after == nil && m.claim != nil:
		return c.deleteClaim(ctx, m)
	case after == nil:
		return c.write(ctx, "", "", func() { c.removeNode(m) })
	}
	var disruption histories.Disruption
	if after.Spec.Unschedulable && !before.Spec.Unschedulable {
		disruption = histories.Cordon
	}
	if after.Labels[corev1.LabelHostname] == "" {
		c.reached.add("a hostname label removed")
	}
	if slices.ContainsFunc(after.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == "kubecycle.io/unproven" }) {
		c.reached.add("a node held")
	}
	conflict := apierrors.NewConflict(corev1.Resource("nodes"), before.Name, errors.New("the operator has just changed it"))
	var outcome error = conflict
	err := c.write(ctx, disruption, before.Name, func() {
		if m.node == before {
			m.node, outcome = after, nil
			c.store.Put(after)
		}
	})
	return cmp.Or(err, outcome)
}

func (c *connection) writePod(ctx context.Context, before *corev1.Pod, write fakeapi.Write) error {
	node, p := before.Spec.NodeName, c.pods[before.Name]
	// The operator may scale its node in just before the write.
	ifItLasts := func(do func()) func() {
		return func() {
			if c.pods[before.Name] == p {
				do()
			}
		}
	}
	switch {
	case p == nil:
		return c.loseReply(node, c.write(ctx, histories.RestartPod, node, func() { c.restartDaemon(c.byNode(node), before.Labels["app"]) }))
	case write.After != nil:
		c.reached.add("a replacement pod started first")
		return c.loseReply(node, c.write(ctx, "", "", ifItLasts(func() {
			p.object = write.After.(*corev1.Pod)
			c.store.Put(p.object)
		})))
	case !p.active():
		return nil
	}
	if refusal := c.refuseEviction(p); write.Eviction && refusal != nil {
		c.reached.add("an eviction refused")
		return refusal
	}
	return c.loseReply(node, c.write(ctx, histories.Evict, node, ifItLasts(func() { c.deletePod(p) })))
}
