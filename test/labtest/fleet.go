package labtest

import (
	"context"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// CNISelector matches the pods of lab.CNI, and Workers is the group that DockerFleet makes.
const (
	CNISelector = "k8s-app=aws-node"
	Workers     = lab.Workers
)

// DockerFleet is StartDockerFleet.
func (c *Cluster) DockerFleet(size int) {
	c.T.Helper()
	c.Must(c.StartDockerFleet(c.T.Context(), size))
}

// Production is StartProduction.
func (c *Cluster) Production() {
	c.T.Helper()
	c.Must(c.StartAWS(c.T.Context()))
	c.Must(c.StartProduction(c.T.Context()))
}

// WatchFleet holds a DockerFleet to every promise of a roll.
func (c *Cluster) WatchFleet(minInService int) *Watcher {
	c.T.Helper()
	return c.Watch(Promises{CNI: CNISelector, Budgets: map[string]int{"web": 2}, MinInService: minInService, DrainFirst: true})
}

// NodeNames lists the nodes in order.
func (c *Cluster) NodeNames() []string {
	c.T.Helper()
	var names []string
	for _, node := range c.AllNodes() {
		names = append(names, node.Name)
	}
	return names
}

// Runtimes counts nodes by the runtime that they report.
func (c *Cluster) Runtimes() map[string]int {
	c.T.Helper()
	counts := map[string]int{}
	for _, node := range c.AllNodes() {
		counts[node.Status.NodeInfo.ContainerRuntimeVersion]++
	}
	return counts
}

// Instances counts those ever launched, and those that still run.
func (c *Cluster) Instances() (launched, running int) {
	c.T.Helper()
	out, err := c.AWS.Moto.EC2.DescribeInstances(c.T.Context(), &ec2.DescribeInstancesInput{MaxResults: new(int32(math.MaxInt32))})
	c.Must(err)
	for _, reservation := range out.Reservations {
		for _, instance := range reservation.Instances {
			if launched++; instance.State.Name == "running" {
				running++
			}
		}
	}
	return launched, running
}

// GroupSizes gives a group's minimum, desired and maximum size, and its number of instances.
func (c *Cluster) GroupSizes(name string) [4]int32 {
	c.T.Helper()
	out, err := c.AWS.Moto.AutoScaling.DescribeAutoScalingGroups(c.T.Context(), &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	c.Must(err)
	group := out.AutoScalingGroups[0]
	return [4]int32{*group.MinSize, *group.DesiredCapacity, *group.MaxSize, int32(len(group.Instances))}
}

// RequireUnmarked fails if a roll has left a cordon, taint, label or annotation on any node.
func (c *Cluster) RequireUnmarked() {
	c.T.Helper()
	c.RequireUnmarkedBut()
}

// Held names the nodes that a roll keeps from taking pods.
func (c *Cluster) Held() (names []string) {
	c.T.Helper()
	for _, node := range c.AllNodes() {
		if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == "kubecycle.io/unproven" }) {
			names = append(names, node.Name)
		}
	}
	return names
}

// RequireOneHeld is RequireUnmarked after a failed gate, whose node must be held.
func (c *Cluster) RequireOneHeld() {
	c.T.Helper()
	require.Len(c.T, c.Held(), 1)
	c.RequireUnmarkedBut(c.Held()...)
}

// RequireUnmarkedBut is RequireUnmarked for all other nodes.
func (c *Cluster) RequireUnmarkedBut(names ...string) {
	c.T.Helper()
	for _, node := range slices.DeleteFunc(c.AllNodes(), func(node *corev1.Node) bool { return slices.Contains(names, node.Name) }) {
		require.False(c.T, node.Spec.Unschedulable, node.Name)
		require.NotContains(c.T, node.Labels, "kubecycle.io/leaving", node.Name)
		require.NotContains(c.T, node.Labels, "node.kubernetes.io/exclude-from-external-load-balancers", node.Name)
		require.NotContains(c.T, node.Annotations, "kubecycle.io/rollout-marks", node.Name)
		require.NotContains(c.T, node.Annotations, "kubecycle.io/hostname", node.Name)
		require.Contains(c.T, node.Labels, "kubernetes.io/hostname", node.Name)
		require.NotContains(c.T, node.Annotations, "cluster-autoscaler.kubernetes.io/scale-down-disabled", node.Name)
		for _, taint := range node.Spec.Taints {
			require.NotContains(c.T, taint.Key, "kubecycle", node.Name)
		}
	}
}

// BeforeEviction runs an action once, while the provider's first eviction from now on is held back.
func (c *Cluster) BeforeEviction(action func()) {
	var once sync.Once
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/eviction") {
			once.Do(action)
		}
		next.ServeHTTP(w, r)
	})
}

// WhenDrained plays an operator: until the test ends, it calls act once for each node that is annotated as drained.
func (c *Cluster) WhenDrained(act func(ctx context.Context, node string) error) {
	handled := map[string]bool{}
	c.Meanwhile(func(ctx context.Context) error {
		nodes, err := c.Kube.Nodes(ctx, labels.Everything())
		for _, node := range nodes {
			if node.Annotations["kubecycle.io/drained"] != "true" || handled[node.Name] {
				continue
			}
			handled[node.Name] = true
			if err := act(ctx, node.Name); err != nil {
				return err
			}
		}
		return err
	})
}

// Meanwhile repeats a step in the background until the test ends, or the step fails it.
func (c *Cluster) Meanwhile(step func(ctx context.Context) error) {
	ctx, stopped := c.T.Context(), make(chan struct{})
	c.T.Cleanup(func() { <-stopped })
	go func() {
		defer close(stopped)
		for wait.Sleep(ctx, 150*time.Millisecond) == nil {
			if err := step(ctx); err != nil && ctx.Err() == nil {
				c.T.Errorf("in the background: %v", err)
				return
			}
		}
	}()
}
