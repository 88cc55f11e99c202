package sweep

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
)

func (s *scanner) classicBalancers(ctx context.Context) error {
	var found []Resource
	err := cloud.EachPage(ctx, "classic load balancers", elb.NewDescribeLoadBalancersPaginator(s.ELB, &elb.DescribeLoadBalancersInput{}), func(page *elb.DescribeLoadBalancersOutput) {
		for _, balancer := range page.LoadBalancerDescriptions {
			found = append(found, Resource{Kind: ClassicLoadBalancer, ID: aws.ToString(balancer.LoadBalancerName), VPC: aws.ToString(balancer.VPCId), Groups: balancer.SecurityGroups})
		}
	})
	if err != nil {
		return err
	}
	return s.addTagged(ctx, found, s.ClassicTags)
}

func (s *scanner) balancers(ctx context.Context) error {
	var found []Resource
	err := cloud.EachPage(ctx, "load balancers", elbv2.NewDescribeLoadBalancersPaginator(s.ELBv2, &elbv2.DescribeLoadBalancersInput{}), func(page *elbv2.DescribeLoadBalancersOutput) {
		for _, balancer := range page.LoadBalancers {
			found = append(found, Resource{
				Kind: LoadBalancer, ID: aws.ToString(balancer.LoadBalancerArn), Name: aws.ToString(balancer.LoadBalancerName),
				VPC: aws.ToString(balancer.VpcId), Groups: balancer.SecurityGroups,
			})
		}
	})
	if err == nil {
		err = s.addTagged(ctx, found, s.BalancerTags)
	}
	if err != nil {
		return err
	}
	return s.protections(ctx)
}

func (s *scanner) targetGroups(ctx context.Context) error {
	var found []Resource
	err := cloud.EachPage(ctx, "target groups", elbv2.NewDescribeTargetGroupsPaginator(s.ELBv2, &elbv2.DescribeTargetGroupsInput{}), func(page *elbv2.DescribeTargetGroupsOutput) {
		for _, group := range page.TargetGroups {
			found = append(found, Resource{
				Kind: TargetGroup, ID: aws.ToString(group.TargetGroupArn), Name: aws.ToString(group.TargetGroupName),
				VPC: aws.ToString(group.VpcId), Balancers: group.LoadBalancerArns,
			})
		}
	})
	if err != nil {
		return err
	}
	return s.addTagged(ctx, found, s.BalancerTags)
}

// addTagged keeps the VPC's resources that still exist.
func (s *scanner) addTagged(ctx context.Context, found []Resource, read func(context.Context, []string) (cloud.TagSets, error)) error {
	found = slices.DeleteFunc(found, func(r Resource) bool { return r.VPC != s.VPC })
	ids := make([]string, len(found))
	for i, r := range found {
		ids[i] = r.ID
	}
	tags, err := read(ctx, ids)
	for _, r := range found {
		if r.Tags = tags[r.ID]; r.Tags != nil {
			s.Resources = append(s.Resources, r)
		}
	}
	return err
}

// protections reads what would refuse the deletion of each of the cluster's load balancers.
func (s *scanner) protections(ctx context.Context) error {
	candidates := map[string]*Resource{}
	for i, r := range s.Resources {
		if r.Kind != LoadBalancer || !s.claimOn(r.Tags).proves() {
			continue
		}
		candidates[r.ID] = &s.Resources[i]
		out, err := s.ELBv2.DescribeLoadBalancerAttributes(ctx, &elbv2.DescribeLoadBalancerAttributesInput{LoadBalancerArn: &r.ID})
		if isNotFound(err) {
			continue
		}
		if err != nil {
			return fmt.Errorf("describe the attributes of %s: %w", r, err)
		}
		for _, attribute := range out.Attributes {
			if aws.ToString(attribute.Key) == "deletion_protection.enabled" && aws.ToString(attribute.Value) == "true" {
				s.Resources[i].Protection = "has deletion protection"
			}
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	pages := ec2.NewDescribeVpcEndpointServiceConfigurationsPaginator(s.EC2, &ec2.DescribeVpcEndpointServiceConfigurationsInput{})
	return cloud.EachPage(ctx, "endpoint services", pages, func(page *ec2.DescribeVpcEndpointServiceConfigurationsOutput) {
		for _, service := range page.ServiceConfigurations {
			for _, arn := range service.NetworkLoadBalancerArns {
				if balancer := candidates[arn]; balancer != nil {
					balancer.Protection = "backs the PrivateLink endpoint service " + aws.ToString(service.ServiceId)
				}
			}
		}
	})
}

func isNotFound(err error) bool {
	return cloud.HasCode(err, "LoadBalancerNotFound", "TargetGroupNotFound", "InvalidNetworkInterfaceID.NotFound", "InvalidAttachmentID.NotFound",
		"InvalidGroup.NotFound", "InvalidInstanceID.NotFound", "InvalidSecurityGroupRuleId.NotFound", "InvalidPermission.NotFound")
}
