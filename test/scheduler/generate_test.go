//go:build cluster

package scheduler_test

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	mostNodes = 7
	mostPods  = 25

	gpu     = "example.com/gpu"
	poolKey = "pool"
	rackKey = "rack"
	// lateKey is a label that somebody put on a node, and that its template lacks.
	lateKey = "disk"
	// csiKey is a storage driver's own name for the node.
	csiKey = "topology.example.com/node"
)

var (
	zones      = []string{"a", "b", "c"}
	namespaces = []string{"shop", "blog"}
)

type dice struct{ *rand.Rand }

func (d dice) percent(chance int) bool { return d.IntN(100) < chance }

func (d dice) between(least, most int) int { return least + d.IntN(most-least+1) }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// blueprint is a cluster before the scheduler has laid it out.
type blueprint struct {
	nodes   []*corev1.Node
	daemons bool
	// workloads are more than fit. They are offered in turn until the pods request the wanted millicores.
	workloads        [][]*corev1.Pod
	wanted, capacity int64
}

func (d dice) blueprint() blueprint {
	b := blueprint{daemons: d.percent(50)}
	for i := range d.between(3, mostNodes) {
		node := d.node(i)
		b.nodes, b.capacity = append(b.nodes, node), b.capacity+node.Status.Allocatable.Cpu().MilliValue()
	}
	b.wanted = b.capacity * int64(d.between(55, 95)) / 100
	usual := int(b.wanted) / min(mostPods-5, 4*len(b.nodes))
	for i := range 20 {
		template := d.template(i, usual, b.nodes)
		b.workloads = append(b.workloads, d.replicas(template, b.nodes))
	}
	return b
}

func nodeName(i int) string { return fmt.Sprint("node-", i) }

func (d dice) node(i int) *corev1.Node {
	name, cores := nodeName(i), pick(d, 2, 4, 4, 4, 8)
	node := readyNode(name, corev1.ResourceList{
		corev1.ResourceCPU: millicores(1000 * cores), corev1.ResourceMemory: mebibytes(1024 * cores * pick(d, 2, 2, 4)),
		corev1.ResourcePods: count(pick(d, 110, 110, 110, 110, 6, 4)),
	})
	node.Labels = map[string]string{
		corev1.LabelHostname: name, csiKey: name, corev1.LabelTopologyZone: zones[i%len(zones)],
		poolKey: pick(d, "general", "general", "general", "general", "batch", "gpu"),
	}
	if i >= len(zones) {
		node.Labels[corev1.LabelTopologyZone] = pick(d, zones...)
	}
	if d.percent(80) {
		node.Labels[rackKey] = pick(d, "1", "2")
	}
	if d.percent(30) {
		node.Labels[lateKey] = "ssd"
	}
	if pool := node.Labels[poolKey]; pool != "general" && d.percent(60) {
		effect := pick(d, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule)
		node.Spec.Taints = []corev1.Taint{{Key: poolKey, Value: pool, Effect: effect}}
	}
	if node.Labels[poolKey] == "gpu" {
		node.Status.Allocatable[gpu] = count(d.between(1, 3))
	}
	return node
}

func readyNode(name string, allocatable corev1.ResourceList) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
		Capacity: allocatable, Allocatable: allocatable,
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
}

func millicores(n int) resource.Quantity {
	return *resource.NewMilliQuantity(int64(n), resource.DecimalSI)
}

func mebibytes(n int) resource.Quantity {
	return *resource.NewQuantity(int64(n)<<20, resource.BinarySI)
}

func count(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

func container(name string, cpu, memory int) corev1.Container {
	return corev1.Container{Name: name, Image: "example.com/app", Resources: corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: millicores(cpu), corev1.ResourceMemory: mebibytes(memory)},
	}}
}

// plainPod has no grace period, so that it needs no kubelet to go away.
func plainPod(namespace, name string, cpu, memory int) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container("main", cpu, memory)}, TerminationGracePeriodSeconds: new(int64)},
	}
}

func daemonPod(node string) *corev1.Pod {
	pod := plainPod(namespaces[0], "agent-"+node, 200, 256)
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "agent", UID: "1", Controller: new(true)}}
	pod.Spec.NodeName, pod.Spec.PriorityClassName = node, "system-node-critical"
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80, HostIP: "10.0.0.1", Protocol: corev1.ProtocolUDP}}
	return pod
}

// replicas gives each pod its own volume, as a StatefulSet does, and some a newer revision.
func (d dice) replicas(template *corev1.Pod, nodes []*corev1.Node) (pods []*corev1.Pod) {
	volumes := pick(d, "", "", "", "", "", "", "", "", "", "zonal", "zonal", "local")
	for i := range pick(d, 1, 1, 2, 2, 3, 3, 4, 5) {
		pod := template.DeepCopy()
		pod.Name, pod.Labels["revision"] = fmt.Sprintf("%s-%d", template.Name, i), pick(d, "old", "old", "new")
		switch volumes {
		case "zonal":
			mount(pod, "zone-"+pick(d, zones...))
		case "local":
			mount(pod, pick(d, "host-", "csi-")+pick(d, nodes...).Name)
		}
		pods = append(pods, pod)
	}
	return pods
}

func mount(pod *corev1.Pod, claim string) {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
}
