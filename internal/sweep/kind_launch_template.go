package sweep

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
)

// LaunchTemplate is EC2's. Karpenter makes one for each launch, and deletes it once it has been unused for a while.
const LaunchTemplate Kind = "launch template"

const (
	karpenterTemplatePrefix = "karpenter.k8s.aws/"
	nodeClassTag            = "karpenter.k8s.aws/ec2nodeclass"
)

func launchTemplates() kind {
	remove := ec2Change(deleteLaunchTemplate)
	return kind{
		name: LaunchTemplate, parts: NodeClasses, scan: (*scanner).launchTemplates, judge: (*classifier).judgeLaunchTemplate,
		delete: remove.withDryRun(false), dryRun: remove.withDryRun(true), gone: []string{"InvalidLaunchTemplateId.NotFound"},
	}
}

func (s *scanner) launchTemplates(ctx context.Context) error {
	pages := ec2.NewDescribeLaunchTemplatesPaginator(s.client.EC2, &ec2.DescribeLaunchTemplatesInput{
		Filters: []ec2types.Filter{{Name: aws.String("tag-key"), Values: []string{nodeClassTag}}}, MaxResults: aws.Int32(200),
	})
	return cloud.EachPage(ctx, "launch templates", pages, func(page *ec2.DescribeLaunchTemplatesOutput) {
		for _, template := range page.LaunchTemplates {
			s.add(Resource{
				Kind: LaunchTemplate, ID: aws.ToString(template.LaunchTemplateId), Name: aws.ToString(template.LaunchTemplateName),
				VPC: s.VPC, Tags: cloud.TagsOf(template.Tags),
			})
		}
	})
}

// judgeLaunchTemplate has nothing to say of another cluster's, since a launch template lies in no VPC.
func (c *classifier) judgeLaunchTemplate(r Resource) Finding {
	finding := c.byTags(r, "Karpenter", NodeClasses)
	if !hasTag(r, nodeClassTag) || !strings.HasPrefix(r.Name, karpenterTemplatePrefix) || finding.Verdict == Foreign {
		return Finding{}
	}
	return finding
}

func deleteLaunchTemplate(ctx context.Context, client *cloud.Client, f Finding, dryRun *bool) error {
	_, err := client.EC2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: &f.ID, DryRun: dryRun})
	return err
}
