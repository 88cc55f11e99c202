package awsproxy

import (
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/beevik/etree"
)

// balancers gives a load balancer interfaces that outlive it, and honours what protects it.
func (p *Proxy) balancers(call *Call, next Handler) Reply {
	switch call.Action {
	case "CreateLoadBalancer":
		return p.createBalancer(call, next)
	case "DeleteLoadBalancer":
		return p.deleteBalancer(call, next)
	case "DescribeTags":
		if len(call.list("ResourceArns.member.%d"))+len(call.list("LoadBalancerNames.member.%d")) > 20 {
			return call.Fail(http.StatusBadRequest, "ValidationError", "Cannot describe more than 20 resources at a time")
		}
	}
	return next(call)
}

// interfaceDescription takes a classic load balancer's name, or another's ARN.
func interfaceDescription(balancer string) string {
	if _, name, isARN := strings.Cut(balancer, ":loadbalancer/"); isARN {
		return "ELB " + name
	}
	return "ELB " + balancer
}

func (p *Proxy) createBalancer(call *Call, next Handler) Reply {
	reply := next(call)
	if reply.Status != http.StatusOK {
		return reply
	}
	document := etree.NewDocument()
	if err := document.ReadFromBytes(reply.Body); err != nil {
		return call.Broken(err)
	}
	balancer := call.Form.Get("LoadBalancerName")
	if arn := document.FindElement("//LoadBalancerArn"); arn != nil {
		balancer = arn.Text()
	}
	for _, subnet := range call.list("Subnets.member.%d") {
		vpc, err := p.vpcOf(call.Request.Context(), subnet)
		if err != nil {
			return call.Broken(err)
		}
		p.Interfaces.Put(Interface{
			Description: interfaceDescription(balancer), VPC: vpc, Subnet: subnet, Groups: call.list("SecurityGroups.member.%d"), Service: "amazon-elb", DeviceIndex: 1,
		})
	}
	return reply
}

func (p *Proxy) deleteBalancer(call *Call, next Handler) Reply {
	arn := call.Form.Get("LoadBalancerArn")
	if arn != "" {
		if refusal, refused := p.protection(call, arn); refused {
			return refusal
		}
	}
	reply := next(call)
	if reply.Status == http.StatusOK {
		description := interfaceDescription(arn + call.Form.Get("LoadBalancerName"))
		p.Interfaces.release(Linger, func(eni *Interface) bool { return eni.Description == description })
	}
	return reply
}

func (p *Proxy) protection(call *Call, arn string) (Reply, bool) {
	ctx := call.Request.Context()
	// A load balancer that is gone has no attributes, and deleting it again succeeds.
	if attributes, err := p.Moto.ELBv2.DescribeLoadBalancerAttributes(ctx, &elbv2.DescribeLoadBalancerAttributesInput{LoadBalancerArn: &arn}); err == nil {
		for _, attribute := range attributes.Attributes {
			if *attribute.Key == "deletion_protection.enabled" && aws.ToString(attribute.Value) == "true" {
				return call.Fail(http.StatusBadRequest, "OperationNotPermitted", "Load balancer '"+arn+"' cannot be deleted because deletion protection is enabled"), true
			}
		}
	}
	services, err := p.Moto.EC2.DescribeVpcEndpointServiceConfigurations(ctx, &ec2.DescribeVpcEndpointServiceConfigurationsInput{})
	if err != nil {
		return call.Broken(err), true
	}
	return call.usedByAService(arn),
		slices.ContainsFunc(services.ServiceConfigurations, func(service ec2types.ServiceConfiguration) bool {
			return slices.Contains(service.NetworkLoadBalancerArns, arn)
		})
}

func (c *Call) usedByAService(arn string) Reply {
	return c.Fail(http.StatusBadRequest, "ResourceInUse", "Load balancer '"+arn+"' cannot be deleted because it is currently associated with another service")
}
