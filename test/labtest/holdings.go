package labtest

import (
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
)

// Holdings is all in the account that a cluster can leak, by id, with what a teardown could change of it. It owes nothing to the sweep.
func (c *Cluster) Holdings() map[string]string {
	c.T.Helper()
	ctx, client := c.T.Context(), c.AWS.Inside
	groups, groupsErr := client.EC2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{})
	volumes, volumesErr := client.EC2.DescribeVolumes(ctx, &ec2.DescribeVolumesInput{})
	balancers, balancersErr := client.ELBv2.DescribeLoadBalancers(ctx, &elbv2.DescribeLoadBalancersInput{})
	classic, classicErr := client.ELB.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{})
	targets, targetsErr := client.ELBv2.DescribeTargetGroups(ctx, &elbv2.DescribeTargetGroupsInput{})
	profiles, profilesErr := client.IAM.ListInstanceProfiles(ctx, &iam.ListInstanceProfilesInput{})
	templates, templatesErr := client.EC2.DescribeLaunchTemplates(ctx, &ec2.DescribeLaunchTemplatesInput{})
	c.Must(errors.Join(groupsErr, volumesErr, balancersErr, classicErr, targetsErr, profilesErr, templatesErr))

	held := map[string]string{}
	for _, instance := range c.AWS.Instances.Running() {
		held[instance.ID] = "running"
	}
	for _, eni := range c.AWS.Interfaces.All() {
		held[eni.ID] = fmt.Sprint(eni.Description, " on ", eni.Instance, eni.Trunk, " ", eni.DeleteOnTermination)
	}
	for _, group := range groups.SecurityGroups {
		sources := 0
		for _, rule := range group.IpPermissions {
			sources += len(rule.UserIdGroupPairs)
		}
		held[*group.GroupId] = fmt.Sprint(*group.GroupName, " admits ", sources)
	}
	for _, volume := range volumes.Volumes {
		if len(volume.Tags) > 0 { // moto keeps the root volumes of some instances that have ended
			held[*volume.VolumeId] = fmt.Sprint(*volume.Size, " GiB")
		}
	}
	for _, balancer := range balancers.LoadBalancers {
		held[*balancer.LoadBalancerArn] = *balancer.LoadBalancerName
	}
	for _, balancer := range classic.LoadBalancerDescriptions {
		held[*balancer.LoadBalancerName] = "classic"
	}
	for _, group := range targets.TargetGroups {
		held[*group.TargetGroupArn] = *group.TargetGroupName
	}
	for _, profile := range profiles.InstanceProfiles {
		held[*profile.InstanceProfileName] = fmt.Sprint(len(profile.Roles), " roles")
	}
	for _, template := range templates.LaunchTemplates {
		if strings.HasPrefix(*template.LaunchTemplateName, "karpenter") { // the others are the test's own
			held[*template.LaunchTemplateId] = *template.LaunchTemplateName
		}
	}
	return held
}

// RequireHoldings waits for AWS to catch up, and fails unless the account holds just these.
func (c *Cluster) RequireHoldings(want map[string]string) {
	c.T.Helper()
	c.Must(wait.Sleep(c.T.Context(), awsproxy.Linger))
	require.Equal(c.T, want, c.Holdings())
}
