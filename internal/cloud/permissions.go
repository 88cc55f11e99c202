package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// unusedName stands in for a resource where only the permission matters. IAM cannot limit these reads to a resource.
const unusedName = "kubecycle-permission-check"

type probe func(context.Context) error

// probeOf drops a call's answer.
func probeOf[In, Out, Options any](call func(context.Context, *In, ...func(*Options)) (*Out, error), input *In) probe {
	return func(ctx context.Context) error {
		_, err := call(ctx, input)
		return err
	}
}

// LacksForRolls tries the reads that a roll makes only late, or only for some groups, and names those that are refused.
// AWS has no call that lists the caller's permissions.
func (c *Client) LacksForRolls(ctx context.Context) (wait.Problems, error) {
	name := aws.String(unusedName)
	return refused(ctx, append(c.balancerProbes(),
		probeOf(c.AutoScaling.DescribeInstanceRefreshes, &autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: name}),
		probeOf(c.AutoScaling.DescribeLifecycleHooks, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: name}),
		probeOf(c.AutoScaling.DescribeScalingActivities, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: name}),
		probeOf(c.AutoScaling.DescribeWarmPool, &autoscaling.DescribeWarmPoolInput{AutoScalingGroupName: name}),
		probeOf(c.EC2.DescribeLaunchTemplateVersions, &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateName: name}),
	))
}

// LacksForDrains is LacksForRolls for a drain alone, which reads load balancers.
func (c *Client) LacksForDrains(ctx context.Context) (wait.Problems, error) {
	return refused(ctx, c.balancerProbes())
}

func (c *Client) balancerProbes() []probe {
	return []probe{
		probeOf(c.ELBv2.DescribeLoadBalancers, &elbv2.DescribeLoadBalancersInput{Names: []string{unusedName}}),
		probeOf(c.ELBv2.DescribeTargetGroups, &elbv2.DescribeTargetGroupsInput{Names: []string{unusedName}}),
		probeOf(c.ELB.DescribeTags, &elb.DescribeTagsInput{LoadBalancerNames: []string{unusedName}}),
	}
}

func refused(ctx context.Context, probes []probe) (wait.Problems, error) {
	return wait.Gather(ctx, probes, func(ctx context.Context, try probe) (wait.Problems, error) {
		if err := try(ctx); wait.LacksAWSPermission(err) {
			return wait.Problems{wait.MissingAction(err)}, nil
		}
		return nil, ctx.Err() // any other answer is about the name, or shows again in the roll's own calls
	})
}
