package kube

import (
	"context"
	"errors"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Webhook is an admission webhook behind a Service.
type Webhook struct {
	// Service is namespace/name.
	Service     string
	FailsClosed bool
	Rules       []admissionv1.RuleWithOperations
}

// Webhooks returns the mutating and the validating ones.
func (c *Client) Webhooks(ctx context.Context) (found []Webhook, _ error) {
	note := func(config admissionv1.WebhookClientConfig, policy *admissionv1.FailurePolicyType, rules []admissionv1.RuleWithOperations) {
		if service := config.Service; service != nil {
			found = append(found, Webhook{Service: service.Namespace + "/" + service.Name, FailsClosed: policy == nil || *policy == admissionv1.Fail, Rules: rules})
		}
	}
	all, admission := metav1.ListOptions{}, c.AdmissionregistrationV1()
	validatingErr := Visit(ctx, "webhooks", admission.ValidatingWebhookConfigurations().List, all, func(c *admissionv1.ValidatingWebhookConfiguration) {
		for _, webhook := range c.Webhooks {
			note(webhook.ClientConfig, webhook.FailurePolicy, webhook.Rules)
		}
	})
	mutatingErr := Visit(ctx, "webhooks", admission.MutatingWebhookConfigurations().List, all, func(c *admissionv1.MutatingWebhookConfiguration) {
		for _, webhook := range c.Webhooks {
			note(webhook.ClientConfig, webhook.FailurePolicy, webhook.Rules)
		}
	})
	return found, errors.Join(validatingErr, mutatingErr)
}

// ServicesWithPods returns those of the named Services that have a selector.
func (c *Client) ServicesWithPods(ctx context.Context, keys sets.Set[string]) (found []*corev1.Service, _ error) {
	if keys.Len() == 0 {
		return nil, nil
	}
	err := Visit(ctx, "Services", c.CoreV1().Services(metav1.NamespaceAll).List, metav1.ListOptions{}, func(service *corev1.Service) {
		if keys.Has(Key(service)) && len(service.Spec.Selector) > 0 {
			found = append(found, service)
		}
	})
	return found, err
}
