package inplace

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// report is what a pod says of the command. It is zero while the pod waits for it.
type report struct {
	// exit is the command's code, or "none" if it started and never ended. Boot has the node's boot IDs from before it.
	exit, boot, log string
	// lost means that the pod has ended with no answer, so that another must ask.
	lost bool
	// trouble is why the pod cannot do its work. A pod that was only killed has none: the command may stop its runtime.
	trouble string
}

var reportLine = regexp.MustCompile(`^(\d+|none) (\S*)\n?`)

// stateOf is that of the provider's own container. Admission may have added others.
func stateOf(pod *corev1.Pod) corev1.ContainerState {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == pod.Spec.Containers[0].Name {
			return status.State
		}
	}
	return corev1.ContainerState{}
}

func reportOf(pod *corev1.Pod) report {
	state := stateOf(pod)
	switch ended, waiting := state.Terminated, state.Waiting; {
	case ended != nil && ended.ExitCode == 0 && reportLine.MatchString(ended.Message):
		line := reportLine.FindStringSubmatch(ended.Message)
		return report{exit: line[1], boot: line[2], log: ended.Message[len(line[0]):]}
	case ended != nil && ended.ExitCode > 128:
		return report{lost: true}
	case ended != nil:
		return report{lost: true, trouble: fmt.Sprintf("exit code %d: %s", ended.ExitCode, strings.Join(strings.Fields(ended.Message), " "))}
	case kube.PodFinished(pod):
		return report{lost: true, trouble: "the kubelet refuses it: " + cmp.Or(pod.Status.Message, pod.Status.Reason)}
	case waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
		return report{trouble: waiting.Reason + ": " + waiting.Message}
	}
	return report{}
}
