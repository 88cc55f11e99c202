package simulated

import (
	"context"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

// commandRun is what a host keeps of its last command. Exit is empty while that runs.
type commandRun struct {
	id, exit string
	installs histories.NodeImage
	endsAt   time.Time
}

var installs = regexp.MustCompile(`/install '(.+)'`)

func (m *machine) runs(pod *corev1.Pod) bool {
	return m.node != nil && pod.Spec.NodeName == m.node.Name
}

func envOf(pod *corev1.Pod, name string) string {
	for _, variable := range pod.Spec.Containers[0].Env {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

// finishCommands also starts them. One that fails has upgraded the kubelet by then, so that its node looks up to date.
func (w *world) finishCommands() {
	for _, m := range w.where(func(m *machine) bool { return m.node != nil }) {
		if run := m.run; run != nil && run.exit == "" && time.Now().After(run.endsAt) {
			m.image, run.exit = run.installs, map[bool]string{true: "1", false: "0"}[run.installs == histories.NeverJoins]
			m.bootedAt = time.Now()
			w.edit(m, m.report)
		}
		for _, pod := range w.commandPods {
			if id := envOf(pod, "RUN_ID"); m.runs(pod) && id != "" && (m.run == nil || m.run.id != id && m.run.exit != "") {
				m.run = &commandRun{id: id, installs: histories.NodeImage(installs.FindStringSubmatch(envOf(pod, "RUN"))[1]), endsAt: w.soon("command on " + m.id)}
			}
		}
	}
}

func (c *connection) Pod(ctx context.Context, name string) (*corev1.Pod, error) {
	defer c.lock()()
	if err := c.read(ctx); err != nil || c.commandPods[name] == nil {
		return nil, err
	}
	pod := c.commandPods[name].DeepCopy()
	if envOf(pod, "RUN_ID") == "" { // it only tries the image
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "deliver", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}}
	}
	if m := c.byNode(pod.Spec.NodeName); m != nil && m.run != nil && m.run.id == envOf(pod, "RUN_ID") && m.run.exit != "" {
		ended := corev1.ContainerStateTerminated{Message: m.run.exit + " boot\n"}
		if c.sometimes(name) { // the command has stopped its runtime
			ended = corev1.ContainerStateTerminated{ExitCode: 137}
		}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Terminated: &ended}}}
	}
	return pod, nil
}

func (c *connection) StartPod(ctx context.Context, pod *corev1.Pod, dryRun bool) error {
	defer c.lock()()
	if dryRun {
		return c.read(ctx)
	}
	disruption := histories.RunCommand
	if m := c.byNode(pod.Spec.NodeName); m == nil || envOf(pod, "RUN_ID") == "" || m.run != nil && m.run.id == envOf(pod, "RUN_ID") {
		disruption = ""
	}
	return c.loseReply(pod.Name, c.write(ctx, disruption, pod.Spec.NodeName, func() { c.commandPods[pod.Name] = pod }))
}

func (c *connection) RemovePod(ctx context.Context, name string) error {
	defer c.lock()()
	if c.commandPods[name] == nil {
		return c.read(ctx)
	}
	return c.loseReply(name, c.write(ctx, "", "", func() { delete(c.commandPods, name) }))
}
