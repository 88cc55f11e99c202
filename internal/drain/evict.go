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

// isRefusal reports an eviction that was tried, and that a budget or a webhook did not allow.
func isRefusal(problem wait.Problem) bool {
	return slices.Contains([]wait.Code{evictionRefused, budgetSpent, budgetNeedsEveryReplica, budgetHoldsUnreadyPod}, problem.Code)
}

// remove takes one pod a step further, and always says what it waits for. With keepServing it only starts a replacement,
// where that comes first.
func (d *Drainer) remove(ctx context.Context, pod *corev1.Pod, budgets Budgets, keepServing bool) (wait.Problems, error) {
	rule := d.options.RuleFor(pod.Namespace, pod.Labels)
	overdue := rule.ForceAfter > 0 && d.elapsed() >= rule.ForceAfter
	if pod.DeletionTimestamp != nil {
		return stillTerminating(pod), nil
	}
	if rule.Action == Wait && !overdue {
		return stillRunning(pod), nil
	}
	if problems := protected(pod, time.Now()); problems != nil {
		return problems, nil
	}
	if d.options.IgnoreBudgets {
		return stillTerminating(pod), d.client.DeletePod(ctx, pod)
	}
	if problems, err := d.startReplacement(ctx, pod, keepServing); problems != nil || err != nil {
		return problems, err
	}
	refusal, err := evict(ctx, d.client, pod, budgets)
	switch {
	case refusal != nil && overdue:
		return stillTerminating(pod), d.client.DeletePod(ctx, pod)
	case refusal != nil || err != nil:
		return refusal, err
	case d.keepsReturning(pod):
		return podProblem("pod_keeps_returning", pod, "tolerates the cordon and keeps coming back",
			"Remove the workload's toleration of "+corev1.TaintNodeUnschedulable+", then apply again to continue."), nil
	}
	return stillTerminating(pod), nil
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
	case refusedByAdmission(ctx, client, pod, err):
		return podProblem(evictionRefused, pod, "cannot be evicted yet: "+err.Error(),
			"Do what that message asks, or raise drain.timeout, then apply again to continue."), nil
	}
	return nil, fmt.Errorf("evict pod %s: %w", kube.Key(pod), err)
}

// refusedByAdmission covers webhooks and admission policies, which choose their own status. A 403 is theirs only if
// the user has the permission.
func refusedByAdmission(ctx context.Context, client *kube.Client, pod *corev1.Pod, err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered || status.Status().Code >= http.StatusInternalServerError || apierrors.IsUnauthorized(err) {
		return false
	}
	if status.Status().Code != http.StatusForbidden {
		return true
	}
	missing, err := client.Lacks(ctx, kube.Rule{Resource: "pods/eviction", Verbs: []string{"create"}, Namespace: pod.Namespace, Name: pod.Name})
	return err == nil && len(missing) == 0 // if that is not known, the 403 stands
}
