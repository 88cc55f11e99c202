package lab

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

// TargetPort is that of every target group. It can be a node port.
const TargetPort = 30080

// Balancer is what a controller makes for one Service or Ingress.
type Balancer struct{ ARN, TargetGroup, SecurityGroup string }

// ControllerTags are the load balancer controller's, for a stack such as shop/web.
func (n *Network) ControllerTags(stack string) map[string]string {
	return map[string]string{"elbv2.k8s.aws/cluster": n.Cluster, "service.k8s.aws/stack": stack, "service.k8s.aws/resource": "LoadBalancer"}
}

// CreateBalancer also makes the nodes' security group admit the balancer's.
func (n *Network) CreateBalancer(ctx context.Context, name string, kind elbv2types.LoadBalancerTypeEnum, tags map[string]string) (Balancer, error) {
	return n.createBalancer(ctx, name, kind, elbv2types.TargetTypeEnumInstance, tags)
}

// CreateTargetGroup makes one as Terraform would, behind a load balancer of its own. Its targets are of the kind instance or ip.
func (n *Network) CreateTargetGroup(ctx context.Context, name, kind string) (arn string, _ error) {
	balancer, err := n.createBalancer(ctx, name, elbv2types.LoadBalancerTypeEnumNetwork, elbv2types.TargetTypeEnum(kind), map[string]string{"Name": name})
	return balancer.TargetGroup, err
}

func (n *Network) createBalancer(
	ctx context.Context, name string, kind elbv2types.LoadBalancerTypeEnum, targetKind elbv2types.TargetTypeEnum, tags map[string]string,
) (Balancer, error) {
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
	created, err := client.CreateLoadBalancer(
		ctx,
		&elbv2.CreateLoadBalancerInput{Name: &name, Type: kind, Subnets: []string{n.Subnet}, SecurityGroups: []string{group}, Tags: listed},
	)
	if err != nil {
		return Balancer{}, err
	}
	targets, err := client.CreateTargetGroup(ctx, &elbv2.CreateTargetGroupInput{
		Name: &name, VpcId: &n.VPC, Protocol: protocol, Port: aws.Int32(TargetPort), TargetType: targetKind, Tags: listed,
	})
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

// Register makes instances or addresses the targets of a load balancer.
func (n *Network) Register(ctx context.Context, balancer Balancer, ids ...string) error {
	input := &elbv2.RegisterTargetsInput{TargetGroupArn: &balancer.TargetGroup}
	for _, id := range ids {
		input.Targets = append(input.Targets, elbv2types.TargetDescription{Id: &id})
	}
	_, err := n.AWS.Inside.ELBv2.RegisterTargets(ctx, input)
	return err
}

// Protect turns a load balancer's deletion protection on or off.
func (n *Network) Protect(ctx context.Context, arn string, on bool) error {
	_, err := n.AWS.Inside.ELBv2.ModifyLoadBalancerAttributes(ctx, &elbv2.ModifyLoadBalancerAttributesInput{
		LoadBalancerArn: &arn, Attributes: []elbv2types.LoadBalancerAttribute{{Key: aws.String("deletion_protection.enabled"), Value: aws.String(fmt.Sprint(on))}},
	})
	return err
}
