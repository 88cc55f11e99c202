package cloud

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

// TargetSet is a target group of instances, by ARN, or a classic load balancer, by name.
type TargetSet struct {
	ID      string
	Classic bool
}

// ControllerTargetSets returns those that a Kubernetes controller fills with nodes, in any cluster of the region.
func (c *Client) ControllerTargetSets(ctx context.Context) ([]TargetSet, error) {
	groups, err := c.controllerTargetGroups(ctx)
	if err != nil {
		return nil, fmt.Errorf("describe target groups: %w", err)
	}
	classic, err := c.controllerClassicBalancers(ctx)
	if err != nil {
		return nil, fmt.Errorf("describe classic load balancers: %w", err)
	}
	return append(groups, classic...), nil
}

func isControllerTag(key *string) bool {
	return slices.Contains([]string{"elbv2.k8s.aws/cluster", "kubernetes.io/service-name"}, aws.ToString(key))
}

func (c *Client) controllerTargetGroups(ctx context.Context) ([]TargetSet, error) {
	var arns []string
	for pages := elbv2.NewDescribeTargetGroupsPaginator(c.ELBv2, &elbv2.DescribeTargetGroupsInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, group := range page.TargetGroups {
			if group.TargetType == elbv2types.TargetTypeEnumInstance {
				arns = append(arns, aws.ToString(group.TargetGroupArn))
			}
		}
	}
	var sets []TargetSet
	for chunk := range slices.Chunk(arns, 20) {
		out, err := c.ELBv2.DescribeTags(ctx, &elbv2.DescribeTagsInput{ResourceArns: chunk})
		if err != nil {
			return nil, err
		}
		for _, tagged := range out.TagDescriptions {
			if slices.ContainsFunc(tagged.Tags, func(tag elbv2types.Tag) bool { return isControllerTag(tag.Key) }) {
				sets = append(sets, TargetSet{ID: aws.ToString(tagged.ResourceArn)})
			}
		}
	}
	return sets, nil
}

func (c *Client) controllerClassicBalancers(ctx context.Context) ([]TargetSet, error) {
	var names []string
	for pages := elb.NewDescribeLoadBalancersPaginator(c.ELB, &elb.DescribeLoadBalancersInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, balancer := range page.LoadBalancerDescriptions {
			names = append(names, aws.ToString(balancer.LoadBalancerName))
		}
	}
	var sets []TargetSet
	for chunk := range slices.Chunk(names, 20) {
		out, err := c.ELB.DescribeTags(ctx, &elb.DescribeTagsInput{LoadBalancerNames: chunk})
		if err != nil {
			return nil, err
		}
		for _, tagged := range out.TagDescriptions {
			if slices.ContainsFunc(tagged.Tags, func(tag elbtypes.Tag) bool { return isControllerTag(tag.Key) }) {
				sets = append(sets, TargetSet{ID: aws.ToString(tagged.LoadBalancerName), Classic: true})
			}
		}
	}
	return sets, nil
}

// Targets returns the instances that are registered or still draining. A set that is gone has none.
func (c *Client) Targets(ctx context.Context, set TargetSet) ([]string, error) {
	var ids []string
	var err error
	if set.Classic {
		var out *elb.DescribeInstanceHealthOutput
		if out, err = c.ELB.DescribeInstanceHealth(ctx, &elb.DescribeInstanceHealthInput{LoadBalancerName: &set.ID}); err == nil {
			for _, state := range out.InstanceStates {
				ids = append(ids, aws.ToString(state.InstanceId))
			}
		}
	} else {
		var out *elbv2.DescribeTargetHealthOutput
		if out, err = c.ELBv2.DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: &set.ID}); err == nil {
			for _, target := range out.TargetHealthDescriptions {
				ids = append(ids, aws.ToString(target.Target.Id))
			}
		}
	}
	if err != nil && !HasCode(err, "TargetGroupNotFound", "LoadBalancerNotFound") {
		return nil, fmt.Errorf("describe the targets of %s: %w", set.ID, err)
	}
	return ids, nil
}
