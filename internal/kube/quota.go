package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WithinQuota returns the spec of one of the provider's own pods as the namespace's ResourceQuota admits it. A quota refuses a
// pod that names no CPU or memory, and counts nothing for zeros. A LimitRange may refuse those, so the API server is asked.
func (c *Client) WithinQuota(ctx context.Context, namespace string, spec corev1.PodSpec) (corev1.PodSpec, error) {
	hasQuota := false
	err := Follow(ctx, c, "ResourceQuotas", c.CoreV1().ResourceQuotas(metav1.NamespaceAll), func(quota *corev1.ResourceQuota) {
		hasQuota = hasQuota || quota.Namespace == namespace
	})
	if !hasQuota || err != nil {
		return spec, err
	}
	rehearse := func(spec corev1.PodSpec) error {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: Name + "-"}, Spec: spec}
		_, err := c.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	if zeros := withZeros(spec); apierrors.IsForbidden(rehearse(spec)) && rehearse(zeros) == nil {
		return zeros, nil
	}
	return spec, nil
}

// withZeros changes nothing for the kubelet, to which a limit of zero is none.
func withZeros(spec corev1.PodSpec) corev1.PodSpec {
	zeros := corev1.ResourceList{corev1.ResourceCPU: resource.Quantity{}, corev1.ResourceMemory: resource.Quantity{}}
	spec = *spec.DeepCopy()
	for i := range spec.Containers {
		spec.Containers[i].Resources = corev1.ResourceRequirements{Requests: zeros, Limits: zeros}
	}
	return spec
}
