package placement

import (
	"maps"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
)

// Pod is what scheduling needs of a pod. It is a fraction of the whole, since a plan holds one for every pod in the cluster.
type Pod struct {
	Namespace, Name, Node string
	Labels                labels.Set
	Priority              int32
	// Claims leaves out those of ephemeral volumes, which are created anew with the pod.
	Claims []string
	// Daemon means a DaemonSet's or a static pod, which every node of its kind has.
	Daemon bool

	requests     []request
	ports        []corev1.ContainerPort
	nodeSelector map[string]string
	nodeAffinity *corev1.NodeAffinity
	tolerations  []corev1.Toleration
	spread       []corev1.TopologySpreadConstraint
	// attracted and repelled are its required pod affinity and anti-affinity.
	attracted, repelled []corev1.PodAffinityTerm
	// repelledKeys are the same for pods whose terms are.
	repelledKeys  []string
	preempts      bool
	beyondFilters string
	// origin is the pod that this one is a copy of, on another node.
	origin *Pod
}

type request struct {
	name   corev1.ResourceName
	amount int64
}

func amountOf(name corev1.ResourceName, quantity resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return quantity.MilliValue()
	}
	return quantity.Value()
}

// PodOf shares memory with the pod, and changes nothing in it.
func PodOf(pod *corev1.Pod) *Pod {
	spec, owner := &pod.Spec, metav1.GetControllerOfNoCopy(pod)
	p := &Pod{
		Namespace: pod.Namespace, Name: pod.Name, Node: interned(spec.NodeName), Labels: pod.Labels, Priority: schedulinghelper.PodPriority(pod),
		Daemon:   owner != nil && owner.Kind == "DaemonSet" || metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey),
		requests: []request{{corev1.ResourcePods, 1}}, ports: hostPorts(spec), nodeSelector: spec.NodeSelector, tolerations: spec.Tolerations,
		preempts: spec.PreemptionPolicy == nil || *spec.PreemptionPolicy != corev1.PreemptNever, beyondFilters: beyondFilters(spec),
	}
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if amount := amountOf(name, requests[name]); amount > 0 {
			p.requests = append(p.requests, request{interned(name), amount})
		}
	}
	for _, volume := range spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			p.Claims = append(p.Claims, claim.ClaimName)
		}
	}
	for _, constraint := range spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			p.spread = append(p.spread, constraint)
		}
	}
	if affinity := spec.Affinity; affinity != nil {
		if !p.Daemon { // a daemon pod's only names its node
			p.nodeAffinity = affinity.NodeAffinity
		}
		if affinity.PodAffinity != nil {
			p.attracted = affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		}
		if affinity.PodAntiAffinity != nil {
			p.repelled = affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		}
	}
	for _, term := range p.repelled {
		p.repelledKeys = append(p.repelledKeys, interned(p.Namespace+term.String()))
	}
	return p
}

// interned is for the keys of the maps that NewCluster fills. Reading a copy for each pod is most of that work.
func interned[S ~string](text S) S { return unique.Make(text).Value() }

func beyondFilters(spec *corev1.PodSpec) string {
	switch {
	case spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName:
		return "it uses the scheduler " + spec.SchedulerName
	case len(spec.ResourceClaims) > 0:
		return "it has resource claims"
	case len(spec.SchedulingGates) > 0:
		return "it has scheduling gates"
	}
	return ""
}

func hostPorts(spec *corev1.PodSpec) (ports []corev1.ContainerPort) {
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(container corev1.Container) bool {
		return container.RestartPolicy == nil || *container.RestartPolicy != corev1.ContainerRestartPolicyAlways
	})
	for _, container := range slices.Concat(sidecars, spec.Containers) {
		for _, port := range container.Ports {
			if port.HostPort > 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// SpreadsByHostname reports a DoNotSchedule spread, for which an empty cordoned node is a domain that no pod can fill.
func (p *Pod) SpreadsByHostname() bool {
	return slices.ContainsFunc(p.spread, func(c corev1.TopologySpreadConstraint) bool { return c.TopologyKey == corev1.LabelHostname })
}

// SelectsNamespaces reports an affinity or anti-affinity that needs the labels of namespaces.
func (p *Pod) SelectsNamespaces() bool {
	selects := func(term corev1.PodAffinityTerm) bool {
		return term.NamespaceSelector != nil && term.NamespaceSelector.Size() > 0
	}
	return slices.ContainsFunc(p.attracted, selects) || slices.ContainsFunc(p.repelled, selects)
}

func (p *Pod) requested(name corev1.ResourceName) int64 {
	for _, request := range p.requests {
		if request.name == name {
			return request.amount
		}
	}
	return 0
}

// dependsOnOthers reports a pod that may fit only after another has been placed.
func (p *Pod) dependsOnOthers() bool { return len(p.attracted)+len(p.spread) > 0 }

func (p *Pod) on(node string) *Pod {
	moved := *p
	moved.Node, moved.origin = node, p
	return &moved
}
