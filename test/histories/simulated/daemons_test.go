package simulated

import (
	"context"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
)

func (m *machine) daemonPod(name string) *corev1.Pod {
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}
	if m.daemons[name].image.Broken || time.Now().Before(m.daemons[name].readyAt) {
		ready.Status = corev1.ConditionFalse
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "kube-system", Name: name + "-" + m.id,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: name, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: m.node.Name}, Status: corev1.PodStatus{Conditions: []corev1.PodCondition{ready}},
	}
}

func (w *world) daemonPods() (pods []*corev1.Pod) {
	for _, m := range w.where(func(m *machine) bool { return m.node != nil }) {
		for _, name := range slices.Sorted(maps.Keys(m.daemons)) {
			pods = append(pods, m.daemonPod(name))
		}
	}
	return pods
}

func (c *connection) PodsOn(ctx context.Context, nodes ...string) ([]*corev1.Pod, error) {
	err := c.read(ctx)
	return slices.DeleteFunc(c.daemonPods(), func(pod *corev1.Pod) bool { return !slices.Contains(nodes, pod.Spec.NodeName) }), err
}

func (c *connection) VisitPods(ctx context.Context, _, _ string, visit func(*corev1.Pod)) error {
	err := c.read(ctx)
	for _, pod := range c.daemonPods() {
		visit(pod)
	}
	return err
}

func (c *connection) Daemons(ctx context.Context) (health.Daemons, error) {
	err, sets := c.read(ctx), map[string]*appsv1.DaemonSet{}
	for name := range c.daemons {
		sets[name] = &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name}}
	}
	for _, pod := range c.daemonPods() {
		status := &sets[pod.OwnerReferences[0].Name].Status
		if status.DesiredNumberScheduled++; pod.Status.Conditions[0].Status != corev1.ConditionTrue {
			status.NumberUnavailable++
		}
	}
	return health.DaemonsOf(slices.Collect(maps.Values(sets))), err
}

// Probes has no cluster, since no history has a check that runs pods.
func (*connection) Probes() *check.Probes { return check.NewProbes(nil) }
