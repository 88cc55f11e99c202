package drain

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// successorOf is the pod that the controller would create in this one's place. It goes by a template where there is one,
// since the pod has the defaults of its day, and whatever has been added to it since.
func successorOf(ctx context.Context, client *kube.Client, pod *corev1.Pod) (*corev1.Pod, error) {
	template, err := templateOf(ctx, client, pod)
	next := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: pod.Name, GenerateName: pod.GenerateName, Namespace: pod.Namespace, Labels: template.Labels, Annotations: template.Annotations,
	}}
	for _, owner := range pod.OwnerReferences {
		owner.BlockOwnerDeletion = nil // it would take a permission on the owner
		next.OwnerReferences = append(next.OwnerReferences, owner)
	}
	return next, err
}

func templateOf(ctx context.Context, client *kube.Client, pod *corev1.Pod) (corev1.PodTemplateSpec, error) {
	owner := ownerIn(pod.Namespace, ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{}))
	switch {
	case owner.APIVersion == "" && owner.Kind == ReplicaSet:
		set, err := client.AppsV1().ReplicaSets(pod.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		return set.Spec.Template, err
	case owner.APIVersion == "" && owner.Kind == StatefulSet:
		set, err := statefulSetFor(ctx, client, owner, pod)
		return withIdentityOf(pod, set.Spec.Template), err
	}
	whole, err := client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{}) // a list has dropped its managed fields
	return asCreated(whole), err
}

// statefulSetFor has the template of the revision that the pod would get, which below a partition is not the newest.
func statefulSetFor(ctx context.Context, client *kube.Client, owner Workload, pod *corev1.Pod) (*appsv1.StatefulSet, error) {
	set, err := client.AppsV1().StatefulSets(pod.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	update, first := set.Spec.UpdateStrategy.RollingUpdate, ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	if err != nil || update == nil || Ordinal(pod) >= int(first+ptr.Deref(update.Partition, 0)) {
		return set, err
	}
	revision, err := client.AppsV1().ControllerRevisions(pod.Namespace).Get(ctx, set.Status.CurrentRevision, metav1.GetOptions{})
	if err != nil {
		return set, err
	}
	current := &appsv1.StatefulSet{}
	return current, json.Unmarshal(revision.Data.Raw, current)
}

// withIdentityOf adds what a StatefulSet gives each of its pods.
func withIdentityOf(pod *corev1.Pod, template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	for _, key := range []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, appsv1.ControllerRevisionHashLabelKey} {
		if value, has := pod.Labels[key]; has {
			template.Labels = labels.Merge(template.Labels, labels.Set{key: value})
		}
	}
	template.Spec.Hostname, template.Spec.Subdomain = pod.Spec.Hostname, pod.Spec.Subdomain
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil && !slices.ContainsFunc(template.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
			template.Spec.Volumes = append(template.Spec.Volumes, volume)
		}
	}
	return template
}

// asCreated takes off a pod what the scheduler and admission have filled in, and the labels and annotations of anyone but its creator.
func asCreated(pod *corev1.Pod) corev1.PodTemplateSpec {
	created := corev1.PodTemplateSpec{Spec: pod.Spec}
	created.Spec.NodeName, created.Spec.EphemeralContainers = "", nil
	created.Spec.Priority, created.Spec.PreemptionPolicy, created.Spec.Overhead = nil, nil, nil
	created.Labels, created.Annotations = maps.Clone(pod.Labels), maps.Clone(pod.Annotations)
	for _, entry := range pod.ManagedFields {
		var fields struct {
			Spec struct {
				Containers json.RawMessage `json:"f:containers"`
			} `json:"f:spec"`
			Metadata struct {
				Labels      map[string]json.RawMessage `json:"f:labels"`
				Annotations map[string]json.RawMessage `json:"f:annotations"`
			} `json:"f:metadata"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil || fields.Spec.Containers != nil {
			continue
		}
		for key := range fields.Metadata.Labels {
			delete(created.Labels, strings.TrimPrefix(key, "f:"))
		}
		for key := range fields.Metadata.Annotations {
			delete(created.Annotations, strings.TrimPrefix(key, "f:"))
		}
	}
	return created
}
