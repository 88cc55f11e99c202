package inplace

import (
	"context"
	"crypto/sha256"
	_ "embed" // the scripts
	"fmt"

	"al.essio.dev/pkg/shellescape"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

var (
	//go:embed deliver.sh
	deliverScript string
	//go:embed run.sh
	runScript string
)

// enterHost ends with exit so that the shell stays: the host copies the image's files from that process's root.
const enterHost = `PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
chroot /rootfs nsenter --target 1 --mount -- /bin/sh -c "$DELIVER" deliver $$ >/dev/termination-log
exit $?`

// API is what the method needs of Kubernetes, in namespace kube-system.
type API interface {
	// Pod is nil when there is none.
	Pod(ctx context.Context, name string) (*corev1.Pod, error)
	// StartPod only asks whether it could when dryRun is set. A pod of that name is no error.
	StartPod(ctx context.Context, pod *corev1.Pod, dryRun bool) error
	// RemovePod does not wait for the kubelet, which the command may have stopped.
	RemovePod(ctx context.Context, name string) error
}

func podName(node string) string {
	return fmt.Sprintf("%s-in-place-%.6x", kube.Name, sha256.Sum256([]byte(node)))
}

func (c Command) script(node string) string {
	return fmt.Sprintf("reboot=%t NODE_NAME=%s\ncommand_line() {\n%slaunch \"$@\"\n}\n%s", c.Reboot, shellescape.Quote(node), c.Quoted(), runScript)
}

// pod needs no pod network, since the command may have left the node with none.
func (c Command) pod(node *corev1.Node, runID string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: podName(node.Name), Namespace: metav1.NamespaceSystem, Labels: map[string]string{kube.InPlaceLabel: runID},
		},
		Spec: corev1.PodSpec{
			NodeName: node.Name, HostNetwork: true, HostPID: true, DNSPolicy: corev1.DNSDefault, RestartPolicy: corev1.RestartPolicyNever,
			PriorityClassName: "system-node-critical", Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), TerminationGracePeriodSeconds: new(int64(1)),
			Containers: []corev1.Container{{
				Name: "deliver", Image: c.Image, Command: []string{"sh", "-c", kube.Literal(enterHost)},
				Env: []corev1.EnvVar{
					{Name: "DELIVER", Value: kube.Literal(deliverScript)}, {Name: "RUN", Value: kube.Literal(c.script(node.Name))},
					{Name: "RUN_ID", Value: runID}, {Name: "BOOT_ID", Value: kube.Literal(node.Status.NodeInfo.BootID)},
				},
				SecurityContext:          &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))},
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
				VolumeMounts: []corev1.VolumeMount{
					{Name: "rootfs", MountPath: "/rootfs", MountPropagation: new(corev1.MountPropagationHostToContainer)},
				},
			}},
			Volumes: []corev1.Volume{{Name: "rootfs", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}}},
		},
	}
	for _, name := range c.PullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return pod
}

// Client implements API.
type Client struct{ *kube.Client }

// Pod implements API.
func (c Client) Pod(ctx context.Context, name string) (*corev1.Pod, error) {
	pod, err := c.CoreV1().Pods(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, kube.IgnoreNotFound("read pod kube-system/"+name, err)
	}
	return pod, nil
}

// StartPod implements API.
func (c Client) StartPod(ctx context.Context, pod *corev1.Pod, dryRun bool) error {
	spec, err := c.WithinQuota(ctx, pod.Namespace, pod.Spec)
	if err != nil {
		return err
	}
	pod = &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: spec}
	var options metav1.CreateOptions
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	if _, err := c.CoreV1().Pods(pod.Namespace).Create(ctx, pod, options); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create the privileged pod %s: %w", kube.Key(pod), err)
	}
	return nil
}

// RemovePod implements API.
func (c Client) RemovePod(ctx context.Context, name string) error {
	return kube.IgnoreNotFound("delete pod kube-system/"+name, c.CoreV1().Pods(metav1.NamespaceSystem).Delete(ctx, name, *metav1.NewDeleteOptions(0)))
}
