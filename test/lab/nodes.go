package lab

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/keymutex"
)

// Machine is a simulated node.
type Machine struct {
	Name       string
	Image      Image
	Labels     map[string]string
	Taints     []corev1.Taint
	ProviderID string
	BootID     string
	// Allocatable is merged over the default of 16 CPUs, 64 GiB and 250 pods.
	Allocatable corev1.ResourceList
	// NeedsCNI keeps the node NotReady until a pod that installs a CNI has been Ready on it.
	NeedsCNI bool
	// Dead machines neither start pods nor finish deleting them.
	Dead bool
	// Conditions are reported beside Ready.
	Conditions []corev1.NodeCondition
	// StopTime is how long its deleted pods linger, in place of the time of SetPodTimes.
	StopTime time.Duration
	// Detailed machines give pods addresses, and start them only once their CSI volumes are attached.
	// When such a machine is down its pods are not Ready. When it is removed, the pods left on it go within a second.
	Detailed bool
}

// Nodes plays the kubelet of every simulated machine.
type Nodes struct {
	client *API
	pods   *podQueue
	times  podTimes

	mu       sync.Mutex
	machines map[string]Machine
	behave   PodBehaviour
	// removed holds when each Detailed machine's Node was deleted.
	removed map[string]time.Time

	// reporting orders the changes to one machine, so that an older status cannot be written over a newer one.
	reporting keymutex.KeyMutex
	addresses atomic.Uint32
	// supplied holds the names of the nodes that have addresses, while those are rationed. Warned holds the Events that were written.
	rationed         atomic.Bool
	supplied, warned sync.Map
}

// Add registers a machine.
func (n *Nodes) Add(ctx context.Context, machine Machine) error {
	n.set(machine)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: machine.Name, Labels: map[string]string{
			corev1.LabelHostname: machine.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		}},
		Spec:   corev1.NodeSpec{ProviderID: machine.ProviderID, Taints: machine.Taints},
		Status: machine.status(),
	}
	maps.Copy(node.Labels, machine.Labels)
	if machine.Detailed { // the attach-detach controller ignores a node without this
		node.Annotations = map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
	}
	return retry(ctx, restartTimeout, func(ctx context.Context) error {
		_, err := n.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
		return ignore(apierrors.IsAlreadyExists, err)
	})
}

// Remove ends a machine and deletes its Node, as a cloud controller does. Unless it is Detailed,
// its pods are left to the pod garbage collector, which takes about a minute.
func (n *Nodes) Remove(ctx context.Context, name string) error {
	n.mu.Lock()
	detailed := n.machines[name].Detailed
	delete(n.machines, name)
	n.mu.Unlock()
	if detailed {
		defer n.noteRemoval(name)
	}
	return retry(ctx, restartTimeout, func(ctx context.Context) error {
		return ignore(apierrors.IsNotFound, n.client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}))
	})
}

// Change alters a running machine, as an upgrade in place or a crash does.
func (n *Nodes) Change(ctx context.Context, name string, change func(*Machine)) error {
	n.reporting.LockKey(name)
	defer func() { _ = n.reporting.UnlockKey(name) }() // it never fails
	n.mu.Lock()
	machine, known := n.machines[name]
	if known {
		change(&machine)
		n.machines[name] = machine
	}
	n.mu.Unlock()
	if !known {
		return fmt.Errorf("no simulated node %s", name)
	}
	defer n.pods.revisit(name)
	return retry(ctx, restartTimeout, func(ctx context.Context) error {
		node, err := n.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return ignore(apierrors.IsNotFound, err)
		}
		node.Status = machine.status()
		_, err = n.client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err
	})
}

func (n *Nodes) set(machine Machine) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.machines[machine.Name] = machine
	delete(n.removed, machine.Name)
}

func (n *Nodes) forget() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.machines, n.behave = map[string]Machine{}, nil
	clear(n.removed)
	n.rationed.Store(false)
	n.supplied.Clear()
	n.warned.Clear()
	n.SetPodTimes(0, 0)
}

func (m Machine) status() corev1.NodeStatus {
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now()}
	switch {
	case m.Dead:
		ready.Status, ready.Message = corev1.ConditionUnknown, "Kubelet stopped posting node status."
	case m.Image.NeverReady:
		ready.Status, ready.Message = corev1.ConditionFalse, "container runtime is down"
	case m.NeedsCNI:
		ready.Status, ready.Message = corev1.ConditionFalse, "container runtime network not ready: cni plugin not initialized"
	}
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("16"), corev1.ResourceMemory: resource.MustParse("64Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("100Gi"), corev1.ResourcePods: resource.MustParse("250"),
	}
	maps.Copy(capacity, m.Allocatable)
	return corev1.NodeStatus{
		Capacity: capacity, Allocatable: capacity, Conditions: append([]corev1.NodeCondition{ready}, m.Conditions...),
		NodeInfo: corev1.NodeSystemInfo{
			ContainerRuntimeVersion: m.Image.Runtime, OSImage: m.Image.OS, KubeletVersion: m.Image.Kubelet,
			OperatingSystem: "linux", Architecture: "amd64", BootID: m.BootID,
		},
	}
}
