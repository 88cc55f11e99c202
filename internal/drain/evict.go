package drain

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const evictionRefused wait.Code = "eviction_refused"

// isRefusal reports an eviction that a budget, a webhook or the workload's other pods did not allow.
func isRefusal(problem wait.Problem) bool {
	return slices.Contains([]wait.Code{
		evictionRefused, budgetSpent, budgetNeedsEveryReplica, budgetHoldsUnreadyPod, lastReadyPod, statefulSetShort, successorRefused,
	}, problem.Code)
}

// Blocks tells a problem that may hold a drain up for good from one that shows a pod on its way.
func Blocks(problem wait.Problem) bool {
	return isRefusal(problem) || slices.Contains([]wait.Code{StillRunning, doNotDisrupt, budgetsOverlap, placeholderRefused}, problem.Code)
}

// remove takes one pod a step further, and always says what it waits for.
func (d *Drainer) remove(ctx context.Context, pod *corev1.Pod, group *group, now *look) (wait.Problems, error) {
	rule := d.options.RuleFor(pod.Namespace, pod.Labels)
	forced := rule.ForceAfter > 0 && d.elapsed() >= rule.ForceAfter
	switch {
	case pod.DeletionTimestamp != nil:
		return stillTerminating(pod), nil
	case rule.Action == Wait && !forced:
		return stillRunning(pod), nil
	case d.plan.Finish.Has(pod.UID) && !forced:
		return JobWouldFail(pod), nil
	case Protected(pod):
		return protected(pod, time.Now()), nil
	case d.options.IgnoreBudgets:
		return stillTerminating(pod), d.client.DeletePod(ctx, pod)
	}
	if problems, err := d.keepOff(ctx, now.node, pod, now.pods); problems != nil || err != nil {
		return problems, err
	}
	move, problems, err := d.startReplacement(ctx, pod, group)
	switch {
	case err != nil:
		return nil, err
	case problems != nil && (move != keepPod || !forced):
		return problems, nil
	}
	if keeps, problems := d.keepsServing(pod, move, group, now); keeps {
		// If the run stops now, the replacement must be the one that stays, since this node is leaving its load balancers.
		if Released(pod) && problems.Has(AwaitsBalancer) && !now.onlyStart {
			err = setDeletionCost(ctx, d.client, pod, costOfDeregistered)
		}
		return problems, err
	}
	if move == evictAsUsual && group.mustRecover && rule.Action != Evict && !forced && !now.dead && kube.PodReady(pod) {
		if problems, err := d.objection(ctx, pod, group, now.budgets); problems != nil || err != nil {
			return problems, err
		}
	}
	return d.evictPod(ctx, pod, group, now.budgets, forced || d.options.RollsBack && mayBeDeleted(pod))
}

// objection says why a Ready pod, whose replacement has not started first, must stay for now.
func (d *Drainer) objection(ctx context.Context, pod *corev1.Pod, group *group, budgets Budgets) (wait.Problems, error) {
	isTarget := false
	if d.options.Targets != nil {
		var err error
		if isTarget, err = d.options.Targets.IsTarget(ctx, pod); err != nil {
			return nil, err
		}
	}
	if isTarget || group.workload.Kind == StatefulSet || len(budgets.covering(pod)) == 0 {
		status, err := group.status(ctx)
		if err != nil {
			return nil, err
		}
		if problems := d.keepServing(pod, group, status, budgets); problems != nil {
			return problems, nil
		}
	}
	return d.rehearseSuccessor(ctx, pod, group)
}

// evictPod deletes the pod if it is forced and the eviction is refused.
func (d *Drainer) evictPod(ctx context.Context, pod *corev1.Pod, group *group, budgets Budgets, forced bool) (wait.Problems, error) {
	refusal, err := evict(ctx, d.client, pod, budgets)
	switch {
	case err != nil:
		return nil, err
	case refusal != nil && forced:
		group.noteEviction(pod)
		return stillTerminating(pod), d.client.DeletePod(ctx, pod)
	case group.mustRecover && (refusal.Has(budgetSpent) || refusal.Has(budgetHoldsUnreadyPod)):
		status, err := group.status(ctx)
		return d.heldUpBy(status, refusal), err
	case refusal != nil:
		return refusal, nil
	}
	group.noteEviction(pod)
	if kube.PodReady(pod) {
		group.evictedAt = d.elapsed()
	}
	if d.keepsReturning(pod) {
		return podProblem("pod_keeps_returning", pod, "keeps coming back in spite of the cordon",
			`Let the workload run on other nodes, or give it a rule with action = "leave" in drain.rules.`), nil
	}
	return stillTerminating(pod), nil
}

// Stop evicts pods that nothing replaces, and is done once they are gone. One whose eviction is refused ends with its node.
func Stop(ctx context.Context, client *kube.Client, pods []*corev1.Pod) (wait.Problems, error) {
	return wait.Gather(ctx, pods, func(ctx context.Context, pod *corev1.Pod) (wait.Problems, error) {
		if kube.Overdue(pod, 0) {
			return nil, nil
		}
		if pod.DeletionTimestamp == nil {
			if refusal, err := evict(ctx, client, pod, nil); err != nil || refusal != nil {
				return nil, err
			}
		}
		return podProblem("pod_terminating", pod, "is still terminating", "Raise gate_timeout above its grace period, then apply again to continue."), nil
	})
}

// evict returns why the pod may not go yet, or nothing when it is on its way.
func evict(ctx context.Context, client *kube.Client, pod *corev1.Pod, budgets Budgets) (wait.Problems, error) {
	if overlap := budgets.overlap(pod); overlap != nil { // the server would answer with an internal error
		return overlap, nil
	}
	// Without MaxRetries(0), client-go sleeps through up to ten refusals inside this one call.
	err := client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
		}).Do(ctx).Error()
	cause, byBudget := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	switch {
	case err == nil, apierrors.IsNotFound(err), apierrors.IsConflict(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return nil, nil
	case byBudget:
		if problems := budgets.block(pod); problems != nil {
			return problems, nil
		}
		return podProblem(evictionRefused, pod, "cannot be evicted yet: "+cause.Message, "Raise drain.timeout, then apply again to continue."), nil
	case refusedByAdmission(ctx, client, err, podRule(pod, "pods/eviction", "create")):
		return podProblem(evictionRefused, pod, "cannot be evicted yet: "+err.Error(),
			"Do what that message asks, or raise drain.timeout, then apply again to continue."), nil
	}
	return nil, fmt.Errorf("evict pod %s: %w", kube.Key(pod), err)
}

// refusedByAdmission covers webhooks and admission policies, which choose their own status. A 403 is theirs only if
// the user has the permission.
func refusedByAdmission(ctx context.Context, client *kube.Client, err error, permission kube.Rule) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered || status.Status().Code >= http.StatusInternalServerError || apierrors.IsUnauthorized(err) || apierrors.IsConflict(err) {
		return false
	}
	if status.Status().Code != http.StatusForbidden {
		return true
	}
	missing, err := client.Lacks(ctx, permission)
	return err == nil && len(missing) == 0 // if that is not known, the 403 stands
}

func podRule(pod *corev1.Pod, resource, verb string) kube.Rule {
	return kube.Rule{Resource: resource, Verbs: []string{verb}, Namespace: pod.Namespace, Name: pod.Name}
}
