//go:build cluster

package scheduler_test

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func appName(i int) string { return fmt.Sprint("app", i) }

// template draws each kind of constraint on its own, so that many pods have several.
func (d dice) template(i, usual int, nodes []*corev1.Node) *corev1.Pod {
	cpu := usual * d.between(30, 190) / 100
	pod := plainPod(pick(d, namespaces[0], namespaces[0], namespaces[1]), appName(i), cpu, cpu*pick(d, 1, 2, 2, 3))
	pod.Labels = map[string]string{"app": appName(i), "tier": pick(d, "web", "api", "data", "jobs")}
	if d.percent(6) {
		pod.Spec.PriorityClassName = placeholder
		return pod
	}
	if d.percent(25) {
		pod.Spec.PriorityClassName = pick(d, high, high, highest, patient)
	}
	pod.Spec.Affinity = &corev1.Affinity{}
	d.addRequests(&pod.Spec, cpu)
	d.addNodeConstraints(&pod.Spec, pick(d, nodes...))
	if d.percent(12) {
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{
			ContainerPort: 80, HostPort: pick[int32](d, 80, 80, 443), HostIP: pick(d, "", "", "10.0.0.1", "10.0.0.2"),
			Protocol: pick(d, corev1.ProtocolTCP, corev1.ProtocolTCP, corev1.ProtocolUDP),
		}}
	}
	if d.percent(14) {
		pod.Spec.Affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: d.terms(pod, i, 30)}
	}
	if d.percent(25) {
		pod.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: d.terms(pod, i, 65)}
	}
	for _, key := range []string{corev1.LabelHostname, corev1.LabelTopologyZone, rackKey} {
		if d.percent(15) && (key != rackKey || d.percent(30)) {
			pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, d.spread(pod, key))
		}
	}
	return pod
}

func (d dice) addRequests(spec *corev1.PodSpec, cpu int) {
	if d.percent(10) {
		sidecar := container("sidecar", cpu/4, 64)
		sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		spec.InitContainers = append(spec.InitContainers, sidecar)
	}
	if d.percent(10) {
		spec.InitContainers = append(spec.InitContainers, container("init", cpu*d.between(50, 180)/100, 64))
	}
	if d.percent(8) {
		spec.RuntimeClassName = new(sandbox)
	}
}

// addNodeConstraints takes its values from one node, so that the pod can run somewhere.
func (d dice) addNodeConstraints(spec *corev1.PodSpec, like *corev1.Node) {
	pool := like.Labels[poolKey]
	if pool != "general" || d.percent(25) {
		spec.Tolerations = []corev1.Toleration{pick(d,
			corev1.Toleration{Key: poolKey, Operator: corev1.TolerationOpExists},
			corev1.Toleration{Key: poolKey, Value: pool},
			corev1.Toleration{Key: poolKey, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})}
	}
	if pool == "gpu" && d.percent(50) {
		resources := &spec.Containers[0].Resources
		resources.Requests[gpu], resources.Limits = count(1), corev1.ResourceList{gpu: count(1)}
	}
	if key := pick(d, poolKey, poolKey, lateKey, corev1.LabelTopologyZone); d.percent(20) && like.Labels[key] != "" {
		spec.NodeSelector = map[string]string{key: like.Labels[key]}
	}
	if !d.percent(15) {
		return
	}
	required := &corev1.NodeSelector{}
	for range pick(d, 1, 1, 2) {
		required.NodeSelectorTerms = append(required.NodeSelectorTerms, pick(d,
			nodeTerm(corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, like.Labels[corev1.LabelTopologyZone], pick(d, zones...)),
			nodeTerm(corev1.LabelTopologyZone, corev1.NodeSelectorOpNotIn, pick(d, zones...)),
			nodeTerm(lateKey, pick(d, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist)),
			nodeTerm(rackKey, corev1.NodeSelectorOpGt, "1"),
			nodeTerm(corev1.LabelHostname, pick(d, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn), like.Name),
			corev1.NodeSelectorTerm{MatchFields: nodeTerm("metadata.name", corev1.NodeSelectorOpIn, like.Name).MatchExpressions}))
	}
	spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}
}

func nodeTerm(key string, operator corev1.NodeSelectorOperator, values ...string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}}}
}

// terms select the pod's own workload with the given chance, and otherwise an earlier one or a whole tier.
func (d dice) terms(pod *corev1.Pod, i, own int) (terms []corev1.PodAffinityTerm) {
	const host, zone = corev1.LabelHostname, corev1.LabelTopologyZone
	for range pick(d, 1, 1, 1, 1, 2) {
		term := corev1.PodAffinityTerm{
			LabelSelector: selecting("app", pod.Labels["app"]),
			TopologyKey:   pick(d, host, host, host, zone, zone, rackKey),
		}
		if !d.percent(own) {
			term.LabelSelector = pick(d, selecting("app", appName(d.IntN(i+1))), selecting("tier", pick(d, "web", "api", "data", "jobs")))
		}
		switch d.IntN(8) {
		case 0:
			term.Namespaces = namespaces[d.IntN(2):]
		case 1:
			term.NamespaceSelector = &metav1.LabelSelector{}
		case 2:
			term.NamespaceSelector = selecting("team", pick(d, namespaces...))
		case 3:
			term.MatchLabelKeys = []string{"revision"}
		}
		terms = append(terms, term)
	}
	return terms
}

func selecting(key, value string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
}

func (d dice) spread(pod *corev1.Pod, key string) corev1.TopologySpreadConstraint {
	by, policies := pick(d, "app", "app", "app", "tier"), []*corev1.NodeInclusionPolicy{
		nil, nil, new(corev1.NodeInclusionPolicyHonor), new(corev1.NodeInclusionPolicyIgnore),
	}
	constraint := corev1.TopologySpreadConstraint{
		TopologyKey: key, MaxSkew: pick[int32](d, 1, 1, 1, 2), LabelSelector: selecting(by, pod.Labels[by]),
		WhenUnsatisfiable: corev1.DoNotSchedule, NodeAffinityPolicy: pick(d, policies...), NodeTaintsPolicy: pick(d, policies...),
	}
	if d.percent(20) {
		constraint.MatchLabelKeys = []string{"revision"}
	}
	if d.percent(20) {
		constraint.MinDomains = new(int32(d.between(2, 5)))
	} else if d.percent(10) {
		constraint.WhenUnsatisfiable = corev1.ScheduleAnyway
	}
	return constraint
}
