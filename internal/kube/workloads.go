package kube

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Workload is something that makes pods, or a pod that nothing listed here made.
type Workload struct {
	Kind string
	metav1.Object
	Pod *corev1.PodSpec
}

// VisitWorkloads reads templates, not pods, so it also sees a workload that has no pod just now.
// Namespace is empty for all.
func (c *Client) VisitWorkloads(ctx context.Context, namespace string, visit func(Workload)) error {
	ownedBy := func(object metav1.Object, kinds ...string) bool {
		owner := metav1.GetControllerOf(object)
		return owner != nil && slices.Contains(kinds, owner.Kind)
	}
	all, apps, batch := metav1.ListOptions{}, c.AppsV1(), c.BatchV1()
	return cmp.Or(
		Visit(ctx, "DaemonSets", apps.DaemonSets(namespace).List, all, func(w *appsv1.DaemonSet) {
			visit(Workload{"DaemonSet", w, &w.Spec.Template.Spec})
		}),
		Visit(ctx, "Deployments", apps.Deployments(namespace).List, all, func(w *appsv1.Deployment) {
			visit(Workload{"Deployment", w, &w.Spec.Template.Spec})
		}),
		Visit(ctx, "ReplicaSets", apps.ReplicaSets(namespace).List, all, func(w *appsv1.ReplicaSet) {
			if !ownedBy(w, "Deployment") && (w.Spec.Replicas == nil || *w.Spec.Replicas > 0) {
				visit(Workload{"ReplicaSet", w, &w.Spec.Template.Spec})
			}
		}),
		Visit(ctx, "StatefulSets", apps.StatefulSets(namespace).List, all, func(w *appsv1.StatefulSet) {
			visit(Workload{"StatefulSet", w, &w.Spec.Template.Spec})
		}),
		Visit(ctx, "CronJobs", batch.CronJobs(namespace).List, all, func(w *batchv1.CronJob) {
			visit(Workload{"CronJob", w, &w.Spec.JobTemplate.Spec.Template.Spec})
		}),
		Visit(ctx, "Jobs", batch.Jobs(namespace).List, all, func(w *batchv1.Job) {
			if !ownedBy(w, "CronJob") && w.Status.CompletionTime == nil {
				visit(Workload{"Job", w, &w.Spec.Template.Spec})
			}
		}),
		Visit(ctx, "pods", c.CoreV1().Pods(namespace).List, all, func(w *corev1.Pod) {
			if !ownedBy(w, "DaemonSet", "ReplicaSet", "StatefulSet", "Job") && !PodFinished(w) {
				visit(Workload{"Pod", w, &w.Spec})
			}
		}),
	)
}
