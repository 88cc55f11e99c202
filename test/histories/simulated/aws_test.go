package simulated

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/smithy-go"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

var errNotInService = &smithy.GenericAPIError{Code: "ValidationError", Message: "the instance is not in service in its group"}

func (g *group) template(version int) cloud.Template {
	return cloud.Template{ID: "lt-" + g.name, Name: g.name, Version: strconv.Itoa(version)}
}

func (c *connection) Groups(ctx context.Context, names ...string) (groups []cloud.Group, err error) {
	defer c.lock()()
	key := fmt.Sprint(names)
	if last := c.lastGroups[key]; time.Since(last.at) < time.Second && c.sometimes("groups") {
		return last.groups, nil
	}
	err = c.read(ctx)
	for _, g := range c.groups {
		if len(names) > 0 && !slices.Contains(names, g.name) {
			continue
		}
		described := cloud.Group{Name: g.name, Desired: g.desired, Max: g.desired + 1, Templates: []cloud.Template{g.template(len(g.images))}}
		for _, m := range c.machines {
			instance := cloud.Instance{ID: m.id, Zone: m.zone, State: asgtypes.LifecycleStateInService, Template: g.template(m.version)}
			if m.terminating() {
				instance.State = asgtypes.LifecycleStateTerminating
			}
			if m.group == g && !m.detached && !m.gone() {
				described.Instances = append(described.Instances, instance)
			}
		}
		groups = append(groups, described)
	}
	c.lastGroups[key] = staleGroups{groups, time.Now()}
	return groups, err
}

func (c *connection) ResolveVersions(context.Context, *cloud.Group) error { return nil }

func (c *connection) Replacing(ctx context.Context, _ cloud.Group) (string, error) {
	return "", c.read(ctx)
}

func (*connection) ServiceTargetSets(context.Context) (map[string][]string, error) { return nil, nil }
func (*connection) GroupTargetSets(context.Context, string) ([]string, error)      { return nil, nil }

func (*connection) Targets(context.Context, string) (map[string]cloud.Target, error) { return nil, nil }

func (*connection) LaunchIn(context.Context, string, string) error { return errors.ErrUnsupported }
func (*connection) RemoveMember(context.Context, string) error     { return errors.ErrUnsupported }

func (c *connection) Resize(ctx context.Context, name string, desired int) error {
	defer c.lock()()
	return c.write(ctx, "", "", func() {
		g := c.groups[slices.IndexFunc(c.groups, func(g *group) bool { return g.name == name })]
		g.desired, g.launchAt = desired, c.soon("launch")
	})
}

func (c *connection) Machines(ctx context.Context, ids []string) (map[string]cloud.Machine, error) {
	defer c.lock()()
	machines, err := map[string]cloud.Machine{}, c.read(ctx)
	for _, id := range ids {
		m := c.byID(id)
		machines[id] = cloud.Machine{Terminated: m.gone() || m.detached && m.terminating(), Tags: m.tags}
	}
	return machines, err
}

func (*connection) LacksForRolls(context.Context) (wait.Problems, error) { return nil, nil }

func (c *connection) Protection(ctx context.Context, id string) (string, error) {
	defer c.lock()()
	return map[bool]string{true: "termination"}[c.byID(id).protected], c.read(ctx)
}

// The groups have no more than a launch template, whose versions differ unless one is a revert, and no launch fails.
func (*connection) ParameterImage(context.Context, cloud.Template) (string, error) { return "", nil }

func (c *connection) SameLaunchData(_ context.Context, a, b cloud.Template) (bool, error) {
	defer c.lock()()
	first, _ := strconv.Atoi(a.Version)
	second, _ := strconv.Atoi(b.Version)
	return c.groups[0].sameData(first, second), nil
}

func (*connection) Image(context.Context, cloud.Template) (string, error) {
	return "", errors.ErrUnsupported
}
func (*connection) FailedLaunch(context.Context, string) (cloud.Activity, error) {
	return cloud.Activity{}, nil
}
func (*connection) WarmInstances(context.Context, string) ([]cloud.Instance, error) { return nil, nil }
func (*connection) TerminationHooks(context.Context, string) ([]cloud.Hook, error)  { return nil, nil }

// inGroup makes a call that only an instance in service can take.
func (c *connection) inGroup(ctx context.Context, disruption histories.Disruption, m *machine, do func()) error {
	var refusal error
	err := c.write(ctx, disruption, m.id, func() {
		if m.detached || m.terminating() {
			refusal = errNotInService
		} else {
			do()
		}
	})
	return c.loseReply(m.id, cmp.Or(err, refusal))
}

func (c *connection) Detach(ctx context.Context, group, id string, _ map[string]string) error {
	defer c.lock()()
	m := c.byID(id)
	if err := c.write(ctx, "", "", func() { m.tags = map[string]string{"kubecycle.io/detached-from": group} }); err != nil {
		return err
	}
	return c.inGroup(ctx, histories.Detach, m, func() { m.detached, m.group.launchAt = true, c.soon("launch") })
}

func (c *connection) TerminateMember(ctx context.Context, id string) error {
	defer c.lock()()
	return c.inGroup(ctx, histories.Terminate, c.byID(id), func() { c.terminate(c.byID(id), 0) })
}

func (c *connection) TerminateDetached(ctx context.Context, id string) error {
	defer c.lock()()
	return c.loseReply(id, c.write(ctx, histories.Terminate, id, func() { c.terminate(c.byID(id), 0) }))
}
