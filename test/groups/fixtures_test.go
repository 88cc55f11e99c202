//go:build cluster

package groups_test

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const (
	workers = labtest.Workers
	quota   = "You have requested more vCPU capacity than your current vCPU limit of 32 allows"
)

var threeZones = []string{awsproxy.Region + "a", awsproxy.Region + "b", awsproxy.Region + "c"}

type cluster struct {
	*labtest.Cluster
	network *lab.Network
}

func newCluster(t *testing.T) cluster {
	c := cluster{Cluster: labtest.NewWithAWS(t)}
	c.network = c.Network("prod")
	c.network.Detailed = true
	c.AWS.Policies.EnforceTags()
	return c
}

// launch makes the group workers, which the autoscaler may manage, and then puts it out of date.
func (c cluster) launch(shape awsproxy.Shape) {
	group := c.network.Group(workers, 0)
	group.Image, group.Tags[lab.AutoscalerTag] = lab.Containerd, "true"
	c.Must(c.CreateGroup(c.T.Context(), group))
	c.Must(c.AWS.Scaling.Shape(c.T.Context(), workers, shape))
	c.Settled(shape.Desired)
	c.setImage(lab.Containerd2)
}

func (c cluster) setImage(image lab.Image) { c.Must(c.SetImage(c.T.Context(), workers, image)) }

func (c cluster) targetGroup(kind string) string {
	arn, err := c.network.CreateTargetGroup(c.T.Context(), "web", kind)
	c.Must(err)
	return arn
}

// balanced is a group that fills its own target group, and shop/web behind that.
func balanced(t *testing.T, shape awsproxy.Shape) (cluster, *lab.Traffic) {
	c := newCluster(t)
	shape.TargetGroups = []string{c.targetGroup("instance")}
	c.launch(shape)
	c.Install(lab.Workload("web", 2, 1), labtest.NodePortService("web", "Cluster"))
	c.Settled(shape.Desired)
	return c, c.Traffic(shape.TargetGroups[0], lab.Forwarded, shape.Desired)
}

// balancedLocally is balanced, where only a node with a pod of shop/web answers.
func balancedLocally(t *testing.T, size int, web string) (c cluster, arn string) {
	c = newCluster(t)
	arn = c.targetGroup("instance")
	c.launch(awsproxy.Shape{Desired: size, Max: size + 1, TargetGroups: []string{arn}})
	c.AWS.Targets.SetTimes(2*time.Second, 2*time.Second)
	c.Install(web, labtest.NodePortService("web", "Local"))
	c.Settled(size)
	return c, arn
}

func (c cluster) runAutoscaler(nodes int) {
	c.Must(c.RunAutoscaler(c.T.Context(), lab.AutoscalerTimes{Unneeded: time.Minute, Provision: time.Minute}))
	c.Settled(nodes)
}

func replacing() labtest.Roll { return labtest.RollBy("auto_scaling", selection.TemplateDrift{}) }

func isNew(node *corev1.Node) bool {
	return node.Status.NodeInfo.KubeletVersion == lab.Containerd2.Kubelet
}

func withSpec(workload, spec string) string {
	return strings.Replace(workload, "      containers:", "      "+spec+"\n      containers:", 1)
}

const oneOnEachNode = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
	"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}"

func (c cluster) requireSize(size int) {
	c.T.Helper()
	out, err := c.AWS.Inside.AutoScaling.DescribeAutoScalingGroups(c.T.Context(),
		&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{workers}})
	c.Must(err)
	require.Equal(c.T, [2]int{size, size}, [2]int{int(*out.AutoScalingGroups[0].DesiredCapacity), len(c.AWS.Instances.Running())}, "desired, and running")
	require.Empty(c.T, c.AWS.Scaling.Chosen(workers), "the group has terminated instances by itself")
}

func (c cluster) requireRolled(size int) {
	c.T.Helper()
	c.requireSize(size)
	require.Equal(c.T, map[string]int{lab.Containerd2.Runtime: size}, c.Runtimes())
	c.RequireUnmarked()
}
