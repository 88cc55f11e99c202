package cni

import (
	"context"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

const podENI corev1.ResourceName = "vpc.amazonaws.com/pod-eni"

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

// use names what depends on a CNI's settings, each as namespace/name.
type use struct {
	hostPortPods, securityGroupPods, policies []string
	// calledServices are those that the API server calls, and that have pods on the pod network.
	calledServices []string
}

func readUse(ctx context.Context, client *kube.Client) (used use, _ error) {
	called, err := servicesOfTheAPIServer(ctx, client)
	if err != nil {
		return used, err
	}
	onPodNetwork := sets.New[string]()
	podsErr := client.VisitPods(ctx, "", "", func(pod *corev1.Pod) {
		if pod.Spec.HostNetwork || !kube.PodActive(pod) {
			return
		}
		containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
		if slices.ContainsFunc(containers, hasHostPort) {
			used.hostPortPods = append(used.hostPortPods, kube.Key(pod))
		}
		if slices.ContainsFunc(containers, func(c corev1.Container) bool { return !c.Resources.Limits.Name(podENI, "").IsZero() }) {
			used.securityGroupPods = append(used.securityGroupPods, kube.Key(pod))
		}
		for _, service := range called {
			if service.Namespace == pod.Namespace && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
				onPodNetwork.Insert(kube.Key(service))
			}
		}
	})
	used.calledServices = sets.List(onPodNetwork)
	policiesErr := kube.Visit(ctx, "NetworkPolicies", client.NetworkingV1().NetworkPolicies("").List, metav1.ListOptions{},
		func(policy *networkingv1.NetworkPolicy) { used.policies = append(used.policies, kube.Key(policy)) })
	return used, errors.Join(podsErr, policiesErr)
}

func hasHostPort(container corev1.Container) bool {
	return slices.ContainsFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
}

// servicesOfTheAPIServer returns those of admission webhooks and of aggregated APIs, if they select pods.
func servicesOfTheAPIServer(ctx context.Context, client *kube.Client) (found []*corev1.Service, _ error) {
	keys, all, admission := sets.New[string](), metav1.ListOptions{}, client.AdmissionregistrationV1()
	note := func(config admissionv1.WebhookClientConfig) {
		if config.Service != nil {
			keys.Insert(config.Service.Namespace + "/" + config.Service.Name)
		}
	}
	mutatingErr := kube.Visit(ctx, "webhooks", admission.MutatingWebhookConfigurations().List, all, func(c *admissionv1.MutatingWebhookConfiguration) {
		for _, webhook := range c.Webhooks {
			note(webhook.ClientConfig)
		}
	})
	validatingErr := kube.Visit(ctx, "webhooks", admission.ValidatingWebhookConfigurations().List, all, func(c *admissionv1.ValidatingWebhookConfiguration) {
		for _, webhook := range c.Webhooks {
			note(webhook.ClientConfig)
		}
	})
	aggregatedErr := kube.Visit(ctx, "APIServices", client.Dynamic.Resource(apiServices).List, all, func(api *unstructured.Unstructured) {
		namespace, _, _ := unstructured.NestedString(api.Object, "spec", "service", "namespace")
		name, _, _ := unstructured.NestedString(api.Object, "spec", "service", "name")
		keys.Insert(namespace + "/" + name)
	})
	servicesErr := kube.Visit(ctx, "Services", client.CoreV1().Services("").List, all, func(service *corev1.Service) {
		if keys.Has(kube.Key(service)) && len(service.Spec.Selector) > 0 {
			found = append(found, service)
		}
	})
	return found, errors.Join(mutatingErr, validatingErr, aggregatedErr, servicesErr)
}
