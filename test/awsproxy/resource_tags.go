package awsproxy

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
)

// tagsOfResources returns those of each resource that a write names. One that cannot be read has none.
func (c *Client) tagsOfResources(call *Call) (all []map[string]string) {
	ctx, form := call.Request.Context(), call.Form
	add := func() map[string]string {
		all = append(all, map[string]string{})
		return all[len(all)-1]
	}
	// A group's tags are on its instances too.
	ids := slices.Concat(call.list("InstanceId.%d"), call.list("ResourceId.%d"), []string{form.Get("InstanceId"), form.Get("VolumeId"), form.Get("GroupId")})
	for _, id := range slices.DeleteFunc(ids, func(id string) bool { return id == "" }) {
		tags := add()
		if out, err := c.EC2.DescribeTags(ctx, &ec2.DescribeTagsInput{Filters: []ec2types.Filter{{Name: new("resource-id"), Values: []string{id}}}}); err == nil {
			for _, tag := range out.Tags {
				tags[*tag.Key] = aws.ToString(tag.Value)
			}
		}
	}
	if name := form.Get("AutoScalingGroupName"); name != "" {
		tags := add()
		out, err := c.AutoScaling.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
		if err == nil && len(out.AutoScalingGroups) > 0 {
			for _, tag := range out.AutoScalingGroups[0].Tags {
				tags[*tag.Key] = aws.ToString(tag.Value)
			}
		}
	}
	if arn := form.Get("LoadBalancerArn") + form.Get("TargetGroupArn"); arn != "" {
		tags := add()
		if out, err := c.ELBv2.DescribeTags(ctx, &elbv2.DescribeTagsInput{ResourceArns: []string{arn}}); err == nil {
			for _, tag := range out.TagDescriptions[0].Tags {
				tags[*tag.Key] = aws.ToString(tag.Value)
			}
		}
	}
	if name := form.Get("InstanceProfileName"); name != "" {
		tags := add()
		if out, err := c.IAM.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name}); err == nil {
			for _, tag := range out.InstanceProfile.Tags {
				tags[*tag.Key] = aws.ToString(tag.Value)
			}
		}
	}
	return all
}
