package forecast_test

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

type objects = []runtime.Object

// clientOf serves the objects from memory. It adds the one field selector that a forecast uses.
func clientOf(all objects) *kube.Client {
	client := fake.NewClientset(all...)
	client.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		node, selects := action.(clienttesting.ListAction).GetListRestrictions().Fields.RequiresExactMatch("spec.nodeName")
		list := &corev1.PodList{}
		for _, object := range all {
			if pod, is := object.(*corev1.Pod); is && (!selects || pod.Spec.NodeName == node) {
				list.Items = append(list.Items, *pod)
			}
		}
		return true, list, nil
	})
	return &kube.Client{Interface: client}
}

// node has room for two large pods.
func node(name string, ready corev1.ConditionStatus) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourcePods: resource.MustParse("10")},
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}},
		},
	}
}

type change = func(*corev1.Pod)

// pods are the Ready pods of a Deployment, one for each letter of nodes.
func pods(app, nodes string, changes ...change) (all objects) {
	for i, on := range nodes {
		name := fmt.Sprint(app, "-", i)
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "shop", Name: name, UID: types.UID(name), Labels: map[string]string{"app": app, "pod-template-hash": "1"},
			},
			Spec: corev1.PodSpec{NodeName: string(on), Containers: []corev1.Container{{}}},
			Status: corev1.PodStatus{
				Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			},
		}
		for _, apply := range slices.Concat([]change{ownedBy("apps/v1", "ReplicaSet", app+"-1")}, changes) {
			apply(pod)
		}
		all = append(all, pod)
	}
	return all
}

func ownedBy(apiVersion, kind, name string) change {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
	}
}

func unmanaged(pod *corev1.Pod) { pod.OwnerReferences = nil }

func large(pod *corev1.Pod) {
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
}

func pinned(pod *corev1.Pod) {
	pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: pod.Spec.NodeName}
}

func with(source corev1.VolumeSource) change {
	return func(pod *corev1.Pod) { pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}} }
}

func mountsData(pod *corev1.Pod) {
	with(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}})(pod)
}

// data is the claim shop/data and its volume, which is local unless node is empty.
func data(node string, mode corev1.PersistentVolumeAccessMode, owners ...metav1.OwnerReference) objects {
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef: &corev1.ObjectReference{Namespace: "shop", Name: "data"}, AccessModes: []corev1.PersistentVolumeAccessMode{mode},
		},
	}
	if node != "" {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
			},
		}}}}
	}
	return objects{volume, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data", OwnerReferences: owners},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "disk"},
	}}
}

// budget keeps one pod of web, which has this many.
func budget(replicas int32) objects {
	return objects{&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}},
		Status: policyv1.PodDisruptionBudgetStatus{
			DesiredHealthy: 1, ExpectedPods: replicas, CurrentHealthy: replicas, DisruptionsAllowed: replicas - 1,
		},
	}}
}

// deployment is web with one replica, of which this many are of the current template.
func deployment(updated int32) objects {
	return objects{&appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)),
			Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("25%"))}},
		},
		Status: appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: updated},
	}}
}

// ruled has each rule match app=web.
func ruled(rules ...drain.Rule) drain.Options {
	for i := range rules {
		rules[i].Selector = labels.SelectorFromSet(labels.Set{"app": "web"})
	}
	return drain.Options{Rules: rules}
}
