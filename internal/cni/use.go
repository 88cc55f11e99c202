package cni

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

const podENI corev1.ResourceName = "vpc.amazonaws.com/pod-eni"

var (
	apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
)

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
			if kube.Selects(service, pod) {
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

// servicesOfTheAPIServer returns those of webhooks and of aggregated APIs, if they select pods.
func servicesOfTheAPIServer(ctx context.Context, client *kube.Client) ([]*corev1.Service, error) {
	keys := sets.New[string]()
	webhooks, admissionErr := client.Webhooks(ctx)
	for _, webhook := range webhooks {
		keys.Insert(webhook.Service)
	}
	note := func(what string, resource schema.GroupVersionResource, path ...string) error {
		return kube.Visit(ctx, what, client.Dynamic.Resource(resource).List, metav1.ListOptions{}, func(object *unstructured.Unstructured) {
			namespace, _, _ := unstructured.NestedString(object.Object, append(path, "namespace")...)
			if name, _, _ := unstructured.NestedString(object.Object, append(path, "name")...); name != "" {
				keys.Insert(namespace + "/" + name)
			}
		})
	}
	aggregatedErr := note("APIServices", apiServices, "spec", "service")
	conversionErr := note("CustomResourceDefinitions", definitions, "spec", "conversion", "webhook", "clientConfig", "service")
	found, servicesErr := client.ServicesWithPods(ctx, keys)
	return found, errors.Join(admissionErr, aggregatedErr, conversionErr, servicesErr)
}
