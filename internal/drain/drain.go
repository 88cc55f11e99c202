// Package drain empties a node. It is the only code that evicts.
package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// DefaultTimeout is how long one node's drain may take.
const DefaultTimeout = 15 * time.Minute

const (
	// deadKubeletGrace is how long past its grace period a pod on an unready node is waited for.
	deadKubeletGrace = 15 * time.Second
	// maxReturns is how often a workload that tolerates the cordon is chased off the node.
	maxReturns = 3
)

// Options are what the user consented to.
type Options struct {
	Timeout            time.Duration
	DeleteEmptyDirData bool
	EvictUnmanagedPods bool
	// IgnoreBudgets deletes pods in place of evicting them. It is for a cluster that is going
	// away, where nothing could satisfy a budget.
	IgnoreBudgets bool
}

// Run empties a node that the caller has cordoned, and waits for its volumes to detach.
// It lists the node's pods again until none is left. A node that is gone counts as drained.
func Run(ctx context.Context, client *kube.Client, node kube.NodeRef, options Options) error {
	return wait.Fail("Cannot drain node "+node.Name, wait.Until(ctx, options.Timeout, Start(client, node, options)))
}

// Start is Run for a caller that does its own polling. Each call evicts what can go now, and says what is left.
func Start(client *kube.Client, node kube.NodeRef, options Options) wait.Check {
	return (&drainer{client: client, node: node, options: options, returns: map[types.UID]int{}}).pass
}

type drainer struct {
	client  *kube.Client
	node    kube.NodeRef
	options Options

	seen    sets.Set[types.UID]
	returns map[types.UID]int // by controller
}

func (d *drainer) pass(ctx context.Context) (wait.Problems, error) {
	node, err := d.client.Node(ctx, d.node)
	if node == nil {
		return nil, err
	}
	if refusal := protectedNode(node); refusal != nil {
		return nil, refusal
	}
	pods, err := d.client.PodsOn(ctx, node.Name)
	if err != nil {
		return nil, err
	}
	d.countReturns(pods)
	dead := kube.NodeCondition(node, corev1.NodeReady).Status != corev1.ConditionTrue
	leaving := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		abandoned := dead && pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > deadKubeletGrace
		return !Evictable(pod) || abandoned
	})

	var limits budgets
	if slices.ContainsFunc(leaving, kube.PodActive) {
		if limits, err = d.options.budgets(ctx, d.client); err != nil {
			return nil, err
		}
	}
	leaving = slices.DeleteFunc(leaving, func(pod *corev1.Pod) bool {
		return d.keepsReturning(pod) && kube.PodActive(pod) && len(limits.covering(pod)) == 0
	})
	switch {
	case len(leaving) > 0:
		return d.evictWave(ctx, leaving, limits)
	case dead: // nothing will unmount them
		return nil, nil
	default:
		return attachedVolumes(ctx, d.client, node.Name, pods)
	}
}

// evictWave moves ordinary pods first, since they may need the critical ones while they stop.
func (d *drainer) evictWave(ctx context.Context, pods []*corev1.Pod, limits budgets) (wait.Problems, error) {
	var refusals wait.Problems
	for _, pod := range pods {
		if kube.PodActive(pod) {
			refusals = append(refusals, d.options.refusals(pod, limits)...)
		}
	}
	if len(refusals) > 0 {
		return nil, refusals
	}
	if ordinary := slices.DeleteFunc(slices.Clone(pods), critical); len(ordinary) > 0 {
		pods = ordinary
	}
	return wait.Gather(ctx, pods, func(ctx context.Context, pod *corev1.Pod) (wait.Problems, error) {
		if pod.DeletionTimestamp != nil {
			return stillTerminating(pod), nil
		}
		if problems := protected(pod, time.Now()); problems != nil {
			return problems, nil
		}
		if d.options.IgnoreBudgets {
			return stillTerminating(pod), d.client.DeletePod(ctx, pod)
		}
		return d.evict(ctx, pod, limits)
	})
}

func (d *drainer) evict(ctx context.Context, pod *corev1.Pod, limits budgets) (wait.Problems, error) {
	// Without MaxRetries(0), client-go sleeps through up to ten refusals inside this one call.
	err := d.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
		}).Do(ctx).Error()
	switch {
	case err == nil && d.keepsReturning(pod):
		return podProblem("pod_keeps_returning", pod, "tolerates the cordon and keeps coming back",
			"Remove the workload's toleration of "+corev1.TaintNodeUnschedulable+", then apply again to continue."), nil
	case err == nil, apierrors.IsNotFound(err), apierrors.IsConflict(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return stillTerminating(pod), nil
	case apierrors.IsTooManyRequests(err), apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause):
		if problems := limits.block(pod); problems != nil {
			return problems, nil
		}
		return podProblem("eviction_refused", pod, "cannot be evicted yet: "+refusalText(err),
			"Raise drain.timeout, then apply again to continue."), nil
	default:
		return nil, fmt.Errorf("evict pod %s: %w", kube.Key(pod), err)
	}
}

func refusalText(err error) string {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return cause.Message
	}
	return err.Error()
}

// countReturns notes pods that the scheduler put on the node in spite of the cordon.
func (d *drainer) countReturns(pods []*corev1.Pod) {
	first := d.seen == nil
	if first {
		d.seen = sets.New[types.UID]()
	}
	for _, pod := range pods {
		if owner := metav1.GetControllerOf(pod); !first && !d.seen.Has(pod.UID) && owner != nil && toleratesCordon(pod) {
			d.returns[owner.UID]++
		}
		d.seen.Insert(pod.UID)
	}
}

func (d *drainer) keepsReturning(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && d.returns[owner.UID] >= maxReturns
}
