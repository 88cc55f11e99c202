package kube

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// mostShared bounds what is remembered of pods that are long gone.
const mostShared = 20_000

// sharing has the pods of one template hold a single copy of what they have in common, which is a third of their memory.
type sharing struct {
	specs  map[string]*corev1.PodSpec
	labels map[string]labels.Set
}

func (s *sharing) share(pod *corev1.Pod) {
	if s.specs == nil || len(s.specs)+len(s.labels) > mostShared {
		s.specs, s.labels = map[string]*corev1.PodSpec{}, map[string]labels.Set{}
	}
	labelsKey := labels.Set(pod.Labels).String()
	if _, known := s.labels[labelsKey]; !known {
		s.labels[labelsKey] = pod.Labels
	}
	pod.Labels = s.labels[labelsKey]

	spec := &pod.Spec
	common := &corev1.PodSpec{InitContainers: spec.InitContainers, Containers: spec.Containers, Tolerations: spec.Tolerations, NodeSelector: spec.NodeSelector}
	specKey, err := common.Marshal()
	if err != nil {
		return
	}
	known := s.specs[string(specKey)]
	if known == nil {
		s.specs[string(specKey)] = common
		return
	}
	spec.InitContainers, spec.Containers = known.InitContainers, known.Containers
	spec.Tolerations, spec.NodeSelector = known.Tolerations, known.NodeSelector
}
