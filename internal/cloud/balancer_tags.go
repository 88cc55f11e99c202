package cloud

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// taggedPerCall is how many resources DescribeTags takes.
const taggedPerCall = 20

// TagSets holds tags by resource. A resource that is gone has no entry.
type TagSets map[string]map[string]string

// BalancerTags reads those of load balancers and target groups, by ARN.
func (c *Client) BalancerTags(ctx context.Context, arns []string) (TagSets, error) {
	all := TagSets{}
	return all, inBatches(arns, taggedPerCall, func(batch []string) error {
		out, err := c.ELBv2.DescribeTags(ctx, &elbv2.DescribeTagsInput{ResourceArns: batch})
		if err != nil {
			return err
		}
		for _, arn := range batch {
			all[arn] = map[string]string{}
		}
		for _, described := range out.TagDescriptions {
			for _, tag := range described.Tags {
				all[aws.ToString(described.ResourceArn)][aws.ToString(tag.Key)] = aws.ToString(tag.Value)
			}
		}
		return nil
	})
}

// ClassicTags reads those of classic load balancers, by name.
func (c *Client) ClassicTags(ctx context.Context, names []string) (TagSets, error) {
	all := TagSets{}
	return all, inBatches(names, taggedPerCall, func(batch []string) error {
		out, err := c.ELB.DescribeTags(ctx, &elb.DescribeTagsInput{LoadBalancerNames: batch})
		if err != nil {
			return err
		}
		for _, name := range batch {
			all[name] = map[string]string{}
		}
		for _, described := range out.TagDescriptions {
			for _, tag := range described.Tags {
				all[aws.ToString(described.LoadBalancerName)][aws.ToString(tag.Key)] = aws.ToString(tag.Value)
			}
		}
		return nil
	})
}

// inBatches goes one by one through a batch in which something has just been deleted, since that fails the whole call.
func inBatches(ids []string, size int, read func(batch []string) error) error {
	for batch := range slices.Chunk(ids, size) {
		switch err := read(batch); {
		case err == nil:
		case !wait.HasAWSCode(err, "LoadBalancerNotFound", "TargetGroupNotFound"):
			return fmt.Errorf("describe the tags of %s: %w", batch[0], err)
		case len(batch) > 1:
			if err := inBatches(batch, 1, read); err != nil {
				return err
			}
		}
	}
	return nil
}
