package cloud

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// TargetSet is a target group of instances, by ARN, or a classic load balancer, by name.
type TargetSet struct {
	ID      string
	Classic bool
}

// ControllerTargetSets returns those that a Kubernetes controller fills with nodes, in any cluster of the region.
func (c *Client) ControllerTargetSets(ctx context.Context) ([]TargetSet, error) {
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
	return append(ofControllers(groups, false), ofControllers(classic, true)...), err
}

func ofControllers(tagged TagSets, classic bool) []TargetSet {
	var sets []TargetSet
	for _, id := range slices.Sorted(maps.Keys(tagged)) {
		if tags := tagged[id]; tags["elbv2.k8s.aws/cluster"] != "" || tags["kubernetes.io/service-name"] != "" {
			sets = append(sets, TargetSet{ID: id, Classic: classic})
		}
	}
	return sets
}

// Targets says of each instance that is registered or still draining whether it is healthy. A set that is gone has none.
func (c *Client) Targets(ctx context.Context, set TargetSet) (map[string]bool, error) {
	healthy := map[string]bool{}
	var err error
	if set.Classic {
		var out *elb.DescribeInstanceHealthOutput
		if out, err = c.ELB.DescribeInstanceHealth(ctx, &elb.DescribeInstanceHealthInput{LoadBalancerName: &set.ID}); err == nil {
			for _, state := range out.InstanceStates {
				healthy[aws.ToString(state.InstanceId)] = aws.ToString(state.State) == "InService"
			}
		}
	} else {
		var out *elbv2.DescribeTargetHealthOutput
		if out, err = c.ELBv2.DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: &set.ID}); err == nil {
			for _, target := range out.TargetHealthDescriptions {
				id := aws.ToString(target.Target.Id)
				healthy[id] = healthy[id] || target.TargetHealth != nil && target.TargetHealth.State == elbv2types.TargetHealthStateEnumHealthy
			}
		}
	}
	if err != nil && !wait.HasAWSCode(err, "TargetGroupNotFound", "LoadBalancerNotFound") {
		return nil, fmt.Errorf("describe the targets of %s: %w", set.ID, err)
	}
	return healthy, nil
}
