package drain

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const successorRefused wait.Code = "successor_refused"

// rehearseAhead asks for every successor before the first eviction, where a pod will be down until its node is back. That may be
// the pod of a webhook, which could then admit nothing for the rest of the drain.
func (d *Drainer) rehearseAhead(ctx context.Context, now *look) error {
	if d.rehearsedAhead || !d.plan.nodeFollows() || d.plan.MayWait.Len() == 0 {
		return nil
	}
	_, err := d.eachPod(ctx, now.leaving, now.workloads, func(ctx context.Context, pod *corev1.Pod, group *group) (wait.Problems, error) {
		if !group.mustRecover || !kube.PodReady(pod) {
			return nil, nil
		}
		refusal, err := d.rehearseSuccessor(ctx, pod, group)
		group.admittedAhead = err == nil && refusal == nil
		return nil, err
	})
	d.rehearsedAhead = err == nil
	return err
}

// rehearseSuccessor asks the API server, in a dry run, whether it would admit the pod that is to take this one's place.
func (d *Drainer) rehearseSuccessor(ctx context.Context, pod *corev1.Pod, group *group) (wait.Problems, error) {
	if group.admittedAhead || Released(pod) { // a released pod's has been asked for in earnest
		return nil, nil
	}
	next, err := successorOf(ctx, d.client, pod)
	if err != nil {
		return nil, kube.IgnoreNotFound("read the controller of pod "+kube.Key(pod), err)
	}
	_, err = d.client.CoreV1().Pods(pod.Namespace).Create(ctx, next, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	case err == nil, provesNothing(err):
		return nil, nil
	case strings.Contains(err.Error(), "failed calling webhook"), refusedByAdmission(ctx, d.client, err, podRule(pod, "pods", "create")):
		return podProblem(successorRefused, pod, "is kept, since "+group.workload.String()+" could not create another: "+err.Error(),
			`Fix that, then apply again to continue. To evict it regardless, give it a rule with action = "evict" in drain.rules.`), nil
	}
	return nil, fmt.Errorf("create a pod like %s in a dry run: %w", kube.Key(pod), err)
}

// provesNothing reports an answer that the controller would not get, since it is due to the dry run, or to the pod that still exists.
func provesNothing(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return false
	}
	says := func(text string) bool { return strings.Contains(status.Status().Message, text) }
	malformed := apierrors.IsInvalid(err) && says(`" is invalid`) // a webhook may add to a pod a second time
	return apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) ||
		says("exceeded quota") || says("does not support dry run") || malformed
}
