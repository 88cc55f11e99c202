package sweep

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/apigateway"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
)

// VPCLink is that of a REST API, which holds a network load balancer and has no interface. That of an HTTP API shows as its interfaces.
const VPCLink Kind = "VPC link"

func vpcLinks() kind {
	return kind{
		name: VPCLink, parts: LoadBalancers, scan: (*scanner).vpcLinks,
		label: func(r Resource) string { return r.ID + " (" + r.Name + ")" },
		judge: func(c *classifier, r Resource) Finding {
			if !slices.ContainsFunc(r.Uses, c.isDoomed) {
				return Finding{}
			}
			return foreign(r, r.Manager+" manages it")
		},
	}
}

func (s *scanner) vpcLinks(ctx context.Context) error {
	balancers, err := s.all(ctx, LoadBalancer)
	if err != nil || !slices.ContainsFunc(balancers, func(r Resource) bool { return r.Type == "network" && s.claimOn(r.Tags).proves() }) {
		return err
	}
	pages := apigateway.NewGetVpcLinksPaginator(s.client.APIGateway, &apigateway.GetVpcLinksInput{})
	return cloud.EachPage(ctx, "VPC links", pages, func(page *apigateway.GetVpcLinksOutput) {
		for _, link := range page.Items {
			s.add(Resource{
				Kind: VPCLink, ID: aws.ToString(link.Id), Name: aws.ToString(link.Name), VPC: s.VPC, Manager: "API Gateway", Uses: link.TargetArns,
			})
		}
	})
}
