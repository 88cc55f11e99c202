package lab

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
)

// Network is what Terraform would hold around an EKS cluster. Its methods act from inside
// AWS, so that they never count as the provider's calls.
type Network struct {
	AWS     *awsproxy.Proxy
	Cluster string
	VPC     string
	Subnet  string
	// NodeSecurityGroup is tagged as the cluster's own, as terraform-aws-modules/eks tags it.
	NodeSecurityGroup string
	// NodeRole is the one that Karpenter puts in its instance profiles, if any.
	NodeRole string
	// Detailed makes the nodes of its groups and of Karpenter Detailed machines.
	Detailed bool
}

// NewNetwork makes a VPC, a subnet and the nodes' security group.
func NewNetwork(ctx context.Context, proxy *awsproxy.Proxy, cluster string) (*Network, error) {
	vpc, err := proxy.Inside.EC2.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: aws.String("10.0.0.0/16")})
	if err != nil {
		return nil, err
	}
	subnet, err := proxy.Inside.EC2.CreateSubnet(ctx, &ec2.CreateSubnetInput{
		VpcId: vpc.Vpc.VpcId, CidrBlock: aws.String("10.0.0.0/20"), AvailabilityZone: aws.String(awsproxy.Region + "a"),
	})
	if err != nil {
		return nil, err
	}
	n := &Network{AWS: proxy, Cluster: cluster, VPC: *vpc.Vpc.VpcId, Subnet: *subnet.Subnet.SubnetId}
	n.NodeSecurityGroup, err = n.SecurityGroup(ctx, cluster+"-node", "Nodes", n.Owned())
	return n, err
}

// Neighbour is the network of another cluster in the same VPC and subnet.
func (n *Network) Neighbour(ctx context.Context, cluster string) (_ *Network, err error) {
	other := &Network{AWS: n.AWS, Cluster: cluster, VPC: n.VPC, Subnet: n.Subnet}
	other.NodeSecurityGroup, err = other.SecurityGroup(ctx, cluster+"-node", "Nodes", other.Owned())
	return other, err
}

// Owned is the cluster's tag, with further keys and values.
func (n *Network) Owned(pairs ...string) map[string]string {
	tags := map[string]string{"kubernetes.io/cluster/" + n.Cluster: "owned"}
	for i := 0; i < len(pairs); i += 2 {
		tags[pairs[i]] = pairs[i+1]
	}
	return tags
}

// Group is a group of nodes in this network.
func (n *Network) Group(name string, size int32) Group {
	return Group{
		Name:           name,
		Size:           size,
		Image:          Docker,
		Subnet:         n.Subnet,
		SecurityGroups: []string{n.NodeSecurityGroup},
		Tags:           n.Owned(DetailedTag, fmt.Sprint(n.Detailed)),
	}
}

// SecurityGroup returns the id of a new group.
func (n *Network) SecurityGroup(ctx context.Context, name, description string, tags map[string]string) (string, error) {
	created, err := n.AWS.Inside.EC2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
		VpcId: &n.VPC, GroupName: &name, Description: &description, TagSpecifications: awsproxy.TagSpecifications(ec2types.ResourceTypeSecurityGroup, tags),
	})
	if err != nil {
		return "", err
	}
	return *created.GroupId, nil
}

func admitting(source string) []ec2types.IpPermission {
	return []ec2types.IpPermission{{
		IpProtocol: aws.String("tcp"), FromPort: aws.Int32(443), ToPort: aws.Int32(443), UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: &source}},
	}}
}

// Admit adds a rule to a group that refers to another.
func (n *Network) Admit(ctx context.Context, group, source string) error {
	_, err := n.AWS.Inside.EC2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &group, IpPermissions: admitting(source)})
	return err
}

// Launch returns the id of a new instance in the nodes' security group.
func (n *Network) Launch(ctx context.Context, image Image, tags map[string]string) (string, error) {
	return n.launch(ctx, image, tags, nil)
}

func (n *Network) launch(ctx context.Context, image Image, tags map[string]string, profile *ec2types.IamInstanceProfileSpecification) (string, error) {
	launched, err := n.AWS.Inside.EC2.RunInstances(ctx, &ec2.RunInstancesInput{
		ImageId: &image.ID, MinCount: aws.Int32(1), MaxCount: aws.Int32(1), SubnetId: &n.Subnet, SecurityGroupIds: []string{n.NodeSecurityGroup},
		TagSpecifications: awsproxy.TagSpecifications(ec2types.ResourceTypeInstance, tags), IamInstanceProfile: profile,
	})
	if err != nil {
		return "", err
	}
	return *launched.Instances[0].InstanceId, nil
}

// Terminate ends an instance.
func (n *Network) Terminate(ctx context.Context, instance string) error {
	_, err := n.AWS.Inside.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{instance}})
	return err
}

// CNIInterface is a detached interface as the stock VPC CNI makes it: with no tag that names the cluster.
func (n *Network) CNIInterface(instance string) awsproxy.Interface {
	return awsproxy.Interface{
		Description: "aws-K8S-" + instance, VPC: n.VPC, Subnet: n.Subnet, Groups: []string{n.NodeSecurityGroup}, DeviceIndex: 1,
		Tags: map[string]string{"node.k8s.amazonaws.com/instance_id": instance, "node.k8s.amazonaws.com/createdAt": time.Now().UTC().Format(time.RFC3339)},
	}
}

// DeleteGroup deletes an Auto Scaling group and ends its instances, with no drain.
func (n *Network) DeleteGroup(ctx context.Context, name string) error {
	_, err := n.AWS.Inside.AutoScaling.DeleteAutoScalingGroup(
		ctx,
		&autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: &name, ForceDelete: aws.Bool(true)},
	)
	return err
}

// DeleteCluster deletes the EKS cluster and waits until it is gone.
func (n *Network) DeleteCluster(ctx context.Context) error {
	if _, err := n.AWS.Inside.EKS.DeleteCluster(ctx, &eks.DeleteClusterInput{Name: &n.Cluster}); err != nil {
		return err
	}
	return retry(ctx, startTimeout, func(ctx context.Context) error {
		_, err := n.AWS.Inside.EKS.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &n.Cluster})
		if err == nil {
			return errors.New("EKS cluster " + n.Cluster + " is still there")
		}
		return awsproxy.Ignore("ResourceNotFoundException", err)
	})
}

// Delete removes the nodes' security group, the subnet and the VPC as Terraform would. It
// fails with DependencyViolation on whatever is still in use once AWS has caught up.
func (n *Network) Delete(ctx context.Context) error {
	if err := sleep(ctx, awsproxy.Linger); err != nil {
		return err
	}
	client := n.AWS.Inside.EC2
	_, err := client.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &n.NodeSecurityGroup})
	if awsproxy.Ignore("InvalidGroup.NotFound", err) == nil {
		_, err = client.DeleteSubnet(ctx, &ec2.DeleteSubnetInput{SubnetId: &n.Subnet})
	}
	if awsproxy.Ignore("InvalidSubnetID.NotFound", err) == nil {
		_, err = client.DeleteVpc(ctx, &ec2.DeleteVpcInput{VpcId: &n.VPC})
	}
	return err
}
