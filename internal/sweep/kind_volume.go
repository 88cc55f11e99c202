package sweep

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Volume is one of EBS. Its tags do not say whether its data may go, so only the word of a living cluster deletes it.
const Volume Kind = "EBS volume"

// PersistentVolume is what a cluster says of a volume.
type PersistentVolume struct {
	// Claim is namespace/name.
	Claim string
	// KeptFor says why the volume stays. It is empty for one that is to be deleted.
	KeptFor string
}

// volumePage is what one call returns at most.
const volumePage = 500

// provisionerTags are set by the CSI driver, and by the driver that Kubernetes once had built in.
var provisionerTags = []string{"CSIVolumeName", "ebs.csi.aws.com/cluster", "kubernetes.io/created-for/pv/name"}

func volumes() kind {
	return kind{
		name: Volume, parts: Volumes, scan: (*scanner).volumes, judge: (*classifier).judgeVolume,
		label: func(r Resource) string {
			return strings.TrimSuffix(fmt.Sprintf("%s (%d GiB) of claim %s", r.ID, r.SizeGiB, r.Name), " of claim ")
		},
		delete: ec2Change(deleteVolume).withDryRun(false), dryRun: ec2Change(deleteVolume).withDryRun(true),
		gone: []string{"InvalidVolume.NotFound", "InvalidAttachment.NotFound"},
	}
}

func (s *scanner) volumes(ctx context.Context) error {
	unseen := sets.KeySet(s.Volumes)
	describe := func(ctx context.Context, filters []ec2types.Filter) error {
		input := &ec2.DescribeVolumesInput{Filters: filters, MaxResults: aws.Int32(volumePage)}
		return cloud.EachPage(ctx, "EBS volumes", ec2.NewDescribeVolumesPaginator(s.client.EC2, input), func(page *ec2.DescribeVolumesOutput) {
			for _, volume := range page.Volumes {
				unseen.Delete(aws.ToString(volume.VolumeId))
				s.add(s.volume(volume))
			}
		})
	}
	if err := describe(ctx, cloud.Filter("tag-key", provisionerTags...)); err != nil {
		return err
	}
	for ids := range slices.Chunk(sets.List(unseen), cloud.FilterValues) {
		if err := describe(ctx, cloud.Filter("volume-id", ids...)); err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) volume(from ec2types.Volume) Resource {
	r := Resource{
		Kind: Volume, ID: aws.ToString(from.VolumeId), VPC: s.VPC, Tags: cloud.TagsOf(from.Tags),
		State: string(from.State), SizeGiB: int(aws.ToInt32(from.Size)),
	}
	if r.Name = s.Volumes[r.ID].Claim; r.Name == "" && hasTag(r, "kubernetes.io/created-for/pvc/name") {
		r.Name = r.Tags["kubernetes.io/created-for/pvc/namespace"] + "/" + r.Tags["kubernetes.io/created-for/pvc/name"]
	}
	// Of several attachments, one outside the cluster decides.
	for _, attachment := range from.Attachments {
		instance := aws.ToString(attachment.InstanceId)
		if attachment.State != ec2types.VolumeAttachmentStateDetached && (r.Attachment.Instance == "" || !slices.Contains(s.Nodes, instance)) {
			r.Attachment.Instance = instance
		}
	}
	return r
}

func (c *classifier) judgeVolume(r Resource) Finding {
	persistent, known := c.Volumes[r.ID]
	claim, provisioned := c.claimOn(r.Tags), hasTag(r, provisionerTags...)
	switch instance := r.Attachment.Instance; {
	case r.State == "deleting", r.State == "deleted", !known && (!provisioned || !claim.proves()):
		return Finding{}
	case !known:
		return keep(r, "it has the "+claim.link+", and no PersistentVolume was seen that lets it be deleted")
	case persistent.KeptFor != "":
		return keep(r, persistent.KeptFor)
	case claim.veto != "":
		return keep(r, "it has the "+claim.veto)
	case !provisioned:
		return keep(r, "it has no tag of the CSI driver")
	case instance != "" && !c.isOwnInstance(instance):
		return keep(r, "it is attached to instance "+instance+", which is not the cluster's")
	}
	return Finding{Resource: r, Verdict: Delete, Part: Volumes, Evidence: "made by the CSI driver; its PersistentVolume has the policy Delete"}
}

// deleteVolume forces the detach, since the driver that would have unmounted it may be dead, and its data is to go.
func deleteVolume(ctx context.Context, client *cloud.Client, f Finding, dryRun *bool) error {
	if instance := f.Attachment.Instance; instance != "" {
		_, err := client.EC2.DetachVolume(ctx, &ec2.DetachVolumeInput{VolumeId: &f.ID, InstanceId: &instance, Force: aws.Bool(true), DryRun: dryRun})
		if err != nil && !wait.HasAWSCode(err, "DryRunOperation") {
			return err
		}
	}
	_, err := client.EC2.DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: &f.ID, DryRun: dryRun})
	return err
}
