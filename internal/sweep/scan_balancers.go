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

// taggedPerCall is how many resources DescribeTags takes.
const taggedPerCall = 20

type tagReader func(ctx context.Context, ids []string) (map[string]map[string]string, error)

func (s *scanner) classicBalancers(ctx context.Context) error {
	var found []Resource
	err := eachPage(ctx, "classic load balancers", elb.NewDescribeLoadBalancersPaginator(s.ELB, &elb.DescribeLoadBalancersInput{}), func(page *elb.DescribeLoadBalancersOutput) {
		for _, balancer := range page.LoadBalancerDescriptions {
			found = append(found, Resource{Kind: ClassicLoadBalancer, ID: aws.ToString(balancer.LoadBalancerName), VPC: aws.ToString(balancer.VPCId), Groups: balancer.SecurityGroups})
		}
	})
	if err != nil {
		return err
	}
	return s.addTagged(ctx, found, s.classicTags)
}

func (s *scanner) balancers(ctx context.Context) error {
	var found []Resource
	err := eachPage(ctx, "load balancers", elbv2.NewDescribeLoadBalancersPaginator(s.ELBv2, &elbv2.DescribeLoadBalancersInput{}), func(page *elbv2.DescribeLoadBalancersOutput) {
		for _, balancer := range page.LoadBalancers {
			found = append(found, Resource{
				Kind: LoadBalancer, ID: aws.ToString(balancer.LoadBalancerArn), Name: aws.ToString(balancer.LoadBalancerName),
				VPC: aws.ToString(balancer.VpcId), Groups: balancer.SecurityGroups,
			})
		}
	})
	if err == nil {
		err = s.addTagged(ctx, found, s.tags)
	}
	if err != nil {
		return err
	}
	return s.protections(ctx)
}

func (s *scanner) targetGroups(ctx context.Context) error {
	var found []Resource
	err := eachPage(ctx, "target groups", elbv2.NewDescribeTargetGroupsPaginator(s.ELBv2, &elbv2.DescribeTargetGroupsInput{}), func(page *elbv2.DescribeTargetGroupsOutput) {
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
	return s.addTagged(ctx, found, s.tags)
}

// addTagged keeps the VPC's resources. One that has just been deleted fails the call for
// its whole batch, which is then asked for one by one.
func (s *scanner) addTagged(ctx context.Context, found []Resource, read tagReader) error {
	for batch := range slices.Chunk(slices.DeleteFunc(found, func(r Resource) bool { return r.VPC != s.VPC }), taggedPerCall) {
		var ids []string
		for _, r := range batch {
			ids = append(ids, r.ID)
		}
		tags, err := read(ctx, ids)
		switch {
		case err == nil:
			for _, r := range batch {
				r.Tags = tags[r.ID]
				s.Resources = append(s.Resources, r)
			}
		case !isNotFound(err):
			return fmt.Errorf("describe the tags of %s: %w", batch[0], err)
		case len(batch) > 1:
			for _, r := range batch {
				if err := s.addTagged(ctx, []Resource{r}, read); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *scanner) tags(ctx context.Context, arns []string) (map[string]map[string]string, error) {
	out, err := s.ELBv2.DescribeTags(ctx, &elbv2.DescribeTagsInput{ResourceArns: arns})
	if err != nil {
		return nil, err
	}
	all := map[string]map[string]string{}
	for _, described := range out.TagDescriptions {
		tags := map[string]string{}
		for _, tag := range described.Tags {
			tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
		}
		all[aws.ToString(described.ResourceArn)] = tags
	}
	return all, nil
}

func (s *scanner) classicTags(ctx context.Context, names []string) (map[string]map[string]string, error) {
	out, err := s.ELB.DescribeTags(ctx, &elb.DescribeTagsInput{LoadBalancerNames: names})
	if err != nil {
		return nil, err
	}
	all := map[string]map[string]string{}
	for _, described := range out.TagDescriptions {
		name := aws.ToString(described.LoadBalancerName)
		all[name] = map[string]string{}
		for _, tag := range described.Tags {
			all[name][aws.ToString(tag.Key)] = aws.ToString(tag.Value)
		}
	}
	return all, nil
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
	return eachPage(ctx, "endpoint services", pages, func(page *ec2.DescribeVpcEndpointServiceConfigurationsOutput) {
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
