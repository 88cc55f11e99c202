package balancer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// Bindings is the resource by which the AWS Load Balancer Controller fills a target group, whoever has made that.
var Bindings = schema.GroupVersionResource{Group: "elbv2.k8s.aws", Version: "v1beta1", Resource: "targetgroupbindings"}

// Set is a target group or a classic load balancer that something keeps filled. One whose Service or binding is gone is none.
type Set struct {
	ID string
	// Service is nil for a set that an Auto Scaling group fills with its own instances.
	Service *corev1.Service
	// ByIP means that its targets are pods, and Foreign that it is in another account.
	ByIP, Foreign bool
}

// Name is short for a target group.
func (s Set) Name() string {
	if parts := strings.Split(s.ID, "/"); len(parts) == 3 {
		return parts[1]
	}
	return s.ID
}

func (s Set) String() string {
	if s.Name() == s.ID {
		return "load balancer " + s.ID
	}
	return "target group " + s.Name()
}

// digest stands for the set in a record, of which many share a ConfigMap.
func (s Set) digest() string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(s.ID))) }

// inCluster is what Kubernetes says of load balancers.
type inCluster struct {
	// services holds those with a node port, and bound the sets of the bindings.
	services []*corev1.Service
	bound    []Set
}

func (v View) inCluster(ctx context.Context) (inCluster, error) {
	return v.services.get(struct{}{}, setsLast, func() (inCluster, error) { return readCluster(ctx, v.client) })
}

func readCluster(ctx context.Context, client *kube.Client) (found inCluster, _ error) {
	byKey := map[string]*corev1.Service{}
	err := kube.Follow(ctx, client, "Services", client.CoreV1().Services(""), func(service *corev1.Service) {
		byKey[kube.Key(service)] = service
		if service.Spec.Type == corev1.ServiceTypeNodePort || service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			found.services = append(found.services, service)
		}
	})
	if err != nil {
		return found, err
	}
	err = kube.Visit(ctx, "TargetGroupBindings", client.Dynamic.Resource(Bindings).List, metav1.ListOptions{}, func(binding *unstructured.Unstructured) {
		spec := func(path ...string) string {
			text, _, _ := unstructured.NestedString(binding.Object, append([]string{"spec"}, path...)...)
			return text
		}
		set := Set{
			ID: spec("targetGroupARN"), Service: byKey[binding.GetNamespace()+"/"+spec("serviceRef", "name")],
			ByIP: spec("targetType") == "ip", Foreign: spec("iamRoleArnToAssume") != "",
		}
		if set.ID != "" && set.Service != nil {
			found.bound = append(found.bound, set)
		}
	})
	return found, kube.IgnoreNotFound("find the cluster's target groups", err)
}

// Services returns those that have a node port.
func (v View) Services(ctx context.Context) ([]*corev1.Service, error) {
	found, err := v.inCluster(ctx)
	return found.services, err
}

// NodeSets returns those whose targets are instances.
func (v View) NodeSets(ctx context.Context) ([]Set, error) {
	found, err := v.inCluster(ctx)
	if err != nil {
		return nil, err
	}
	sets := slices.DeleteFunc(slices.Clone(found.bound), func(set Set) bool { return set.ByIP })
	if v.API == nil {
		return sets, nil
	}
	for _, service := range found.services {
		isBound := slices.ContainsFunc(found.bound, func(set Set) bool { return set.Service == service })
		if isBound || service.Spec.Type != corev1.ServiceTypeLoadBalancer {
			continue
		}
		tagged, err := v.serviceSets.get(struct{}{}, setsLast, func() (map[string][]string, error) { return v.API.ServiceTargetSets(ctx) })
		if err != nil {
			return nil, err
		}
		for _, id := range tagged[kube.Key(service)] {
			sets = append(sets, Set{ID: id, Service: service})
		}
	}
	own, err := v.ownSets(ctx)
	return append(sets, own...), err
}

func (v View) ownSets(ctx context.Context) (sets []Set, _ error) {
	if v.API == nil || v.Group == "" {
		return nil, nil
	}
	own, err := v.groupSets.get(v.Group, setsLast, func() ([]string, error) { return v.API.GroupTargetSets(ctx, v.Group) })
	for _, id := range own {
		sets = append(sets, Set{ID: id})
	}
	return sets, err
}

func (v View) ignores(set Set) bool {
	return slices.ContainsFunc(v.ignored, func(name string) bool { return strings.EqualFold(name, set.Name()) })
}

func selects(service *corev1.Service, pod *corev1.Pod) bool {
	return service.Namespace == pod.Namespace && len(service.Spec.Selector) > 0 &&
		labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

// ServesLocally reports a pod that a Service's load balancer reaches only through the pod's own node.
func ServesLocally(service *corev1.Service, pod *corev1.Pod) bool {
	return service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal && selects(service, pod)
}

// needs reports a pod without which its node is no healthy target on this port. A group's own set names no Service, so the port has to tell.
func (s Set) needs(pod *corev1.Pod, port int32, services []*corev1.Service) bool {
	if s.Service != nil {
		return ServesLocally(s.Service, pod)
	}
	if service := withNodePort(services, port); service != nil {
		return ServesLocally(service, pod)
	}
	return slices.Contains(hostPortsOf(pod), port)
}

// mayNeed also holds where the set or the pod names no port.
func (s Set) mayNeed(pod *corev1.Pod, port int32, services []*corev1.Service) bool {
	if s.Service != nil || withNodePort(services, port) != nil {
		return s.needs(pod, port, services)
	}
	hostPorts := hostPortsOf(pod)
	if port == 0 {
		isLocal := slices.ContainsFunc(services, func(service *corev1.Service) bool { return ServesLocally(service, pod) })
		return isLocal || len(hostPorts) > 0 || pod.Spec.HostNetwork
	}
	return slices.Contains(hostPorts, port) || len(hostPorts) == 0 && pod.Spec.HostNetwork
}

func withNodePort(services []*corev1.Service, port int32) *corev1.Service {
	for _, service := range services {
		if port != 0 && slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.NodePort == port }) {
			return service
		}
	}
	return nil
}

func hostPortsOf(pod *corev1.Pod) (ports []int32) {
	for _, container := range pod.Spec.Containers {
		for _, declared := range container.Ports {
			if declared.HostPort != 0 {
				ports = append(ports, declared.HostPort)
			}
		}
	}
	return ports
}
