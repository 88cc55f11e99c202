package labtest

import (
	"context"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/autoscaling"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// Roll is the arguments of a rollout or a migration.
type Roll struct {
	rollout.Spec
	// Servers are the provider's Prometheus servers.
	Servers []check.Server
}

// Brief is the limit of a wait that is meant to fail.
const Brief = 3 * time.Second

// RollBy has limits that no wait reaches unless something is wrong, and no soak.
func RollBy(method string, criteria ...selection.Criterion) Roll {
	return Roll{Spec: rollout.Spec{
		Method: method, Selectors: selection.Selectors{Criteria: criteria},
		GateTimeout: Patience, Drain: drain.Options{Timeout: Patience}, LoadBalancerDelay: new(time.Duration(0)),
		Soak: new(time.Duration(0)),
	}}
}

// WithoutSurge takes each node before its replacement is launched.
func (r Roll) WithoutSurge() Roll {
	r.MaxSurge = new(intstr.FromInt32(0))
	return r
}

// Engine builds a roll as a resource would.
func (c *Cluster) Engine(roll Roll) *rollout.Rollout {
	c.T.Helper()
	clients := method.Clients{Signals: check.Signals{Kube: c.Client, Servers: roll.Servers}}
	clients.AWS = func(context.Context) (autoscaling.Account, error) {
		return autoscaling.Account{API: c.Cloud, Region: c.Cloud.Region, ClusterUID: "lab"}, nil
	}
	clients.Signals.Alarm = func(ctx context.Context, nameOrARN string) (check.Alarm, error) {
		alarm, err := c.Cloud.Alarm(ctx, nameOrARN)
		return check.Alarm(alarm), err
	}
	engine, err := clients.On(c.Client).New(c.T.Context(), roll.Spec)
	c.Must(err)
	engine.Progress = func(event rollout.Event) { c.T.Log(event) }
	return engine
}

// ApplyRoll runs a roll on every node that is out of date.
func (c *Cluster) ApplyRoll(roll Roll) error {
	return c.RunEngine(c.T.Context(), c.Engine(roll), rollout.AnyNode)
}

// FailAt runs until a gate fails for the wanted cause, and returns the message. On a busy machine a brief timeout may pass at an earlier gate.
func (c *Cluster) FailAt(roll Roll, want string) (message string) {
	c.T.Helper()
	roll.GateTimeout = Brief
	c.Eventually("the roll fails with: "+want, func() bool {
		err := c.ApplyRoll(roll)
		require.Error(c.T, err)
		message = err.Error()
		c.T.Log(message)
		return strings.Contains(message, want)
	})
	return message
}

// PlanRoll plans a roll as the Kubernetes user who may only read.
func (c *Cluster) PlanRoll(roll Roll) *rollout.Plan {
	c.T.Helper()
	client, err := kube.NewClient(c.REST(c.Gateway.URL, lab.Planner))
	c.Must(err)
	plan, err := c.Engine(roll).Plan(c.T.Context(), step.Reading(client), rollout.PlanOptions{})
	c.Must(err)
	return plan
}

// RunEngine applies a roll as the provider, under the Lease.
func (c *Cluster) RunEngine(ctx context.Context, engine *rollout.Rollout, allowed func(node string) bool) error {
	_, err := engine.Apply(ctx, c.Client, c.Client.Locker(func(message string) { c.T.Log(message) }), allowed)
	return err
}
