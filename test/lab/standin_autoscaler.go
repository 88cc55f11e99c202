package lab

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ClusterAutoscaler is the stand-in that RunAutoscaler starts.
const ClusterAutoscaler Controller = "cluster-autoscaler"

// AutoscalerTag is on the groups that it manages.
const AutoscalerTag = "k8s.io/cluster-autoscaler/enabled"

const autoscalerManifest = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: cluster-autoscaler, namespace: kube-system}
spec:
  selector: {matchLabels: {controller: cluster-autoscaler}}
  template:
    metadata: {labels: {controller: cluster-autoscaler}}
    spec:
      containers:
      - name: autoscaler
        image: registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.1
        command: [./cluster-autoscaler, "--node-group-auto-discovery=asg:tag=` + AutoscalerTag + `"]
`

// AutoscalerTimes stand for its flags --scale-down-unneeded-time and --max-node-provision-time.
type AutoscalerTimes struct{ Unneeded, Provision time.Duration }

type autoscaler struct {
	*Cluster
	AutoscalerTimes
	unneeded, unregistered delays
	// grown is when it last raised each group's size. It takes no earlier activity for that launch's failure.
	grown map[string]time.Time
}

// RunAutoscaler does to the groups with AutoscalerTag what Cluster Autoscaler's source does. It lowers a group's size to its
// instances when a launch has failed, removes instances that never register and nodes that stay empty, and grows a group
// for Pending pods.
func (c *Cluster) RunAutoscaler(ctx context.Context, times AutoscalerTimes) error {
	scaler := &autoscaler{Cluster: c, AutoscalerTimes: times, unneeded: delays{}, unregistered: delays{}, grown: map[string]time.Time{}}
	c.reconcileWhileReady("controller", ClusterAutoscaler, scaler.reconcile)
	return c.Apply(ctx, autoscalerManifest)
}

func (a *autoscaler) reconcile(ctx context.Context) error {
	groups, err := a.AWS.Inside.AutoScaling.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{})
	if err != nil {
		return err
	}
	nodes, pods, err := a.nodesAndPods(ctx)
	if err != nil {
		return err
	}
	pending := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return !isDaemonPod(pod) && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
			return condition.Reason == corev1.PodReasonUnschedulable
		})
	})
	for _, group := range groups.AutoScalingGroups {
		if !slices.ContainsFunc(group.Tags, func(tag asgtypes.TagDescription) bool { return *tag.Key == AutoscalerTag }) {
			continue
		}
		group.Instances = slices.DeleteFunc(group.Instances, func(i asgtypes.Instance) bool {
			return i.LifecycleState != "InService" && i.LifecycleState != "Pending"
		})
		upcoming := int(*group.DesiredCapacity) > len(group.Instances) ||
			slices.ContainsFunc(group.Instances, func(i asgtypes.Instance) bool { return nodes[*i.InstanceId] == nil })
		switch {
		case upcoming:
			err = errors.Join(err, a.cancelFailedLaunch(ctx, group), a.removeUnregistered(ctx, group, nodes))
		case pending && *group.DesiredCapacity < *group.MaxSize && time.Since(a.grown[*group.AutoScalingGroupName]) > a.Unneeded:
			a.grown[*group.AutoScalingGroupName] = time.Now()
			return a.resize(ctx, group, *group.DesiredCapacity+1)
		case !pending:
			err = errors.Join(err, a.removeEmpty(ctx, group, nodes, pods))
		}
	}
	return err
}

// nodesAndPods gives the nodes by their instances.
func (c *Cluster) nodesAndPods(ctx context.Context) (map[string]*corev1.Node, []*corev1.Pod, error) {
	listed, err := c.API.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, err
	}
	nodes := map[string]*corev1.Node{}
	for _, node := range pointers(listed.Items) {
		nodes[path.Base(node.Spec.ProviderID)] = node
	}
	pods, err := c.API.pods(ctx, metav1.NamespaceAll, metav1.ListOptions{})
	return nodes, pods, err
}

func isDaemonPod(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

func (a *autoscaler) resize(ctx context.Context, group asgtypes.AutoScalingGroup, size int32) error {
	_, err := a.AWS.Inside.AutoScaling.SetDesiredCapacity(ctx, &autoscaling.SetDesiredCapacityInput{
		AutoScalingGroupName: group.AutoScalingGroupName, DesiredCapacity: &size,
	})
	return err
}

func (a *autoscaler) cancelFailedLaunch(ctx context.Context, group asgtypes.AutoScalingGroup) error {
	out, err := a.AWS.Inside.AutoScaling.DescribeScalingActivities(ctx,
		&autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: group.AutoScalingGroupName})
	if err != nil || len(out.Activities) == 0 || out.Activities[0].StatusCode != "Failed" || int(*group.DesiredCapacity) <= len(group.Instances) {
		return err
	}
	return a.resize(ctx, group, int32(len(group.Instances)))
}

func (a *autoscaler) removeUnregistered(ctx context.Context, group asgtypes.AutoScalingGroup, nodes map[string]*corev1.Node) error {
	for _, instance := range group.Instances {
		if nodes[*instance.InstanceId] == nil && a.unregistered.over(types.UID(*instance.InstanceId), a.Provision) {
			return a.remove(ctx, group, instance)
		}
	}
	return nil
}

// removeEmpty takes a cordoned node like any other.
func (a *autoscaler) removeEmpty(ctx context.Context, group asgtypes.AutoScalingGroup, nodes map[string]*corev1.Node, pods []*corev1.Pod) error {
	for _, instance := range group.Instances {
		node := nodes[*instance.InstanceId]
		inUse := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node.Name && !isDaemonPod(pod) })
		if inUse || node.Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"] == "true" {
			delete(a.unneeded, node.UID)
		} else if a.unneeded.over(node.UID, a.Unneeded) {
			return a.remove(ctx, group, instance)
		}
	}
	return nil
}

func (a *autoscaler) remove(ctx context.Context, group asgtypes.AutoScalingGroup, instance asgtypes.Instance) error {
	if *group.DesiredCapacity <= *group.MinSize {
		return nil
	}
	_, err := a.AWS.Inside.AutoScaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: instance.InstanceId, ShouldDecrementDesiredCapacity: new(true),
	})
	return err
}
