package cloud

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Resize sets a group's desired capacity.
func (c *Client) Resize(ctx context.Context, group string, desired int) error {
	_, err := c.AutoScaling.SetDesiredCapacity(ctx, &autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: &group, DesiredCapacity: new(int32(desired))})
	if err != nil {
		return fmt.Errorf("set the size of group %s to %d: %w", group, desired, err)
	}
	return nil
}

// LaunchIn adds one instance to a group in a zone, and raises its desired capacity by one. A launch that fails changes nothing.
func (c *Client) LaunchIn(ctx context.Context, group, zone string) error {
	out, err := c.AutoScaling.LaunchInstances(ctx, &autoscaling.LaunchInstancesInput{
		AutoScalingGroupName: &group, RequestedCapacity: aws.Int32(1), AvailabilityZones: []string{zone},
	})
	if err != nil {
		return fmt.Errorf("launch an instance of group %s in %s: %w", group, zone, err)
	}
	if len(out.Instances) > 0 || len(out.Errors) == 0 {
		return nil
	}
	return wait.Problem{
		Code: "launch_failed", Object: "Auto Scaling group " + group,
		Cause:  "cannot launch an instance in " + zone + ": " + strings.TrimSuffix(aws.ToString(out.Errors[0].ErrorMessage), "."),
		Remedy: "Its size is unchanged. Fix the cause, then apply again to continue.",
	}
}

// ChoosesZone reports a group that LaunchIn works for.
func (g Group) ChoosesZone() bool {
	return len(g.Templates) > 0 && g.Templates[0].ID != "" && !g.MixesSpot && !g.WarmPool
}

// Rebalances reports a group that terminates instances to level its zones.
func (g Group) Rebalances() bool {
	return len(g.Zones) > 1 && !slices.Contains(g.Suspended, "AZRebalance")
}

// Capacity counts the instances that serve, or their units under weights.
func (g Group) Capacity() (units int) {
	for _, instance := range g.Instances {
		if instance.Serves() {
			units += max(1, instance.Weight)
		}
	}
	return units
}

// OtherZones gives, for each zone in which the group may not replace an instance that it has lost, one where it may instead.
// A group launches in any of the zones that have the fewest.
func (g Group) OtherZones() map[string]string {
	counts, others := map[string]int{}, map[string]string{}
	for _, instance := range g.Instances {
		if instance.Serves() {
			counts[instance.Zone]++
		}
	}
	for _, zone := range g.Zones {
		for _, other := range g.Zones {
			if counts[other] < counts[zone] && (others[zone] == "" || counts[other] < counts[others[zone]]) {
				others[zone] = other
			}
		}
	}
	return others
}
