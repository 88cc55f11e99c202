package rollout

import (
	"context"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/schedule"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// steer gets pods away from the bad nodes of a rollback ahead of their drains: as it begins, and whenever another has made way for a good one.
func (r *run) steer(ctx context.Context) error {
	isEnding := r.failure != nil || r.stop.Requested()
	if r.bad.Len() == 0 || isEnding {
		return nil
	}
	inFlight := r.renewals.Where(func(n *step.Renewal) bool { return n.Phase == step.Working }).Nodes()
	waiting := slices.DeleteFunc(slices.Clone(r.nodes), func(node *corev1.Node) bool {
		return !r.bad.Has(node.UID) || inFlight.Has(node.UID) || !r.allowed(node.Name) || selection.IsSkipped(node)
	})
	if r.steeredWith == r.bad.Len() {
		return r.evictAwaited(ctx, waiting)
	}
	held, err := r.holdBadNodes(ctx, waiting)
	if err != nil {
		return err
	}
	unready, err := r.takeUnreadyFirst(ctx, waiting)
	if err != nil {
		return err
	}
	pods, err := r.cluster.PodsOn(ctx, sets.List(held.Intersection(unready))...)
	if err != nil {
		return err
	}
	pods = slices.DeleteFunc(pods, kube.PodReady)
	if err := r.evictUnready(ctx, pods); err != nil {
		return err
	}
	r.steeredWith = r.bad.Len()
	return nil
}

// holdBadNodes keeps new pods off those whose own would fit on the good nodes, and makes the others a last resort. It names the former.
func (r *run) holdBadNodes(ctx context.Context, nodes []*corev1.Node) (held sets.Set[string], _ error) {
	request := r.roll.Request(r.roll.Procedure)
	request.Turns, request.AllNodes = [][]forecast.Node{nil}, r.nodes
	var good []*corev1.Node
	waiting := sets.New(nodes...)
	for _, node := range r.nodes {
		switch {
		case waiting.Has(node):
			request.Turns[0] = append(request.Turns[0], forecast.Node{Node: node, Fate: placement.Removed})
		case r.bad.Has(node.UID):
			request.InFlight = append(request.InFlight, forecast.Node{Node: node, Fate: placement.Held})
		default:
			good = append(good, node)
		}
	}
	found, err := r.cluster.Forecast(ctx, request)
	if err != nil {
		return nil, err
	}
	held = sets.New[string]()
	goodTakePods := step.AnotherTakesPods(good, "")
	for _, node := range nodes {
		if drain.IsHeld(node) || node.Spec.Unschedulable || !found.Crowded.Has(node.Name) && goodTakePods {
			held.Insert(node.Name)
		}
	}
	r.atFault = r.atFault.Union(held)
	return held, wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) (err error) {
		change := step.Marker.Adding(drain.Avoid)
		switch {
		case drain.IsHeld(node), node.Spec.Unschedulable, !held.Has(node.Name) && drain.Avoid.IsOn(node):
			return nil
		case held.Has(node.Name):
			if change, err = r.cluster.Holding(ctx, node, nil); err != nil {
				return err
			}
		}
		return r.cluster.EditNode(ctx, kube.RefTo(node), change)
	})
}

// takeUnreadyFirst moves up the nodes with a pod that is not Ready, and names them. A StatefulSet's lowest goes first, since it makes no pod behind that.
func (r *run) takeUnreadyFirst(ctx context.Context, nodes []*corev1.Node) (sets.Set[string], error) {
	bad, places := sets.New[string](), map[string]int{}
	for _, node := range nodes {
		bad.Insert(node.Name)
	}
	err := r.cluster.FollowPods(ctx, func(pod *corev1.Pod) {
		node := pod.Spec.NodeName
		if !bad.Has(node) || !kube.PodActive(pod) || kube.PodReady(pod) || !r.Drain.MustRecover(pod) {
			return
		}
		place := math.MaxInt - 1
		if drain.WorkloadOf(pod).Kind == drain.StatefulSet {
			place = 1 + drain.Ordinal(pod)
		}
		if known, has := places[node]; !has || place < known {
			places[node] = place
		}
	})
	r.hints.Unready = places
	r.queue = slices.Clone(r.queue)
	schedule.Sort(r.queue, r.hints)
	return sets.KeySet(places), err
}

// evictAwaited is for a pod that a node in flight waits for, and that fails on a bad node. There may be room for it on a good one by now.
func (r *run) evictAwaited(ctx context.Context, nodes []*corev1.Node) error {
	for _, problem := range r.awaited() {
		source := problem.Source
		if source.Kind != "Pod" || !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return node.Name == source.Node }) {
			continue
		}
		pods, err := r.cluster.PodsOn(ctx, source.Node)
		if err != nil {
			return err
		}
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
			return kube.SourceOf(pod) != source || !kube.PodFailingAfter(r.GateTimeout/4, pod, time.Now())
		})
		if err := r.evictUnready(ctx, pods); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) evictUnready(ctx context.Context, pods []*corev1.Pod) error {
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		protected := slices.ContainsFunc(r.nodes, func(node *corev1.Node) bool {
			return node.Name == pod.Spec.NodeName && drain.ProtectedNode(node) != nil
		})
		return protected || !r.Drain.MustRecover(pod) || r.Health.Ignore.HasPod(pod)
	})
	return drain.EvictUnready(ctx, r.cluster.Client, r.Drain, pods)
}
