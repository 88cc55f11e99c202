package cloud

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// Activity is a scaling activity, with AWS's own words for its outcome.
type Activity struct{ ID, Message string }

// FailedLaunch returns the group's latest activity if that is a launch that failed. The detachment or termination that
// calls for a launch is an activity too, so a failure from before it is never the latest.
func (c *Client) FailedLaunch(ctx context.Context, group string) (Activity, error) {
	out, err := c.AutoScaling.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &group})
	if err != nil {
		return Activity{}, fmt.Errorf("describe the scaling activities of group %s: %w", group, err)
	}
	if len(out.Activities) == 0 {
		return Activity{}, nil
	}
	// AWS lists those in progress first, however old.
	latest := slices.MaxFunc(out.Activities, func(a, b asgtypes.Activity) int { return aws.ToTime(a.StartTime).Compare(aws.ToTime(b.StartTime)) })
	failed := latest.StatusCode == asgtypes.ScalingActivityStatusCodeFailed || latest.StatusCode == asgtypes.ScalingActivityStatusCodeCancelled
	if !failed || !strings.HasPrefix(aws.ToString(latest.Description), "Launching") {
		return Activity{}, nil
	}
	return Activity{ID: aws.ToString(latest.ActivityId), Message: aws.ToString(latest.StatusMessage)}, nil
}

// WarmInstances returns those of the group's warm pool that it may still put in service.
func (c *Client) WarmInstances(ctx context.Context, group string) (instances []Instance, err error) {
	pages := autoscaling.NewDescribeWarmPoolPaginator(c.AutoScaling, &autoscaling.DescribeWarmPoolInput{AutoScalingGroupName: &group})
	err = EachPage(ctx, "the warm pool of group "+group, pages, func(page *autoscaling.DescribeWarmPoolOutput) {
		for _, instance := range page.Instances {
			if !strings.Contains(string(instance.LifecycleState), "Terminat") {
				instances = append(instances, instanceFrom(instance))
			}
		}
	})
	return instances, err
}

// Hook is a lifecycle hook. With no heartbeat, it holds an instance for Timeout.
type Hook struct {
	Name    string
	Timeout time.Duration
}

// TerminationHooks returns the hooks that hold an instance which the group terminates.
func (c *Client) TerminationHooks(ctx context.Context, group string) (hooks []Hook, _ error) {
	out, err := c.AutoScaling.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &group})
	if err != nil {
		return nil, fmt.Errorf("describe the lifecycle hooks of group %s: %w", group, err)
	}
	for _, hook := range out.LifecycleHooks {
		if aws.ToString(hook.LifecycleTransition) == "autoscaling:EC2_INSTANCE_TERMINATING" {
			hooks = append(hooks, Hook{Name: aws.ToString(hook.LifecycleHookName), Timeout: time.Duration(aws.ToInt32(hook.HeartbeatTimeout)) * time.Second})
		}
	}
	return hooks, nil
}
