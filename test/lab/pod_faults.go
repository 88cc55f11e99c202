package lab

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NeverStart leaves a pod's containers waiting.
func NeverStart(status *corev1.PodStatus, reason string) {
	holdUnready(status)
	status.Phase = corev1.PodPending
	for i := range status.ContainerStatuses {
		status.ContainerStatuses[i].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
	}
}

// FailProbe leaves a pod running, and not Ready.
func FailProbe(status *corev1.PodStatus) { holdUnready(status) }

// Crash has a pod's first container exit with code 3 after each run of some length since a moment, and wait two seconds to restart.
func Crash(status *corev1.PodStatus, since time.Time, runs time.Duration) {
	if status.StartTime.After(since) {
		since = status.StartTime.Time
	}
	cycle := runs + 2*time.Second
	restarts, container := time.Since(since)/cycle, &status.ContainerStatuses[0]
	crashed := time.Since(since)%cycle >= runs
	began := since.Add(restarts * cycle) // the last run that has ended
	if crashed {
		CrashLoop(status, 0)
	} else if restarts > 0 {
		container.State.Running.StartedAt = metav1.NewTime(began).Rfc3339Copy()
		began = began.Add(-cycle)
	}
	container.RestartCount = int32(restarts)
	if crashed || restarts > 0 {
		container.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			ExitCode: 3, Reason: "Error", StartedAt: metav1.NewTime(began).Rfc3339Copy(), FinishedAt: metav1.NewTime(began.Add(runs)).Rfc3339Copy(),
		}
	}
}

// Warn writes a kubelet's Event about a pod, once for each reason.
func (n *Nodes) Warn(ctx context.Context, pod *corev1.Pod, reason, message string) {
	if _, written := n.warned.LoadOrStore(string(pod.UID)+reason, true); written {
		return
	}
	// A test that needs the Event fails without it.
	_, _ = n.client.CoreV1().Events(pod.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: pod.Name + "."},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message, LastTimestamp: metav1.Now(),
	}, metav1.CreateOptions{})
}

// RationAddresses has nodes get their pods' addresses only while they are not cordoned, as from the VPC CNI, until the next Reset.
func (n *Nodes) RationAddresses() { n.rationed.Store(true) }

// lacksAddress reports a pod on a node that has no addresses yet, and queues it to look again.
func (n *Nodes) lacksAddress(ctx context.Context, pod *corev1.Pod) bool {
	if _, has := n.supplied.Load(pod.Spec.NodeName); has || !n.rationed.Load() || pod.Spec.HostNetwork {
		return false
	}
	node, err := n.client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
	if err != nil || node.Spec.Unschedulable {
		return n.revisitIn(pod, reconcileEvery)
	}
	n.supplied.Store(node.Name, true)
	return false
}

// Evict ends a pod as its kubelet does when the node is short of something. The pod stays, as Failed.
func (n *Nodes) Evict(ctx context.Context, pod *corev1.Pod, status *corev1.PodStatus, message string) {
	n.Warn(ctx, pod, "Evicted", message)
	holdUnready(status)
	status.Phase, status.Reason, status.Message = corev1.PodFailed, "Evicted", message
	status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "Error"}}
}
