package cnimigration

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	// probeLabel is on a probe DaemonSet, its pod, and the one node that it selects.
	probeLabel        = "kubecycle.io/cni-probe"
	controllerTimeout = 5 * time.Minute
)

func isProbe(ds *appsv1.DaemonSet) bool {
	return ds.Namespace == metav1.NamespaceSystem && ds.Labels[probeLabel] != ""
}

func carriesProbeLabel(n placed) bool { return n.Labels[probeLabel] != "" }

// newProbe makes a pod that no scheduler binds. It names a CNI's image, which a policy on registries admits.
func newProbe(token, image string) *appsv1.DaemonSet {
	marks := map[string]string{probeLabel: token}
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kubecycle-cni-probe-" + token, Labels: marks},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: marks},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: marks}, Spec: corev1.PodSpec{
				SchedulerName: "kubecycle-never", NodeSelector: marks, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
				AutomountServiceAccountToken: new(false), Containers: []corev1.Container{{Name: "never-started", Image: image}},
			}},
		},
	}
}

// awaitController returns once the DaemonSet controller has seen every change to nodes so far. It sees them
// in order, so the proof is a DaemonSet that counts a node by a label that was written last.
func (p *Plan) awaitController(ctx context.Context) (err error) {
	token := rand.String(8)
	probe := newProbe(token, p.unconfined()[0].Original.Spec.Template.Spec.Containers[0].Image)
	sets := p.client.AppsV1().DaemonSets(probe.Namespace)
	defer func() {
		ctx, cancel := wait.Cleanup(ctx)
		defer cancel()
		if removal := errors.Join(p.deleteProbe(ctx, probe), p.removeProbeLabels(ctx)); err == nil {
			err = removal
		}
	}()
	err = wait.Retry(ctx, func(ctx context.Context) error {
		if _, err := sets.Create(ctx, probe, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("create DaemonSet %s: %w", kube.Key(probe), err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return wait.Until(ctx, controllerTimeout, func(ctx context.Context) (wait.Problems, error) {
		live, err := sets.Get(ctx, probe.Name, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("read DaemonSet %s: %w", kube.Key(probe), err)
		}
		if live.Status.DesiredNumberScheduled > 0 {
			return nil, nil
		}
		if marked, err := p.markOneNode(ctx, token); !marked {
			return nil, err
		}
		return wait.Problems{{
			Code: "controller_behind", Object: "The DaemonSet controller", Cause: "has not shown that it has seen the nodes' labels",
			Remedy: "Check kube-controller-manager, and the events in kube-system for a policy that refuses the pod of " + probe.Name + ". Then apply again.",
		}}, nil
	})
}

// markOneNode picks another node if the first has gone. It is false when there is none, and so no pod to lose.
func (p *Plan) markOneNode(ctx context.Context, token string) (bool, error) {
	for _, selector := range []string{probeLabel + "=" + token, ""} {
		list, err := p.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: selector, Limit: 1})
		if err != nil {
			return false, fmt.Errorf("list nodes: %w", err)
		}
		if len(list.Items) > 0 {
			err := p.client.EditNode(ctx, kube.RefTo(&list.Items[0]), func(node *corev1.Node) { metav1.SetMetaDataLabel(&node.ObjectMeta, probeLabel, token) })
			return err == nil, err
		}
	}
	return false, nil
}

// removeProbes clears what a killed apply left.
func (p *Plan) removeProbes(ctx context.Context) error {
	if err := wait.Each(ctx, p.probes, p.deleteProbe); err != nil {
		return err
	}
	return p.removeProbeLabels(ctx)
}

func (p *Plan) deleteProbe(ctx context.Context, probe *appsv1.DaemonSet) error {
	return p.deleteDaemonSet(ctx, daemonset.OriginalOf(probe))
}

func (p *Plan) deleteDaemonSet(ctx context.Context, key types.NamespacedName) error {
	return wait.Retry(ctx, func(ctx context.Context) error {
		err := p.client.AppsV1().DaemonSets(key.Namespace).Delete(ctx, key.Name, metav1.DeleteOptions{})
		return kube.IgnoreNotFound("delete DaemonSet "+key.String(), err)
	})
}

func (p *Plan) removeProbeLabels(ctx context.Context) error {
	selector, _ := labels.Parse(probeLabel) // a constant
	marked, err := p.client.Nodes(ctx, selector)
	if err != nil {
		return err
	}
	return wait.Each(ctx, marked, func(ctx context.Context, node *corev1.Node) error {
		return p.client.EditNode(ctx, kube.RefTo(node), func(node *corev1.Node) { delete(node.Labels, probeLabel) })
	})
}
