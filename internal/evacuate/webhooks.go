package evacuate

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Webhooks are the admission webhooks that would refuse a teardown's own writes once their pods are gone.
type Webhooks struct {
	// Services are those in front of their pods.
	Services []*corev1.Service
}

// BlockingWebhooks only reads.
func BlockingWebhooks(ctx context.Context, client *kube.Client) (Webhooks, error) {
	all, err := client.Webhooks(ctx)
	if err != nil {
		return Webhooks{}, err
	}
	blocking := sets.New[string]()
	for _, webhook := range all {
		if webhook.FailsClosed && slices.ContainsFunc(webhook.Rules, coversTeardown) {
			blocking.Insert(webhook.Service)
		}
	}
	services, err := client.ServicesWithPods(ctx, blocking)
	return Webhooks{Services: services}, err
}

func coversTeardown(rule admissionv1.RuleWithOperations) bool {
	covers := func(operation admissionv1.OperationType, group string, resources ...string) bool {
		return (slices.Contains(rule.Operations, operation) || slices.Contains(rule.Operations, admissionv1.OperationAll)) &&
			(slices.Contains(rule.APIGroups, group) || slices.Contains(rule.APIGroups, "*")) &&
			slices.ContainsFunc(append(resources, "*", "*/*"), func(name string) bool { return slices.Contains(rule.Resources, name) })
	}
	return covers(admissionv1.Delete, "", "pods", "persistentvolumeclaims") || covers(admissionv1.Update, "", "nodes", "configmaps") ||
		covers(admissionv1.Update, "apps", "daemonsets") || covers(admissionv1.Update, "coordination.k8s.io", "leases")
}

func (w Webhooks) servedBy(pod *corev1.Pod) bool {
	return slices.ContainsFunc(w.Services, func(service *corev1.Service) bool { return kube.Selects(service, pod) })
}

// Notices say that their pods stay.
func (w Webhooks) Notices() (notices wait.Problems) {
	for _, service := range w.Services {
		notices = append(notices, wait.Problem{
			Code: "webhook_keeps_running", Object: "The pods of Service " + kube.Key(service),
			Cause: "run until their instances are terminated: their admission webhook must answer for the teardown to finish",
		})
	}
	return notices
}
