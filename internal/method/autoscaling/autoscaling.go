// Package autoscaling has a node's Auto Scaling group replace its instance. It surges by detaching, so that the group's
// sizes, which Terraform may manage, never change. Only a group with load balancers of its own is grown instead.
package autoscaling

import (
	"cmp"
	"context"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/schedule"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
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
	balancer.API

	Detach(ctx context.Context, group, id string, tags map[string]string) error
	TerminateMember(ctx context.Context, id string) error
	TerminateDetached(ctx context.Context, id string) error
	RemoveMember(ctx context.Context, id string) error
	Resize(ctx context.Context, group string, desired int) error
	LaunchIn(ctx context.Context, group, zone string) error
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
	// Spec is empty for another run's record.
	Spec     rollout.Spec
	resizing *resizing
}

// New makes no call.
func New(inventory Inventory, spec rollout.Spec) Method {
	return Method{Inventory: inventory, Spec: spec, resizing: &resizing{grownFor: sets.New[string]()}}
}

// Procedure implements rollout.Method.
func (m Method) Procedure() step.Procedure {
	admit := step.AdmitUnless(m.SurgeObstacles)
	procedure := step.NewProcedure("auto_scaling",
		admit, step.Cordon(), step.Drain(), step.VerifyMoved(), step.Deregister(record.Drain),
		step.TerminateFirst("being terminated", m.terminate), step.VerifyNode(), step.VerifyWorkloads())
	procedure.SurgeSteps = step.List{
		admit, step.Surge(m.surge), step.VerifySurge(), step.Cordon(), step.Drain(),
		step.VerifyNode(), step.VerifyWorkloads(), step.Deregister(record.Verify), step.Terminate("being terminated", m.terminate),
	}
	procedure.RemoveSurge = m.removeSurge
	procedure.Marks.Surge = []drain.Mark{drain.Keep}
	procedure.Marks.Replacement = procedure.Marks.Surge
	procedure.Remedy = "If the launch template is at fault, revert or correct it and apply again: that replaces the new node first. " +
		"If the fault lies elsewhere, fix that and apply again. If the new node cannot recover, terminate its instance."
	return procedure
}

// DefaultPace implements rollout.Method.
func (Method) DefaultPace(maxUnavailable int) schedule.Pace {
	return schedule.Pace{Surge: 1, Unavailable: maxUnavailable}
}

// Leftovers implements rollout.Method.
func (Method) Leftovers(open record.Record) wait.Problems {
	if !open.Surge {
		return nil
	}
	if dataOf(open).Grows {
		return wait.Problems{{
			Code: "group_grown", Object: "Auto Scaling group " + open.Pool, Cause: "was grown by one for the surge of node " + open.String(),
			Remedy: "A rollout by auto_scaling finishes that node and lowers the size again. If Terraform lowers it first, the group terminates " +
				"a node with no drain, so give the group ignore_changes = [desired_capacity].",
		}}
	}
	return wait.Problems{{
		Code: "instance_detached", Object: "Instance " + open.Machine + " of node " + open.String(),
		Cause:  "may still run, detached from group " + open.Pool + ", and is billed until it is terminated",
		Remedy: "A rollout by auto_scaling drains and terminates it.",
	}}
}

// Lacks implements rollout.Method.
func (m Method) Lacks(ctx context.Context) (wait.Problems, error) {
	return m.Inventory.API.LacksForRolls(ctx)
}

// Pool implements rollout.Method.
func (Method) Pool(node selection.Node) string { return node.Machine.Group }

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

// surge has the group launch another instance. For one that is detached already, it restores the size that someone has lowered.
func (m Method) surge(ctx context.Context, _ *step.Cluster, open record.Record, state step.MachineState) (wait.Problems, error) {
	if dataOf(open).Grows || state == step.Surplus {
		return m.grow(ctx, open)
	}
	return busy(m.Inventory.API.Detach(ctx, open.Pool, open.Machine, map[string]string{
		cloud.ClusterUIDTag: m.Inventory.ClusterUID, cloud.ClusterNameTag: cmp.Or(m.Inventory.ClusterName, dataOf(open).Cluster),
	}))
}

// Balancers implements rollout.Method.
func (m Method) Balancers(open record.Record) balancer.Source {
	return balancer.Source{API: m.Inventory.API, Group: open.Pool}
}

// terminate ends the instance, and then deletes its Node, which a cluster with no cloud controller would keep.
func (m Method) terminate(ctx context.Context, cluster *step.Cluster, open record.Record, state step.MachineState) (wait.Problems, error) {
	api, id := m.Inventory.API, open.Machine
	if open.Surge && dataOf(open).Grows && state < step.Terminating {
		return m.removeOld(ctx, open)
	}
	if state == step.Serving && open.Shrinks {
		return m.shrink(ctx, open)
	}
	if state == step.Serving {
		return busy(api.TerminateMember(ctx, id))
	}
	machines, err := api.Machines(ctx, []string{id})
	waiting := wait.Problem{
		Code: "instance_still_running", Object: "Instance " + id, Cause: "is still running",
		Remedy: "Check the lifecycle hooks and scaling activities of group " + open.Pool + ", then apply again to continue.",
	}
	switch machine, listed := machines[id]; {
	case err != nil:
		return nil, err
	case !listed || machine.Terminated:
		if open.Name != "" && state != step.Surplus {
			err = cluster.DeleteNode(ctx, open.NodeRef)
		}
		return nil, err
	case state != step.Surplus:
		return m.heldByHook(ctx, open, waiting)
	case machine.Tags[cloud.DetachedFromTag] == "":
		waiting.Code, waiting.Cause = "instance_left_group", "was taken out of group "+open.Pool+" by someone else"
		waiting.Remedy = "Terminate it, then apply again to continue."
	default:
		err = api.TerminateDetached(ctx, id)
	}
	return wait.Problems{waiting}, err
}

// heldByHook says so where a termination hook is why the instance still runs.
func (m Method) heldByHook(ctx context.Context, open record.Record, waiting wait.Problem) (wait.Problems, error) {
	group, err := m.group(ctx, open.Pool)
	if err != nil {
		return nil, err
	}
	switch instance, _ := instanceIn(group, open.Machine); instance.State {
	case asgtypes.LifecycleStateTerminatingWait:
		var hooks []cloud.Hook
		hooks, err = m.Inventory.API.TerminationHooks(ctx, open.Pool)
		waiting.Cause = "is held in Terminating:Wait by a lifecycle hook of group " + open.Pool + describeHooks(hooks)
		waiting.Remedy = "Complete the lifecycle action, or raise gate_timeout above the hook's timeout, then apply again to continue."
	case asgtypes.LifecycleStateTerminatingRetained:
		waiting.Cause = "is retained by group " + open.Pool + ", since its termination hook was abandoned"
		waiting.Remedy = "Do what the hook did not, terminate the instance in its group, then apply again to continue."
	}
	return wait.Problems{waiting}, err
}
