//go:build cluster

package scheduler_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// sentinel names the node, the pods, the namespace and the label that barriers use.
const sentinel = "sentinel"

// oracle asks the real scheduler. Only one pod is Pending at a time, and nothing else changes meanwhile, so each
// answer is final and no backoff or requeueing has to be waited out.
type oracle struct {
	t          *testing.T
	client     kubernetes.Interface
	volumes    []*corev1.PersistentVolume
	namespaces map[string]labels.Set

	nodes  map[string]*corev1.Node
	events watch.Interface
	// bound and templates hold the pods that run, and what each was created from, by the template's name.
	bound, templates map[string]*corev1.Pod
	// preempted are the templates of the pods that the scheduler has deleted.
	preempted []*corev1.Pod
	serial    int
}

func newOracle(t *testing.T) *oracle {
	plane, err := lab.StartControlPlane(t.Context(), lab.Options{})
	require.NoError(t, err)
	t.Cleanup(plane.Stop)
	// The test plays the controllers' part itself. They would change taints and collect pods at times of their own.
	require.NoError(t, plane.Controllers.Listener.Close())
	plane.Controllers.CloseClientConnections()
	config := plane.REST(plane.URL, lab.Admin)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	require.NoError(t, err)
	o := &oracle{
		t: t, client: client, namespaces: map[string]labels.Set{}, nodes: map[string]*corev1.Node{},
		bound: map[string]*corev1.Pod{}, templates: map[string]*corev1.Pod{},
	}
	o.install()
	return o
}

// reset removes the last cluster, and starts a watch for the next.
func (o *oracle) reset() {
	if o.events != nil {
		o.events.Stop()
	}
	for _, namespace := range namespaces {
		require.NoError(o.t, o.client.CoreV1().Pods(namespace).DeleteCollection(o.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	o.bound = map[string]*corev1.Pod{sentinel: o.bound[sentinel]}
	for name := range o.nodes {
		if name != sentinel {
			o.removeNode(name)
		}
	}
	var err error
	o.events, err = o.client.CoreV1().Pods("").Watch(o.t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(o.t, err)
}

// addNode also takes off the not-ready taint that admission gives every new node.
func (o *oracle) addNode(node *corev1.Node) {
	created, err := o.client.CoreV1().Nodes().Create(o.t.Context(), node, metav1.CreateOptions{})
	require.NoError(o.t, err)
	o.nodes[node.Name] = created
	o.changeNode(node.Name, func(created *corev1.Node) { created.Spec.Taints = node.Spec.Taints })
}

func (o *oracle) changeNode(name string, change func(*corev1.Node)) {
	node := o.nodes[name].DeepCopy()
	change(node)
	node, err := o.client.CoreV1().Nodes().Update(o.t.Context(), node, metav1.UpdateOptions{})
	require.NoError(o.t, err)
	o.nodes[name] = node
}

func (o *oracle) removeNode(name string) {
	for template, pod := range o.bound {
		if pod != nil && pod.Spec.NodeName == name {
			o.evict(template)
		}
	}
	require.NoError(o.t, o.client.CoreV1().Nodes().Delete(o.t.Context(), name, metav1.DeleteOptions{}))
	delete(o.nodes, name)
}

func (o *oracle) evict(template string) {
	o.deletePod(o.bound[template])
	delete(o.bound, template)
}

func (o *oracle) deletePod(pod *corev1.Pod) {
	require.NoError(o.t, o.client.CoreV1().Pods(pod.Namespace).Delete(o.t.Context(), pod.Name, metav1.DeleteOptions{}))
}

// offer creates a pod from the template and reports whether it was bound. If not, it is deleted again.
func (o *oracle) offer(template *corev1.Pod) bool {
	o.serial++
	pod := template.DeepCopy()
	pod.Name = fmt.Sprintf("%s.%d", template.Name, o.serial)
	pod, err := o.client.CoreV1().Pods(pod.Namespace).Create(o.t.Context(), pod, metav1.CreateOptions{})
	require.NoError(o.t, err)
	if pod = o.await(pod); pod.Spec.NodeName != "" {
		o.bound[template.Name], o.templates[template.Name] = pod, template
		return true
	}
	o.deletePod(pod)
	if refused(pod) {
		return false
	}
	o.barrier()
	return o.offer(template)
}

// await returns the pod once it is bound or refused, or has been nominated for a while. The scheduler sometimes overlooks
// that the victims are gone, and would look again only after five minutes; the pod is then offered anew.
func (o *oracle) await(pod *corev1.Pod) *corev1.Pod {
	var overlooked <-chan time.Time
	for deadline := time.After(labtest.Patience); pod.Spec.NodeName == "" && !refused(pod); {
		select {
		case event := <-o.events.ResultChan():
			seen, is := event.Object.(*corev1.Pod)
			require.True(o.t, is, "the watch ended: %v", event.Object)
			if seen.UID == pod.UID {
				pod = seen
			} else if event.Type == watch.Deleted {
				o.noteDeletion(seen)
			}
			if pod.Status.NominatedNodeName != "" {
				overlooked = time.After(3 * time.Second)
			}
		case <-overlooked:
			return pod
		case <-deadline:
			require.FailNow(o.t, "the scheduler gave no answer", "%s: %+v", pod.Name, pod.Status)
		}
	}
	return pod
}

// refused is false for a nominated pod, which is bound once its victims are gone.
func refused(pod *corev1.Pod) bool {
	return pod.Status.NominatedNodeName == "" && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable
	})
}

func (o *oracle) noteDeletion(deleted *corev1.Pod) {
	for template, pod := range o.bound {
		if pod != nil && pod.UID == deleted.UID {
			delete(o.bound, template)
			o.preempted = append(o.preempted, o.templates[template])
		}
	}
}

// settle offers the pods in turn, and those that they preempt, until each that is left was refused since the last change.
func (o *oracle) settle(queue []*corev1.Pod) (left []*corev1.Pod) {
	o.barrier()
	for o.preempted = nil; len(queue) > 0; {
		pod := queue[0]
		bound := o.offer(pod)
		if !bound {
			left = append(left, pod)
		}
		if queue = queue[1:]; bound || len(o.preempted) > 0 {
			queue, left, o.preempted = slices.Concat(queue, left, o.preempted), nil, nil
		}
	}
	return left
}

// barrier returns once the scheduler has seen every write so far. It sees each kind of object in order, and the sentinel
// pod fits only after the latest write to a node and the latest deletion of a pod: its node has room for one.
func (o *oracle) barrier() {
	mark := fmt.Sprint(o.serial)
	o.changeNode(sentinel, func(node *corev1.Node) { node.Labels[sentinel] = mark })
	if o.bound[sentinel] != nil {
		o.evict(sentinel)
	}
	pod := plainPod(sentinel, sentinel, 0, 0)
	pod.Labels, pod.Spec.NodeSelector = map[string]string{sentinel: sentinel}, map[string]string{sentinel: mark}
	pod.Spec.Tolerations = []corev1.Toleration{{Key: sentinel, Operator: corev1.TolerationOpExists}}
	// The claim and the affinity to itself need the last volume and the last namespace to be known too.
	mount(pod, sentinel)
	pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{LabelSelector: selecting(sentinel, sentinel), NamespaceSelector: selecting("team", sentinel), TopologyKey: sentinel},
		},
	}}
	for start := time.Now(); !o.offer(pod); {
		require.Less(o.t, time.Since(start), labtest.Patience, "the scheduler does not catch up")
	}
}

// sentinelNode has none of the topology keys that the generated pods use, so it is no domain for them.
func sentinelNode() *corev1.Node {
	node := readyNode(sentinel, corev1.ResourceList{corev1.ResourcePods: count(1)})
	node.Labels = map[string]string{sentinel: ""}
	node.Spec.Taints = []corev1.Taint{{Key: sentinel, Effect: corev1.TaintEffectNoSchedule}}
	return node
}
