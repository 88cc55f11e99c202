package autoscaling

import (
	"fmt"
	"slices"
	"strings"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// isNew reports an instance that has entered the group since the record began.
func (p pool) isNew(id string, open step.Open, stored data) bool {
	node := p.nodes[id]
	return id != open.Machine && !slices.Contains(stored.Nodeless, id) && (node == nil || open.MayClaim(node) || slices.Contains(stored.Warm, id))
}

// candidates keeps a record to the instance that it has claimed, so that a failed one cannot be passed over.
func (p pool) candidates(open step.Open, stored data) (found []selection.Node) {
	for _, machine := range p.described {
		candidate := selection.Node{Node: p.nodes[machine.ID], Machine: machine}
		if machine.ID == open.Replacement.Machine {
			return []selection.Node{candidate}
		}
		if p.isNew(machine.ID, open, stored) {
			found = append(found, candidate)
		}
	}
	return found
}

func (p pool) serves(id string) bool {
	return slices.ContainsFunc(p.serving, func(instance cloud.Instance) bool { return instance.ID == id })
}

func (p pool) hasClaim(open step.Open) bool { return p.serves(open.Replacement.Machine) }

// unclaimed returns the instances that are new to a record, and that no record has claimed.
func (p pool) unclaimed(open step.Open) []cloud.Instance {
	stored := dataOf(open.Record)
	return slices.DeleteFunc(slices.Clone(p.serving), func(instance cloud.Instance) bool {
		return !p.isNew(instance.ID, open, stored) || slices.ContainsFunc(p.records, func(r step.Open) bool { return r.Replacement.Machine == instance.ID })
	})
}

// launchCancelled is the code of a launch that has failed, and that the group no longer tries.
const launchCancelled wait.Code = "launch_cancelled"

// unreplaced tells a scale-in from a replacement that did not come. Cluster Autoscaler lowers the size when a launch fails. Under
// weights, the other instances may make up the capacity.
func (p pool) unreplaced(open step.Open, state step.MachineState) wait.Problems {
	problem := wait.Problem{
		Code: launchCancelled, Object: "Auto Scaling group " + p.group.Name,
		Cause:  fmt.Sprintf("launches no replacement for %s, since its size was lowered to %d", open, p.group.Desired),
		Remedy: "Apply again to continue.",
	}
	if p.failed.ID != "" {
		problem.Cause += " after a launch had failed: " + strings.TrimSuffix(p.failed.Message, ".")
		problem.Remedy = "Fix the cause, then apply again to continue."
	}
	hasFailed := p.failed.ID != "" || open.Failure.Code == launchCancelled || open.Failure.Code == "launch_failed"
	switch {
	case p.group.Weighted(), len(p.group.Templates) == 0:
		return nil
	case state < step.Terminating && (hasFailed || dataOf(open.Record).Size > 0): // with no size, the record began after the detach
		return wait.Problems{problem}
	case hasFailed && p.group.Desired < dataOf(open.Record).Size:
		problem.Remedy = "Fix the cause and raise the size again, then apply again to continue."
		return wait.Problems{problem}
	}
	return nil
}

func (p pool) capacity() (units int) {
	for _, instance := range p.serving {
		units += max(1, instance.Weight)
	}
	return units
}

// awaited is empty for a group that was scaled in meanwhile, which launches fewer than were taken from it.
func (p pool) awaited() wait.Problems {
	problem := wait.Problem{
		Code: "group_below_desired", Object: "Auto Scaling group " + p.group.Name,
		Cause:  fmt.Sprintf("has launched %d of %d instances", p.capacity(), p.group.Desired),
		Remedy: "Check the group's scaling activities, then apply again to continue.",
	}
	switch {
	case p.capacity() >= p.group.Desired:
		return nil
	case p.failed.ID != "":
		problem.Code, problem.Cause = "launch_failed", "cannot launch an instance: "+strings.TrimSuffix(p.failed.Message, ".")
		problem.Remedy = "The group goes on trying. Fix the cause, then apply again to continue."
	case p.group.Weighted():
		problem.Cause = fmt.Sprintf("has launched %d of %d capacity units", p.capacity(), p.group.Desired)
	}
	return wait.Problems{problem}
}

// unsettled waits for a launch hook, which may yet abandon the instance. Under weights one instance may be replaced by
// several, so it then waits for all of them.
func (p pool) unsettled(open step.Open, stored data) (problems wait.Problems) {
	weighted := p.group.Weighted()
	if weighted {
		problems = p.awaited()
	}
	for _, instance := range p.serving {
		problem := wait.Problem{
			Code: "replacement_not_in_service", Object: "Instance " + instance.ID + " of group " + p.group.Name,
			Remedy: "Check the group's launch hooks and the instance's log, then apply again to continue.",
		}
		switch node := p.nodes[instance.ID]; {
		case instance.ID != open.Replacement.Machine && (!weighted || !p.isNew(instance.ID, open, stored)):
			continue
		case instance.State != asgtypes.LifecycleStateInService:
			problem.Cause = "is still in state " + string(instance.State)
		case weighted && (node == nil || !kube.NodeReady(node)):
			problem.Cause = "has no Ready node"
		default:
			continue
		}
		problems = append(problems, problem)
	}
	return problems
}
