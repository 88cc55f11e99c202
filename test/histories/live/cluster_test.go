//go:build cluster

package live

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const workers = 3

var nodeImages = map[histories.NodeImage]lab.Image{
	histories.OldKubelet: lab.Docker, histories.NewKubelet: lab.Containerd, histories.NeverReady: lab.Broken, histories.NeverJoins: lab.Silent,
}

// cluster is a real control plane and moto, with the built provider under the real Terraform CLI.
type cluster struct {
	*labtest.Cluster
	network         *lab.Network
	rollouts, guard *labtest.Terraform
	// templateVersion is the latest of the workers' launch template.
	templateVersion int

	mu       sync.Mutex
	launched []string
	// healthy holds the workload's pods that may be Ready, and is nil when all may.
	healthy []string
}

func newCluster(base *labtest.Cluster) *cluster {
	c := &cluster{Cluster: base, network: base.Network("prod"), templateVersion: 1}
	ctx := c.T.Context()
	c.AWS.Instances.Listen(func(instance awsproxy.Instance, running bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if running {
			c.launched = append(c.launched, instance.ID)
		}
	})
	c.Must(c.CreateEKSCluster(ctx, "prod", c.network.Subnet))
	c.Must(c.CreateGroup(ctx, c.network.Group(histories.Workers, workers)))
	c.SetDaemonImage(histories.CNI, histories.DaemonImage{})
	c.SetDaemonImage(histories.Agent, histories.DaemonImage{})
	c.Settled(workers)
	// The spread has every drain remove its node's hostname label, and is too loose to keep any pod Pending.
	spread := fmt.Sprintf("topologySpreadConstraints: [{maxSkew: %d, topologyKey: kubernetes.io/hostname, "+
		"whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]", 2*histories.Replicas)
	c.Install(strings.Replace(lab.Workload("web", histories.Replicas, 1), "containers:", spread+"\n      containers:", 1))
	c.Settled(workers)
	spare := c.network.Group(histories.Spare, 1)
	spare.Image = lab.Containerd
	c.Must(c.CreateGroup(ctx, spare))
	c.Settled(workers + 1)
	return c
}

func (*cluster) Methods() []string { return []string{histories.AutoScaling, histories.RestartPods} }

func ready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (c *cluster) Snapshot() histories.Snapshot {
	var snapshot histories.Snapshot
	groups, err := c.AWS.Moto.AutoScaling.DescribeAutoScalingGroups(c.T.Context(), &autoscaling.DescribeAutoScalingGroupsInput{})
	c.Must(err)
	attached := map[string]bool{}
	for _, group := range groups.AutoScalingGroups {
		for _, instance := range group.Instances {
			attached[*instance.InstanceId] = true
		}
	}
	nodes, pods := c.AllNodes(), c.Pods("")
	for _, instance := range c.instances() {
		machine := histories.Machine{
			ID: instance.ID, Group: instance.Group, Detached: !attached[instance.ID], Daemons: map[string]histories.DaemonImage{},
			Drifted: instance.Group == histories.Workers && instance.TemplateVersion != fmt.Sprint(c.templateVersion),
		}
		for name, image := range nodeImages {
			if image.ID == instance.ImageID {
				machine.Image = name
			}
		}
		if i := slices.IndexFunc(nodes, func(node *corev1.Node) bool { return node.Name == c.NodeOf(instance.ID) }); i >= 0 {
			machine.Node, machine.Cordoned, machine.Marked = nodes[i].Name, nodes[i].Spec.Unschedulable, marked(nodes[i])
		}
		for _, pod := range pods {
			switch name := pod.Labels["daemon"]; {
			case pod.Spec.NodeName != machine.Node:
			case name != "":
				machine.Daemons[name] = parseDaemonImage(pod.Spec.Containers[0].Image)
			case ready(pod):
				snapshot.Ready++
				fallthrough
			default:
				machine.WorkloadPods++
			}
		}
		snapshot.Machines = append(snapshot.Machines, machine)
	}
	snapshot.Ready, snapshot.Released = min(snapshot.Ready, histories.Replicas), len(c.Pods("app=web,!pod-template-hash"))
	records, err := c.Kube.CoreV1().ConfigMaps("kube-system").Get(c.T.Context(), "kubecycle-rollout", metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		c.Must(err)
		for _, key := range slices.Sorted(maps.Keys(records.Data)) {
			snapshot.Records = append(snapshot.Records, strings.TrimPrefix(key, "node."))
		}
	}
	return snapshot
}

// instances returns those that run, in order of launch.
func (c *cluster) instances() []awsproxy.Instance {
	running := c.AWS.Instances.Running()
	c.mu.Lock()
	defer c.mu.Unlock()
	slices.SortFunc(running, func(a, b awsproxy.Instance) int {
		return slices.Index(c.launched, a.ID) - slices.Index(c.launched, b.ID)
	})
	return running
}

func marked(node *corev1.Node) bool {
	text := fmt.Sprint(node.Labels, node.Annotations, node.Spec.Taints)
	return node.Labels[corev1.LabelHostname] != node.Name ||
		strings.Contains(text, "kubecycle") || strings.Contains(text, "exclude-from-external") || strings.Contains(text, "scale-down-disabled")
}

// Settle also plays the pod garbage collector, which takes a minute.
func (c *cluster) Settle() {
	c.Eventually("the cluster has settled", func() bool {
		var joining []string
		for _, instance := range c.instances() {
			if instance.ImageID != lab.Silent.ID {
				joining = append(joining, c.NodeOf(instance.ID))
			}
		}
		names := c.NodeNames()
		if slices.Sort(joining); !slices.Equal(joining, names) {
			return false
		}
		pods, err := c.Kube.CoreV1().Pods("").List(c.T.Context(), metav1.ListOptions{})
		c.Must(err)
		count := map[string]int{}
		for _, pod := range pods.Items {
			switch {
			case pod.Spec.NodeName != "" && !slices.Contains(names, pod.Spec.NodeName):
				_ = c.Kube.CoreV1().Pods(pod.Namespace).Delete(c.T.Context(), pod.Name, *metav1.NewDeleteOptions(0))
				return false
			case pod.DeletionTimestamp != nil, pod.Spec.NodeName == "" && len(pod.Status.Conditions) == 0:
				return false
			case pod.Labels["app"] == "web" && pod.Spec.NodeName != "" && !ready(&pod) && c.mayBeReady(&pod):
				return false
			case pod.Labels["app"] == "web" && pod.Labels["pod-template-hash"] == "":
				continue
			}
			count[pod.Labels["app"]+pod.Labels["daemon"]]++
		}
		return count["web"] == histories.Replicas && count[histories.CNI] == len(names) && count[histories.Agent] == len(names)
	})
}

func (c *cluster) SetNodeImage(image histories.NodeImage) {
	c.Must(c.SetImage(c.T.Context(), histories.Workers, nodeImages[image]))
	c.templateVersion++
}

func (c *cluster) SetDaemonImage(name string, image histories.DaemonImage) {
	tag := ":ok"
	if image.Broken {
		tag = lab.BrokenTag
	}
	c.Install(fmt.Sprintf(`
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: %[1]s, namespace: kube-system}
spec:
  selector: {matchLabels: {daemon: %[1]s}}
  updateStrategy: {type: OnDelete}
  template:
    metadata: {labels: {daemon: %[1]s}}
    spec: {hostNetwork: true, tolerations: [{operator: Exists}], containers: [{name: main, image: "example.com/v%[2]d%[3]s"}]}
`, name, image.Version, tag))
	c.Eventually("the controller has seen the image", func() bool {
		set := c.DaemonSets()[name]
		return set.Status.ObservedGeneration == set.Generation
	})
}

func parseDaemonImage(text string) histories.DaemonImage {
	image := histories.DaemonImage{Broken: strings.HasSuffix(text, lab.BrokenTag)}
	_, _ = fmt.Sscanf(text, "example.com/v%d", &image.Version)
	return image
}

func (c *cluster) mayBeReady(pod *corev1.Pod) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.healthy == nil || slices.Contains(c.healthy, pod.Name)
}

func (c *cluster) SetWorkloadBroken(broken bool) {
	var healthy []string
	if broken {
		healthy = []string{}
		for _, pod := range slices.DeleteFunc(c.Pods("app=web"), func(pod *corev1.Pod) bool { return !c.mayBeReady(pod) }) {
			healthy = append(healthy, pod.Name)
		}
	}
	c.mu.Lock()
	c.healthy = healthy
	c.mu.Unlock()
	c.Nodes.Behave(func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		if pod.Labels["app"] == "web" && !c.mayBeReady(pod) {
			lab.SetReady(status, corev1.ConditionFalse)
		}
	})
}

func (c *cluster) SetDoNotDisrupt(machine histories.Machine, on bool) {
	c.EditNode(machine.Node, func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, "karpenter.sh/do-not-disrupt", fmt.Sprint(on))
	})
}

func (c *cluster) SetTerminationProtection(machine histories.Machine, on bool) {
	_, err := c.AWS.Inside.EC2.ModifyInstanceAttribute(c.T.Context(), &ec2.ModifyInstanceAttributeInput{
		InstanceId: &machine.ID, DisableApiTermination: &ec2types.AttributeBooleanValue{Value: &on},
	})
	c.Must(err)
}

func (c *cluster) Terminate(machine histories.Machine, scaleIn bool) {
	var err error
	if machine.Detached {
		_, err = c.AWS.Inside.EC2.TerminateInstances(c.T.Context(), &ec2.TerminateInstancesInput{InstanceIds: []string{machine.ID}})
	} else {
		_, err = c.AWS.Inside.AutoScaling.TerminateInstanceInAutoScalingGroup(c.T.Context(), &autoscaling.TerminateInstanceInAutoScalingGroupInput{
			InstanceId: &machine.ID, ShouldDecrementDesiredCapacity: &scaleIn,
		})
	}
	if !slices.ContainsFunc(c.instances(), func(instance awsproxy.Instance) bool { return instance.ID == machine.ID }) {
		err = nil // the provider may have got there first
	}
	c.Must(err)
	if machine.Node != "" {
		c.Eventually("the node is gone", func() bool { return !slices.Contains(c.NodeNames(), machine.Node) })
		c.Must(c.Kube.CoreV1().Pods("shop").DeleteCollection(c.T.Context(), *metav1.NewDeleteOptions(0),
			metav1.ListOptions{FieldSelector: "spec.nodeName=" + machine.Node}))
	}
}

func (c *cluster) DeleteWorkers() {
	for _, machine := range c.Snapshot().Machines {
		if machine.Group == histories.Workers {
			c.SetTerminationProtection(machine, false) // Auto Scaling ignores it, and moto does not
		}
	}
	c.Must(c.network.DeleteGroup(c.T.Context(), histories.Workers))
}

func (c *cluster) RemoveBudget() {
	c.Must(c.Kube.PolicyV1().PodDisruptionBudgets("shop").Delete(c.T.Context(), "web", metav1.DeleteOptions{}))
}

// These are never called, since this cluster is not exact.
func (*cluster) SetDown(histories.Machine, bool) {}
func (*cluster) SpoilRenewed()                   {}
func (*cluster) RevertNodeImage()                {}
