//go:build cluster

package upgrade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// web prefers a node to itself, so that every run has the same pods to evict. One replica must stay.
const web = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: %d
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: "example.com/web:1"}]
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 100, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: web}}
`

// agent is a DaemonSet that a teardown stops before the CNI.
const agent = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: shop}
spec:
  selector: {matchLabels: {daemon: agent}}
  template:
    metadata: {labels: {daemon: agent}}
    spec:
      containers: [{name: agent, image: "example.com/agent:1"}]
`

func (c *site) installCNI() { c.Install(readFile(c.T, c.release.cni())) }

// runWeb waits for the nodes first, so that the replicas spread over all of them.
func (c *site) runWeb(nodes int) {
	c.Settled(nodes)
	c.Install(fmt.Sprintf(web, max(2, nodes)))
	c.Settled(nodes)
}

func dockerNodes(names ...string) func(*site) {
	return func(c *site) {
		c.AddNodes(lab.Docker, names...)
		c.installCNI()
		c.runWeb(len(names))
	}
}

func containerdNodes(c *site) {
	c.AddNodes(lab.Containerd, "a", "b")
	c.runWeb(2)
}

// loneReplica has the only pod of a Deployment on the only node that is out of date.
func loneReplica(c *site) {
	c.AddNodes(lab.Containerd, "a")
	c.AddNodes(lab.Containerd2, "b")
	c.Settled(2)
	c.EditNode("b", func(node *corev1.Node) { node.Spec.Unschedulable = true })
	c.Install(fmt.Sprintf(web, 1))
	c.Eventually("the replica is Ready", func() bool { return slices.ContainsFunc(c.look().pods, isReady) })
	c.EditNode("b", func(node *corev1.Node) { node.Spec.Unschedulable = false })
}

// dockerGroup is a group of Docker nodes whose launch template now has another image.
func dockerGroup(size int, next lab.Image) func(*site) {
	return func(c *site) {
		c.installCNI()
		group := lab.Group{Name: lab.Workers, Size: int32(size), Image: lab.Docker, Tags: map[string]string{lab.NeedsCNITag: "true"}}
		c.Must(c.CreateGroup(c.T.Context(), group))
		c.Must(c.SetImage(c.T.Context(), lab.Workers, next))
		c.runWeb(size)
	}
}

// leakyEKS is cluster prod with a group of one node, whose CNI has two interfaces that would outlive it.
func (c *site) leakyEKS() *lab.Network {
	network := c.Network("prod")
	c.Must(c.CreateEKSCluster(c.T.Context(), "prod", network.Subnet))
	c.installCNI()
	c.Install(agent)
	c.Must(c.CreateGroup(c.T.Context(), network.Group("nodes", 1)))
	instance := c.AWS.Instances.Running()[0].ID
	eni := network.CNIInterface(instance)
	c.ids["detached interface"] = c.AWS.Interfaces.Put(eni)
	eni.Instance = instance
	c.ids["attached interface"] = c.AWS.Interfaces.Put(eni)
	c.ids["attachment"] = strings.Replace(c.ids["attached interface"], "eni-", "eni-attach-", 1)
	return network
}

func eksWithSpareNode(c *site) {
	c.leakyEKS()
	c.AddNodes(lab.Docker, "spare")
	c.runWeb(2)
}

// busyEKS adds the VPC CNI add-on, and a Service with a load balancer.
func busyEKS(c *site) {
	network := c.leakyEKS()
	_, err := c.AWS.Inside.EKS.CreateAddon(c.T.Context(), &eks.CreateAddonInput{
		ClusterName: &network.Cluster, AddonName: aws.String("vpc-cni"),
	})
	c.Must(err)
	c.Must(c.RunLoadBalancerController(c.T.Context(), network))
	c.Install(lab.LoadBalancerService("web"))
	c.runWeb(1)
	c.Eventually("the Service has a load balancer", func() bool { return c.loadBalancers() == 1 })
}
