package sweep

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// LoadBalancer is an application or a network load balancer.
const LoadBalancer Kind = "load balancer"

const noSuchBalancer = "LoadBalancerNotFound"

func loadBalancers() kind {
	return kind{
		name: LoadBalancer, parts: LoadBalancers, scan: (*scanner).loadBalancers, judge: (*classifier).judgeBalancer,
		dependencies: func(c *classifier, f Finding) []string { return c.describe(c.users[f.ID]) },
		delete: func(ctx context.Context, client *cloud.Client, f Finding) error {
			_, err := client.ELBv2.DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: &f.ID})
			return err
		},
		gone: []string{noSuchBalancer},
	}
}

func (s *scanner) loadBalancers(ctx context.Context) error {
	var found []Resource
	pages := elbv2.NewDescribeLoadBalancersPaginator(s.client.ELBv2, &elbv2.DescribeLoadBalancersInput{})
	err := cloud.EachPage(ctx, "load balancers", pages, func(page *elbv2.DescribeLoadBalancersOutput) {
		for _, balancer := range page.LoadBalancers {
			found = append(found, Resource{
				Kind: LoadBalancer, ID: aws.ToString(balancer.LoadBalancerArn), Name: aws.ToString(balancer.LoadBalancerName),
				VPC: aws.ToString(balancer.VpcId), Type: string(balancer.Type), Uses: balancer.SecurityGroups,
			})
		}
	})
	if err == nil {
		err = s.addTagged(ctx, found, s.client.BalancerTags)
	}
	if err != nil {
		return err
	}
	return s.protections(ctx)
}

// protections reads what would refuse the deletion of each of the cluster's load balancers.
func (s *scanner) protections(ctx context.Context) error {
	candidates := map[string]*Resource{}
	for i, r := range s.Resources {
		if r.Kind != LoadBalancer || !s.claimOn(r.Tags).proves() {
			continue
		}
		candidates[r.ID] = &s.Resources[i]
		out, err := s.client.ELBv2.DescribeLoadBalancerAttributes(ctx, &elbv2.DescribeLoadBalancerAttributesInput{LoadBalancerArn: &r.ID})
		if wait.HasAWSCode(err, noSuchBalancer) {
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
	pages := ec2.NewDescribeVpcEndpointServiceConfigurationsPaginator(s.client.EC2, &ec2.DescribeVpcEndpointServiceConfigurationsInput{})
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

// balancerMaker names the controller whose fingerprint a load balancer or a target group has.
func balancerMaker(r Resource) string {
	if maker := stackMaker(r); maker != "" || !hasTag(r, "kubernetes.io/service-name") {
		return maker
	}
	return cloudController
}

const (
	balancerController = "the AWS Load Balancer Controller"
	cloudController    = "the cloud controller"
)

// stackMaker knows the controllers that put the same tags on a load balancer's security groups too.
func stackMaker(r Resource) string {
	switch {
	case hasTag(r, "elbv2.k8s.aws/cluster", "ingress.k8s.aws/cluster") &&
		hasTag(r, "ingress.k8s.aws/stack", "service.k8s.aws/stack", "gateway.k8s.aws.alb/stack", "gateway.k8s.aws.nlb/stack"):
		return balancerController
	case hasTag(r, "ingress.eks.amazonaws.com/stack", "service.eks.amazonaws.com/stack"):
		return autoMode
	}
	return ""
}

// judgeBalancer is for classic load balancers too.
func (c *classifier) judgeBalancer(r Resource) Finding {
	finding := c.byTags(r, balancerMaker(r), LoadBalancers)
	if finding.Verdict == Foreign {
		return finding
	}
	if r.Protection != "" {
		finding.Verdict = Protected
	} else if others := c.othersServedBy(r); others != "" && !slices.Contains(c.SharedBalancers, r.ID) && !slices.Contains(c.SharedBalancers, r.Name) {
		finding.Verdict, finding.Protection = Shared, "also serves "+others
	}
	return finding
}
