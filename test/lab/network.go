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
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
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
	return Group{Name: name, Size: size, Image: Docker, Subnet: n.Subnet, SecurityGroups: []string{n.NodeSecurityGroup}, Tags: n.Owned()}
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
	launched, err := n.AWS.Inside.EC2.RunInstances(ctx, &ec2.RunInstancesInput{
		ImageId: &image.ID, MinCount: aws.Int32(1), MaxCount: aws.Int32(1), SubnetId: &n.Subnet, SecurityGroupIds: []string{n.NodeSecurityGroup},
		TagSpecifications: awsproxy.TagSpecifications(ec2types.ResourceTypeInstance, tags),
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

// Balancer is what a controller makes for one Service or Ingress.
type Balancer struct{ ARN, TargetGroup, SecurityGroup string }

// ControllerTags are the load balancer controller's, for a stack such as shop/web.
func (n *Network) ControllerTags(stack string) map[string]string {
	return map[string]string{"elbv2.k8s.aws/cluster": n.Cluster, "service.k8s.aws/stack": stack, "service.k8s.aws/resource": "LoadBalancer"}
}

// CreateBalancer also makes the nodes' security group admit the balancer's.
func (n *Network) CreateBalancer(ctx context.Context, name string, kind elbv2types.LoadBalancerTypeEnum, tags map[string]string) (Balancer, error) {
	var listed []elbv2types.Tag
	for key, value := range tags {
		listed = append(listed, elbv2types.Tag{Key: &key, Value: &value})
	}
	protocol := elbv2types.ProtocolEnumTcp
	if kind == elbv2types.LoadBalancerTypeEnumApplication {
		protocol = elbv2types.ProtocolEnumHttp
	}
	group, err := n.SecurityGroup(ctx, name, "[k8s] Managed SecurityGroup for LoadBalancer", tags)
	if err != nil {
		return Balancer{}, err
	}
	client := n.AWS.Inside.ELBv2
	created, err := client.CreateLoadBalancer(ctx, &elbv2.CreateLoadBalancerInput{Name: &name, Type: kind, Subnets: []string{n.Subnet}, SecurityGroups: []string{group}, Tags: listed})
	if err != nil {
		return Balancer{}, err
	}
	targets, err := client.CreateTargetGroup(ctx, &elbv2.CreateTargetGroupInput{Name: &name, VpcId: &n.VPC, Protocol: protocol, Port: aws.Int32(80), Tags: listed})
	if err != nil {
		return Balancer{}, err
	}
	balancer := Balancer{ARN: *created.LoadBalancers[0].LoadBalancerArn, TargetGroup: *targets.TargetGroups[0].TargetGroupArn, SecurityGroup: group}
	_, err = client.CreateListener(ctx, &elbv2.CreateListenerInput{
		LoadBalancerArn: &balancer.ARN, Protocol: protocol, Port: aws.Int32(80),
		DefaultActions: []elbv2types.Action{{Type: elbv2types.ActionTypeEnumForward, TargetGroupArn: &balancer.TargetGroup}},
	})
	return balancer, errors.Join(err, n.Admit(ctx, n.NodeSecurityGroup, group))
}

// Protect turns a load balancer's deletion protection on or off.
func (n *Network) Protect(ctx context.Context, arn string, on bool) error {
	_, err := n.AWS.Inside.ELBv2.ModifyLoadBalancerAttributes(ctx, &elbv2.ModifyLoadBalancerAttributesInput{
		LoadBalancerArn: &arn, Attributes: []elbv2types.LoadBalancerAttribute{{Key: aws.String("deletion_protection.enabled"), Value: aws.String(fmt.Sprint(on))}},
	})
	return err
}

// DeleteGroup deletes an Auto Scaling group and ends its instances, with no drain.
func (n *Network) DeleteGroup(ctx context.Context, name string) error {
	_, err := n.AWS.Inside.AutoScaling.DeleteAutoScalingGroup(ctx, &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: &name, ForceDelete: aws.Bool(true)})
	return err
}

// DeleteCluster deletes the EKS cluster and waits until it is gone.
func (n *Network) DeleteCluster(ctx context.Context) error {
	if _, err := n.AWS.Inside.EKS.DeleteCluster(ctx, &eks.DeleteClusterInput{Name: &n.Cluster}); err != nil {
		return err
	}
	return wait.Until(ctx, startTimeout, func(ctx context.Context) (wait.Problems, error) {
		cluster, err := n.AWS.Inside.Cluster(ctx, n.Cluster)
		if cluster == nil {
			return nil, err
		}
		return wait.Problems{{Object: "EKS cluster " + n.Cluster, Cause: "is " + string(cluster.Status)}}, nil
	})
}

// Delete removes the nodes' security group, the subnet and the VPC as Terraform would. It
// fails with DependencyViolation on whatever is still in use once AWS has caught up.
func (n *Network) Delete(ctx context.Context) error {
	if err := wait.Sleep(ctx, awsproxy.Linger); err != nil {
		return err
	}
	client := n.AWS.Inside.EC2
	_, err := client.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &n.NodeSecurityGroup})
	if err == nil || cloud.HasCode(err, "InvalidGroup.NotFound") {
		_, err = client.DeleteSubnet(ctx, &ec2.DeleteSubnetInput{SubnetId: &n.Subnet})
	}
	if err == nil || cloud.HasCode(err, "InvalidSubnetID.NotFound") {
		_, err = client.DeleteVpc(ctx, &ec2.DeleteVpcInput{VpcId: &n.VPC})
	}
	return err
}
