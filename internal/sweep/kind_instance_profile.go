package sweep

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// InstanceProfile is IAM's. One that Karpenter leaves keeps the node role from being deleted.
const InstanceProfile Kind = "instance profile"

const noSuchEntity = "NoSuchEntity"

func instanceProfiles() kind {
	return kind{
		name: InstanceProfile, parts: NodeClasses, scan: (*scanner).instanceProfiles, judge: (*classifier).judgeInstanceProfile,
		label:        func(r Resource) string { return strings.TrimSuffix(r.Name+" of role "+r.Parent, " of role ") },
		dependencies: func(c *classifier, f Finding) []string { return c.describe(c.users[f.ID]) },
		delete:       deleteInstanceProfile, gone: []string{noSuchEntity},
	}
}

// karpenterProfile is how Karpenter names one: the cluster's name and a hash.
var karpenterProfile = regexp.MustCompile(`^(.+)_[0-9]+$`)

// instanceProfiles reads only those with such a name, since the list has no tags.
func (s *scanner) instanceProfiles(ctx context.Context) error {
	var names []string
	pages := iam.NewListInstanceProfilesPaginator(s.client.IAM, &iam.ListInstanceProfilesInput{MaxItems: aws.Int32(pageSize)})
	err := cloud.EachPage(ctx, "instance profiles", pages, func(page *iam.ListInstanceProfilesOutput) {
		for _, profile := range page.InstanceProfiles {
			match := karpenterProfile.FindStringSubmatch(aws.ToString(profile.InstanceProfileName))
			if match != nil && (match[1] == s.Cluster || slices.Contains(s.ExtraNames, match[1])) {
				names = append(names, match[0])
			}
		}
	})
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := s.instanceProfile(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) instanceProfile(ctx context.Context, name string) error {
	out, err := s.client.IAM.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
	if wait.HasAWSCode(err, noSuchEntity) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read instance profile %s: %w", name, err)
	}
	r := Resource{Kind: InstanceProfile, ID: aws.ToString(out.InstanceProfile.Arn), Name: name, VPC: s.VPC, Tags: map[string]string{}}
	for _, tag := range out.InstanceProfile.Tags {
		r.Tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	for _, role := range out.InstanceProfile.Roles {
		r.Parent = aws.ToString(role.RoleName)
	}
	s.add(r)
	return nil
}

// judgeInstanceProfile takes the region for the VPC: IAM has neither, and each region may have a cluster of this name.
func (c *classifier) judgeInstanceProfile(r Resource) Finding {
	region := r.Tags["topology.kubernetes.io/region"]
	if !hasTag(r, nodeClassTag) || !karpenterProfile.MatchString(r.Name) || region != "" && region != c.Region {
		return Finding{}
	}
	finding := c.byTags(r, "Karpenter", NodeClasses)
	stays := slices.IndexFunc(c.users[r.ID], func(instance Resource) bool { return !c.isDoomed(instance.ID) })
	switch {
	case finding.Verdict == Foreign:
		return Finding{}
	case region == "":
		return keep(r, "no tag says that it is for this region")
	case stays >= 0:
		return keep(r, c.users[r.ID][stays].String()+", which is not Karpenter's, uses it")
	}
	return finding
}

func deleteInstanceProfile(ctx context.Context, client *cloud.Client, f Finding) error {
	if f.Parent != "" {
		input := &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: &f.Name, RoleName: &f.Parent}
		if _, err := client.IAM.RemoveRoleFromInstanceProfile(ctx, input); err != nil {
			return err
		}
	}
	_, err := client.IAM.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: &f.Name})
	return err
}
