package lab

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/keymutex"
)

// BrokenTag makes a simulated container crash, as in "example.com/app:broken".
const BrokenTag = ":broken"

// PodBehaviour may alter the status that a simulated kubelet is about to report for a pod.
// It runs again on every change to the pod, so it must settle.
type PodBehaviour func(pod *corev1.Pod, machine Machine, status *corev1.PodStatus)

// Behave replaces the pod behaviour, and applies it to the pods that already run.
func (n *Nodes) Behave(behave PodBehaviour) {
	n.mu.Lock()
	n.behave = behave
	n.mu.Unlock()
	n.pods.revisitAll()
}

type podQueue struct {
	workqueue.TypedRateLimitingInterface[string]
	store cache.Indexer
}

func (q *podQueue) revisitAll() {
	for _, key := range q.store.ListKeys() {
		q.Add(key)
	}
}

func (q *podQueue) revisit(node string) {
	keys, _ := q.store.IndexKeys("node", node)
	for _, key := range keys {
		q.Add(key)
	}
}

// startNodes runs the kubelets until ctx ends.
func startNodes(ctx context.Context, client *API) (*Nodes, error) {
	informer := corev1informers.NewPodInformer(client, metav1.NamespaceAll, 0, cache.Indexers{
		"node": func(object any) ([]string, error) { return []string{object.(*corev1.Pod).Spec.NodeName}, nil },
	})
	queue := &podQueue{workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]()), informer.GetIndexer()}
	enqueue := func(object any) { queue.Add(keyOf(object.(*corev1.Pod))) }
	handler := cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }}
	if _, err := informer.AddEventHandler(handler); err != nil {
		return nil, err
	}
	nodes := &Nodes{client: client, pods: queue, machines: map[string]Machine{}, removed: map[string]time.Time{}, reporting: keymutex.NewHashed(64)}
	go informer.RunWithContext(ctx)
	context.AfterFunc(ctx, queue.ShutDown)
	for range 8 {
		go func() {
			for key, done := queue.Get(); !done; key, done = queue.Get() {
				if object, exists, _ := queue.store.GetByKey(key); exists && nodes.sync(ctx, object.(*corev1.Pod)) != nil {
					queue.AddRateLimited(key)
				}
				queue.Done(key)
			}
		}()
	}
	return nodes, nil
}

func (n *Nodes) sync(ctx context.Context, pod *corev1.Pod) error {
	n.mu.Lock()
	machine, known := n.machines[pod.Spec.NodeName]
	behave := n.behave
	n.mu.Unlock()
	switch {
	case !known:
		return n.collect(ctx, pod)
	case machine.Detailed && (machine.Dead || machine.Image.NeverReady) && podReady(pod):
		return n.markNotReady(ctx, pod)
	case machine.Dead:
		return nil
	case pod.DeletionTimestamp != nil:
		if n.takesTime(pod, machine) {
			return nil
		}
		return n.finishDeleting(ctx, pod)
	case podFinished(pod), machine.Image.NeverReady, machine.NeedsCNI && !pod.Spec.HostNetwork:
		return nil
	}
	if machine.Detailed && pod.Status.StartTime == nil {
		if waits, err := n.waitsForVolumes(ctx, pod); waits || err != nil {
			return err
		}
	}
	updated := pod.DeepCopy()
	updated.Status = runningStatus(pod, machine.Image)
	if machine.Detailed || pod.Labels[CheckPods] != "" {
		n.assignAddress(&updated.Status)
	}
	if n.takesTime(pod, machine) {
		holdUnready(&updated.Status)
	}
	if n.hasRunItsTime(pod) || strings.HasPrefix(pod.Labels["kubecycle.io/in-place"], "rehearsal") {
		complete(&updated.Status)
	}
	if pod.Spec.Containers[0].ImagePullPolicy == corev1.PullNever {
		NeverStart(&updated.Status, "ErrImageNeverPull")
	}
	if n.lacksAddress(ctx, pod) {
		NeverStart(&updated.Status, "ContainerCreating")
	}
	if behave != nil {
		behave(pod, machine, &updated.Status)
	}
	timeReadiness(pod, &updated.Status)
	if !equality.Semantic.DeepEqual(pod.Status, updated.Status) {
		_, err := n.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
		return ignoreOutdated(err)
	}
	if machine.NeedsCNI && installsCNI(pod) && podReady(pod) {
		return n.Change(ctx, machine.Name, func(m *Machine) { m.NeedsCNI = false })
	}
	return nil
}

func (n *Nodes) finishDeleting(ctx context.Context, pod *corev1.Pod) error {
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	options.GracePeriodSeconds = new(int64(0))
	return ignoreOutdated(n.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options))
}

// ignoreOutdated drops errors that a newer event for the same pod makes up for.
func ignoreOutdated(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

func runningStatus(pod *corev1.Pod, image Image) corev1.PodStatus {
	status := *pod.Status.DeepCopy()
	status.Phase, status.InitContainerStatuses, status.ContainerStatuses = corev1.PodRunning, nil, nil
	if status.StartTime == nil {
		status.StartTime = new(metav1.Now().Rfc3339Copy())
	}
	for _, container := range pod.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: true, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}},
		})
	}
	ready := corev1.ConditionTrue
	socket, mountFails := image.missingSocket(pod)
	runtime, _, _ := strings.Cut(image.Runtime, "://")
	for _, container := range pod.Spec.Containers {
		state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *status.StartTime}}
		switch {
		case mountFails: // a kubelet gives the cause only in an Event
			status.Phase, state = corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
		case socket != "":
			state = crashLoop("cannot connect to " + socket)
		case strings.HasSuffix(container.Image, BrokenTag):
			state = crashLoop("exit code 1")
		}
		if state.Running == nil {
			ready = corev1.ConditionFalse
		}
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, State: state, Ready: state.Running != nil,
			ContainerID: runtime + "://" + string(pod.UID) + container.Name,
		})
	}
	SetReady(&status, ready)
	if mountFails && len(pod.Spec.InitContainers) > 0 {
		HoldInInit(&status, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "PodInitializing"}})
	}
	return status
}

func crashLoop(message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: message}}
}

// HoldInInit leaves a pod's first init container in a state other than success, and so all that follows it unstarted.
func HoldInInit(status *corev1.PodStatus, state corev1.ContainerState) {
	status.Phase = corev1.PodPending
	for _, containers := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range containers {
			containers[i].Ready, containers[i].State = false, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "PodInitializing"}}
		}
	}
	status.InitContainerStatuses[0].State = state
	SetReady(status, corev1.ConditionFalse)
}

// timeReadiness gives the Ready condition the time of its last change.
func timeReadiness(pod *corev1.Pod, status *corev1.PodStatus) {
	isReady := func(condition corev1.PodCondition) bool { return condition.Type == corev1.PodReady }
	before, now := slices.IndexFunc(pod.Status.Conditions, isReady), slices.IndexFunc(status.Conditions, isReady)
	switch {
	case before < 0 || now < 0:
	case pod.Status.Conditions[before].Status == status.Conditions[now].Status:
		status.Conditions[now].LastTransitionTime = pod.Status.Conditions[before].LastTransitionTime
	default:
		status.Conditions[now].LastTransitionTime = metav1.Now().Rfc3339Copy()
	}
}

// SetReady sets a pod's Ready condition.
func SetReady(status *corev1.PodStatus, ready corev1.ConditionStatus) {
	condition := corev1.PodCondition{Type: corev1.PodReady, Status: ready, LastTransitionTime: *status.StartTime}
	for i := range status.Conditions {
		if status.Conditions[i].Type == corev1.PodReady {
			status.Conditions[i] = condition
			return
		}
	}
	status.Conditions = append(status.Conditions, condition)
}
