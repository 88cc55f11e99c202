package lab

import (
	"fmt"
	"hash/crc32"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// CheckPods matches the pods of a roll's checks.
const CheckPods = "kubecycle.io/check"

// PlayChecks is a PodBehaviour that runs the pods of checks. A command exits with what exitCode gives, or goes on
// running if that is negative. A pod that serves HTTP is Ready once it knows its peer, if it can connect from its machine.
func PlayChecks(exitCode func(command []string, on Machine) int32, connects func(from Machine) bool) PodBehaviour {
	return func(pod *corev1.Pod, machine Machine, status *corev1.PodStatus) {
		if pod.Labels[CheckPods] == "" {
			return
		}
		sum := crc32.ChecksumIEEE([]byte(pod.UID))
		status.PodIP = fmt.Sprintf("10.%d.%d.%d", 100+sum>>16&63, sum>>8&255, 1+sum&127)
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
		main := pod.Spec.Containers[0]
		if main.ReadinessProbe != nil {
			if !strings.HasPrefix(pod.Annotations["kubecycle.io/peer"], "http://10.") || !connects(machine) {
				holdUnready(status)
			}
			return
		}
		switch code := exitCode(main.Command, machine); {
		case code == 0:
			complete(status)
		case code > 0:
			complete(status)
			status.Phase = corev1.PodFailed
			status.ContainerStatuses[0].State.Terminated = &corev1.ContainerStateTerminated{ExitCode: code, Reason: "Error", Message: "GET /cart: 502\n"}
		}
	}
}

// CrashLoop leaves a pod's first container between two restarts.
func CrashLoop(status *corev1.PodStatus, restarts int32) {
	holdUnready(status)
	status.ContainerStatuses[0].State, status.ContainerStatuses[0].RestartCount = crashLoop("exit code 1"), restarts
}

// Agent is a DaemonSet in namespace monitoring, which no roll lists.
const Agent = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: monitoring}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: main, image: "example.com/agent:1"}]}
`

// AgentFailsOn is a PodBehaviour in which the pods of Agent crash on an image.
func AgentFailsOn(image Image) PodBehaviour {
	return func(pod *corev1.Pod, machine Machine, status *corev1.PodStatus) {
		if pod.Labels["app"] == "agent" && machine.Image.ID == image.ID {
			CrashLoop(status, 3)
		}
	}
}
