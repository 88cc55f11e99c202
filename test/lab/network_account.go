package lab

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
)

// CreateVolume returns the id of an EBS volume with the tags that the CSI driver gives that of a claim.
func (n *Network) CreateVolume(ctx context.Context, namespace, claim, persistentVolume string, gibibytes int32) (string, error) {
	created, err := n.AWS.Inside.EC2.CreateVolume(ctx, &ec2.CreateVolumeInput{
		AvailabilityZone: new(awsproxy.Region + "a"), Size: &gibibytes,
		TagSpecifications: awsproxy.TagSpecifications(ec2types.ResourceTypeVolume, n.Owned(
			"CSIVolumeName", persistentVolume, "ebs.csi.aws.com/cluster", "true", "KubernetesCluster", n.Cluster,
			"kubernetes.io/created-for/pvc/namespace", namespace, "kubernetes.io/created-for/pvc/name", claim,
			"kubernetes.io/created-for/pv/name", persistentVolume)),
	})
	if err != nil {
		return "", err
	}
	return *created.VolumeId, nil
}

// ProfileOf is the name of the instance profile of an EC2NodeClass.
func (n *Network) ProfileOf(class string) string {
	return fmt.Sprint(n.Cluster, "_", crc32.ChecksumIEEE([]byte(awsproxy.Region+class)))
}

// CreateProfile makes that instance profile as Karpenter does, unless it exists.
func (n *Network) CreateProfile(ctx context.Context, class string) error {
	input := &iam.CreateInstanceProfileInput{InstanceProfileName: new(n.ProfileOf(class))}
	for key, value := range n.Owned(clusterNameTag, n.Cluster, "karpenter.k8s.aws/ec2nodeclass", class, "topology.kubernetes.io/region", awsproxy.Region) {
		input.Tags = append(input.Tags, iamtypes.Tag{Key: &key, Value: &value})
	}
	_, err := n.AWS.Inside.IAM.CreateInstanceProfile(ctx, input)
	if err == nil && n.NodeRole != "" {
		_, err = n.AWS.Inside.IAM.AddRoleToInstanceProfile(
			ctx,
			&iam.AddRoleToInstanceProfileInput{InstanceProfileName: input.InstanceProfileName, RoleName: &n.NodeRole},
		)
	}
	return awsproxy.Ignore("EntityAlreadyExists", err)
}

func (n *Network) deleteProfile(ctx context.Context, class string) error {
	name, client := new(n.ProfileOf(class)), n.AWS.Inside.IAM
	var removed error
	if n.NodeRole != "" {
		_, removed = client.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: name, RoleName: &n.NodeRole})
	}
	_, deleted := client.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: name})
	return errors.Join(awsproxy.Ignore("NoSuchEntity", removed), awsproxy.Ignore("NoSuchEntity", deleted))
}
