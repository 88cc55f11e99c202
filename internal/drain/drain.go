// Package drain empties a node. It is the only code that evicts.
package drain

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	// deadKubeletGrace is how long past its grace period a pod on an unready node is waited for.
	deadKubeletGrace = 15 * time.Second
	// maxReturns is how often a workload that gets past the cordon is chased off the node.
	maxReturns = 3
)

// Plan is what a look at the whole cluster has found that one node's drain may do.
type Plan struct {
	// StartFirst holds the pods whose replacement can start while they still run.
	StartFirst sets.Set[types.UID]
	// MayWait holds those that are not known to find a node at once, and Finish those that their Job would not run again.
	MayWait, Finish sets.Set[types.UID]
	// Fate is the node's, and Autoscaler means that something adds nodes for pods that lack room.
	Fate       placement.Fate
	Autoscaler bool
	// LocalClaims are those of the volumes that end with the node, and that the user has given up.
	LocalClaims []*corev1.PersistentVolumeClaim
}

// nodeFollows reports a node that comes back, or is replaced, once it is drained.
func (p Plan) nodeFollows() bool { return p.Fate == placement.Returns || p.Fate == placement.Replaced }

// Run empties a node that the caller has cordoned, and waits for its volumes to detach.
// It lists the node's pods again until none is left. A node that is gone counts as drained.
func Run(ctx context.Context, client *kube.Client, ref kube.NodeRef, options Options) error {
	drainer := Start(client, options, Plan{}, &Turns{})
	return wait.Fail("Cannot drain node "+ref.Name, wait.Until(ctx, options.Timeout, func(ctx context.Context) (wait.Problems, error) {
		node, err := client.Node(ctx, ref)
		if node == nil {
			return nil, err
		}
		return drainer.Pass(ctx, node, nil)
	}))
}

// Start is Run for a caller that does its own polling.
func Start(client *kube.Client, options Options, plan Plan, turns *Turns) *Drainer {
	return &Drainer{
		client: client, options: options, plan: plan, turns: turns, returns: map[types.UID]int{},
		refusedSince: map[wave]time.Duration{}, groups: map[Workload]*group{}, unreadClaims: sets.New[types.NamespacedName](),
	}
}

// Drainer is one drain of one node.
type Drainer struct {
	// Traffic is nil where no load balancer needs a pod on the node.
	Traffic func(*corev1.Pod) Traffic
	// HandOver, unless it is nil, may keep a workload's last Ready pod on the node from being moved back.
	HandOver func(context.Context, *corev1.Pod) (keep bool, _ wait.Problems, _ error)

	client  *kube.Client
	options Options
	plan    Plan
	turns   *Turns

	// elapsed counts from the first pass.
	elapsed func() time.Duration
	seen    sets.Set[types.UID]
	returns map[types.UID]int // by controller
	// unreadClaims are those of the pods in seen, until the node is empty and their volumes are read.
	unreadClaims sets.Set[types.NamespacedName]
	// overlapping runs while two budgets select a pod.
	overlapping  func() time.Duration
	refusedSince map[wave]time.Duration

	groups map[Workload]*group
	// mayWait holds the workloads that had a pod in Plan.MayWait.
	mayWait sync.Map
	// lastStarting is when a replacement was last seen to be starting, by elapsed.
	lastStarting atomic.Int64
	// rehearsedAhead means that rehearseAhead has run.
	rehearsedAhead bool
}

// look is the node at the start of a pass.
type look struct {
	node          *corev1.Node
	pods, leaving []*corev1.Pod
	// workloads are those that must recover.
	workloads []Workload
	budgets   Budgets
	// dead means that the node is not Ready, and stuck that it has failed to end a pod.
	dead, stuck bool
	// onlyStart leaves a pod running whose replacement has started first.
	onlyStart bool
}

// Pass evicts what can go now from a node that has just been read, and says what is left. Workloads are those that must recover.
func (d *Drainer) Pass(ctx context.Context, node *corev1.Node, workloads []Workload) (wait.Problems, error) {
	now, problems, err := d.look(ctx, node, workloads)
	if now == nil {
		return problems, err
	}
	if problems, err = d.evictInWaves(ctx, now); err != nil {
		return nil, err
	}
	claims, err := d.deleteLocalClaims(ctx, now)
	problems = append(problems, claims...)
	if err == nil && len(problems) == 0 {
		err = d.readVolumes(ctx)
	}
	if err != nil || len(problems) > 0 || now.dead || now.stuck || d.options.Stays != nil { // such a node unmounts nothing
		return problems, err
	}
	return AttachedVolumes(ctx, d.client, node.Name)
}

// Move is Pass for some pods, ahead of their wave. One whose replacement starts first keeps running until a later Pass.
func (d *Drainer) Move(ctx context.Context, node *corev1.Node, workloads []Workload, pods sets.Set[types.UID]) (wait.Problems, error) {
	now, problems, err := d.look(ctx, node, workloads)
	if now == nil {
		return problems, err
	}
	chosen := slices.DeleteFunc(slices.Clone(now.leaving), func(pod *corev1.Pod) bool { return !pods.Has(pod.UID) })
	now.onlyStart = true
	problems, err = d.removeAll(ctx, chosen, now)
	if err != nil {
		return nil, err
	}
	claims, err := d.deleteLocalClaims(ctx, now)
	return append(problems, claims...), err
}

func (d *Drainer) removeAll(ctx context.Context, pods []*corev1.Pod, now *look) (wait.Problems, error) {
	return d.eachPod(ctx, pods, now.workloads, func(ctx context.Context, pod *corev1.Pod, group *group) (wait.Problems, error) {
		return d.remove(ctx, pod, group, now)
	})
}

// look returns nil when no pod may be evicted now.
func (d *Drainer) look(ctx context.Context, node *corev1.Node, workloads []Workload) (_ *look, _ wait.Problems, err error) {
	if d.elapsed == nil {
		d.elapsed = wait.Stopwatch(ctx)
	}
	if refusal := ProtectedNode(node); refusal != nil {
		return nil, nil, refusal
	}
	now := &look{node: node, workloads: workloads, dead: kube.NodeCondition(node, corev1.NodeReady).Status != corev1.ConditionTrue}
	if now.pods, err = d.client.PodsOn(ctx, node.Name); err != nil {
		return nil, nil, err
	}
	d.noteClaims(now.pods)
	d.countReturns(now.pods)
	now.leaving = slices.DeleteFunc(slices.Clone(now.pods), func(pod *corev1.Pod) bool {
		stuck := (now.dead || d.options.NodeHasFailed) && kube.Overdue(pod, deadKubeletGrace)
		now.stuck = now.stuck || stuck
		abandoned := stuck || d.options.AbandonAfter > 0 && kube.Overdue(pod, d.options.AbandonAfter)
		stays := d.options.RuleFor(pod.Namespace, pod.Labels).Action == Leave || d.options.Stays != nil && d.options.Stays(pod)
		// It would be scheduled right back, and the node may need it to become Ready again.
		comesBack := toleratesCordon(pod) && d.plan.Fate == placement.Returns && d.plan.MayWait.Has(pod.UID)
		return !Evictable(pod) || abandoned || stays || comesBack
	})
	if slices.ContainsFunc(now.leaving, kube.PodActive) {
		if now.budgets, err = d.options.Budgets(ctx, d.client); err != nil {
			return nil, nil, err
		}
	}
	now.leaving = slices.DeleteFunc(now.leaving, func(pod *corev1.Pod) bool {
		return d.keepsReturning(pod) && kube.PodActive(pod) && len(now.budgets.covering(pod)) == 0
	})

	var refusals wait.Problems
	for _, pod := range now.leaving {
		if kube.PodActive(pod) {
			refusals = append(refusals, d.options.Refusals(pod, now.budgets)...)
		}
	}
	switch {
	case len(refusals) == 0:
		d.overlapping = nil
		if err := d.rehearseAhead(ctx, now); err != nil {
			return nil, nil, err
		}
		return now, nil, nil
	case d.overlapping == nil:
		d.overlapping = wait.Stopwatch(ctx)
	}
	if OnlyOverlaps(refusals) && d.overlapping() < OverlapPatience {
		return nil, refusals, nil
	}
	return nil, nil, refusals
}

// countReturns notes pods that have come to the node in spite of the cordon.
func (d *Drainer) countReturns(pods []*corev1.Pod) {
	first := d.seen == nil
	if first {
		d.seen = sets.New[types.UID]()
	}
	for _, pod := range pods {
		if owner := metav1.GetControllerOf(pod); !first && !d.seen.Has(pod.UID) && owner != nil {
			d.returns[owner.UID]++
		}
		d.seen.Insert(pod.UID)
	}
}

func (d *Drainer) keepsReturning(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && d.returns[owner.UID] >= maxReturns
}
