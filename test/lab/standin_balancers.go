package lab

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
)

var (
	gateways            = schema.GroupVersionResource{Group: "gateway.networking.k8s.io", Version: "v1", Resource: "gateways"}
	targetGroupBindings = schema.GroupVersionResource{Group: "elbv2.k8s.aws", Version: "v1beta1", Resource: "targetgroupbindings"}
	ingresses           = schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"}
	services            = corev1.SchemeGroupVersion.WithResource("services")
)

// LoadBalancerService is a Service in namespace shop that gets a network load balancer.
func LoadBalancerService(name string) string {
	return "---\n{apiVersion: v1, kind: Service, metadata: {name: " + name + ", namespace: shop}, spec: {type: LoadBalancer, ports: [{port: 80}]}}\n"
}

// Ingress is an Ingress in namespace shop that gets an application load balancer.
func Ingress(name string) string {
	return "---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: " + name +
		", namespace: shop}, spec: {ingressClassName: alb, defaultBackend: {service: {name: web, port: {number: 80}}}}}\n"
}

// AddGateway adds a Gateway in namespace shop that gets an application load balancer. Apply would guess its plural wrong.
func (c *Cluster) AddGateway(ctx context.Context, name string) error {
	objects, err := Objects("kind: Gateway\napiVersion: " + gateways.GroupVersion().String() + "\nmetadata: {name: " + name + "}")
	if err == nil {
		_, err = c.API.Dynamic.Resource(gateways).Namespace("shop").Create(ctx, objects[0], metav1.CreateOptions{})
	}
	return err
}

type balancerController struct {
	*Cluster
	network *Network
	made    map[types.UID]Balancer
}

// RunLoadBalancerController gives each Gateway, Ingress and LoadBalancer Service a load
// balancer, and holds the object with a finalizer until it has deleted that again.
func (c *Cluster) RunLoadBalancerController(ctx context.Context, network *Network) error {
	controller := &balancerController{Cluster: c, network: network, made: map[types.UID]Balancer{}}
	return c.runController(ctx, BalancerController,
		map[string]schema.GroupVersionResource{"Gateway": gateways, "TargetGroupBinding": targetGroupBindings}, controller.reconcile)
}

func (b *balancerController) reconcile(ctx context.Context) error {
	var failures []error
	for resource, finalizer := range map[schema.GroupVersionResource]string{gateways: "gateway.k8s.aws/alb", ingresses: "ingress.k8s.aws/resources"} {
		objects, err := b.objects(ctx, resource)
		failures = append(failures, err)
		for _, object := range objects {
			failures = append(failures, b.sync(ctx, resource, object, finalizer, elbv2types.LoadBalancerTypeEnumApplication))
		}
	}
	listed, err := b.API.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	for _, service := range listed.Items {
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			object := &metav1.PartialObjectMetadata{ObjectMeta: service.ObjectMeta}
			failures = append(failures, b.sync(ctx, services, object, "service.k8s.aws/resources", elbv2types.LoadBalancerTypeEnumNetwork))
		}
	}
	return errors.Join(append(failures, err)...)
}

func (b *balancerController) sync(
	ctx context.Context,
	resource schema.GroupVersionResource,
	object *metav1.PartialObjectMetadata,
	finalizer string,
	kind elbv2types.LoadBalancerTypeEnum,
) error {
	balancer, exists := b.made[object.UID]
	if object.DeletionTimestamp != nil {
		if exists {
			if err := b.remove(ctx, balancer); err != nil {
				return err
			}
		}
		return b.setFinalizer(ctx, resource, object, finalizer, false)
	}
	err := b.setFinalizer(ctx, resource, object, finalizer, true)
	if err == nil && !exists {
		b.made[object.UID], err = b.network.CreateBalancer(ctx, "k8s-"+object.Name+"-"+string(object.UID[:8]), kind, b.network.ControllerTags(keyOf(object)))
	}
	return err
}

func (b *balancerController) remove(ctx context.Context, balancer Balancer) error {
	client := b.AWS.Inside
	if _, err := client.ELBv2.DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: &balancer.ARN}); err != nil {
		return err
	}
	// These two fail once they are done; the group's deletion is the judge.
	_, _ = client.ELBv2.DeleteTargetGroup(ctx, &elbv2.DeleteTargetGroupInput{TargetGroupArn: &balancer.TargetGroup})
	_, _ = client.EC2.RevokeSecurityGroupIngress(
		ctx,
		&ec2.RevokeSecurityGroupIngressInput{GroupId: &b.network.NodeSecurityGroup, IpPermissions: admitting(balancer.SecurityGroup)},
	)
	_, err := client.EC2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &balancer.SecurityGroup})
	return awsproxy.Ignore("InvalidGroup.NotFound", err)
}
