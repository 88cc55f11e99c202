package sweep

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// TargetGroup is that of an application or a network load balancer.
const TargetGroup Kind = "target group"

const noSuchTargetGroup = "TargetGroupNotFound"

// Target is an instance or an address that is registered, and not on its way out.
type Target struct {
	ID string
	// HealthyElsewhere marks an address outside the VPC that passes its health check.
	HealthyElsewhere bool
}

func targetGroups() kind {
	return kind{
		name: TargetGroup, parts: LoadBalancers, scan: (*scanner).targetGroups, judge: (*classifier).judgeTargetGroup,
		dependencies: func(c *classifier, f Finding) []string { return c.describe(c.balancersOf(f.Resource)) },
		delete: func(ctx context.Context, client *cloud.Client, f Finding) error {
			_, err := client.ELBv2.DeleteTargetGroup(ctx, &elbv2.DeleteTargetGroupInput{TargetGroupArn: &f.ID})
			return err
		},
		gone: []string{noSuchTargetGroup},
	}
}

func (s *scanner) targetGroups(ctx context.Context) error {
	balancers, err := s.all(ctx, LoadBalancer)
	if err != nil {
		return err
	}
	own := sets.New[string]()
	for _, balancer := range balancers {
		if s.claimOn(balancer.Tags).proves() {
			own.Insert(balancer.ID)
		}
	}
	var found []Resource
	pages := elbv2.NewDescribeTargetGroupsPaginator(s.client.ELBv2, &elbv2.DescribeTargetGroupsInput{})
	err = cloud.EachPage(ctx, "target groups", pages, func(page *elbv2.DescribeTargetGroupsOutput) {
		for _, group := range page.TargetGroups {
			found = append(found, Resource{
				Kind: TargetGroup, ID: aws.ToString(group.TargetGroupArn), Name: aws.ToString(group.TargetGroupName),
				VPC: aws.ToString(group.VpcId), Type: string(group.TargetType), Balancers: group.LoadBalancerArns,
			})
		}
	})
	if err != nil {
		return err
	}
	for i, group := range found {
		inFront := group.Type == string(elbv2types.TargetTypeEnumAlb) && group.VPC == s.VPC && own.Len() > 0
		if !inFront && !own.HasAny(group.Balancers...) {
			continue
		}
		if found[i].Targets, err = s.targetsOf(ctx, group); err != nil {
			return err
		}
		for _, target := range found[i].Targets {
			if own.Has(target.ID) { // AWS deletes no Application Load Balancer that is a target
				found[i].Uses = append(found[i].Uses, target.ID)
			}
		}
	}
	return s.addTagged(ctx, found, s.client.BalancerTags)
}

func (s *scanner) targetsOf(ctx context.Context, group Resource) (targets []Target, err error) {
	out, err := s.client.ELBv2.DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: &group.ID})
	if wait.HasAWSCode(err, noSuchTargetGroup) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("describe the targets of %s: %w", group, err)
	}
	for _, described := range out.TargetHealthDescriptions {
		var state elbv2types.TargetHealthStateEnum
		if described.TargetHealth != nil {
			state = described.TargetHealth.State
		}
		if state != elbv2types.TargetHealthStateEnumDraining && state != elbv2types.TargetHealthStateEnumUnhealthyDraining {
			targets = append(targets, Target{
				ID:               aws.ToString(described.Target.Id),
				HealthyElsewhere: state == elbv2types.TargetHealthStateEnumHealthy && aws.ToString(described.Target.AvailabilityZone) == "all",
			})
		}
	}
	return targets, nil
}

func (c *classifier) balancersOf(group Resource) (balancers []Resource) {
	for _, id := range group.Balancers {
		if balancer, exists := c.byID[id]; exists {
			balancers = append(balancers, balancer)
		}
	}
	return balancers
}

func (c *classifier) judgeTargetGroup(r Resource) Finding {
	finding := c.byTags(r, balancerMaker(r), LoadBalancers)
	if finding.Verdict == Foreign {
		if slices.ContainsFunc(r.Uses, c.isDoomed) {
			return finding
		}
		return Finding{} // it holds nothing
	}
	for _, balancer := range c.balancersOf(r) {
		if !c.isDoomed(balancer.ID) {
			return foreign(r, balancer.String()+", which is not the cluster's, forwards to it")
		}
	}
	return finding
}

// othersServedBy names the other clusters that have a living target behind a load balancer.
func (c *classifier) othersServedBy(balancer Resource) string {
	targets := slices.Clone(balancer.Targets)
	for _, r := range c.Resources {
		if slices.Contains(r.Balancers, balancer.ID) {
			targets = append(targets, r.Targets...)
		}
	}
	others := sets.New[string]()
	for _, target := range targets {
		holder := c.holderOf(target)
		living := holder.State == "running" || holder.State == "in-use" && !c.isGone(holder.Attachment.Instance)
		if cluster := c.otherClusterOf(holder); living && cluster != "" {
			others.Insert("cluster " + cluster)
		} else if _, err := netip.ParseAddr(target.ID); err == nil && target.HealthyElsewhere && !c.Hybrid {
			others.Insert(target.ID + " outside the VPC")
		}
	}
	return wait.Names(sets.List(others))
}

// holderOf returns a target's instance, or the interface that has its address.
func (c *classifier) holderOf(target Target) Resource {
	address, err := netip.ParseAddr(target.ID)
	if err != nil {
		return c.byID[target.ID]
	}
	if c.byAddress == nil {
		c.byAddress = map[netip.Prefix]string{}
		for _, r := range c.Resources {
			for _, prefix := range r.Addresses {
				c.byAddress[prefix] = r.ID
			}
		}
	}
	for bits := address.BitLen(); bits > 0; bits-- {
		if id, held := c.byAddress[netip.PrefixFrom(address, bits).Masked()]; held {
			return c.byID[id]
		}
	}
	return Resource{}
}
