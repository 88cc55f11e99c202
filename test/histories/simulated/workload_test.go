package simulated

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/test/fakeapi"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

// The workload is a Deployment with a budget.
const (
	shop         = "shop"
	web          = "web"
	templateHash = "h"
	replicaSet   = web + "-" + templateHash
)

type pod struct {
	// object is as it is stored.
	object          *corev1.Pod
	on              *machine
	readyAt, goneAt time.Time
	doomed          bool
}

func (p *pod) active() bool { return p.object.DeletionTimestamp == nil }

// released reports a pod that its ReplicaSet no longer selects.
func (p *pod) released() bool { return p.object.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == "" }

func (w *world) installWorkload() {
	own := map[string]string{"app": web}
	hashed := map[string]string{"app": web, appsv1.DefaultDeploymentUniqueLabelKey: templateHash}
	spec := corev1.PodSpec{Containers: []corev1.Container{{
		Name: web, Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}},
	}}}
	if w.spreads {
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: &metav1.LabelSelector{MatchLabels: own},
		}}
	}
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: web}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(histories.Replicas)), Selector: &metav1.LabelSelector{MatchLabels: own},
		Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(2))}},
	}}
	w.store.Put(deployment)
	w.store.Put(&appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: replicaSet, Labels: hashed, OwnerReferences: controlledBy("Deployment", deployment)},
		Spec: appsv1.ReplicaSetSpec{
			Replicas: deployment.Spec.Replicas, Selector: &metav1.LabelSelector{MatchLabels: hashed},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: hashed}, Spec: spec},
		},
	})
	w.store.Put(&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: web},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt(w.keepsReady)), Selector: deployment.Spec.Selector},
	})
}

// podsWhere gives the oldest first.
func (w *world) podsWhere(keep func(*pod) bool) (kept []*pod) {
	for _, p := range w.pods {
		if keep(p) {
			kept = append(kept, p)
		}
	}
	slices.SortFunc(kept, func(a, b *pod) int { return cmp.Compare(a.object.Name, b.object.Name) })
	return kept
}

func (w *world) podsOn(m *machine) []*pod { return w.podsWhere(func(p *pod) bool { return p.on == m }) }

func (w *world) ready() int { return len(w.podsWhere(func(p *pod) bool { return isReady(p.object) })) }

func (w *world) runWorkload() {
	set := fakeapi.Get[*appsv1.ReplicaSet](w.store, shop, replicaSet)
	if set == nil {
		return
	}
	w.runReplicaSet(set)
	for _, p := range w.podsWhere(func(*pod) bool { return true }) {
		switch {
		case !p.active() && time.Now().After(p.goneAt):
			w.removePod(p)
		case !p.active():
		case p.on == nil:
			w.schedule(p)
		default:
			p.object = w.setReady(p.object, !p.doomed && w.runsPods(p.on) && time.Now().After(p.readyAt))
		}
	}
	healthy, desired := int32(w.ready()), int32(w.keepsReady)
	if budget := w.budget(); budget != nil && budget.Status.CurrentHealthy != healthy {
		fakeapi.Edit(w.store, budget, func(budget *policyv1.PodDisruptionBudget) {
			budget.Status = policyv1.PodDisruptionBudgetStatus{
				ExpectedPods: histories.Replicas, DesiredHealthy: desired, CurrentHealthy: healthy, DisruptionsAllowed: max(0, healthy-desired),
			}
		})
	}
}

func (w *world) budget() *policyv1.PodDisruptionBudget {
	return fakeapi.Get[*policyv1.PodDisruptionBudget](w.store, shop, web)
}

func (w *world) runReplicaSet(set *appsv1.ReplicaSet) {
	for _, p := range w.podsWhere(func(p *pod) bool { return p.released() == metav1.IsControlledBy(p.object, set) }) {
		p.object = fakeapi.Edit(w.store, p.object, func(object *corev1.Pod) {
			object.OwnerReferences = slices.DeleteFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == set.UID })
			if !p.released() {
				object.OwnerReferences = append(object.OwnerReferences, controlledBy("ReplicaSet", set)...)
			}
		})
	}
	own := w.podsWhere(func(p *pod) bool { return p.active() && !p.released() })
	for range histories.Replicas - len(own) {
		w.podsMade++
		object := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec, Status: corev1.PodStatus{Phase: corev1.PodPending}}
		object.Namespace, object.Name, object.OwnerReferences = shop, fmt.Sprintf("%s-%04d", replicaSet, w.podsMade), controlledBy("ReplicaSet", set)
		w.store.Put(object)
		w.pods[object.Name] = &pod{object: object, doomed: w.workloadBroken}
	}
	// It keeps the Ready pods, and of those the oldest.
	for _, ready := range []bool{false, true} {
		for i, p := range slices.Backward(own) {
			if len(own) > histories.Replicas && isReady(p.object) == ready {
				w.deletePod(p)
				own = slices.Delete(own, i, i+1)
			}
		}
	}
}

// schedule picks the emptiest node that takes the pod, and one with PreferNoSchedule only if it must. It ignores a spread.
func (w *world) schedule(p *pod) {
	least := 0
	for _, m := range w.machines {
		if m.node == nil || m.terminating() || !m.isReady() || m.node.Spec.Unschedulable || len(w.podsOn(m)) >= w.room {
			continue
		}
		cost := len(w.podsOn(m)) + 100*len(m.node.Spec.Taints)
		refuses := slices.ContainsFunc(m.node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule })
		if !refuses && (p.on == nil || cost < least) {
			p.on, least = m, cost
		}
	}
	if p.on == nil && len(p.object.Status.Conditions) == 0 {
		p.object = fakeapi.Edit(w.store, p.object, func(object *corev1.Pod) {
			object.Status.Conditions = []corev1.PodCondition{{
				Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: metav1.Now(),
			}}
		})
	}
	if p.on != nil {
		p.readyAt = w.soon("start a pod")
		p.object = fakeapi.Edit(w.store, p.object, func(object *corev1.Pod) {
			object.Spec.NodeName, object.Status.Phase = p.on.node.Name, corev1.PodRunning
			object.Status.StartTime = new(metav1.Now())
		})
	}
}

func (w *world) deletePod(p *pod) {
	p.goneAt = w.soon("stop a pod")
	p.object = fakeapi.Edit(w.store, p.object, func(object *corev1.Pod) { object.DeletionTimestamp = new(metav1.Now()) })
}

func (w *world) removePod(p *pod) {
	w.store.Remove(p.object)
	delete(w.pods, p.object.Name)
}

// refuseEviction is the budget's answer.
func (w *world) refuseEviction(p *pod) error {
	if w.budget() == nil || w.ready() > w.keepsReady || w.ready() == w.keepsReady && !isReady(p.object) {
		return nil
	}
	refusal := apierrors.NewTooManyRequests("the eviction would violate the pod's disruption budget", 0)
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "it needs its healthy pods"}}
	return refusal
}
