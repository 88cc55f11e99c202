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
	err := wait.Retry(ctx, func(ctx context.Context) error {
		_, err := p.client.BatchV1().Jobs(delay.Namespace).Create(ctx, delay, metav1.CreateOptions{})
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
	return p.deleteDaemonSet(ctx, daemonset.FallbackKey(p.From))
}
