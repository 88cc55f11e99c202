package kube

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Selects is for a Service that has a selector.
func Selects(service *corev1.Service, pod *corev1.Pod) bool {
	return service.Namespace == pod.Namespace && labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

// BalancesLocally reports a Service whose load balancer reaches a pod only through that pod's own node.
func BalancesLocally(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer && len(service.Spec.Selector) > 0 &&
		service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// ServiceProxyURL is where the API server passes requests on to a Service. Name is [scheme:]name:port.
func (c *Client) ServiceProxyURL(namespace, name string) string {
	address := c.CoreV1().RESTClient().Get().Namespace(namespace).Resource("services").Name(name).SubResource("proxy").URL()
	address.RawQuery = ""
	return address.String()
}
