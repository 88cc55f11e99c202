package cloud

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Template is a launch template version, or a launch configuration, which has only a name.
type Template struct {
	ID      string `json:"id,omitempty"`
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
}

func (t Template) String() string {
	if t.ID == "" {
		return "launch configuration " + t.Name
	}
	return "launch template " + t.Name + " version " + t.Version
}

// Is needs both versions resolved.
func (t Template) Is(other Template) bool {
	return t.ID == other.ID && t.Version == other.Version && (t.ID != "" || t.Name == other.Name)
}

func templateFrom(spec *asgtypes.LaunchTemplateSpecification, launchConfiguration *string) Template {
	if spec == nil {
		return Template{Name: aws.ToString(launchConfiguration)}
	}
	return Template{ID: aws.ToString(spec.LaunchTemplateId), Name: aws.ToString(spec.LaunchTemplateName), Version: aws.ToString(spec.Version)}
}

// ResolveVersions replaces $Latest and $Default in the group's templates with the versions they mean now.
func (c *Client) ResolveVersions(ctx context.Context, group *Group) error {
	for i, template := range group.Templates {
		if _, err := strconv.Atoi(template.Version); template.ID == "" || err == nil {
			continue
		}
		out, err := c.EC2.DescribeLaunchTemplates(ctx, &ec2.DescribeLaunchTemplatesInput{LaunchTemplateIds: []string{template.ID}})
		if err != nil {
			return fmt.Errorf("describe launch template %s of group %s: %w", template.ID, group.Name, err)
		}
		for _, found := range out.LaunchTemplates {
			version := found.DefaultVersionNumber
			if template.Version == "$Latest" {
				version = found.LatestVersionNumber
			}
			group.Templates[i].Version = strconv.FormatInt(aws.ToInt64(version), 10)
		}
	}
	return nil
}

// SameLaunchData compares two versions of launch templates. One that has been deleted equals no other.
func (c *Client) SameLaunchData(ctx context.Context, a, b Template) (bool, error) {
	first, err := c.launchDataOf(ctx, a)
	if err != nil || first.digest == "" {
		return false, err
	}
	second, err := c.launchDataOf(ctx, b)
	return first.digest == second.digest, err
}

// ParameterImage is Image for a template that names a Systems Manager parameter, and empty for any other.
func (c *Client) ParameterImage(ctx context.Context, template Template) (string, error) {
	if template.ID == "" {
		return "", nil
	}
	if data, err := c.launchDataOf(ctx, template); err != nil || !data.namesParameter {
		return "", err
	}
	return c.Image(ctx, template)
}

// launchData holds no more than a digest, since user data may hold credentials.
type launchData struct {
	digest         string
	namesParameter bool
}

func (c *Client) launchDataOf(ctx context.Context, template Template) (found launchData, _ error) {
	if known, ok := c.launchData.Load(template); ok {
		found, _ = known.(launchData)
		return found, nil
	}
	data, err := c.describeVersion(ctx, template, false)
	if err != nil {
		return found, err
	}
	if data != nil {
		text, err := json.Marshal(inOrder(data))
		if err != nil {
			return found, fmt.Errorf("compare %s: %w", template, err)
		}
		found = launchData{fmt.Sprintf("%x", sha256.Sum256(text)), strings.HasPrefix(aws.ToString(data.ImageId), "resolve:ssm:")}
	}
	c.launchData.Store(template, found)
	return found, nil
}

// inOrder sorts the lists that Terraform makes of maps and sets, in an order of its own each time.
func inOrder(data *ec2types.ResponseLaunchTemplateData) *ec2types.ResponseLaunchTemplateData {
	slices.Sort(data.SecurityGroupIds)
	slices.Sort(data.SecurityGroups)
	for _, attachment := range data.NetworkInterfaces {
		slices.Sort(attachment.Groups)
	}
	slices.SortFunc(data.TagSpecifications, func(a, b ec2types.LaunchTemplateTagSpecification) int {
		return cmp.Compare(a.ResourceType, b.ResourceType)
	})
	for _, specification := range data.TagSpecifications {
		slices.SortFunc(specification.Tags, func(a, b ec2types.Tag) int { return cmp.Compare(aws.ToString(a.Key), aws.ToString(b.Key)) })
	}
	return data
}

// describeVersion returns nil for a version that has been deleted.
func (c *Client) describeVersion(ctx context.Context, template Template, resolveAlias bool) (*ec2types.ResponseLaunchTemplateData, error) {
	out, err := c.EC2.DescribeLaunchTemplateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{
		LaunchTemplateId: &template.ID, Versions: []string{template.Version}, ResolveAlias: &resolveAlias,
	})
	switch {
	case wait.HasAWSCode(err, "InvalidLaunchTemplateId.VersionNotFound", "InvalidLaunchTemplateId.NotFound"), err == nil && len(out.LaunchTemplateVersions) == 0:
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("describe %s: %w", template, err)
	}
	return out.LaunchTemplateVersions[0].LaunchTemplateData, nil
}

// Image returns the AMI that the template would launch now. EC2 itself reads a Systems Manager parameter for it.
func (c *Client) Image(ctx context.Context, template Template) (image string, _ error) {
	if template.ID == "" {
		out, err := c.AutoScaling.DescribeLaunchConfigurations(ctx, &autoscaling.DescribeLaunchConfigurationsInput{
			LaunchConfigurationNames: []string{template.Name},
		})
		if err != nil {
			return "", fmt.Errorf("describe %s: %w", template, err)
		}
		for _, found := range out.LaunchConfigurations {
			image = aws.ToString(found.ImageId)
		}
	} else if data, err := c.describeVersion(ctx, template, true); err != nil {
		return "", err
	} else if data != nil {
		image = aws.ToString(data.ImageId)
	}
	if !strings.HasPrefix(image, "ami-") {
		return "", fmt.Errorf("find the AMI of %s: its image is %q", template, image)
	}
	return image, nil
}
