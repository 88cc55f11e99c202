//go:build cluster

package scheduler_test

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
)

// trial is one cluster, one drain, and what the scheduler made of it. Pods go by the names of their templates.
type trial struct {
	Seed  uint64
	Full  int64
	Nodes []*corev1.Node
	Pods  map[string]*corev1.Pod

	Departures []departure
	// Evicted is in the order in which the pods are created again.
	Evicted, Lingering, WithFreshClaim []string

	// During and InTheEnd give the node of each pod that is bound by then.
	During, InTheEnd map[string]string
}

type departure struct {
	Node            string
	Fate            placement.Fate
	WithoutHostname bool
	// LosesLateLabel means that a replacement has only the labels of the template.
	LosesLateLabel bool
}

// layOut lets the scheduler fill the nodes, and returns how full their processors are, in percent.
func (o *oracle) layOut(b blueprint) int64 {
	o.reset()
	for _, node := range b.nodes {
		o.join(node, b)
	}
	o.barrier()
	for _, workload := range b.workloads {
		for _, pod := range workload {
			if requested, pods := o.load(); requested >= b.wanted || pods >= mostPods || !o.offer(pod) {
				break
			}
		}
	}
	requested, _ := o.load()
	return 100 * requested / b.capacity
}

func (o *oracle) join(node *corev1.Node, b blueprint) {
	o.addNode(node)
	if b.daemons {
		o.offer(daemonPod(node.Name))
	}
}

func (o *oracle) load() (millicores int64, pods int) {
	for name, pod := range o.bound {
		requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
		millicores += requests.Cpu().MilliValue()
		if name != sentinel && len(pod.OwnerReferences) == 0 {
			pods++
		}
	}
	return millicores, pods
}

// plan chooses the nodes that depart, and sometimes closes one of the others.
func (o *oracle) plan(d dice, b blueprint, tr *trial) {
	order := d.Perm(len(b.nodes))
	for i, index := range order[:pick(d, 1, 1, 2)] {
		fates := []placement.Fate{placement.Removed, placement.Surged, placement.Replaced, placement.Returns}
		if i > 0 {
			fates = append(fates, placement.Held)
		}
		tr.Departures = append(tr.Departures, departure{
			Node: nodeName(index), Fate: pick(d, fates...), WithoutHostname: d.percent(30), LosesLateLabel: d.percent(50),
		})
	}
	if d.percent(15) {
		o.changeNode(nodeName(order[len(order)-1]), pick(d, cordon, func(node *corev1.Node) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeDiskPressure, Effect: corev1.TaintEffectNoSchedule})
		}))
	}
	for _, node := range b.nodes {
		tr.Nodes = append(tr.Nodes, o.nodes[node.Name])
	}
	tr.Pods = maps.Clone(o.bound)
	delete(tr.Pods, sentinel)
	for _, name := range slices.Sorted(maps.Keys(tr.Pods)) {
		pod := tr.Pods[name]
		leaves := func(each departure) bool { return each.Node == pod.Spec.NodeName && each.Fate != placement.Held }
		switch {
		case len(pod.OwnerReferences) > 0 || !slices.ContainsFunc(tr.Departures, leaves):
		case d.percent(4):
			tr.Lingering = append(tr.Lingering, name)
		default:
			tr.Evicted = append(tr.Evicted, name)
			if len(pod.Spec.Volumes) > 0 && d.percent(25) && !sharesClaim(pod, tr.Pods) {
				tr.WithFreshClaim = append(tr.WithFreshClaim, name)
			}
		}
	}
	d.Shuffle(len(tr.Evicted), func(i, j int) { tr.Evicted[i], tr.Evicted[j] = tr.Evicted[j], tr.Evicted[i] })
}

func claimOf(pod *corev1.Pod) (claim types.NamespacedName) {
	for _, volume := range pod.Spec.Volumes {
		claim = types.NamespacedName{Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName}
	}
	return claim
}

func sharesClaim(pod *corev1.Pod, pods map[string]*corev1.Pod) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(pods)), func(other *corev1.Pod) bool {
		return other != pod && claimOf(other) == claimOf(pod)
	})
}

func cordon(node *corev1.Node) {
	node.Spec.Unschedulable = true
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
}

// drain plays the drain on the API server. Of placement it uses only the names of the fates.
func (o *oracle) drain(b blueprint, tr *trial) {
	before := maps.Clone(o.nodes)
	for _, each := range tr.Departures {
		o.changeNode(each.Node, func(node *corev1.Node) {
			if cordon(node); each.WithoutHostname {
				delete(node.Labels, corev1.LabelHostname)
			}
		})
		if each.Fate == placement.Surged {
			o.join(replacement(before[each.Node], each), b)
		}
	}
	var pending []*corev1.Pod
	for _, name := range tr.Evicted {
		o.evict(name)
		pending = append(pending, o.templates[name].DeepCopy())
		if slices.Contains(tr.WithFreshClaim, name) {
			mount(pending[len(pending)-1], freshClaim)
		}
	}
	pending = o.settle(pending)
	tr.During, tr.InTheEnd = o.layout(), o.layout()

	comesBack := func(each departure) bool { return each.Fate == placement.Replaced || each.Fate == placement.Returns }
	if len(pending) == 0 || !slices.ContainsFunc(tr.Departures, comesBack) {
		return
	}
	for _, each := range tr.Departures {
		switch old := before[each.Node]; each.Fate {
		case placement.Returns:
			o.changeNode(each.Node, func(node *corev1.Node) { node.Spec, node.Labels = old.Spec, old.Labels })
		case placement.Replaced:
			o.removeNode(each.Node)
			o.join(replacement(old, each), b)
		}
	}
	o.settle(pending)
	tr.InTheEnd = o.layout()
}

func replacement(old *corev1.Node, each departure) *corev1.Node {
	node := readyNode("new-"+old.Name, old.Status.Allocatable)
	node.Labels, node.Spec.Taints = maps.Clone(old.Labels), old.Spec.Taints
	node.Labels[corev1.LabelHostname], node.Labels[csiKey] = node.Name, node.Name
	if each.LosesLateLabel {
		delete(node.Labels, lateKey)
	}
	return node
}

func (o *oracle) layout() map[string]string {
	nodes := map[string]string{}
	for name, pod := range o.bound {
		nodes[name] = pod.Spec.NodeName
	}
	return nodes
}
