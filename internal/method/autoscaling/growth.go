package autoscaling

import (
	"cmp"
	"context"
	"math"
	"slices"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// A group with load balancers of its own surges by growing, since it deregisters an instance that is detached.

// resizing is shared by a run's nodes. Its lock is held from the reading of a group's size to its change.
type resizing struct {
	wait.Mutex
	// grownFor holds the instances for which the run has launched one in a chosen zone.
	grownFor sets.Set[string]
}

// grow raises the group's size by one.
func (m Method) grow(ctx context.Context, open record.Record) (wait.Problems, error) {
	m.resizing.Lock()
	defer m.resizing.Unlock()
	group, err := m.group(ctx, open.Pool)
	switch {
	case err != nil:
		return nil, err
	case group.Desired >= group.Max:
		return wait.Problems{atMaximum(group)}, nil
	case !dataOf(open).Grows || len(group.Zones) <= 1 || !group.ChoosesZone():
		return busy(m.Inventory.API.Resize(ctx, group.Name, group.Desired+1))
	}
	zone := surgeZone(group, open.Machine, m.resizing.grownFor)
	if zone == "" {
		return wait.Problems{{
			Code: "zones_uneven", Object: "Auto Scaling group " + group.Name, Cause: "can take no further surge while its zones stay level",
			Remedy: "Apply again to continue.",
		}}, nil
	}
	m.resizing.grownFor.Insert(open.Machine)
	return busy(m.Inventory.API.LaunchIn(ctx, group.Name, zone))
}

// surgeZone keeps the zones within one instance of each other, in whichever order the old instances then go. The group would otherwise
// level them by terminating a node with no drain. It prefers the old instance's zone, and is empty while another surge has to end first.
func surgeZone(group *cloud.Group, old string, grownFor sets.Set[string]) string {
	now, leaving, own := map[string]int{}, map[string]int{}, ""
	for _, instance := range group.Instances {
		if instance.ID == old {
			own = instance.Zone
		}
		if instance.Serves() {
			now[instance.Zone]++
		}
		if instance.Serves() && (instance.ID == old || grownFor.Has(instance.ID)) {
			leaving[instance.Zone]++
		}
	}
	staysLevel := func(surge string) bool {
		most, fewest := 0, math.MaxInt
		for _, zone := range group.Zones {
			count := now[zone]
			if zone == surge {
				count++
			}
			most, fewest = max(most, count), min(fewest, count-leaving[zone])
		}
		return most-fewest <= 1
	}
	isOwnZone := slices.Contains(group.Zones, own)
	if isOwnZone && (!group.Rebalances() || staysLevel(own)) {
		return own
	}
	if i := slices.IndexFunc(group.Zones, staysLevel); i >= 0 {
		return group.Zones[i]
	}
	if len(leaving) > 1 || leaving[own] > 1 {
		return ""
	}
	return slices.MinFunc(group.Zones, func(a, b string) int { return cmp.Compare(now[a], now[b]) })
}

// removeOld terminates an instance whose group was grown for it.
func (m Method) removeOld(ctx context.Context, open record.Record) (wait.Problems, error) {
	m.resizing.Lock()
	defer m.resizing.Unlock()
	group, err := m.group(ctx, open.Pool)
	if surge, _ := instanceIn(group, open.Replacement.Machine); err != nil || surge.State != asgtypes.LifecycleStateInService {
		return wait.Problems{{
			Code: "surge_lost", Object: "The replacement of " + open.String(), Cause: "is no longer in service in group " + open.Pool,
			Remedy: "Apply again to continue.",
		}}, err
	}
	return m.remove(ctx, group, open.Machine)
}

// shrink terminates a surge that a revert has made needless.
func (m Method) shrink(ctx context.Context, open record.Record) (wait.Problems, error) {
	m.resizing.Lock()
	defer m.resizing.Unlock()
	group, err := m.group(ctx, open.Pool)
	if err != nil {
		return nil, err
	}
	return m.remove(ctx, group, open.Machine)
}

// remove terminates a member, and lowers the group's size as far as its minimum allows.
func (m Method) remove(ctx context.Context, group *cloud.Group, id string) (wait.Problems, error) {
	if instance, _ := instanceIn(group, id); !instance.Serves() {
		return nil, nil
	}
	if group.Desired <= group.Min {
		return busy(m.Inventory.API.TerminateMember(ctx, id))
	}
	return busy(m.Inventory.API.RemoveMember(ctx, id))
}

// removeSurge terminates a record's surge, or lowers the size again if none could be launched.
func (m Method) removeSurge(ctx context.Context, cluster *step.Cluster, open record.Record, _ step.MachineState) (wait.Problems, error) {
	group, err := m.group(ctx, open.Pool)
	if err != nil {
		return nil, err
	}
	surge := record.Record{Ref: open.Replacement, Pool: open.Pool}
	if surge.Machine == "" {
		return m.cancelLaunch(ctx, group)
	}
	if problems, err := m.remove(ctx, group, surge.Machine); err != nil || len(problems) > 0 {
		return problems, err
	}
	return m.terminate(ctx, cluster, surge, step.Terminating)
}

// cancelLaunch leaves a launch that may yet succeed, since the group would then scale in by a node of its own choice.
func (m Method) cancelLaunch(ctx context.Context, group *cloud.Group) (wait.Problems, error) {
	failed, err := m.Inventory.API.FailedLaunch(ctx, group.Name)
	if err != nil {
		return nil, err
	}
	if failed.ID == "" || group.Capacity() >= group.Desired {
		return nil, wait.Problem{Code: "launch_under_way", Object: "Auto Scaling group " + group.Name, Cause: "may still launch it"}
	}
	return busy(m.Inventory.API.Resize(ctx, group.Name, group.Desired-1))
}
