package simulated

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubecycle/terraform-provider-kubecycle/test/fakeapi"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

var daemonNames = []string{histories.CNI, histories.Agent}

type daemonPod struct {
	// object is nil while there is no pod.
	object  *corev1.Pod
	image   histories.DaemonImage
	readyAt time.Time
}

func hashOf(image histories.DaemonImage) string { return fmt.Sprint(image.Version, "-", image.Broken) }

func controlledBy(kind string, owner metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
}

func (w *world) daemonSet(name string) *appsv1.DaemonSet {
	return fakeapi.Get[*appsv1.DaemonSet](w.store, metav1.NamespaceSystem, name)
}

// SetDaemonImage restarts no pod, as under OnDelete.
func (w *world) SetDaemonImage(name string, image histories.DaemonImage) {
	w.daemons[name] = image
	own := map[string]string{"app": name}
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}}
	set = fakeapi.Edit(w.store, cmp.Or(w.daemonSet(name), set), func(set *appsv1.DaemonSet) {
		set.Generation++
		set.Status.ObservedGeneration++
		set.Spec = appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: own}, UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: own}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: name, Image: hashOf(image)}}},
			},
		}
	})
	template, _ := json.Marshal(set.Spec.Template) // it holds only text
	w.store.Put(&appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: name + "-" + hashOf(image), OwnerReferences: controlledBy("DaemonSet", set),
			Labels: map[string]string{"app": name, appsv1.DefaultDaemonSetUniqueLabelKey: hashOf(image)},
		},
		Revision: set.Generation, Data: runtime.RawExtension{Raw: fmt.Appendf(nil, `{"spec":{"template":%s}}`, template)},
	})
}

func (w *world) runDaemonSets() {
	for _, name := range daemonNames {
		set := w.daemonSet(name)
		var desired, unavailable int32
		for _, m := range w.where(func(m *machine) bool { return m.node != nil }) {
			if m.daemons[name].object == nil {
				w.startDaemonPod(m, name)
			}
			p := m.daemons[name]
			works := !p.image.Broken || p.image.Late && time.Since(p.readyAt) < aMoment
			p.object = w.setReady(p.object, works && time.Now().After(p.readyAt))
			m.daemons[name] = p
			desired++
			if !isReady(p.object) {
				unavailable++
			}
		}
		if set.Status.DesiredNumberScheduled != desired || set.Status.NumberUnavailable != unavailable {
			fakeapi.Edit(w.store, set, func(set *appsv1.DaemonSet) {
				set.Status.DesiredNumberScheduled, set.Status.NumberUnavailable = desired, unavailable
			})
		}
	}
}

func (w *world) startDaemonPod(m *machine, name string) {
	set := w.daemonSet(name)
	object := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: name + "-" + m.id, OwnerReferences: controlledBy("DaemonSet", set),
			Labels: map[string]string{"app": name, appsv1.DefaultDaemonSetUniqueLabelKey: hashOf(w.daemons[name])},
		},
		Spec: corev1.PodSpec{NodeName: m.node.Name, Containers: set.Spec.Template.Spec.Containers}, Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}
	w.store.Put(object)
	m.daemons[name] = daemonPod{object, w.daemons[name], w.soon("start " + object.Name)}
}

func (w *world) removeDaemonPod(m *machine, name string) {
	if p := m.daemons[name]; p.object != nil {
		w.store.Remove(p.object)
		delete(m.daemons, name)
	}
}

func (w *world) restartDaemon(m *machine, name string) {
	w.removeDaemonPod(m, name)
	w.startDaemonPod(m, name)
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && len(pod.Status.Conditions) > 0 && pod.Status.Conditions[0].Status == corev1.ConditionTrue
}

// setReady returns the pod as it is then stored.
func (w *world) setReady(pod *corev1.Pod, ready bool) *corev1.Pod {
	if isReady(pod) == ready {
		return pod
	}
	return fakeapi.Edit(w.store, pod, func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}}
		if ready {
			pod.Status.Conditions[0].Status = corev1.ConditionTrue
		}
	})
}
