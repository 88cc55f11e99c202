package drain

import (
	"context"
	"crypto/sha256"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const placeholderRefused wait.Code = "placeholder_refused"

// keepOff puts a placeholder on the node before a pod leaves that the cordon would not stop from coming back.
func (d *Drainer) keepOff(ctx context.Context, node *corev1.Node, pod *corev1.Pod, onNode []*corev1.Pod) (wait.Problems, error) {
	if !toleratesCordon(pod) || !isService(pod) || !Repels.IsOn(node) {
		return nil, nil
	}
	wanted := placeholder(node, pod.Namespace)
	for _, other := range onNode {
		if other.Name != wanted.Name || other.Namespace != wanted.Namespace {
			continue
		}
		if kube.PodActive(other) {
			return nil, nil
		}
		// The scheduler does not count one that the kubelet has turned away, as from a full node.
		if err := removePlaceholder(ctx, d.client, other); err != nil {
			return nil, err
		}
	}
	var err error
	if wanted.Spec, err = d.client.WithinQuota(ctx, wanted.Namespace, wanted.Spec); err != nil {
		return nil, err
	}
	_, err = d.client.CoreV1().Pods(wanted.Namespace).Create(ctx, wanted, metav1.CreateOptions{})
	switch {
	case err == nil, apierrors.IsAlreadyExists(err):
		return nil, nil
	case wait.Transient(err), ctx.Err() != nil:
		return nil, err
	}
	return podProblem(placeholderRefused, pod, "tolerates the cordon, and the pod that would keep it off the node is refused: "+err.Error(),
		`Allow that pod in kube-system, or give the workload a rule with action = "leave" in drain.rules.`), nil
}

// placeholder repels the pods of one namespace from every node with the mark Repels. It never starts, since the scheduler
// goes by its spec alone. The pods of DaemonSets and Jobs may be needed on a drained node, so it lets them by.
func placeholder(node *corev1.Node, namespace string) *corev1.Pod {
	var notPinned metav1.LabelSelector
	for _, label := range []string{"pod-template-generation", "job-name", batchv1.JobNameLabel} {
		notPinned.MatchExpressions = append(notPinned.MatchExpressions, metav1.LabelSelectorRequirement{Key: label, Operator: metav1.LabelSelectorOpDoesNotExist})
	}
	repelled := corev1.PodAffinityTerm{LabelSelector: &notPinned, Namespaces: []string{namespace}, TopologyKey: repelsLabel}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:      fmt.Sprintf("%s-placeholder-%.6x", kube.Name, sha256.Sum256([]byte(string(node.UID)+namespace))),
			Namespace: metav1.NamespaceSystem, Labels: map[string]string{kube.PlaceholderLabel: namespace},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
		},
		Spec: corev1.PodSpec{
			NodeName: node.Name, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Affinity: &corev1.Affinity{
				PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{repelled}},
			},
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(65535)), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "placeholder", Image: "registry.k8s.io/pause:3.10", ImagePullPolicy: corev1.PullNever,
				SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}},
			}},
		},
	}
}

// RemovePlaceholders removes those on one node, or on all when it is empty.
func RemovePlaceholders(ctx context.Context, client *kube.Client, node string) error {
	options := metav1.ListOptions{LabelSelector: kube.PlaceholderLabel}
	if node != "" {
		options.FieldSelector = kube.OnNode(node)
	}
	pods, err := client.Pods(ctx, metav1.NamespaceSystem, options)
	if err != nil {
		return err
	}
	return wait.Each(ctx, pods, func(ctx context.Context, pod *corev1.Pod) error { return removePlaceholder(ctx, client, pod) })
}

// removePlaceholder does not wait for a kubelet, which may be gone.
func removePlaceholder(ctx context.Context, client *kube.Client, pod *corev1.Pod) error {
	return wait.Retry(ctx, func(ctx context.Context) error {
		return kube.IgnoreNotFound("delete pod "+kube.Key(pod), client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)))
	})
}
