package evacuate

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// ForTeardown is the drain of a cluster that is going away, where nothing could satisfy a budget and no pod comes back.
func ForTeardown(timeout time.Duration) drain.Options {
	return drain.Options{Timeout: timeout, IgnoreBudgets: true, DeleteEmptyDirData: true, EvictUnmanagedPods: true}
}

// Teardown empties nodes side by side, with ForTeardown. Since no pod comes back, each goes before those that it needs.
// No rule could tell every controller from a workload, so the pods that need one go first, while all others still run.
type Teardown struct {
	Lease  *kube.Lease
	Marker drain.Marker
	// Timeout is for each stage on each node. ControllerTimeout is for all volumes, and for a pod that does not end.
	Timeout, ControllerTimeout time.Duration
	// Nodes is asked again until no more have joined.
	Nodes func(context.Context) ([]*corev1.Node, error)
	// Stateful, when it is set, runs once the pods with volumes have gone and before any controller has.
	// Detached is false when the CSI controller has not done its work.
	Stateful func(ctx context.Context, detached bool) error
}

// Run returns notes on what it left.
func (t Teardown) Run(ctx context.Context) (wait.Problems, error) {
	webhooks, err := BlockingWebhooks(ctx, t.Lease.Client)
	if err != nil {
		return nil, err
	}
	shares, err := FindShares(ctx, t.Lease.Client)
	if err != nil {
		return nil, err
	}
	if _, err := t.drain(ctx, webhooks, shares.HasClient); err != nil {
		return nil, err
	}
	nodes, err := t.drain(ctx, webhooks, needsAController)
	if err != nil {
		return nil, err
	}
	notes, err := t.awaitDetach(ctx, nodes)
	if err == nil && t.Stateful != nil {
		err = t.Stateful(ctx, len(notes) == 0)
	}
	if err != nil {
		return notes, err
	}
	if _, err := t.drain(ctx, webhooks, isOrdinary); err != nil {
		return notes, err
	}
	if nodes, err = t.drain(ctx, webhooks, func(*corev1.Pod) bool { return true }); err != nil {
		return notes, err
	}
	abandoned, err := t.abandonedOn(ctx, nodes)
	return append(notes, abandoned...), err
}

// Patience is how long past its grace period a teardown waits for a pod. It leaves time to go on before the drain times out.
func Patience(drainTimeout, controllerTimeout time.Duration) time.Duration {
	return min(controllerTimeout, drainTimeout/2)
}

// Abandoned names a pod that a teardown has stopped waiting for.
func Abandoned(pod *corev1.Pod) wait.Problem {
	return wait.Problem{
		Code: "pod_abandoned", Object: "Pod " + kube.Key(pod) + " on node " + pod.Spec.NodeName,
		Cause: "did not end after its grace period, and is left to stop with its instance",
	}
}

func (t Teardown) abandonedOn(ctx context.Context, nodes []*corev1.Node) (wait.Problems, error) {
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	pods, err := t.Lease.PodsOn(ctx, names...)
	var notes wait.Problems
	for _, pod := range pods {
		if drain.Evictable(pod) && kube.Overdue(pod, Patience(t.Timeout, t.ControllerTimeout)) {
			notes = append(notes, Abandoned(pod))
		}
	}
	return notes, err
}

// needsAController reports a pod whose end takes more than its kubelet: a volume to detach, or a finalizer to remove.
func needsAController(pod *corev1.Pod) bool {
	return len(drain.ClaimsOf(pod)) > 0 || len(pod.Finalizers) > 0
}

// isOrdinary reports a pod that may need DNS and the cluster's other services while it stops.
func isOrdinary(pod *corev1.Pod) bool {
	return pod.Namespace != metav1.NamespaceSystem && !strings.HasPrefix(pod.Spec.PriorityClassName, "system-")
}

// drain cordons every node before it drains any.
func (t Teardown) drain(ctx context.Context, webhooks Webhooks, leaves func(*corev1.Pod) bool) (all []*corev1.Node, _ error) {
	options := ForTeardown(t.Timeout)
	options.AbandonAfter = Patience(t.Timeout, t.ControllerTimeout)
	options.Stays = func(pod *corev1.Pod) bool { return !leaves(pod) || webhooks.servedBy(pod) }
	for drained := sets.New[types.UID](); ; {
		nodes, err := t.Nodes(ctx)
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return drained.Has(node.UID) })
		if err != nil || len(nodes) == 0 {
			return all, err
		}
		err = wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
			if node.Spec.Unschedulable && len(t.Marker.On(node)) > 0 {
				return nil
			}
			return t.Marker.Set(ctx, t.Lease.Client, kube.RefTo(node), drain.Cordon)
		})
		if err != nil {
			return nil, err
		}
		err = wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
			return drain.Run(ctx, t.Lease.Client, kube.RefTo(node), options)
		})
		if err != nil {
			return nil, err
		}
		for _, node := range nodes {
			drained.Insert(node.UID)
		}
		all = append(all, nodes...)
	}
}

// awaitDetach gives the CSI controller its time. That running out is no error: no pod is waiting, and the instances' end detaches them too.
func (t Teardown) awaitDetach(ctx context.Context, nodes []*corev1.Node) (wait.Problems, error) {
	var living []string
	for _, node := range nodes {
		if kube.NodeReady(node) {
			living = append(living, node.Name)
		}
	}
	attached, err := wait.AWhile(ctx, t.ControllerTimeout, func(ctx context.Context) (wait.Problems, error) {
		return drain.AttachedVolumes(ctx, t.Lease.Client, living...)
	})
	for i := range attached {
		attached[i].Remedy = "The CSI controller did not detach these in time, so the teardown went on without it."
	}
	return attached, err
}
