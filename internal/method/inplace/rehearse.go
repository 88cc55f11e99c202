package inplace

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// findTools goes the way of enterHost, and changes nothing.
const findTools = `PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
exec chroot /rootfs nsenter --target 1 --mount -- /bin/sh -c 'flock --version && systemd-run --version'`

// rehearsal is the command's pod, with nothing to deliver.
func (c Command) rehearsal(node, id string) *corev1.Pod {
	pod := c.pod(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, id)
	pod.Spec.Containers[0].Command = []string{"sh", "-c", kube.Literal(findTools)}
	pod.Spec.Containers[0].Env = nil
	return pod
}

// rehearse has the node pull the image and start it. A node that an earlier command has changed is drained already.
func (m Method) rehearse(ctx context.Context, _ *step.Cluster, open record.Record, _ step.MachineState) (wait.Problems, error) {
	if open.Command != (record.CommandRun{}) {
		return nil, nil
	}
	id := "rehearsal-" + m.command.digest(open.ID)
	pod, err := m.api.Pod(ctx, podName(open.Name))
	var seen report
	switch {
	case err != nil:
	case pod == nil:
		err = m.api.StartPod(ctx, m.command.rehearsal(open.Name, id), false)
	case pod.Labels[kube.InPlaceLabel] != id:
		err = m.api.RemovePod(ctx, pod.Name)
	case hasSucceeded(pod):
		return nil, nil
	default:
		seen = reportOf(pod)
		if seen.lost {
			err = m.api.RemovePod(ctx, pod.Name)
		}
	}
	if err != nil {
		return nil, err
	}
	if lasting := m.troubles.note(id, seen.trouble, false); lasting.cause != "" {
		return lasting.report(open.Name)
	}
	return wait.Problems{{
		Code: "command_not_delivered", Object: "The image " + m.command.Image, Cause: "has not started on node " + open.Name,
		Remedy: "Check the node and in_place.image, then apply again.",
		Source: wait.Source{Kind: "Pod", Namespace: metav1.NamespaceSystem, Name: podName(open.Name)},
	}}, nil
}

func hasSucceeded(pod *corev1.Pod) bool {
	ended := stateOf(pod).Terminated
	return ended != nil && ended.ExitCode == 0
}
