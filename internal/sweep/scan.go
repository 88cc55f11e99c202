package sweep

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// What one call takes at most.
const (
	pageSize       = 1000
	groupMemberIDs = 50
)

type scanner struct {
	*cloud.Client
	Scope
	Inventory
	account string
}

func scan(ctx context.Context, client *cloud.Client, scope Scope) (Inventory, error) {
	s := &scanner{Client: client, Scope: scope}
	// Instances come after interfaces, so that one that is missing cannot be newer than its interface.
	steps := []func(context.Context) error{s.identity, s.interfaces, s.instances, s.securityGroups}
	if scope.Parts&LoadBalancers != 0 && !scope.OrphansOnly {
		steps = append(steps, s.classicBalancers, s.balancers, s.targetGroups)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return Inventory{}, err
		}
	}
	return s.Inventory, nil
}

// managerOf also names another account, whose resources the owner of a shared VPC sees.
func (s *scanner) managerOf(owner *string, operator *ec2types.OperatorResponse, requesterManaged *bool) string {
	switch {
	case aws.ToBool(requesterManaged), operator != nil && aws.ToBool(operator.Managed):
		return "an AWS service"
	case owner != nil && *owner != s.account:
		return "account " + *owner
	}
	return ""
}

func (s *scanner) identity(ctx context.Context) error {
	for _, name := range s.ExtraNames {
		other, err := s.Client.Cluster(ctx, name)
		if err != nil {
			return err
		}
		if other != nil && name != s.Scope.Cluster {
			return wait.Problem{
				Code: "extra_cluster_exists", Object: "The extra cluster name " + name, Cause: "is that of an EKS cluster that exists",
				Remedy: "Take it out of extra_cluster_names.",
			}
		}
	}
	if s.Parts&ClusterGroup != 0 && !s.OrphansOnly {
		cluster, err := s.Client.Cluster(ctx, s.Scope.Cluster)
		if err != nil {
			return err
		}
		s.ClusterExists = cluster != nil
	}
	var err error
	s.account, err = s.Account(ctx)
	return err
}

func (s *scanner) interfaces(ctx context.Context) error {
	input := &ec2.DescribeNetworkInterfacesInput{Filters: cloud.Filter("vpc-id", s.VPC), MaxResults: aws.Int32(pageSize), IncludeManagedResources: aws.Bool(true)}
	return cloud.EachPage(ctx, "the network interfaces of "+s.VPC, ec2.NewDescribeNetworkInterfacesPaginator(s.EC2, input), func(page *ec2.DescribeNetworkInterfacesOutput) {
		for _, eni := range page.NetworkInterfaces {
			r := Resource{
				Kind: Interface, ID: aws.ToString(eni.NetworkInterfaceId), Description: aws.ToString(eni.Description), VPC: aws.ToString(eni.VpcId),
				Tags: cloud.TagsOf(eni.TagSet), State: string(eni.Status), Manager: s.managerOf(eni.OwnerId, eni.Operator, eni.RequesterManaged),
			}
			for _, group := range eni.Groups {
				r.Groups = append(r.Groups, aws.ToString(group.GroupId))
			}
			if a := eni.Attachment; a != nil && a.Status != ec2types.AttachmentStatusDetached {
				r.Attachment = Attachment{
					ID: aws.ToString(a.AttachmentId), Instance: aws.ToString(a.InstanceId), DeleteOnTermination: aws.ToBool(a.DeleteOnTermination),
					Primary: aws.ToInt32(a.DeviceIndex) == 0 && aws.ToInt32(a.NetworkCardIndex) == 0 && a.InstanceId != nil,
				}
			}
			s.Resources = append(s.Resources, r)
		}
	})
}

// instances asks by id for those that the VPC's list lacks: a terminated one is in no VPC, and keeps its tags for an hour.
func (s *scanner) instances(ctx context.Context) error {
	named := sets.New[string]()
	for _, eni := range s.Resources {
		_, instance := interfaceMaker(eni)
		named.Insert(instance, eni.Attachment.Instance)
	}
	describe := func(filters []ec2types.Filter) error {
		input := &ec2.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(pageSize), IncludeManagedResources: aws.Bool(true)}
		return cloud.EachPage(ctx, "instances", ec2.NewDescribeInstancesPaginator(s.EC2, input), func(page *ec2.DescribeInstancesOutput) {
			for _, reservation := range page.Reservations {
				for _, instance := range reservation.Instances {
					named.Delete(aws.ToString(instance.InstanceId))
					s.Resources = append(s.Resources, Resource{
						Kind: Instance, ID: aws.ToString(instance.InstanceId), VPC: aws.ToString(instance.VpcId), Tags: cloud.TagsOf(instance.Tags),
						State: string(instance.State.Name), Manager: s.managerOf(reservation.OwnerId, instance.Operator, nil),
					})
				}
			}
		})
	}
	if err := describe(cloud.Filter("vpc-id", s.VPC)); err != nil {
		return err
	}
	for ids := range slices.Chunk(sets.List(named.Delete("")), cloud.FilterValues) {
		if err := describe(cloud.Filter("instance-id", ids...)); err != nil {
			return err
		}
	}
	return s.memberships(ctx)
}

// memberships finds the candidates that a group still holds: a rollout tags an instance before it detaches it.
func (s *scanner) memberships(ctx context.Context) error {
	var ids []string
	for _, r := range s.Resources {
		if _, part := maker(r); r.Kind == Instance && part&s.Parts != 0 && r.State != "terminated" && s.claimOn(r.Tags).proves() {
			ids = append(ids, r.ID)
		}
	}
	for chunk := range slices.Chunk(ids, groupMemberIDs) {
		pages := autoscaling.NewDescribeAutoScalingInstancesPaginator(s.AutoScaling, &autoscaling.DescribeAutoScalingInstancesInput{InstanceIds: chunk})
		err := cloud.EachPage(ctx, "Auto Scaling instances", pages, func(page *autoscaling.DescribeAutoScalingInstancesOutput) {
			for _, member := range page.AutoScalingInstances {
				if i := slices.IndexFunc(s.Resources, func(r Resource) bool { return r.ID == aws.ToString(member.InstanceId) }); i >= 0 {
					s.Resources[i].Manager = "Auto Scaling group " + aws.ToString(member.AutoScalingGroupName)
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) securityGroups(ctx context.Context) error {
	var referring []string
	input := &ec2.DescribeSecurityGroupsInput{Filters: cloud.Filter("vpc-id", s.VPC), MaxResults: aws.Int32(pageSize)}
	err := cloud.EachPage(ctx, "the security groups of "+s.VPC, ec2.NewDescribeSecurityGroupsPaginator(s.EC2, input), func(page *ec2.DescribeSecurityGroupsOutput) {
		for _, group := range page.SecurityGroups {
			s.Resources = append(s.Resources, Resource{
				Kind: SecurityGroup, ID: aws.ToString(group.GroupId), Name: aws.ToString(group.GroupName), Description: aws.ToString(group.Description),
				VPC: aws.ToString(group.VpcId), Tags: cloud.TagsOf(group.Tags), Manager: s.managerOf(group.OwnerId, nil, nil),
			})
			if slices.ContainsFunc(slices.Concat(group.IpPermissions, group.IpPermissionsEgress), func(p ec2types.IpPermission) bool { return len(p.UserIdGroupPairs) > 0 }) {
				referring = append(referring, aws.ToString(group.GroupId))
			}
		}
	})
	if err != nil || s.Parts&(LoadBalancers|ClusterGroup) == 0 {
		return err
	}
	for ids := range slices.Chunk(referring, cloud.FilterValues) {
		pages := ec2.NewDescribeSecurityGroupRulesPaginator(s.EC2, &ec2.DescribeSecurityGroupRulesInput{Filters: cloud.Filter("group-id", ids...), MaxResults: aws.Int32(pageSize)})
		err := cloud.EachPage(ctx, "security group rules", pages, func(page *ec2.DescribeSecurityGroupRulesOutput) {
			for _, rule := range page.SecurityGroupRules {
				if rule.ReferencedGroupInfo != nil {
					s.Resources = append(s.Resources, Resource{
						Kind: Rule, ID: aws.ToString(rule.SecurityGroupRuleId), Description: aws.ToString(rule.Description), VPC: s.VPC,
						Parent: aws.ToString(rule.GroupId), RefersTo: aws.ToString(rule.ReferencedGroupInfo.GroupId), Egress: aws.ToBool(rule.IsEgress),
					})
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// SurgeInstancesOf returns the instances that a rollout took out of these groups and has not terminated.
func SurgeInstancesOf(ctx context.Context, client *cloud.Client, vpc string, groups []string) ([]string, error) {
	var ids []string
	input := &ec2.DescribeInstancesInput{Filters: append(cloud.Filter("vpc-id", vpc), cloud.Filter("tag-key", cloud.DetachedFromTag)...)}
	err := cloud.EachPage(ctx, "instances", ec2.NewDescribeInstancesPaginator(client.EC2, input), func(page *ec2.DescribeInstancesOutput) {
		for _, reservation := range page.Reservations {
			for _, instance := range reservation.Instances {
				if slices.Contains(groups, cloud.TagsOf(instance.Tags)[cloud.DetachedFromTag]) {
					ids = append(ids, aws.ToString(instance.InstanceId))
				}
			}
		}
	})
	return ids, err
}
