package evacuate

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Webhooks are the admission webhooks that would refuse a teardown's own writes once their pods are gone.
type Webhooks struct {
	// Services are those in front of their pods.
	Services []*corev1.Service
}

// BlockingWebhooks only reads.
func BlockingWebhooks(ctx context.Context, client *kube.Client) (found Webhooks, _ error) {
	var names []string
	note := func(config admissionv1.WebhookClientConfig, policy *admissionv1.FailurePolicyType, rules []admissionv1.RuleWithOperations) {
		if config.Service != nil && (policy == nil || *policy == admissionv1.Fail) && slices.ContainsFunc(rules, coversTeardown) {
			names = append(names, config.Service.Namespace+"/"+config.Service.Name)
		}
	}
	all, admission := metav1.ListOptions{}, client.AdmissionregistrationV1()
	err := kube.Visit(ctx, "webhooks", admission.ValidatingWebhookConfigurations().List, all, func(c *admissionv1.ValidatingWebhookConfiguration) {
		for _, webhook := range c.Webhooks {
			note(webhook.ClientConfig, webhook.FailurePolicy, webhook.Rules)
		}
	})
	if err == nil {
		err = kube.Visit(ctx, "webhooks", admission.MutatingWebhookConfigurations().List, all, func(c *admissionv1.MutatingWebhookConfiguration) {
			for _, webhook := range c.Webhooks {
				note(webhook.ClientConfig, webhook.FailurePolicy, webhook.Rules)
			}
		})
	}
	if err != nil || len(names) == 0 {
		return found, err
	}
	err = kube.Visit(ctx, "Services", client.CoreV1().Services("").List, all, func(service *corev1.Service) {
		if len(service.Spec.Selector) > 0 && slices.Contains(names, kube.Key(service)) {
			found.Services = append(found.Services, service)
		}
	})
	return found, err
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
	return slices.ContainsFunc(w.Services, func(service *corev1.Service) bool {
		return service.Namespace == pod.Namespace && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
	})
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
