//go:build cluster

package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const (
	bySurge = `
resource "kubecycle_node_rollout" "surge" {
  method                = "auto_scaling"
  launch_template_drift = true
  auto_scaling_groups   = { %q = "2" }
  health                = { require = "healthy" } # and the default soak
}`
	inPlace = `
resource "kubecycle_node_rollout" "in_place" {
  method        = "restart_pods"
  daemonsets    = ["kube-system/aws-node"]
  node_selector = { %q = %q }
  health        = { require = "healthy" } # and the default soak
}`
	// The first nodes of a group soak, and so do not count.
	groupSize, firstNodes = 12, 3
)

func cniOnDelete(version int) string {
	return strings.NewReplacer(
		"{path: /var/run/dockershim.sock}", "{path: /run/containerd/containerd.sock}",
		"{type: RollingUpdate, rollingUpdate: {maxUnavailable: 10%}}", "{type: OnDelete}",
		"cni:v1.11.4", fmt.Sprint("cni:v1.12.", version),
	).Replace(lab.CNI)
}

// furtherNodes rolls a new group twice, beside this many other nodes. Each sample has the time of one further node.
func furtherNodes(c *labtest.Cluster, others int) map[string]sample {
	ctx, group := c.T.Context(), fmt.Sprint("among-", others)
	c.Must(c.CreateGroup(ctx, lab.Group{Name: group, Size: groupSize, Image: lab.Containerd}))
	c.Settled(others + groupSize)
	inGroup := "      nodeSelector: {" + lab.GroupLabel + ": " + group + "}\n      containers:"
	c.Install(strings.Replace(lab.Workload(group, 2*groupSize, groupSize), "      containers:", inGroup, 1))
	c.Settled(others + groupSize)

	stop := keepChanging(c, others)
	c.Must(c.SetImage(ctx, group, lab.Containerd2))
	samples := map[string]sample{"surge": timeFurtherNode(c, fmt.Sprintf(bySurge, group))}
	c.Install(cniOnDelete(others))
	samples["in-place"] = timeFurtherNode(c, fmt.Sprintf(inPlace, lab.GroupLabel, group))
	samples["controller"] = timeController(c)
	stop()

	c.Must(c.Kube.AppsV1().Deployments("shop").Delete(ctx, group, metav1.DeleteOptions{}))
	c.Must(c.Kube.PolicyV1().PodDisruptionBudgets("shop").Delete(ctx, group, metav1.DeleteOptions{}))
	for _, node := range c.AllNodes() {
		if node.Labels[lab.GroupLabel] == group {
			c.Must(c.Nodes.Remove(ctx, node.Name))
		}
	}
	return samples
}

// timeFurtherNode goes by the Events that say that a node is done.
func timeFurtherNode(c *labtest.Cluster, configuration string) sample {
	events, renewed := c.API.CoreV1().Events(metav1.NamespaceAll), metav1.ListOptions{FieldSelector: "reason=Renewed"}
	earlier, err := events.List(c.T.Context(), renewed)
	c.Must(err)
	renewed.ResourceVersion = earlier.ResourceVersion
	watch, err := events.Watch(c.T.Context(), renewed)
	c.Must(err)
	var done []time.Time
	var watching sync.WaitGroup
	watching.Go(func() {
		for change := range watch.ResultChan() {
			if _, isEvent := change.Object.(*corev1.Event); isEvent {
				done = append(done, time.Now())
			}
		}
	})
	apply := terraform(c, c.Terraform(configuration), "apply", "-auto-approve")
	watch.Stop()
	watching.Wait()
	require.Len(c.T, done, groupSize, apply.output)
	apply.seconds = done[groupSize-1].Sub(done[firstNodes-1]).Seconds() / (groupSize - firstNodes)
	return apply
}

// timeController is how long Kubernetes itself takes to replace a pod of the CNI, which each node of a roll in place waits for.
func timeController(c *labtest.Cluster) sample {
	const times = 9
	pods, started := c.API.CoreV1().Pods(metav1.NamespaceSystem), time.Now()
	for i := range times {
		onNode := metav1.ListOptions{FieldSelector: kube.OnNode(nodeName(i))}
		old, err := pods.List(c.T.Context(), onNode)
		c.Must(err)
		onNode.ResourceVersion = old.ResourceVersion
		watch, err := pods.Watch(c.T.Context(), onNode)
		c.Must(err)
		c.Must(pods.Delete(c.T.Context(), old.Items[0].Name, metav1.DeleteOptions{}))
		for change := range watch.ResultChan() {
			if pod, isPod := change.Object.(*corev1.Pod); isPod && kube.PodReady(pod) {
				break
			}
		}
		watch.Stop()
	}
	return sample{seconds: time.Since(started).Seconds() / times}
}

// keepChanging changes ten pods a second on the other nodes. One in ten is a new pod that takes the place of the last such.
func keepChanging(c *labtest.Cluster, others int) (stop func()) {
	ctx, cancel := context.WithCancel(c.T.Context())
	pods, random := c.Kube.CoreV1().Pods(metav1.NamespaceDefault), rand.New(rand.NewPCG(1, 2))
	var running sync.WaitGroup
	running.Go(func() { // a change that fails only makes the cluster quieter
		for i := 0; wait.Sleep(ctx, 100*time.Millisecond) == nil; i++ {
			patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"changed": "%d"}}}`, i)
			_, _ = pods.Patch(ctx, fmt.Sprint("app-", random.IntN(others*appsPerNode)), types.MergePatchType, patch, metav1.PatchOptions{})
			if i%10 != 0 {
				continue
			}
			_ = pods.Delete(ctx, fmt.Sprint("brief-", i-10), metav1.DeleteOptions{})
			_, _ = pods.Create(ctx, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("brief-", i), Labels: map[string]string{"brief": "true"}},
				Spec:       corev1.PodSpec{NodeName: nodeName(random.IntN(others)), Containers: []corev1.Container{{Name: "app", Image: "example.com/app:1"}}},
			}, metav1.CreateOptions{})
		}
	})
	return func() {
		cancel()
		running.Wait()
		c.Must(pods.DeleteCollection(c.T.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "brief"}))
	}
}
