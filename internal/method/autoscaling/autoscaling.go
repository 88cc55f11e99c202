// Package autoscaling has a node's Auto Scaling group replace its instance. It surges by detaching, so that the
// group's sizes, which Terraform may manage, never change.
package autoscaling

import (
	"cmp"
	"context"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// API is the part of cloud.Client that the method uses.
type API interface {
	LacksForRolls(ctx context.Context) (wait.Problems, error)
	Groups(ctx context.Context, names ...string) ([]cloud.Group, error)
	ResolveVersions(ctx context.Context, group *cloud.Group) error
	Replacing(ctx context.Context, group cloud.Group) (string, error)
	Machines(ctx context.Context, ids []string) (map[string]cloud.Machine, error)
	Protection(ctx context.Context, id string) (string, error)
	SameLaunchData(ctx context.Context, a, b cloud.Template) (bool, error)
	Image(ctx context.Context, template cloud.Template) (string, error)
	ParameterImage(ctx context.Context, template cloud.Template) (string, error)
	FailedLaunch(ctx context.Context, group string) (cloud.Activity, error)
	WarmInstances(ctx context.Context, group string) ([]cloud.Instance, error)
	TerminationHooks(ctx context.Context, group string) ([]cloud.Hook, error)
	Registrations(instance, detachedFrom string) cloud.Registrations

	Detach(ctx context.Context, group, id string, tags map[string]string) error
	TerminateMember(ctx context.Context, id string) error
	TerminateDetached(ctx context.Context, id string) error
}

// Account is one region of one AWS account.
type Account struct {
	API    API
	Region string
	// ClusterUID and, if known, ClusterName go on detached instances.
	ClusterUID, ClusterName string
}

// Method implements rollout.Method.
type Method struct {
	rollout.Basic
	Inventory Inventory
	// Options are empty for another run's record.
	Options rollout.Options
}

// Traits implements rollout.Method.
func (Method) Traits() rollout.Traits {
	traits := rollout.BasicTraits("auto_scaling", rollout.Terminates)
	traits.Surges, traits.Renewing = true, "being terminated"
	traits.Remedy = "Fix the launch template, then apply again: that replaces the failed instance before any other. " +
		"If the fault lies elsewhere, fix it and terminate that instance."
	traits.Writes = []kube.Rule{kube.Allow("", "nodes", "delete")}
	return traits
}

// Lacks implements rollout.Method.
func (m Method) Lacks(ctx context.Context) (wait.Problems, error) {
	return m.Inventory.API.LacksForRolls(ctx)
}

// Pool implements rollout.Method.
func (Method) Pool(node rollout.Node) string { return node.Machine.Group }

// group returns an empty group when it is gone.
func (m Method) group(ctx context.Context, name string) (*cloud.Group, error) {
	groups, err := m.Inventory.API.Groups(ctx, name)
	if len(groups) == 0 {
		return &cloud.Group{Name: name}, err
	}
	return &groups[0], nil
}

// busy lets the run look at the group again after a refusal, which may be the echo of a call that landed.
func busy(err error) (wait.Problems, error) {
	if cloud.GroupBusy(err) {
		return wait.Explain(err), nil
	}
	return nil, err
}

// AddCapacity implements rollout.Method.
func (m Method) AddCapacity(ctx context.Context, record rollout.Record) (wait.Problems, error) {
	return busy(m.Inventory.API.Detach(ctx, record.Pool, record.Machine, map[string]string{
		cloud.ClusterUIDTag: m.Inventory.ClusterUID, cloud.ClusterNameTag: cmp.Or(m.Inventory.ClusterName, dataOf(record).Cluster),
	}))
}

// Balancers includes the group's own for a detached instance. The group drops an attached one only as it terminates it.
func (m Method) Balancers(record rollout.Record) evacuate.Balancers {
	detachedFrom := ""
	if record.Surge {
		detachedFrom = record.Pool
	}
	return m.Inventory.API.Registrations(record.Machine, detachedFrom)
}

// Renew terminates the instance, and then deletes its Node, which a cluster with no cloud controller would keep.
func (m Method) Renew(ctx context.Context, cluster rollout.Locked, record rollout.Record, state rollout.MachineState) (wait.Problems, error) {
	api, id := m.Inventory.API, record.Machine
	if state == rollout.Serving {
		return busy(api.TerminateMember(ctx, id))
	}
	machines, err := api.Machines(ctx, []string{id})
	waiting := wait.Problem{
		Code: "instance_still_running", Object: "Instance " + id, Cause: "is still running",
		Remedy: "Check the lifecycle hooks and scaling activities of group " + record.Pool + ", then apply again to continue.",
	}
	switch machine, listed := machines[id]; {
	case err != nil:
		return nil, err
	case !listed || machine.Terminated:
		if record.Name != "" && state != rollout.Detached {
			err = cluster.DeleteNode(ctx, record.NodeRef)
		}
		return nil, err
	case state != rollout.Detached:
		return m.heldByHook(ctx, record, waiting)
	case machine.Tags[cloud.DetachedFromTag] == "":
		waiting.Code, waiting.Cause = "instance_left_group", "was taken out of group "+record.Pool+" by someone else"
		waiting.Remedy = "Terminate it, then apply again to continue."
	default:
		err = api.TerminateDetached(ctx, id)
	}
	return wait.Problems{waiting}, err
}

// heldByHook says so where a termination hook is why the instance still runs.
func (m Method) heldByHook(ctx context.Context, record rollout.Record, waiting wait.Problem) (wait.Problems, error) {
	group, err := m.group(ctx, record.Pool)
	switch instance, _ := instanceIn(group, record.Machine); instance.State {
	case asgtypes.LifecycleStateTerminatingWait:
		waiting.Cause = "is held in Terminating:Wait by a lifecycle hook of group " + record.Pool
		waiting.Remedy = "Complete the lifecycle action, or raise gate_timeout above the hook's timeout, then apply again to continue."
	case asgtypes.LifecycleStateTerminatingRetained:
		waiting.Cause = "is retained by group " + record.Pool + ", since its termination hook was abandoned"
		waiting.Remedy = "Do what the hook did not, terminate the instance in its group, then apply again to continue."
	}
	return wait.Problems{waiting}, err
}
