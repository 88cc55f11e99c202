package lab

import (
	"context"
	"errors"
	"fmt"

	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// BindingController is the stand-in that RunBindingController starts.
const BindingController Controller = "target-group-bindings"

// Binding has a controller fill a target group for the Service of an app in namespace shop. Kind is instance or ip.
func Binding(app, arn, kind string) string {
	return fmt.Sprintf("{apiVersion: elbv2.k8s.aws/v1beta1, kind: TargetGroupBinding, metadata: {name: %[1]s, namespace: shop}, "+
		"spec: {targetGroupARN: %[2]q, targetType: %[3]s, serviceRef: {name: %[1]s, port: 80}}}", app, arn, kind)
}

// RunBindingController keeps the target group of each Binding filled: with the nodes that are Ready and not excluded, or with the
// app's Ready pods.
func (c *Cluster) RunBindingController(ctx context.Context) error {
	registered := map[string]sets.Set[string]{}
	kinds := map[string]schema.GroupVersionResource{"TargetGroupBinding": targetGroupBindings}
	return c.runController(ctx, BindingController, kinds, func(ctx context.Context) error {
		bindings, err := c.API.Dynamic.Resource(targetGroupBindings).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		nodes, pods, err := c.nodesAndPods(ctx)
		if err != nil {
			return err
		}
		for _, binding := range bindings.Items {
			arn, _, _ := unstructured.NestedString(binding.Object, "spec", "targetGroupARN")
			wanted := wantedTargets(binding, nodes, pods)
			if err := c.changeTargets(ctx, arn, wanted.Difference(registered[arn]), registered[arn].Difference(wanted)); err != nil {
				return err
			}
			registered[arn] = wanted
		}
		return nil
	})
}

func wantedTargets(binding unstructured.Unstructured, nodes map[string]*corev1.Node, pods []*corev1.Pod) sets.Set[string] {
	wanted := sets.New[string]()
	if kind, _, _ := unstructured.NestedString(binding.Object, "spec", "targetType"); kind == "ip" {
		for _, pod := range pods {
			if pod.Labels["app"] == binding.GetName() && podReady(pod) {
				wanted.Insert(pod.Status.PodIP)
			}
		}
		return wanted
	}
	for instance, node := range nodes {
		if nodeReady(node) && !metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers) {
			wanted.Insert(instance)
		}
	}
	return wanted
}

func (c *Cluster) changeTargets(ctx context.Context, arn string, add, remove sets.Set[string]) (err error) {
	client := c.AWS.Inside.ELBv2
	for id := range add {
		_, failure := client.RegisterTargets(ctx, &elbv2.RegisterTargetsInput{TargetGroupArn: &arn, Targets: []elbv2types.TargetDescription{{Id: &id}}})
		err = errors.Join(err, failure)
	}
	for id := range remove {
		_, failure := client.DeregisterTargets(ctx, &elbv2.DeregisterTargetsInput{TargetGroupArn: &arn, Targets: []elbv2types.TargetDescription{{Id: &id}}})
		err = errors.Join(err, failure)
	}
	return err
}
