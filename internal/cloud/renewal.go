package cloud

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// The tags on an instance that was detached to make its group launch a replacement.
const (
	DetachedFromTag = "kubecycle.io/detached-from"
	ClusterUIDTag   = "kubecycle.io/cluster-uid"
	ClusterNameTag  = "kubecycle.io/cluster"
)

// Machine is what EC2 says of an instance.
type Machine struct {
	// Terminated is true from shutting-down on.
	Terminated bool
	Image      string
	Tags       map[string]string
}

// Machines looks instances up by id. One that EC2 no longer lists is left out.
func (c *Client) Machines(ctx context.Context, ids []string) (map[string]Machine, error) {
	machines := map[string]Machine{}
	for chunk := range slices.Chunk(ids, FilterValues) { // a filter, since one unknown id would fail a list of ids
		pages := ec2.NewDescribeInstancesPaginator(c.EC2, &ec2.DescribeInstancesInput{Filters: Filter("instance-id", chunk...)})
		err := EachPage(ctx, "instances", pages, func(page *ec2.DescribeInstancesOutput) {
			for _, reservation := range page.Reservations {
				for _, instance := range reservation.Instances {
					terminated := instance.State != nil &&
						(instance.State.Name == ec2types.InstanceStateNameShuttingDown || instance.State.Name == ec2types.InstanceStateNameTerminated)
					machines[aws.ToString(instance.InstanceId)] = Machine{
						Terminated: terminated, Image: aws.ToString(instance.ImageId), Tags: TagsOf(instance.Tags),
					}
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return machines, nil
}

// Either protection makes EC2 refuse to terminate the instance, and Auto Scaling ignores both.
const (
	TerminationProtection = "termination"
	StopProtection        = "stop"
)

// Protection is empty for an instance that has none.
func (c *Client) Protection(ctx context.Context, id string) (string, error) {
	for _, name := range []ec2types.InstanceAttributeName{ec2types.InstanceAttributeNameDisableApiTermination, ec2types.InstanceAttributeNameDisableApiStop} {
		switch out, err := c.EC2.DescribeInstanceAttribute(ctx, &ec2.DescribeInstanceAttributeInput{InstanceId: &id, Attribute: name}); {
		case wait.HasAWSCode(err, "InvalidInstanceID.NotFound"):
			return "", nil
		case err != nil:
			return "", fmt.Errorf("read the protection of %s: %w", id, err)
		case out.DisableApiTermination != nil && aws.ToBool(out.DisableApiTermination.Value):
			return TerminationProtection, nil
		case out.DisableApiStop != nil && aws.ToBool(out.DisableApiStop.Value):
			return StopProtection, nil
		}
	}
	return "", nil
}

// Detach takes an instance out of its group, which launches another in its place. It is
// tagged first, since afterwards nothing else says whose it is.
func (c *Client) Detach(ctx context.Context, group, id string, tags map[string]string) error {
	marks := []ec2types.Tag{{Key: aws.String(DetachedFromTag), Value: &group}}
	for key, value := range tags {
		if value != "" {
			marks = append(marks, ec2types.Tag{Key: &key, Value: &value})
		}
	}
	if _, err := c.EC2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{id}, Tags: marks}); err != nil {
		return fmt.Errorf("tag instance %s: %w", id, err)
	}
	// Nothing but this call could end the instance afterwards. It is rehearsed only now, since a policy may ask for the tag.
	_, err := c.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{id}, DryRun: aws.Bool(true)})
	if wait.LacksAWSPermission(err) {
		return wait.MissingAction(err)
	}
	_, err = c.AutoScaling.DetachInstances(ctx, &autoscaling.DetachInstancesInput{
		AutoScalingGroupName: &group, InstanceIds: []string{id}, ShouldDecrementDesiredCapacity: aws.Bool(false),
	})
	if err != nil {
		return fmt.Errorf("detach instance %s from group %s: %w", id, group, err)
	}
	return nil
}

// TerminateMember terminates an instance through its group, which launches another.
func (c *Client) TerminateMember(ctx context.Context, id string) error {
	return c.terminateMember(ctx, id, false)
}

// RemoveMember is TerminateMember, and lowers the group's desired capacity by one.
func (c *Client) RemoveMember(ctx context.Context, id string) error {
	return c.terminateMember(ctx, id, true)
}

func (c *Client) terminateMember(ctx context.Context, id string, decrement bool) error {
	_, err := c.AutoScaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &id, ShouldDecrementDesiredCapacity: &decrement,
	})
	if err != nil {
		return fmt.Errorf("terminate instance %s in its group: %w", id, err)
	}
	return nil
}

// TerminateDetached terminates an instance that is in no group.
func (c *Client) TerminateDetached(ctx context.Context, id string) error {
	if _, err := c.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{id}}); err != nil {
		return fmt.Errorf("terminate instance %s: %w", id, err)
	}
	return nil
}

// GroupBusy reports a refusal that a second look at the group may explain or outlast.
func GroupBusy(err error) bool {
	return wait.HasAWSCode(err, "ValidationError", "ScalingActivityInProgress", "ResourceContention")
}

// InstanceRefresh begins what Replacing says of one.
const InstanceRefresh = "instance refresh "

// Replacing names what is already replacing the group's instances, or is "".
func (c *Client) Replacing(ctx context.Context, group Group) (string, error) {
	// The newest comes first, and only one runs at a time.
	refreshes, err := c.AutoScaling.DescribeInstanceRefreshes(ctx, &autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: &group.Name})
	if err != nil {
		return "", fmt.Errorf("describe the instance refreshes of group %s: %w", group.Name, err)
	}
	for _, refresh := range refreshes.InstanceRefreshes {
		if !slices.Contains([]asgtypes.InstanceRefreshStatus{"Successful", "Failed", "Cancelled", "RollbackSuccessful", "RollbackFailed"}, refresh.Status) {
			return InstanceRefresh + aws.ToString(refresh.InstanceRefreshId), nil
		}
	}
	if group.NodeGroup == "" || group.Cluster == "" {
		return "", nil
	}
	managed, err := c.EKS.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: &group.Cluster, NodegroupName: &group.NodeGroup})
	if err != nil {
		return "", fmt.Errorf("describe node group %s: %w", group.NodeGroup, err)
	}
	if status := managed.Nodegroup.Status; status == ekstypes.NodegroupStatusUpdating || status == ekstypes.NodegroupStatusDeleting {
		return fmt.Sprintf("EKS, whose node group %s is %s", group.NodeGroup, status), nil
	}
	return "", nil
}
