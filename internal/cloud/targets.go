package cloud

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Target is an instance or an address behind a load balancer. Its state is in the words of a target group.
type Target = struct {
	State, Reason string
	Port          int32
}

// ServiceTargetSets gives the target groups, by ARN, and the classic load balancers, by name, that AWS's cloud controller
// manager fills with nodes. They go by the namespace/name of their Service, in any cluster of the region.
func (c *Client) ServiceTargetSets(ctx context.Context) (map[string][]string, error) {
	var arns, names []string
	groupPages := elbv2.NewDescribeTargetGroupsPaginator(c.ELBv2, &elbv2.DescribeTargetGroupsInput{})
	err := EachPage(ctx, "target groups", groupPages, func(page *elbv2.DescribeTargetGroupsOutput) {
		for _, group := range page.TargetGroups {
			if group.TargetType == elbv2types.TargetTypeEnumInstance {
				arns = append(arns, aws.ToString(group.TargetGroupArn))
			}
		}
	})
	if err != nil {
		return nil, err
	}
	classicPages := elb.NewDescribeLoadBalancersPaginator(c.ELB, &elb.DescribeLoadBalancersInput{})
	err = EachPage(ctx, "classic load balancers", classicPages, func(page *elb.DescribeLoadBalancersOutput) {
		for _, balancer := range page.LoadBalancerDescriptions {
			names = append(names, aws.ToString(balancer.LoadBalancerName))
		}
	})
	if err != nil {
		return nil, err
	}
	groups, err := c.BalancerTags(ctx, arns)
	if err != nil {
		return nil, err
	}
	classic, err := c.ClassicTags(ctx, names)
	byService := map[string][]string{}
	for _, tagged := range []TagSets{groups, classic} {
		for _, id := range slices.Sorted(maps.Keys(tagged)) {
			service := tagged[id]["kubernetes.io/service-name"]
			byService[service] = append(byService[service], id)
		}
	}
	return byService, err
}

// GroupTargetSets is ServiceTargetSets for those that an Auto Scaling group fills itself.
func (c *Client) GroupTargetSets(ctx context.Context, name string) ([]string, error) {
	groups, err := c.Groups(ctx, name)
	if len(groups) == 0 {
		return nil, err
	}
	return groups[0].TargetSets, nil
}

// Targets returns those that are registered or still draining, by instance or address. It is nil for a set that is gone.
func (c *Client) Targets(ctx context.Context, set string) (map[string]Target, error) {
	read := c.classicTargets
	if arn.IsARN(set) {
		read = c.groupTargets
	}
	targets, err := read(ctx, set)
	if err != nil && !wait.HasAWSCode(err, "TargetGroupNotFound", "LoadBalancerNotFound") {
		return nil, fmt.Errorf("describe the targets of %s: %w", set, err)
	}
	return targets, nil
}

func (c *Client) groupTargets(ctx context.Context, group string) (map[string]Target, error) {
	out, err := c.ELBv2.DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: &group})
	if err != nil {
		return nil, err
	}
	targets := map[string]Target{}
	for _, each := range out.TargetHealthDescriptions {
		id, health := aws.ToString(each.Target.Id), each.TargetHealth
		if health == nil || targets[id].State == string(elbv2types.TargetHealthStateEnumHealthy) { // on another port
			continue
		}
		target := Target{State: string(health.State), Reason: aws.ToString(health.Description), Port: aws.ToInt32(each.Target.Port)}
		switch {
		case health.State == elbv2types.TargetHealthStateEnumUnhealthyDraining:
			target.State = string(elbv2types.TargetHealthStateEnumDraining)
		case health.Reason == elbv2types.TargetHealthReasonEnumHealthCheckDisabled:
			target.State = string(elbv2types.TargetHealthStateEnumHealthy)
		}
		targets[id] = target
	}
	return targets, nil
}

func (c *Client) classicTargets(ctx context.Context, name string) (map[string]Target, error) {
	out, err := c.ELB.DescribeInstanceHealth(ctx, &elb.DescribeInstanceHealthInput{LoadBalancerName: &name})
	if err != nil {
		return nil, err
	}
	targets := map[string]Target{}
	for _, each := range out.InstanceStates {
		state, reason := elbv2types.TargetHealthStateEnumUnhealthy, aws.ToString(each.Description)
		switch {
		case strings.Contains(reason, "deregistration currently in progress"): // only the words tell
			state = elbv2types.TargetHealthStateEnumDraining
		case aws.ToString(each.State) == "InService":
			state = elbv2types.TargetHealthStateEnumHealthy
		}
		targets[aws.ToString(each.InstanceId)] = Target{State: string(state), Reason: reason}
	}
	return targets, nil
}
