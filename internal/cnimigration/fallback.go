package cnimigration

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Terraform keeps no state of a first apply that is killed, so perhaps nothing will ever install the new CNI. Until its last write
// that apply therefore keeps a fallback: a copy of the old CNI for the nodes that join. The pod of a Job keeps the copy's pods
// Pending, and the Job's deadline ends that with no help from the provider.

const fallbackDelay = 5 * time.Minute

// needsFallback reports that the confinement is about to leave the nodes that join without a CNI.
func (p *Plan) needsFallback() bool {
	return !p.to.exists() && len(p.unconfined()) > 0 && p.operated() == nil
}

// Rules are what Apply needs.
func (p *Plan) Rules() []kube.Rule {
	rules := daemonset.Rules(p.From.Namespace, p.To.Namespace)
	if p.needsFallback() {
		rules = append(rules, kube.Rule{Namespace: p.From.Namespace, Group: "batch", Resource: "jobs", Verbs: []string{"create"}})
	}
	return rules
}

// fallbackServes reports a node that has joined since a killed apply, and runs the copy.
func (p *Plan) fallbackServes(node *corev1.Node) bool {
	return slices.ContainsFunc(p.from.pods[node.Name], func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != "" && pod.Labels[daemonset.FallbackLabel] != ""
	})
}

// newDelay makes a Job whose pod is bound to a live node of the old CNI. It never starts, since its volume does not exist.
func (p *Plan) newDelay() *batchv1.Job {
	marks := map[string]string{kube.FallbackDelayLabel: "true"}
	name := "kubecycle-cni-fallback-delay-" + rand.String(8)
	missing := corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.From.Namespace, Name: name, Labels: marks},
		Spec: batchv1.JobSpec{
			ActiveDeadlineSeconds:   new(int64(fallbackDelay.Seconds())),
			BackoffLimit:            new(int32(0)),
			TTLSecondsAfterFinished: new(int32(0)),
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: marks}, Spec: corev1.PodSpec{
				NodeSelector:                 map[string]string{daemonset.CNILabel: daemonset.LabelValue(p.From)},
				Tolerations:                  []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}},
				RestartPolicy:                corev1.RestartPolicyNever,
				AutomountServiceAccountToken: new(false),
				Volumes:                      []corev1.Volume{{Name: "missing", VolumeSource: missing}},
				Containers: []corev1.Container{{
					Name: "never-started", Image: p.from.Original.Spec.Template.Spec.Containers[0].Image,
					VolumeMounts: []corev1.VolumeMount{{Name: "missing", MountPath: "/missing"}},
				}},
			}},
		},
	}
}

// addFallback leaves the Job to delete itself, since the copy's pods may outlast the copy by a moment.
func (p *Plan) addFallback(ctx context.Context) error {
	delay := p.newDelay()
	err := wait.Retry(ctx, func(ctx context.Context) (err error) {
		if delay.Spec.Template.Spec, err = p.client.WithinQuota(ctx, delay.Namespace, delay.Spec.Template.Spec); err != nil {
			return err
		}
		_, err = p.client.BatchV1().Jobs(delay.Namespace).Create(ctx, delay, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("create Job %s: %w", kube.Key(delay), err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return p.from.CreateFallback(ctx, p.Confinement, delay.Labels)
}

func (p *Plan) removeFallback(ctx context.Context) error {
	if !p.hasFallback {
		return nil
	}
	if err := p.deleteDaemonSet(ctx, daemonset.FallbackKey(p.From)); err != nil {
		return err
	}
	return p.awaitOriginal(ctx, p.where(func(n placed) bool { return n.keeps == oldCNI && p.fallbackServes(n.Node) }))
}

// awaitOriginal returns once the original has a pod on each of these nodes, which the fallback has lost. The scheduler may not look at
// a Pending pod for minutes after the one that kept it off has gone, so that is deleted and made anew.
func (p *Plan) awaitOriginal(ctx context.Context, nodes []placed) error {
	return wait.Each(ctx, nodes, func(ctx context.Context, n placed) error {
		if kube.NodeSilent(n.Node) || !p.from.WouldRunOn(n.Node) {
			return nil
		}
		return wait.Until(ctx, controllerTimeout, func(ctx context.Context) (wait.Problems, error) { return p.replacePendingPod(ctx, n.Node) })
	})
}

func (p *Plan) replacePendingPod(ctx context.Context, node *corev1.Node) (wait.Problems, error) {
	selector := metav1.FormatLabelSelector(p.from.Original.Spec.Selector)
	bound, err := p.client.Pods(ctx, p.From.Namespace, metav1.ListOptions{LabelSelector: selector, FieldSelector: kube.OnNode(node.Name)})
	isCopy := func(pod *corev1.Pod) bool { return pod.Labels[daemonset.FallbackLabel] != "" }
	if err != nil || len(bound) > 0 && !slices.ContainsFunc(bound, isCopy) {
		return nil, err
	}
	waiting := wait.Problems{{
		Code: "daemonset_not_ready", Object: "DaemonSet " + p.From.String(), Cause: "has yet to take the place of its copy on node " + node.Name,
		Remedy: "Check its pods on that node, then apply again.",
	}}
	if len(bound) > 0 {
		return waiting, nil
	}
	unbound, err := p.from.PodsOn(ctx, "")
	if err != nil {
		return nil, err
	}
	refused := slices.DeleteFunc(unbound[node.Name], func(pod *corev1.Pod) bool { return len(pod.Status.Conditions) == 0 })
	return waiting, wait.Each(ctx, refused, p.client.DeletePod)
}
